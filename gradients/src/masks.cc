#include "gradients/src/masks.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Bounds the search in deep chains of selects. A miss costs one more `or`.
constexpr int kMaxAncestry = 16;

bool contains(const Mask* outer, const Mask* inner) {
  if (outer == nullptr) return true;
  for (int step = 0; step < kMaxAncestry && inner != nullptr; ++step, inner = inner->parent) {
    if (inner == outer) return true;
  }
  return false;
}

bool are_opposite(const Mask& a, const Mask& b) {
  return a.parent == b.parent && a.condition.is(b.condition) && a.when != b.when;
}

}  // namespace

Value plus(const Value& a, const Value& b) { return a.empty() ? b : b.empty() ? a : a + b; }

Value unmasked(const Derivative& derivative) {
  if (derivative.mask == nullptr || derivative.is_clean) return derivative.value;
  return select(derivative.mask->is_live, derivative.value, 0);
}

Masked exported(const Derivative& derivative) {
  if (derivative.value.empty()) return {};
  return {unmasked(derivative), derivative.mask == nullptr ? Value() : derivative.mask->is_live};
}

std::vector<Masked> without_masks(std::span<const Value> derivatives) {
  return transformed(derivatives, [](const Value& derivative) { return Masked{derivative}; });
}

std::vector<Value> values_of(std::span<const Masked> derivatives) {
  return transformed(derivatives, &Masked::value);
}

Value reduced_to(const Value& is_live, const Shape& to) {
  const int rank = std::min(is_live.shape().rank(), to.rank());
  return unbroadcast(is_live, shape_of(dims_of(to).last(rank)), kMax);
}

Derivative Masks::imported(const Masked& derivative) {
  return {derivative.value, of(derivative.is_live), true};
}

const Mask* Masks::of(const Value& is_live) {
  return is_live.empty() ? nullptr : narrowed(nullptr, is_live);
}

const Mask* Masks::narrowed(const Mask* parent, const Value& condition, bool when) {
  const Mask*& mask = narrowed_[{parent, &node_of(condition), when}];
  const Mask* link = mask == nullptr ? parent : nullptr;
  for (int step = 0; step < kMaxAncestry && link != nullptr; ++step, link = link->parent) {
    if (link->condition.is(condition) && link->when == when) mask = parent;
  }
  if (mask == nullptr) {
    const Value own = when ? condition : !condition;
    mask = &masks_.emplace_back(parent, condition, when,
                                parent == nullptr ? own : parent->is_live && own);
    // A mask that went through a rule as a plain value is then known again.
    narrowed_.try_emplace({nullptr, &node_of(mask->is_live), true}, mask);
  }
  return mask;
}

const Mask* Masks::either(const Mask* a, const Mask* b) {
  if (contains(a, b)) return a;
  if (contains(b, a)) return b;
  if (are_opposite(*a, *b)) return a->parent;
  const Mask*& both = unions_[{a, b}];
  if (both == nullptr) both = narrowed(nullptr, a->is_live || b->is_live);
  return both;
}

Derivative Masks::sum(const Derivative& a, const Derivative& b) {
  if (a.value.empty()) return b;
  if (b.value.empty()) return a;
  const bool are_clean = a.is_clean && b.is_clean;
  if (a.mask == b.mask) return {a.value + b.value, a.mask, are_clean};
  if (contains(a.mask, b.mask)) return {a.value + unmasked(b), a.mask, a.is_clean};
  if (contains(b.mask, a.mask)) return {unmasked(a) + b.value, b.mask, b.is_clean};
  if (are_opposite(*a.mask, *b.mask)) {
    const Value& condition = a.mask->condition;
    return {
        a.mask->when ? select(condition, a.value, b.value) : select(condition, b.value, a.value),
        a.mask->parent, are_clean};
  }
  return {unmasked(a) + unmasked(b), either(a.mask, b.mask), true};
}

const Mask* Masks::anywhere(const Mask* mask) {
  if (mask == nullptr || mask->is_live.shape().is_scalar()) return mask;
  const Mask*& scalar = anywhere_[mask];
  if (scalar == nullptr) scalar = narrowed(nullptr, any(mask->is_live));
  return scalar;
}

const Mask* Masks::unless_empty(const Mask* mask, const Value& terms, const Shape& to) {
  for (int axis = 0; axis < terms.shape().rank(); ++axis) {
    const Dim dim = dims_of(terms.shape())[axis];
    if (dim > 0 || std::ranges::count(dims_of(to), dim) > 0) continue;
    Value& has_elements = has_elements_[dim];
    if (has_elements.empty()) has_elements = size(terms, axis) > 0;
    mask = narrowed(mask, has_elements);
  }
  return mask;
}

Derivative Masks::unbroadcast(const Derivative& cotangent, const Shape& to, bool keep_mask) {
  const Mask* mask = cotangent.mask;
  const Value is_live = mask == nullptr ? Value() : reduced_to(mask->is_live, to);
  Derivative total;
  if (mask == nullptr || is_live.is(mask->is_live)) {
    // The mask is the same along all the axes that are summed.
    total = {detail::unbroadcast(cotangent.value, to), mask, mask == nullptr || cotangent.is_clean};
  } else {
    total = {detail::unbroadcast(unmasked(cotangent), to), nullptr, true};
    if (keep_mask) total.mask = to.is_scalar() ? anywhere(mask) : of(is_live);
  }
  if (keep_mask) total.mask = unless_empty(total.mask, cotangent.value, to);
  return total;
}

}  // namespace stitch::detail
