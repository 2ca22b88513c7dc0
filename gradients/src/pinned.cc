#include "gradients/src/pinned.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <numeric>

#include "gradients/src/pinned_factors.h"
#include "gradients/src/sparse/jacobian.h"
#include "gradients/src/sparse/probing.h"
#include "gradients/src/vectorize.h"
#include "graph/src/node_store.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

// A Jacobian is pinned if it takes only a few passes, or if all of it is asked for. A new tangent
// or cotangent then costs only a product with it. Any other derivative has its factors pinned.

namespace stitch::detail {
namespace {

constexpr std::int64_t kMaxReversePasses = 4;
constexpr std::int64_t kMaxKeptRows = 1024;
constexpr std::int64_t kMaxKeptElements = std::int64_t{1} << 20U;

Value converted(const Value& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }

// An element that does not move adds nothing, even if its derivatives are infinite.
Value times_unless_zero(const Value& a, const Value& b) {
  return a * select(a == 0 && !isfinite(b), 0, b);
}

Value with_more_axes(Value x, int count) {
  for (int axis = 0; axis < count; ++axis) x = expand_dims(x, -1);
  return x;
}

bool passes_through_bodies(const Value& value, std::span<const Value> inputs) {
  const Activity activity(std::array{&node_of(value)}, nodes_of(inputs));
  return std::ranges::any_of(activity.nodes(),
                             [](const Node* node) { return node->op->tuple.only_calls_bodies; });
}

Value jacobian_rows(const Value& value, std::span<const Value> inputs) {
  const std::int64_t rows = total_size(inputs).fixed;
  const std::int64_t columns = value.shape().element_count();
  if (columns == 1 ||
      (columns != kDynamic && columns <= kMaxReversePasses && rows > kMaxUnrolledDirections)) {
    return move_axis(reverse_jacobian(value, inputs), value.shape().rank(), 0);
  }
  // Unrolled, each direction would run a loop of its own.
  return rows > 2 && passes_through_bodies(value, inputs) ? batched_jacobian(value, inputs, 0)
                                                          : forward_jacobian(value, inputs, 0);
}

// Whether a transform has made it of constants, as those do that take each direction in turn.
bool is_fixed_direction(const Value& seed) {
  const auto is_fixed = [](const Node* node) {
    return node->op->role != Role::kLeaf || node->is(kConstant) || node->is(kZero);
  };
  return seed.empty() || seed.is(literal(seed, 1)) ||
         (node_of(seed).is_internal &&
          std::ranges::all_of(ancestors(std::array{&node_of(seed)}), is_fixed));
}

// The row of a matrix that a unit vector picks, or zeros for a vector of zeros.
Value row_along(const Value& matrix, const Value& direction) {
  const Value is_picked = direction != 0;
  const Value row = sum(select(is_picked, arange(matrix.graph(), extents(direction)[0]), 0));
  return select(any(is_picked), gather(matrix, row), 0);
}

}  // namespace

PinnedDerivative::PinnedDerivative(const Node& pin, const Activity& activity)
    : pin_(pin), activity_(activity), value_(value_of(pin.input(0))) {
  if (is_pinned_factor(pin)) {
    inputs_ = PinnedFactors::of(pin, activity).inputs_with(pin);
    return;
  }
  for (const Node* node : ancestors(pin.inputs.first(1), is_differentiable_edge)) {
    if (activity.is_input(*node)) inputs_.push_back(value_of(*node));
  }
}

Value PinnedDerivative::tangent(std::span<const Value> seeds) const {
  if (std::ranges::all_of(seeds, &Value::empty)) return {};
  if (is_jacobian_cheap()) return jacobian_times(seeds);
  if (can_keep_jacobian()) {
    if (std::ranges::equal(seeds, inputs_, is_unit_direction)) {
      return row_along(pinned_jacobian(), flatten_all(seeds));
    }
    if (std::ranges::all_of(seeds, is_fixed_direction)) return jacobian_times(seeds);
  }
  return PinnedFactors::of(pin_, activity_).tangent(pin_, inputs_, seeds);
}

Value PinnedDerivative::jacobian_times(std::span<const Value> seeds) const {
  const std::vector<Value> blocks = split_rows(pinned_jacobian());
  Value total;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (seeds[i].empty()) continue;
    const Value column = converted(flatten(seeds[i]), value_.dtype());
    total = plus(
        total, sum(times_unless_zero(with_more_axes(column, value_.shape().rank()), blocks[i]), 0));
  }
  return total;
}

std::vector<Value> PinnedDerivative::cotangents(const Derivative& cotangent) const {
  if (inputs_.empty()) return {};
  if (!is_jacobian_cheap()) {
    return pull_through_factors(std::array{PinCotangent{&pin_, cotangent}}, inputs_);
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

bool PinnedDerivative::can_keep_jacobian() const {
  if (is_pinned_factor(pin_) || value_.shape().rank() == Shape::kMaxRank) return false;
  const std::int64_t columns = value_.shape().element_count();
  if (columns == 1) return true;
  const std::int64_t rows = total_size(inputs_).fixed;
  if (rows == kDynamic || rows == 0) return false;
  return rows <= kMaxUnrolledDirections ||
         (rows <= kMaxKeptRows && columns != kDynamic && columns <= kMaxKeptElements / rows);
}

bool PinnedDerivative::is_jacobian_cheap() const {
  return can_keep_jacobian() && (total_size(inputs_).fixed <= kMaxUnrolledDirections ||
                                 value_.shape().element_count() <= kMaxReversePasses);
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
  return apply_op(kPinWith, {value_of(*matrix), value_of(root_of(pin_))});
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

}  // namespace stitch::detail
