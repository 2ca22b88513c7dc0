#include "executor/src/run/frame.h"

#include "graph/src/apply.h"
#include "graph/src/arrays/array_access.h"

namespace stitch::detail {

void* Slot::prepare(const Shape& shape, DType dtype) {
  if (owned.dtype() != dtype || owned.shape() != shape || !ArrayAccess::is_exclusive(owned)) {
    owned = Array();
    owned = Array::uninitialized(shape, dtype);
  }
  array = &owned;
  return owned.mutable_data();
}

Location Frame::locate(const Node& node) {
  Location& location = locations_[node];
  if (location.node != nullptr) return location;
  location.node = &node;
  if (node.shape().is_scalar()) {
    location.cell = cells_.size();
    cells_.emplace_back();
    if (node.is(kConstant)) cells_.back().set_from(node.attributes->array.data(), node.dtype());
  } else {
    location.slot = &slots_.emplace_back();
    location.slot->node = &node;
    if (node.is(kConstant)) location.slot->array = &node.attributes->array;
  }
  return location;
}

}  // namespace stitch::detail
