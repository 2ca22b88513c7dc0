#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "graph/src/primitive.h"

// Reverse mode keeps dead branches out of derivatives with masks. A cotangent that comes through a
// select is marked as valid only where that side was taken, and stays so while it is multiplied by
// partial derivatives, which may be NaN elsewhere. It is zeroed only when it is added to something.
// Treating 0 * NaN as 0 instead would also hide the NaNs of live code.

namespace stitch::detail {

/// The elements where `condition` equals `when`, within those of `parent`. Null stands for all.
struct Mask {
  const Mask* parent;
  Value condition;
  bool when;
  Value is_live;  ///< The whole chain, as one bool value.
};

/// Holds garbage outside its mask, which broadcasts to its shape. An empty value is zero.
struct Cotangent {
  Value value;
  const Mask* mask = nullptr;
};

/// With zeros in place of the garbage.
Value unmasked(const Cotangent& cotangent);
/// The form that rules see.
Masked exported(const Cotangent& cotangent);
std::vector<Masked> without_masks(std::span<const Value> cotangents);
std::vector<Value> values_of(std::span<const Masked> cotangents);

/// Owns masks, and makes each only once so that equal masks have one address.
class Masks {
 public:
  const Mask* narrowed(const Mask* parent, const Value& condition, bool when = true);
  Cotangent imported(const Masked& cotangent);
  Cotangent sum(const Cotangent& a, const Cotangent& b);
  /// The cotangent of an operand of shape `to` that was broadcast. `keep_mask` is false if nothing
  /// will multiply the result.
  Cotangent unbroadcast(const Cotangent& cotangent, const Shape& to, bool keep_mask);
  /// A scalar mask: whether `mask` has any element.
  const Mask* anywhere(const Mask* mask);

 private:
  std::deque<Mask> masks_;
  std::map<std::tuple<const Mask*, const Node*, bool>, const Mask*> narrowed_;
  std::map<std::pair<const Mask*, const Mask*>, const Mask*> unions_;
  std::map<const Mask*, const Mask*> anywhere_;
};

}  // namespace stitch::detail
