#include "executor/src/cuda/ops/cudnn_layout.h"

#include <ranges>

#include "executor/src/cuda/loops/prelude.h"

namespace stitch::detail::cuda {
namespace {

constexpr std::string_view kReorderArguments =
    "T* to; const T* from; Index count, from_size; struct { Index size, limit, stride; } axes[4];";
constexpr std::string_view kReorder = R"(
  const Index element = thread_number();
  if (element >= a.count) return;
  Index rest = element, offset = 0;
  bool exists = true;
#pragma unroll
  for (int axis = 3; axis >= 0; --axis) {
    const Index position = rest % a.axes[axis].size;
    rest /= a.axes[axis].size;
    exists = exists && position < a.axes[axis].limit;
    offset += position * a.axes[axis].stride;
  }
  a.to[element] = exists ? a.from[rest * a.from_size + offset] : T(0);
)";

// An axis of size 1 gets 0, so that its place in the order does not count.
std::array<std::int64_t, 4> strides_of(const TensorLayout& layout) {
  std::array<std::int64_t, 4> strides{};
  std::int64_t stride = 1;
  for (const TensorLayout::Axis axis : layout.order | std::views::reverse) {
    strides[axis] = layout.sizes[axis] == 1 ? 0 : stride;
    stride *= layout.sizes[axis];
  }
  return strides;
}

}  // namespace

Array with_layout(const Array& array, std::int64_t count, const TensorLayout& from,
                  const TensorLayout& to, Backend& backend) {
  const std::int64_t elements = count * to.size();
  const std::array strides = strides_of(from);
  if (from.sizes == to.sizes && strides == strides_of(to)) return array.reshaped({elements});

  const DType dtype = array.dtype();
  Array result = backend.allocate({elements}, dtype);
  Words words = {word_of(result.data()), word_of(array.data()), elements, from.size()};
  for (const TensorLayout::Axis axis : to.order) {
    words.insert(words.end(), {to.sizes[axis], from.sizes[axis], strides[axis]});
  }
  backend.launch(
      backend.function("layout", static_cast<int>(dtype),
                       [&] { return kernel_source(kReorderArguments, kReorder, dtype); }),
      blocks_for(elements), std::move(words));
  return result;
}

}  // namespace stitch::detail::cuda
