#include "bindings/c/src/arrays.h"

#include <fmt/core.h>

#include "bindings/c/src/boundary.h"

namespace stitch::c {
namespace {

static_assert(STITCH_MAX_RANK == Shape::kMaxRank && STITCH_DYNAMIC == kDynamic);
static_assert(STITCH_FLOAT32 == static_cast<int>(DType::kFloat32) &&
              STITCH_INT64 == static_cast<int>(DType::kInt64) &&
              STITCH_BOOL == static_cast<int>(DType::kBool));

void require_readable(const stitch_array& array, DType dtype, const Shape& shape) {
  if (!shape.is_static() || shape.element_count() == 0) return;
  if (array.data == nullptr) throw_null("the data of an array");
  if (reinterpret_cast<std::uintptr_t>(array.data) % size_of(dtype) != 0) {
    throw ArgumentError(fmt::format("the data of a {} array must be aligned to {} bytes",
                                    to_string(dtype), size_of(dtype)));
  }
  if (dtype != DType::kBool || is_device_memory(array.device)) return;
  // Compiled loops take such bytes as they are.
  const std::span bytes(static_cast<const std::uint8_t*>(array.data), shape.element_count());
  if (const std::uint8_t largest = std::ranges::max(bytes); largest > 1) {
    throw TypeError(fmt::format("a bool array holds the byte {}; use 0 and 1", largest));
  }
}

}  // namespace

DType dtype_from(int dtype) {
  return chosen(dtype, "a dtype", {DType::kFloat64, DType::kFloat32, DType::kInt64, DType::kBool});
}

bool is_device_memory(int device) { return chosen(device, "a device", {false, true}); }

Shape shape_from(const std::int64_t* sizes, int rank) {
  if (rank < 0 || rank > Shape::kMaxRank) {
    throw ShapeError(fmt::format("a rank is {}, but must be from 0 to {}", rank, Shape::kMaxRank));
  }
  return Shape(listed(sizes, rank, "the shape"));
}

Array view_of(const stitch_array& array) {
  const DType dtype = dtype_from(array.dtype);
  const Shape shape = shape_from(array.shape, array.rank);
  require_readable(array, dtype, shape);
  return is_device_memory(array.device) ? Array::device_view(array.data, dtype, shape)
                                        : Array::view(array.data, dtype, shape);
}

void require_room(const stitch_buffer& buffer, std::size_t position, DType dtype,
                  const Shape& shape) {
  if (dtype_from(buffer.dtype) != dtype) {
    throw TypeError(fmt::format("result {} is {}, but its buffer is {}; give it that dtype",
                                position, to_string(dtype), to_string(dtype_from(buffer.dtype))));
  }
  listed(static_cast<char*>(buffer.data), buffer.capacity, "the data of a buffer");
  if (shape.element_count() > static_cast<std::int64_t>(buffer.capacity)) {
    throw BufferError(
        fmt::format("result {} has the shape {} and {} elements, but its buffer has room for {}",
                    position, to_string(shape), shape.element_count(), buffer.capacity));
  }
}

void require_host_memory(const stitch_buffer& buffer) {
  if (is_device_memory(buffer.device)) {
    throw ArgumentError("only a callable writes to a GPU's memory; see stitch_session_compile");
  }
}

void copy_results(std::span<const Array> results, std::span<stitch_buffer> buffers) {
  prepare(buffers, results);
  std::ranges::for_each(buffers, require_host_memory);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].size() == 0) continue;
    std::memcpy(buffers[i].data, results[i].data(), results[i].byte_count());
  }
}

}  // namespace stitch::c
