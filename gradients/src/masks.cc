#include "gradients/src/masks.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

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

Value unmasked(const Cotangent& cotangent) {
  if (cotangent.mask == nullptr) return cotangent.value;
  return select(cotangent.mask->is_live, cotangent.value, 0);
}

Masked exported(const Cotangent& cotangent) {
  return {unmasked(cotangent), cotangent.mask == nullptr ? Value() : cotangent.mask->is_live};
}

std::vector<Masked> without_masks(std::span<const Value> cotangents) {
  std::vector<Masked> masked;
  for (const Value& cotangent : cotangents) masked.push_back({cotangent});
  return masked;
}

std::vector<Value> values_of(std::span<const Masked> cotangents) {
  std::vector<Value> values;
  for (const Masked& cotangent : cotangents) values.push_back(cotangent.value);
  return values;
}

Cotangent Masks::imported(const Masked& cotangent) {
  if (cotangent.is_live.empty()) return {cotangent.value};
  return {cotangent.value, narrowed(nullptr, cotangent.is_live)};
}

const Mask* Masks::narrowed(const Mask* parent, const Value& condition, bool when) {
  const Mask*& mask = narrowed_[{parent, &node_of(condition), when}];
  if (mask == nullptr) {
    const Value own = when ? condition : !condition;
    mask = &masks_.emplace_back(parent, condition, when,
                                parent == nullptr ? own : parent->is_live && own);
  }
  return mask;
}

Cotangent Masks::sum(const Cotangent& a, const Cotangent& b) {
  if (a.value.empty()) return b;
  if (a.mask == b.mask) return {a.value + b.value, a.mask};
  if (contains(a.mask, b.mask)) return {a.value + unmasked(b), a.mask};
  if (contains(b.mask, a.mask)) return {unmasked(a) + b.value, b.mask};
  if (are_opposite(*a.mask, *b.mask)) {
    const Value& condition = a.mask->condition;
    return {
        a.mask->when ? select(condition, a.value, b.value) : select(condition, b.value, a.value),
        a.mask->parent};
  }
  const Mask*& either = unions_[{a.mask, b.mask}];
  if (either == nullptr) either = narrowed(nullptr, a.mask->is_live || b.mask->is_live);
  return {unmasked(a) + unmasked(b), either};
}

const Mask* Masks::anywhere(const Mask* mask) {
  if (mask == nullptr || mask->is_live.shape().is_scalar()) return mask;
  const Mask*& scalar = anywhere_[mask];
  if (scalar == nullptr) scalar = narrowed(nullptr, any(mask->is_live));
  return scalar;
}

Cotangent Masks::unbroadcast(const Cotangent& cotangent, const Shape& to, bool keep_mask) {
  const Mask* mask = cotangent.mask;
  if (mask == nullptr) return {detail::unbroadcast(cotangent.value, to)};
  if (mask->is_live.shape().rank() <= to.rank()) {
    // The mask may be the same along all the axes that are summed.
    const std::span<const Dim> dims = dims_of(to);
    const Shape trailing = shape_of(dims.last(mask->is_live.shape().rank()));
    if (broadcast_axes(mask->is_live.shape(), trailing).empty()) {
      return {detail::unbroadcast(cotangent.value, to), mask};
    }
  }
  const Value total = detail::unbroadcast(unmasked(cotangent), to);
  if (!keep_mask) return {total};
  if (to.is_scalar()) return {total, anywhere(mask)};
  const Value is_live = conform(mask->is_live, cotangent.value);
  return {total, narrowed(nullptr, detail::unbroadcast(is_live, to, kMax))};
}

}  // namespace stitch::detail
