#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

// Masks keep dead elements out of derivatives. A cotangent is dead where nothing uses the element,
// as on the side that a select did not take. A tangent is dead where the element does not move.
// Such a derivative is marked as valid only in its live elements, and stays so while it is
// multiplied by partial derivatives, which may be NaN elsewhere. It is zeroed only when it is added
// to something. Treating 0 * NaN as 0 instead would also hide the NaNs of live code.

namespace stitch::detail {

/// The elements where `condition` equals `when`, within those of `parent`. Null stands for all.
struct Mask {
  const Mask* parent;
  Value condition;
  bool when;
  Value is_live;  ///< The whole chain, as one bool value.
};

/// A tangent or a cotangent. Its mask broadcasts to its shape, and an empty value is zero.
struct Derivative {
  Value value;
  const Mask* mask = nullptr;
  /// Whether it is zero outside its mask. If not, it holds garbage there.
  bool is_clean = false;
};

/// Either may be empty, for zero.
Value plus(const Value& a, const Value& b);
/// With zeros in place of the garbage.
Value unmasked(const Derivative& derivative);
/// The form that rules see.
Masked exported(const Derivative& derivative);
std::vector<Masked> without_masks(std::span<const Value> derivatives);
std::vector<Value> values_of(std::span<const Masked> derivatives);

/// Owns masks, and makes each only once so that equal masks have one address.
class Masks {
 public:
  const Mask* narrowed(const Mask* parent, const Value& condition, bool when = true);
  /// The mask of a bool value, which is null for an empty one.
  const Mask* of(const Value& is_live);
  const Mask* either(const Mask* a, const Mask* b);
  /// A scalar mask: whether `mask` has any element.
  const Mask* anywhere(const Mask* mask);
  /// For a sum from the shape of `terms` to the shape `to`: `mask`, or nothing if it has no terms.
  const Mask* unless_empty(const Mask* mask, const Value& terms, const Shape& to);

  Derivative imported(const Masked& derivative);
  Derivative sum(const Derivative& a, const Derivative& b);
  /// The cotangent of an operand of shape `to` that was broadcast. `keep_mask` is false if nothing
  /// will multiply the result.
  Derivative unbroadcast(const Derivative& cotangent, const Shape& to, bool keep_mask);

 private:
  std::deque<Mask> masks_;
  std::map<std::tuple<const Mask*, const Node*, bool>, const Mask*> narrowed_;
  std::map<std::pair<const Mask*, const Mask*>, const Mask*> unions_;
  std::map<const Mask*, const Mask*> anywhere_;
  std::map<Dim, Value> has_elements_;
};

/// `is_live` without the axes that `to` lacks or stretches: whether any element along them is live.
Value reduced_to(const Value& is_live, const Shape& to);

}  // namespace stitch::detail
