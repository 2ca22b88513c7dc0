#include "control/src/hoisted_reads.h"

#include <stitch/ops/logic.h>

#include <algorithm>

#include "control/src/inlining.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// A read counts as a few elements if the array has this many times more.
constexpr std::int64_t kSmallPart = 32;
// Smaller arrays cost less to pass whole.
constexpr std::int64_t kLeastElements = 64;

// Whether it costs little and cannot fail, given operands that are known before the body.
bool may_run_early(const Node& node) {
  if (node.is(kConstant) || node.is(kReshape) || node.is(kSize)) return true;
  const bool is_plain = node.op->role == Role::kElementwise || node.is(kBroadcast) ||
                        node.is(kRearrange) || node.is(kArange) || node.is(kIdentity);
  return is_plain && node.shape().is_static() && node.shape().element_count() < kLeastElements;
}

/// One body, cut into the reads that leave it and the rest.
class SplitBody {
 public:
  SplitBody(const Subgraph& body, std::size_t capture_count)
      : body_(body), captures_(std::span(body.parameters).last(capture_count)) {
    NodeMap<bool> is_early;
    for (const Value& capture : captures_) is_early[node_of(capture)] = true;
    for (const Node* node : ancestors(nodes_of(body.results))) {
      const auto is_known = [&](const Node* input) { return is_early.get(*input); };
      if (node->is(kParameter) || !std::ranges::all_of(node->inputs, is_known)) continue;
      is_read_[*node] =
          reads_few_elements(*node) && node->input(0).shape().element_count() >= kLeastElements;
      is_early[*node] = is_read_[*node] || may_run_early(*node);
    }
    rest_ = ancestors(nodes_of(body.results),
                      [&](const Node& user, std::size_t) { return !is_read_.get(user); });
    std::ranges::copy_if(rest_, std::back_inserter(reads_),
                         [&](const Node* node) { return is_read_.get(*node); });
  }

  [[nodiscard]] bool uses(std::size_t capture) const {
    return std::ranges::binary_search(rest_, node_of(captures_[capture]).id, {}, &Node::id);
  }

  /// The reads, made in the graph of the captures, for a body that runs `when` the condition is so.
  [[nodiscard]] Values reads(const Values& captures, const Value& condition, bool when) const {
    Substitution copies;
    for (std::size_t i = 0; i < captures.size(); ++i) copies[node_of(captures_[i])] = captures[i];
    for (const Node* node : ancestors(reads_)) {
      if (copies.contains(*node)) continue;
      Values operands = copies.operands(*node);
      if (node->is(kGather) && !condition.empty())
        operands[1] = select(when ? condition : !condition, operands[1], 0);
      copies[*node] = copy_node(*node, captures[0].graph(), operands);
    }
    return transformed(reads_, [&](const Node* read) { return copies.of(*read); });
  }

  /// The rest. It takes the captures that are `kept`, and then the reads of all bodies, of which
  /// its own start at `first_own`.
  [[nodiscard]] Body rest(const std::vector<bool>& kept, const Values& all_reads,
                          std::size_t first_own) const {
    Subgraph body;
    Substitution copies;
    const std::size_t first_capture = body_.parameters.size() - captures_.size();
    for (std::size_t i = 0; i < body_.parameters.size(); ++i) {
      if (i >= first_capture && !kept[i - first_capture]) continue;
      const Node& old = node_of(body_.parameters[i]);
      body.parameters.push_back(copies[old] = copy_node(old, body.graph, {}));
    }
    const std::size_t first = body.parameters.size() + first_own;
    for (const Value& read : all_reads) {
      body.parameters.push_back(
          apply_op(body.graph, kParameter, {}, with({.type = *node_of(read).type})));
    }
    for (std::size_t i = 0; i < reads_.size(); ++i) copies[*reads_[i]] = body.parameters[first + i];
    for (const Node* node : rest_) {
      if (!copies.contains(*node))
        copies[*node] = copy_node(*node, body.graph, copies.operands(*node));
    }
    for (const Value& result : body_.results) body.results.push_back(copies.of(node_of(result)));
    return std::make_shared<const Subgraph>(std::move(body));
  }

 private:
  const Subgraph& body_;
  std::span<const Value> captures_;
  NodeMap<bool> is_read_;
  std::vector<const Node*> rest_;
  std::vector<const Node*> reads_;
};

}  // namespace

bool reads_few_elements(const Node& node) {
  if ((!node.is(kGather) && !node.is(kSlice)) || !node.shape().is_static()) return false;
  const std::int64_t whole = node.input(0).shape().element_count();
  return whole == kDynamic || whole >= kSmallPart * node.shape().element_count();
}

Closure with_hoisted_reads(Closure closure, const Value& condition) {
  const auto is_large = [](const Value& x) { return x.shape().element_count() >= kLeastElements; };
  if (std::ranges::none_of(closure.captures, is_large)) return closure;
  const std::vector<SplitBody> splits = transformed(
      closure.bodies, [&](const Body& body) { return SplitBody(*body, closure.captures.size()); });
  Values reads;
  std::vector<std::size_t> firsts;
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const InternalNodes internal;
    firsts.push_back(reads.size());
    append(reads, splits[i].reads(closure.captures, condition, i == 0));
  }
  if (reads.empty()) return closure;

  Closure result;
  std::vector<bool> kept;
  for (std::size_t i = 0; i < closure.captures.size(); ++i) {
    kept.push_back(std::ranges::any_of(splits, [&](const SplitBody& one) { return one.uses(i); }));
    if (kept.back()) result.captures.push_back(closure.captures[i]);
  }
  append(result.captures, reads);
  for (std::size_t i = 0; i < splits.size(); ++i)
    result.bodies.push_back(splits[i].rest(kept, reads, firsts[i]));
  return result;
}

}  // namespace stitch::detail
