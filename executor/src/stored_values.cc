#include "executor/src/stored_values.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <cmath>

#include "graph/src/apply.h"
#include "graph/src/arrays/array_access.h"
#include "support/host/float_mode.h"

namespace stitch::detail {
namespace {

bool can_hold(DType dtype, double number) {
  if (dtype == DType::kBool) return number == 0 || number == 1;
  return dtype != DType::kInt64 || (std::abs(number) <= 0x1p53 && std::trunc(number) == number);
}

bool has_shape(const Node& node, const Shape& shape) {
  const Shape& declared = node.shape();
  if (declared.rank() != shape.rank()) return false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (declared[axis] != kDynamic && declared[axis] != shape[axis]) return false;
  }
  return true;
}

// Memory that an array owns never changes while another array shares it.
bool is_same_memory(const Array& a, const Array& b) {
  return !a.is_view() && !b.is_view() && a.data() == b.data() && a.dtype() == b.dtype() &&
         a.shape() == b.shape();
}

}  // namespace

const Array* fitted(std::string_view call, const Node& node, const Array& value, Array& converted) {
  if (!has_shape(node, value.shape())) {
    throw ShapeError(fmt::format("{}: {} cannot take an array of shape {}; give it the shape {}",
                                 call, describe(node), to_string(value.shape()),
                                 to_string(node.shape())));
  }
  if (value.dtype() == node.dtype()) return &value;
  const support::StandardFloatMode float_mode;
  const bool is_plain_number =
      value.dtype() == DType::kFloat64 && value.shape().is_scalar() && !value.is_on_device();
  if (!is_plain_number || !can_hold(node.dtype(), value.item())) {
    throw TypeError(fmt::format("{}: {} cannot take {} values; give it the type {}", call,
                                describe(node), to_string(value.dtype()), to_string(node.dtype())));
  }
  converted = dispatch(node.dtype(), [&]<class T>(T) { return Array::scalar(T(value.item())); });
  return &converted;
}

StoredValues::Entry& StoredValues::entry(const Node& node) {
  Entry& found = entries_[&node];
  if (!found.has_value && node.is(kVariable)) store(found, node.attributes->array);
  return found;
}

void StoredValues::store(Entry& entry, const Array& value) {
  if (!entry.mirror.empty() && is_same_memory(entry.value, value)) return;
  entry.mirror.clear();
  entry.value = value;
  entry.version = context_.new_version();
  entry.has_value = true;
}

}  // namespace stitch::detail
