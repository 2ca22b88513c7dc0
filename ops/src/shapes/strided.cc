#include "ops/src/shapes/strided.h"

#include "graph/src/arrays/array_access.h"
#include "graph/src/type.h"

namespace stitch::detail {
namespace {

template <class T>
void copy_elements(const T* source, const Shape& shape, const Strides& strides, std::span<T> out) {
  const int last = shape.rank() - 1;
  const std::int64_t length = last < 0 ? 1 : shape[last];
  const std::int64_t step = last < 0 ? 0 : strides[last];
  Strides index{};
  std::int64_t offset = 0;
  for (std::size_t row = 0; row < out.size(); row += length) {
    for (std::int64_t i = 0; i < length; ++i) out[row + i] = source[offset + i * step];
    for (int axis = last - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= index[axis] * strides[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

Strides row_major_strides(const Shape& shape) {
  Strides strides{};
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Array copy_strided(const Array& source, const Shape& shape, const Strides& strides,
                   std::int64_t offset) {
  Array result = Array::uninitialized(shape, source.dtype());
  if (result.size() == 0) return result;
  dispatch(source.dtype(), [&]<class T>(T) {
    copy_elements(source.values<T>().data() + offset, shape, strides, result.mutable_values<T>());
  });
  return result;
}

Array broadcast_array(const Array& source, const Shape& shape) {
  const Shape& from = source.shape();
  if (from.element_count() == shape.element_count()) return source.reshaped(shape);
  const Strides own = row_major_strides(from);
  Strides strides{};
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] != 1) strides[shape.rank() - from.rank() + axis] = own[axis];
  }
  return copy_strided(source, shape, strides);
}

AxisSplit::AxisSplit(const Shape& shape, int axis) : size(shape[axis]) {
  for (int before = 0; before < axis; ++before) outer *= shape[before];
  for (int after = axis + 1; after < shape.rank(); ++after) inner *= shape[after];
}

Shape with_dim(const Shape& shape, int axis, std::int64_t dim) {
  std::array<Dim, Shape::kMaxRank> dims{};
  for (int other = 0; other < shape.rank(); ++other) dims[other] = dims_of(shape)[other];
  dims[axis] = dim;
  return shape_of({dims.data(), dims_of(shape).size()});
}

}  // namespace stitch::detail
