#include "executor/src/plan/merged_loops.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "control/src/loops/loop.h"
#include "executor/src/plan/joint_loop.h"
#include "executor/src/plan/rewriter.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/ranks/all_reduce.h"

namespace stitch::detail {
namespace {

// Loops that share less stay apart, so that each can be skipped or run beside the others.
constexpr std::size_t kLeastSharedPart = 4;
// A larger body would take too long to compile.
constexpr std::size_t kMostMergedOps = 8000;

// A hash of each op of the step, which is equal for ops that do the same on the first trip.
std::set<std::size_t> op_hashes(const LoopMember& member) {
  const Subgraph& step = *member.loop->attributes->bodies[0];
  NodeMap<std::size_t> hashes;
  for (std::size_t i = 0; i < step.parameters.size(); ++i) {
    if (!member.arguments[i].empty())
      hashes[node_of(step.parameters[i])] = hash_combine(1, node_of(member.arguments[i]).id);
  }
  std::set<std::size_t> ops;
  for (const Node* node : ancestors(nodes_of(step.results))) {
    if (node->is(kParameter)) continue;
    std::size_t& hash = hashes[*node];
    if (is_idle_marker(*node)) {
      hash = hashes[node->input(0)];
      continue;
    }
    // A sum, since the order of some ops' operands follows their ids.
    for (const Node* input : node->inputs) hash += hashes[*input];
    hash = hash_combine(hash, std::hash<std::string_view>()(node->op->name));
    if (!node->inputs.empty()) ops.insert(hash);
  }
  return ops;
}

bool may_be_merged(const Node& loop) { return is_pure(loop) && !is_collective(loop); }

class LoopMerging {
 public:
  explicit LoopMerging(const Lowered& lowered)
      : old_(lowered), rewriter_(result_.graph, Destination::kCopy) {}

  Lowered run() {
    const std::vector<const Node*> nodes = in_order(needed_nodes());
    for (auto next = nodes.begin(); next != nodes.end();) {
      if (!(*next)->is(kLoop)) {
        copy(**next++);
        continue;
      }
      const auto end = std::find_if(next, nodes.end(), [&](const Node* node) {
        return !node->is(kLoop) || levels_[*node] != levels_[**next];
      });
      for (const std::vector<LoopMember>& group : groups_of({next, end})) copy(group);
      next = end;
    }
    result_.outputs = transformed(old_.outputs, [&](const Node* node) { return copied(*node); });
    result_.nodes = ancestors(result_.outputs);
    for (const auto& [node, source, feed, is_data] : old_.inputs) {
      if (copies_.contains(*node)) result_.inputs.push_back({copied(*node), source, feed});
    }
    result_.assignments = old_.assignments;
    result_.equal_symbols = old_.equal_symbols;
    result_.has_whole_batches = old_.has_whole_batches;
    result_.earlier_graphs = old_.earlier_graphs;
    result_.earlier_graphs.push_back(old_.graph);
    return std::move(result_);
  }

 private:
  std::vector<const Node*> needed_nodes() {
    NodeMap<bool> is_needed;
    std::map<const Node*, std::vector<bool>> read_results;
    for (const Node* output : old_.outputs) is_needed[*output] = true;
    std::vector<const Node*> nodes;
    for (const Node* node : old_.nodes | std::views::reverse) {
      if (!is_needed[*node]) continue;
      nodes.push_back(node);
      if (node->is(kElement) && node->input(0).is(kLoop)) {
        std::vector<bool>& is_read = read_results[node->inputs[0]];
        is_read.resize(node->input(0).type->elements.size());
        is_read[node->ints()[0]] = true;
      }
      const LoopUse* use = node->is(kLoop)
                               ? &uses_.try_emplace(node, *node, read_results[node]).first->second
                               : nullptr;
      for (std::size_t i = 0; i < node->inputs.size(); ++i)
        is_needed[node->input(i)] |= use == nullptr || i == 0 || use->parameters[i - 1];
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  // A node's level is the most loops on a path to it. Loops of one level do not need each other.
  std::vector<const Node*> in_order(std::vector<const Node*> nodes) {
    for (const Node* node : nodes) {
      int& level = levels_[*node];
      for (const Node* input : node->inputs.subspan(node->is(kLoop) ? 1 : 0))
        level = std::max(level, levels_[*input] + (input->is(kLoop) ? 1 : 0));
      if (!node->is(kLoop)) continue;
      const Node* leader = counted_loop(*node);
      if (leader != nullptr && levels_[*leader] >= level) leaders_[*node] = leader;
      level = std::max(level, levels_[leaders_[*node] != nullptr ? *leader : node->input(0)]);
    }
    std::ranges::stable_sort(
        nodes, {}, [&](const Node* node) { return std::pair(levels_[*node], node->is(kLoop)); });
    return nodes;
  }

  // The loop with a condition whose trips a scan repeats, as its derivatives do. Else null.
  static const Node* counted_loop(const Node& scan) {
    const LoopParts parts(*scan.attributes);
    const Node& length = scan.input(0);
    if (parts.condition != nullptr || parts.is_reverse || parts.sequence_count > 0 ||
        !length.is(kElement) || !length.input(0).is(kLoop)) {
      return nullptr;
    }
    const Node& loop = length.input(0);
    const bool counts_trips = length.ints()[0] + 1 == std::ssize(loop.type->elements);
    return counts_trips && LoopParts(*loop.attributes).condition != nullptr &&
                   may_be_merged(loop) && may_be_merged(scan)
               ? &loop
               : nullptr;
  }

  std::vector<std::vector<LoopMember>> groups_of(std::span<const Node* const> loops) {
    std::vector<std::vector<LoopMember>> groups;
    std::vector<std::size_t> op_counts;
    std::map<const Node*, std::size_t> group_of;
    // By the length, the direction and the hash of an op: the last group that has it.
    std::map<std::tuple<const Node*, bool, std::size_t>, std::size_t> owners;
    for (const Node* loop : loops) {
      const LoopParts parts(*loop->attributes);
      const LoopMember member = member_for(*loop);
      std::size_t chosen = groups.size();
      std::set<std::size_t> ops;
      const auto key = [&](std::size_t op) {
        return std::tuple(copied(loop->input(0)), parts.is_reverse, op);
      };
      if (leaders_[*loop] != nullptr) {
        chosen = group_of.at(leaders_[*loop]);
      } else if (parts.condition == nullptr && may_be_merged(*loop)) {
        ops = op_hashes(member);
      }
      std::map<std::size_t, std::size_t> shared;
      for (const std::size_t op : ops) {
        if (const auto owner = owners.find(key(op)); owner != owners.end()) ++shared[owner->second];
      }
      for (const auto& [group, count] : shared) {
        if (count * kLeastSharedPart >= std::min(ops.size(), op_counts[group]) &&
            op_counts[group] + ops.size() - count <= kMostMergedOps) {
          chosen = group;
        }
      }
      groups.resize(std::max(groups.size(), chosen + 1));
      op_counts.resize(groups.size());
      groups[group_of[loop] = chosen].push_back(member);
      op_counts[chosen] += ops.size() - shared[chosen];
      for (const std::size_t op : ops) owners[key(op)] = chosen;
    }
    return groups;
  }

  [[nodiscard]] LoopMember member_for(const Node& loop) const {
    LoopMember member{&loop, &uses_.at(&loop)};
    for (std::size_t i = 1; i < loop.inputs.size(); ++i)
      member.arguments.push_back(member.use->parameters[i - 1] ? copies_.of(loop.input(i))
                                                               : Value());
    return member;
  }

  [[nodiscard]] const Node* copied(const Node& node) const { return &node_of(copies_.of(node)); }

  void copy(std::span<const LoopMember> group) {
    const CallSite site(group[0].loop->where);
    const std::vector<Values> results = make_joint_loop(copies_.of(group[0].loop->input(0)), group);
    for (std::size_t i = 0; i < group.size(); ++i) results_[group[i].loop] = results[i];
  }

  void copy(const Node& node) {
    const CallSite site(node.where);
    copies_[node] =
        node.is(kElement) && node.input(0).is(kLoop)
            ? results_.at(node.inputs[0])[node.ints()[0]]
            : apply_op(result_.graph, *node.op, copies_.operands(node), node.attributes);
    keep_name(node, *copied(node));
  }

  const Lowered& old_;
  Lowered result_;
  Rewriter rewriter_;
  std::map<const Node*, LoopUse> uses_;
  NodeMap<int> levels_;
  NodeMap<const Node*> leaders_;
  Substitution copies_;
  std::map<const Node*, Values> results_;
};

}  // namespace

// The first pass folds constants in the bodies, which leaves more for the second to drop.
Lowered with_merged_loops(const Lowered& lowered) {
  const Lowered once = LoopMerging(lowered).run();
  return LoopMerging(once).run();
}

}  // namespace stitch::detail
