#include "gradients/src/pinned.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <numeric>

#include "gradients/src/forward.h"
#include "gradients/src/reverse.h"
#include "gradients/src/sparse/jacobian.h"
#include "gradients/src/vectorize.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/pin.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

// The Jacobian is pinned, so that a new tangent or cotangent costs only a product with it. Where it
// would be too large, the factors of the usual derivative are pinned instead, and its linear part
// runs each time.

namespace stitch::detail {
namespace {

constexpr std::int64_t kMaxBatchedRows = 1024;
constexpr std::int64_t kMaxBatchedElements = std::int64_t{1} << 20U;

Value converted(const Value& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }

Value with_more_axes(Value x, int count) {
  for (int axis = 0; axis < count; ++axis) x = expand_dims(x, -1);
  return x;
}

Value jacobian_of_one_element(const Value& value, std::span<const Value> inputs) {
  std::vector<Value> slopes = pull_back({&value, 1}, inputs, std::array{ones_like(value)});
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    slopes[i] = converted(or_zero(slopes[i], inputs[i]), value.dtype());
  }
  return with_more_axes(flatten_all(slopes), value.shape().rank());
}

Value jacobian_rows(const Value& value, std::span<const Value> inputs) {
  if (value.shape().element_count() == 1) return jacobian_of_one_element(value, inputs);
  return forward_jacobian(value, inputs, 0);
}

// Sizes stay live, so that their symbols are kept.
bool depends_on_point(const Node& node, std::size_t operand) {
  const Node& input = node.input(operand);
  const bool is_only_named = node.is(kGate) && operand == 1;
  return !is_only_named && !input.is(kConstant) && !input.is(kZero) && !input.is(kSize);
}

}  // namespace

PinnedDerivative::PinnedDerivative(const Node& pin, const Activity& activity)
    : value_(value_of(pin.input(0))), root_(value_of(root_of(pin))) {
  for (const Node* node : ancestors(pin.inputs.first(1), is_differentiable_edge)) {
    if (activity.is_input(*node)) inputs_.push_back(value_of(*node));
  }
}

Value PinnedDerivative::tangent(std::span<const Value> seeds) const {
  if (std::ranges::all_of(seeds, &Value::empty)) return {};
  if (!is_jacobian_small()) {
    const Values arguments = own_nodes(joined(seeds));
    return with_pinned_factors(push_forward({&value_, 1}, inputs_, arguments), arguments)[0];
  }
  const std::vector<Value> blocks = split_rows(pinned_jacobian());
  Value total;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (seeds[i].empty()) continue;
    const Value column = converted(flatten(seeds[i]), value_.dtype());
    total = plus(total, sum(blocks[i] * with_more_axes(column, value_.shape().rank()), 0));
  }
  return total;
}

std::vector<Value> PinnedDerivative::cotangents(const Derivative& cotangent) const {
  if (inputs_.empty()) return {};
  if (!is_jacobian_small()) {
    std::vector<Value> arguments = {apply_op(kIdentity, {cotangent.value})};
    Value live = value_;
    if (cotangent.mask != nullptr) {
      arguments.push_back(apply_op(kIdentity, {cotangent.mask->is_live}));
      live = select(arguments[1], value_, 0);
    }
    return with_pinned_factors(pull_back({&live, 1}, inputs_, {arguments.data(), 1}), arguments);
  }
  std::vector<int> own_axes(value_.shape().rank());
  std::iota(own_axes.begin(), own_axes.end(), 1);
  const Value products = unmasked({pinned_jacobian() * cotangent.value, cotangent.mask});
  std::vector<Value> terms = split_rows(own_axes.empty() ? products : sum(products, own_axes));
  for (std::size_t i = 0; i < terms.size(); ++i) {
    terms[i] = converted(reshape(terms[i], extents(inputs_[i])), inputs_[i].dtype());
  }
  return terms;
}

bool PinnedDerivative::is_jacobian_small() const {
  if (value_.shape().rank() == Shape::kMaxRank) return false;
  const std::int64_t columns = value_.shape().element_count();
  if (columns == 1) return true;
  const std::int64_t rows = total_size(inputs_).fixed;
  if (rows == kDynamic || rows == 0) return false;
  return rows <= kMaxUnrolledDirections ||
         (rows <= kMaxBatchedRows && columns != kDynamic && columns <= kMaxBatchedElements / rows);
}

// A session finds results by the node that is pinned, so all transforms share that node. The pin
// itself is new, since the Hessian's second pass looks at new nodes only.
Value PinnedDerivative::pinned_jacobian() const {
  std::vector<const Node*> sources = nodes_of(inputs_);
  sources.push_back(&node_of(value_));
  NodeStore& store = *node_of(value_).store;
  const Node* matrix = store.find_jacobian(sources);
  if (matrix == nullptr)
    matrix = &store.add_jacobian(sources, node_of(jacobian_rows(value_, inputs_)));
  return apply_op(kPinWith, {value_of(*matrix), root_});
}

std::vector<Value> PinnedDerivative::split_rows(const Value& rows) const {
  if (inputs_.size() == 1) return {rows};
  std::vector<Value> blocks;
  Extent start = 0;
  for (const Value& input : inputs_) {
    if (start.computed.empty() && input.shape().is_static()) {
      const std::int64_t stop = start.fixed + input.shape().element_count();
      blocks.push_back(slice(rows, start.fixed, stop));
      start = stop;
    } else {
      const Value first = extent_value(rows, start);
      blocks.push_back(gather(rows, first + arange(rows.graph(), size(input))));
      start = first + size(input);
    }
  }
  return blocks;
}

// Copies the nodes between `arguments` and `results`, and pins all else that they read.
std::vector<Value> PinnedDerivative::with_pinned_factors(const Values& results,
                                                         const Values& arguments) const {
  Substitution copies;
  for (const Value& argument : without_holes(arguments)) copies[node_of(argument)] = argument;
  for (const Node* node : ancestors_since(arguments, results)) {
    if (copies.contains(*node) || !copies.affects(*node)) continue;
    std::vector<Value> operands = copies.operands(*node);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (!copies.contains(node->input(i)) && depends_on_point(*node, i)) {
        operands[i] = apply_op(kPinWith, {operands[i], root_});
      }
    }
    copies[*node] = apply_op(*node->op, operands, node->attributes);
  }

  return transformed(results, [&](const Value& result) {
    if (result.empty()) return result;
    const Node& node = node_of(result);
    return copies.contains(node) ? copies.of(node) : apply_op(kPinWith, {result, root_});
  });
}

}  // namespace stitch::detail
