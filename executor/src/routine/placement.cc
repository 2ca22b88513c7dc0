#include "executor/src/routine/placement.h"

#include <algorithm>
#include <queue>
#include <ranges>
#include <set>

#include "control/src/branches/branch.h"
#include "control/src/loops/loop.h"
#include "gradients/src/activity.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/scatter_into.h"

namespace stitch::detail::routine {
namespace {

// From here on BLAS packs its operands to advantage, and threads share the work.
constexpr double kMostInlinedProducts = 1 << 23;
// Bounds the recursion through nodes that are computed where they are read.
constexpr int kLongestLazyChain = 48;

bool has_elements(const Node* node) { return node->shape().element_count() > 0; }

bool writes_in_bodies(const Node& node) {
  return holds_op(node, kScatter) || holds_op(node, kScatterSet);
}

}  // namespace

Method method_of(const Node& node) {
  if (node.op->role == Role::kLeaf || node.is(kElement)) return Method::kGiven;
  if (node.is(kLoop) || node.op->tuple.evaluate == evaluate_branch) return Method::kBodies;
  if (!has_elements(&node) || !std::ranges::all_of(node.inputs, has_elements)) return Method::kHost;
  if (node.op->role == Role::kElementwise || node.is(kGather)) return Method::kEach;
  if (node.is(kReshape)) return Method::kReshape;
  if (node.is(kSum) || node.is(kMax) || node.is(kMin)) return Method::kReduction;
  if (node.is(kScatter) || node.is(kScatterInto) || node.is(kScatterSet)) return Method::kUpdate;
  if (node.is(kAssert)) return Method::kAssertion;
  if (node.is(kMatmul)) {
    const double products =
        static_cast<double>(node.shape().element_count()) *
        static_cast<double>(matrix_dims(node.input(0).shape(), node.ints()[0])[1]);
    return products <= kMostInlinedProducts && node.shape().rank() < Shape::kMaxRank
               ? Method::kProduct
               : Method::kHost;
  }
  static constexpr std::array kPickers = {&kArange, &kBroadcast, &kRearrange,
                                          &kSlice,  &kUnslice,   &kConcatenate};
  return std::ranges::count(kPickers, node.op) > 0 ? Method::kPicks : Method::kHost;
}

bool is_alias(const Node& node) {
  if (method_of(node) == Method::kHost) return false;
  if (!node.is(kRearrange)) return node.is(kReshape);
  std::vector<std::int64_t> sources = node.attributes->ints;
  std::erase_if(sources, [&](std::int64_t source) {
    return source == kNewAxis || node.input(0).shape()[static_cast<int>(source)] == 1;
  });
  return std::ranges::is_sorted(sources);
}

Placement::Placement(const Lowered& body, const NodeMap<std::optional<Tensor>>& given,
                     const Tensors& tensors)
    : tensors_(tensors) {
  for (const Node* node : body.nodes) {
    int& depth = facts_[*node].depth;
    if (const std::optional<Tensor>& input = given.get(*node)) depth = input->depth;
    if (node->op->role != Role::kLeaf)
      depth = is_pure(*node) ? tensors.b.least_depth() : tensors.b.depth();
    for (const Node* input : node->inputs) {
      depth = std::max(depth, facts_[*input].depth);
      facts_[*input].users.push_back(node);
    }
  }
  for (const Node* output : body.outputs) {
    facts_[*output].is_output = facts_[*output].is_stored = true;
    facts_[*output].demands.push_back({0, nullptr});
  }
  for (const Node* node : body.nodes) {
    const Method method = method_of(*node);
    if (method == Method::kUpdate && !node->is(kScatter)) try_taking(*node, 0);
    if (method != Method::kBodies || !writes_in_bodies(*node)) continue;
    const std::size_t end =
        node->is(kLoop) ? 1 + LoopParts(*node->attributes).state_count : node->inputs.size();
    for (std::size_t i = 0; i < end; ++i) try_taking(*node, i);
  }

  // In a round, the single steps come first and then the passes, which do not need each other.
  std::map<std::tuple<int, bool, std::size_t, Dims>, Action> actions;
  const std::vector<const Node*> order = in_order(body);
  for (std::size_t i = order.size(); i-- > 0;) {
    const Node& node = *order[i];
    const std::optional<int> round = place(node);
    if (!round) continue;
    const bool is_pass = is_in_pass(node);
    actions[{-*round, is_pass, is_pass ? static_cast<std::size_t>(depth(node)) : i,
             copy_dims(node.shape())}]
        .push_back(&node);
  }
  for (auto& [key, action] : actions) actions_.emplace_back(action.rbegin(), action.rend());
}

bool Placement::is_in_pass(const Node& node) const {
  const Method method = method_of(node);
  return (method == Method::kEach || method == Method::kPicks) && !tensors_.is_small(node.shape());
}

bool Placement::takes_over(const Node& node, std::size_t operand) const {
  return std::ranges::count(facts_.get(node).taken_operands, operand) > 0;
}

void Placement::try_taking(const Node& node, std::size_t operand) {
  const Node* root = node.inputs[operand];
  while (is_alias(*root)) root = root->inputs[0];
  if (tensors_.is_small(root->shape()) || method_of(*root) == Method::kPicks ||
      depth(*root) != depth(node) || facts_[*root].is_taken) {
    return;
  }
  std::vector<const Node*> readers;
  std::ptrdiff_t own_uses = 0;
  for (std::vector aliases = {root}; !aliases.empty();) {
    const Facts& alias = facts_[*aliases.back()];
    aliases.pop_back();
    if (alias.is_output) return;
    own_uses += std::ranges::count(alias.users, &node);
    for (const Node* user : alias.users) {
      if (user != &node) (is_alias(*user) ? aliases : readers).push_back(user);
    }
  }
  if (own_uses > 1 || any_comes_after(readers, node)) return;
  for (const Node* reader : readers) facts_[*reader].is_stored = true;
  facts_[*root].is_taken = true;
  facts_[node].taken_operands.push_back(operand);
  append(facts_[node].readers, readers);
}

bool Placement::any_comes_after(std::span<const Node* const> nodes, const Node& first) const {
  std::set<const Node*> seen(nodes.begin(), nodes.end());
  for (std::vector pending(nodes.begin(), nodes.end()); !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (&node == &first) return true;
    for (const std::span<const Node* const> earlier :
         {node.inputs, std::span(facts_.get(node).readers)}) {
      for (const Node* other : earlier) {
        if (seen.insert(other).second) pending.push_back(other);
      }
    }
  }
  return false;
}

// As near to the order of the ids as the updates allow.
std::vector<const Node*> Placement::in_order(const Lowered& body) const {
  NodeMap<std::size_t> waits_for;
  NodeMap<std::vector<const Node*>> writers;
  const auto is_later = [](const Node* a, const Node* b) { return a->id > b->id; };
  std::priority_queue<const Node*, std::vector<const Node*>, decltype(is_later)> ready(is_later);
  for (const Node* node : body.nodes) {
    for (const Node* reader : facts_.get(*node).readers) writers[*reader].push_back(node);
    waits_for[*node] = node->inputs.size() + facts_.get(*node).readers.size();
    if (waits_for[*node] == 0) ready.push(node);
  }
  std::vector<const Node*> order;
  while (!ready.empty()) {
    const Node& node = *order.emplace_back(ready.top());
    ready.pop();
    for (const std::span<const Node* const> waiting : {users(node), std::span(writers.get(node))}) {
      for (const Node* other : waiting) {
        if (--waits_for[*other] == 0) ready.push(other);
      }
    }
  }
  return order;
}

std::optional<int> Placement::place(const Node& node) {
  Facts& facts = facts_[node];
  const Method method = method_of(node);
  Demand all = facts.demands[0];
  int pass_round = 0;
  for (const Demand& demand : facts.demands) {
    all.is_repeated |=
        demand.is_repeated || demand.round != all.round || demand.through != all.through;
    all.round = std::max(all.round, demand.round);
    all.distance = std::max(all.distance, demand.distance + 1);
    const bool shares_pass = demand.through == nullptr && !demand.is_repeated;
    pass_round = std::max(pass_round, demand.round + (shares_pass ? 0 : 1));
  }
  facts.is_stored |= all.distance > kLongestLazyChain;
  if (method == Method::kPicks && !facts.is_stored) {
    pass_on(node, {all.round, &node, all.is_repeated, all.distance});
    return {};
  }
  if (is_in_pass(node)) {
    const bool has_one_reader = !facts.is_stored && !all.is_repeated;
    if (has_one_reader && all.through != nullptr) {
      pass_on(node, all);
      return {};
    }
    facts.is_stored = !has_one_reader;
    pass_on(node, {pass_round, method == Method::kEach ? nullptr : &node});
    return pass_round;
  }
  const bool reads_once =
      method == Method::kEach || method == Method::kPicks || method == Method::kReduction;
  pass_on(node, {all.round, &node, !reads_once});
  for (const Node* reader : facts.readers)
    facts_[*reader].demands.push_back({all.round, &node, true});
  return method == Method::kGiven ? std::nullopt : std::optional(all.round);
}

void Placement::pass_on(const Node& node, const Demand& demand) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Node& input = node.input(i);
    const bool stretches = (method_of(node) == Method::kEach || node.is(kBroadcast)) &&
                           (input.shape() != node.shape() || (node.is(kGather) && i == 0));
    facts_[input].demands.push_back(demand);
    facts_[input].demands.back().is_repeated |= stretches || depth(input) != depth(node);
  }
}

}  // namespace stitch::detail::routine
