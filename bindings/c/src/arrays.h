#pragma once

#include <stitch/c.h>
#include <stitch/graph/array.h>

namespace stitch::c {

DType dtype_from(int dtype);
bool is_device_memory(int device);
Shape shape_from(const std::int64_t* sizes, int rank);

/// Borrows the caller's elements.
Array view_of(const stitch_array& array);

/// Sets the `rank` and `shape` of a stitch_array or a stitch_buffer.
template <class Target>
void write_shape(const Shape& shape, Target& target) {
  target.rank = shape.rank();
  for (int axis = 0; axis < shape.rank(); ++axis) target.shape[axis] = shape[axis];
}

/// Throws unless the buffer of the result at `position` has the right type and, if the shape is
/// static, enough room.
void require_room(const stitch_buffer& buffer, std::size_t position, DType dtype,
                  const Shape& shape);

/// Gives each buffer the shape of its Value or Array, and only then checks them.
template <class Results>
void prepare(std::span<stitch_buffer> buffers, const Results& results) {
  for (std::size_t i = 0; i < buffers.size(); ++i) write_shape(results[i].shape(), buffers[i]);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    require_room(buffers[i], i, results[i].dtype(), results[i].shape());
  }
}

/// Gives each buffer its result's shape and then, if all of them fit, its elements.
void copy_results(std::span<const Array> results, std::span<stitch_buffer> buffers);
void require_host_memory(const stitch_buffer& buffer);

}  // namespace stitch::c
