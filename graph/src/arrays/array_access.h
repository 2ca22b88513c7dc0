#pragma once

#include <stitch/graph/array.h>

namespace stitch::detail {

struct ArrayAccess {
  /// Whether writing to the array would copy nothing.
  static bool is_exclusive(const Array& array) {
    return array.data_ == nullptr || (array.owner_.use_count() == 1 && !array.is_read_only_);
  }
  /// Makes `array` the scalar whose eight bytes are at `cell`.
  static void set_scalar(Array& array, DType dtype, const void* cell) {
    if (array.data_ != nullptr || !array.shape_.is_scalar()) array = Array();
    array.dtype_ = dtype;
    std::memcpy(array.scalar_.data(), cell, array.scalar_.size());
  }
  /// An array of at least one element that owns memory of a GPU.
  static Array on_device(DType dtype, const Shape& shape, std::shared_ptr<void> memory) {
    Array array = Array::device_view(memory.get(), dtype, shape);
    array.owner_ = std::move(memory);
    return array;
  }
  static Array view(DType dtype, const void* data, const Shape& shape) {
    return Array::view_of(dtype, data, shape.element_count(), shape);
  }
};

/// Calls `function` with a zero of the C++ type of `dtype`.
template <class F>
decltype(auto) dispatch(DType dtype, F&& function) {
  if (dtype == DType::kFloat64) return function(double{});
  if (dtype == DType::kFloat32) return function(float{});
  if (dtype == DType::kInt64) return function(std::int64_t{});
  return function(bool{});
}

}  // namespace stitch::detail
