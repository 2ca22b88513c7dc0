#include <algorithm>
#include <utility>

#include "executor/src/cuda/loops/prelude.h"
#include "executor/src/cuda/ops/device_ops.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/slice_range.h"
#include "ops/src/shapes/strided.h"

// Ops that copy blocks of elements.

namespace stitch::detail::cuda {
namespace {

static_assert(Shape::kMaxRank == 8);
constexpr std::string_view kCopyArguments =
    "T* to; const T* from; Index count, rank, sizes[8], to_strides[8], from_strides[8];";
constexpr std::string_view kCopy = R"(
  Index rest = thread_number();
  if (rest >= a.count) return;
  Index to = 0, from = 0;
#pragma unroll
  for (int axis = 7; axis >= 0; --axis) {
    if (axis >= a.rank) continue;
    const Index position = axis == 0 ? rest : rest % a.sizes[axis];
    if (axis > 0) rest /= a.sizes[axis];
    to += position * a.to_strides[axis];
    from += position * a.from_strides[axis];
  }
  a.to[to] = a.from[from];
)";

/// Elements of an array on the device.
struct Block {
  explicit Block(const Array& whole) : array(whole), strides(row_major_strides(whole.shape())) {}

  /// Every `step`th position along an axis, from `start` on.
  [[nodiscard]] Block along(int axis, std::int64_t start, std::int64_t step = 1) const {
    Block part = *this;
    part.offset += start * strides[axis];
    part.strides[axis] *= step;
    return part;
  }
  [[nodiscard]] std::int64_t address() const {
    return word_of(array.data()) + offset * static_cast<std::int64_t>(size_of(array.dtype()));
  }

  Array array;
  Strides strides;
  std::int64_t offset = 0;
};

void copy_block(const Block& from, const Block& to, const Shape& shape, Backend& backend) {
  const DType dtype = from.array.dtype();
  Strides sizes{};
  std::ranges::copy(dims_of(shape), sizes.begin());
  Words words = {to.address(), from.address(), shape.element_count(), shape.rank()};
  for (const Strides& list : {sizes, to.strides, from.strides}) {
    words.insert(words.end(), list.begin(), list.end());
  }
  backend.launch(backend.function("copy", static_cast<int>(dtype),
                                  [&] { return kernel_source(kCopyArguments, kCopy, dtype); }),
                 blocks_for(shape.element_count()), std::move(words));
}

Array packed(const Block& from, const Shape& shape, Backend& backend) {
  Array result = backend.allocate(shape, from.array.dtype());
  copy_block(from, Block(result), shape, backend);
  return result;
}

}  // namespace

Array broadcast_copy(const Array& array, const Shape& shape, Backend& backend) {
  if (static_cast<std::int64_t>(array.size()) == shape.element_count())
    return array.reshaped(shape);
  Block from(array);
  const Strides own = std::exchange(from.strides, {});
  const int added = shape.rank() - array.shape().rank();
  for (int axis = 0; axis < array.shape().rank(); ++axis) {
    if (array.shape()[axis] != 1) from.strides[added + axis] = own[axis];
  }
  return packed(from, shape, backend);
}

std::optional<Array> broadcast_on_device(const Evaluation& op, Backend& backend) {
  const Shape shape = sized_shape(op, 1);
  const Shape& from = op.input(0).shape();
  for (int axis = 0; axis < from.rank(); ++axis) {
    const bool fits = from[axis] == shape[shape.rank() - from.rank() + axis];
    if (!fits && op.node.input(0).shape()[axis] != 1) return std::nullopt;
  }
  return broadcast_copy(backend.to_device(op.input(0)), shape, backend);
}

std::optional<Array> slice_on_device(const Evaluation& op, Backend& backend) {
  const Block whole(backend.to_device(op.input(0)));
  const Shape& shape = whole.array.shape();
  const auto axis = static_cast<int>(op.integer(0));
  const SliceRange range(op.node.ints(), shape[axis]);
  return packed(whole.along(axis, range.start, range.step), with_dim(shape, axis, range.count),
                backend);
}

std::optional<Array> unslice_on_device(const Evaluation& op, Backend& backend) {
  const Block part(backend.to_device(op.input(0)));
  const Shape& shape = part.array.shape();
  const auto axis = static_cast<int>(op.integer(0));
  const std::int64_t size = size_of_operand(op, 1);
  const SliceRange range(op.node.ints(), size);
  if (shape[axis] != range.count) return std::nullopt;
  const Block whole(backend.zeros(with_dim(shape, axis, size), op.node.dtype()));
  copy_block(part, whole.along(axis, range.start, range.step), shape, backend);
  return whole.array;
}

std::optional<Array> concatenate_on_device(const Evaluation& op, Backend& backend) {
  const auto axis = static_cast<int>(op.integer(0));
  const Shape across = with_dim(op.input(0).shape(), axis, 1);
  std::int64_t total = 0;
  for (const Array* part : op.inputs) {
    if (with_dim(part->shape(), axis, 1) != across) return std::nullopt;
    total += part->shape()[axis];
  }
  const Block whole(backend.allocate(with_dim(across, axis, total), op.node.dtype()));
  std::int64_t start = 0;
  for (const Array* part : op.inputs) {
    copy_block(Block(backend.to_device(*part)), whole.along(axis, start), part->shape(), backend);
    start += part->shape()[axis];
  }
  return whole.array;
}

}  // namespace stitch::detail::cuda
