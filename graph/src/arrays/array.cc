#include <fmt/format.h>
#include <stitch/graph/array.h>
#include <stitch/graph/error.h>

#include <new>

#include "graph/src/arrays/array_access.h"
#include "graph/src/arrays/array_memory.h"
#include "support/host/float_mode.h"

namespace stitch {
namespace {

void require_static(const Shape& shape) {
  if (!shape.is_static()) {
    throw ShapeError(
        fmt::format("Array: the shape {} must have no dynamic size", to_string(shape)));
  }
}

void require_size(const Shape& shape, std::size_t size) {
  if (shape.element_count() != static_cast<std::int64_t>(size)) {
    throw ShapeError(fmt::format("Array: {} elements do not fill the shape {}; give every size",
                                 size, to_string(shape)));
  }
}

}  // namespace

Array Array::uninitialized(const Shape& shape, DType dtype) {
  require_static(shape);
  Array array;
  array.shape_ = shape;
  array.dtype_ = dtype;
  array.size_ = shape.element_count();
  if (array.size_ <= 1) return array;
  try {
    array.owner_ = detail::allocate_elements(array.byte_count());
  } catch (const std::bad_alloc&) {
    throw RunError(fmt::format("there is no memory for a {} array of shape {}, {} bytes",
                               to_string(dtype), to_string(shape), array.byte_count()));
  }
  array.data_ = array.owner_.get();
  return array;
}

Array Array::zeros(const Shape& shape, DType dtype) {
  Array array = uninitialized(shape, dtype);
  std::memset(array.mutable_data(), 0, array.byte_count());
  return array;
}

Array Array::view_of(DType dtype, const void* data, std::size_t size, const Shape& shape) {
  require_size(shape, size);
  Array array;
  array.data_ = size == 0 ? nullptr : data;
  array.size_ = size;
  array.shape_ = shape;
  array.dtype_ = dtype;
  return array;
}

Array Array::view(const void* data, DType dtype, const Shape& shape) {
  require_static(shape);
  if (data == nullptr && shape.element_count() > 0) {
    throw Error(
        fmt::format("Array: the pointer to an array of shape {} is null", to_string(shape)));
  }
  return view_of(dtype, data, shape.element_count(), shape);
}

Array Array::share(const void* data, DType dtype, const Shape& shape,
                   std::shared_ptr<const void> owner) {
  Array array = view(data, dtype, shape);
  if (owner == nullptr) throw Error("Array::share: the owner is null; use view() to borrow memory");
  if (array.size_ == 0) return array;
  array.owner_ = std::const_pointer_cast<void>(std::move(owner));
  array.is_read_only_ = true;
  return array;
}

Array Array::device_view(const void* data, DType dtype, const Shape& shape) {
  Array array = view(data, dtype, shape);
  array.is_on_device_ = array.size_ > 0;
  return array;
}

double Array::item() const {
  if (is_on_device_) throw_unreadable(dtype_);
  if (size_ != 1) {
    throw ShapeError(fmt::format("item: the array has shape {}, not one element; use values()",
                                 to_string(shape_)));
  }
  return detail::dispatch(dtype_, [&]<class T>(T value) {
    if constexpr (std::is_same_v<T, double>) {
      std::memcpy(&value, data(), sizeof value);
      return value;
    } else {
      const support::StandardFloatMode float_mode;
      std::memcpy(&value, data(), sizeof value);
      const volatile auto converted = static_cast<double>(value);  // Before the mode ends.
      return double{converted};
    }
  });
}

void* Array::mutable_data() {
  if (is_on_device_) throw_unreadable(dtype_);
  if (!detail::ArrayAccess::is_exclusive(*this)) {
    *this = view_of(dtype_, data_, size_, shape_).owned();
  }
  return data_ == nullptr ? scalar_.data() : owner_.get();
}

Array Array::owned() const {
  if (!is_view()) return *this;
  if (is_on_device_) throw_unreadable(dtype_);
  Array array = uninitialized(shape_, dtype_);
  std::memcpy(array.mutable_data(), data_, byte_count());
  return array;
}

Array Array::reshaped(const Shape& shape) const {
  require_size(shape, size_);
  Array array = *this;
  array.shape_ = shape;
  return array;
}

void Array::throw_unreadable(DType asked) const {
  if (is_on_device_) {
    throw DeviceError(
        "the array is in a GPU's memory, which the host cannot read; feed it to a session with "
        "Device::kCuda");
  }
  throw TypeError(fmt::format("values: the array holds {}, not {}; ask for that type",
                              to_string(dtype_), to_string(asked)));
}

}  // namespace stitch
