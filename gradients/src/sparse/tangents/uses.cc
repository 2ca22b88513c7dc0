#include "gradients/src/sparse/tangents/uses.h"

#include <algorithm>
#include <ranges>

#include "gradients/src/pinned.h"
#include "gradients/src/sparse/tangents/expansions.h"
#include "graph/src/lists.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"
#include "ops/src/shapes/piecewise.h"
#include "ops/src/sparse/entries.h"

namespace stitch::detail {
namespace {

// A product of two moving matrices has a second derivative for each of its multiplications. With a
// side this short, those are no more than a few for each element.
constexpr std::int64_t kShortSide = 4;

std::size_t active_operands(const Node& node, const Activity& activity) {
  return std::ranges::count_if(std::views::iota(std::size_t{0}, node.inputs.size()),
                               [&](std::size_t i) { return activity.is_active(node, i); });
}

bool has_short_side(const Node& product) {
  const auto [rows, depth] = matrix_dims(product.input(0).shape(), product.ints()[0]);
  const Dim columns = dims_of(product.shape()).back();
  return std::ranges::any_of(std::array{rows, depth, columns},
                             [](Dim side) { return !is_symbol(side) && side <= kShortSide; });
}

}  // namespace

bool is_curved(const Node& node, const Activity& activity) {
  if (!activity.has_active_operand(node) || activity.is_round_trip(node)) return false;
  if (is_pin(node)) return true;
  if (passes_derivatives(node) || node.op->role == Role::kMovement) return false;
  if (node.is(kScatterSet)) return false;
  if (node.is(kDivide)) return activity.is_active(node, 1);
  if (node.is(kMultiply) || node.op->transpose != nullptr)
    return active_operands(node, activity) > 1;
  static constexpr std::array kPiecewiseLinear = {&kAdd,  &kSubtract, &kNegate,  &kSelect,
                                                  &kCast, &kAbs,      &kMaximum, &kMinimum,
                                                  &kMax,  &kMin,      &kElement, &kAllReduce};
  return std::ranges::count(kPiecewiseLinear, node.op) == 0;
}

bool is_opaque(const Node& node, const Activity& activity) {
  if (is_pin(node)) return true;
  if (passes_derivatives(node) || node.op->role == Role::kElementwise) return false;
  if (node.is(kSparseMatmul)) return node.shape().rank() > 1;
  if (is_short_convolution(node)) return activity.is_active(node, 1);
  if (node.is(kMatmul)) {
    return node.shape().rank() == Shape::kMaxRank ||
           (active_operands(node, activity) > 1 && !has_short_side(node));
  }
  static constexpr std::array kFollowed = {
      &kBroadcast,   &kReshape, &kRearrange, &kSlice, &kUnslice, &kGather,     &kScatter,
      &kConcatenate, &kSum,     &kMax,       &kMin,   &kElement, &kScatterSet, &kPiecewise};
  return std::ranges::count(kFollowed, node.op) == 0;
}

std::vector<const Node*> tangent_sources(const Node& node, const Activity& activity) {
  if (is_pin(node)) return nodes_of(PinnedDerivative(node, activity).inputs());
  if (activity.is_round_trip(node)) return {node.input(0).inputs[0]};
  std::vector<const Node*> sources;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_differentiable_edge(node, i)) sources.push_back(node.inputs[i]);
  }
  return sources;
}

bool favours_directions(const Activity& activity, std::int64_t parameter_count) {
  // In the time of one op along one direction. A list longer than this becomes an intermediate.
  constexpr std::size_t kWidest = 17;
  constexpr double kCostPerPair = 2;
  constexpr double kNegligibleCost = 1e5;
  if (parameter_count < static_cast<std::int64_t>(kWidest)) return false;
  double by_terms = 0;
  double by_directions = 0;
  NodeMap<std::vector<std::uint32_t>> origins;
  for (const Node* node : activity.nodes()) {
    if (!node->shape().is_static()) return false;
    by_directions += static_cast<double>(node->shape().element_count() * parameter_count);
    if (!node->shape().is_scalar()) continue;
    std::vector<std::uint32_t>& own = origins[*node];
    for (const Node* input : node->inputs) append(own, origins.get(*input));
    if (own.empty()) own = {node->id};
    std::ranges::sort(own);
    own.erase(std::ranges::unique(own).begin(), own.end());
    own.resize(std::min(own.size(), kWidest));
    if (is_curved(*node, activity))
      by_terms += kCostPerPair * static_cast<double>(own.size() * own.size());
  }
  return by_terms > std::max(by_directions, kNegligibleCost);
}

NodeMap<Use> find_uses(const Activity& activity, std::span<const Value> outputs, Goal goal) {
  NodeMap<Use> uses;
  for (const Value& output : outputs) {
    uses[node_of(output)] = {.is_reached = true,
                             .is_needed = goal != Goal::kHessian,
                             .feeds_curved_op = goal == Goal::kGaussNewton};
  }
  for (const Node* node : activity.nodes() | std::views::reverse) {
    const Use own = uses[*node];
    if (!own.is_reached || !activity.has_active_operand(*node)) continue;
    const bool has_terms = goal == Goal::kHessian && is_curved(*node, activity);
    const bool has_tangents = own.is_needed || has_terms;
    for (const Node* source : tangent_sources(*node, activity)) {
      Use& use = uses[*source];
      use.is_reached = true;
      use.is_needed |= has_tangents;
      use.feeds_curved_op |= has_terms;
      // A small array can be given uniform tangents, whatever those before it have.
      use.leads_to_opaque_op |= has_tangents && (is_opaque(*node, activity) ||
                                                 (own.leads_to_opaque_op && !can_split(*node)));
    }
  }
  return uses;
}

}  // namespace stitch::detail
