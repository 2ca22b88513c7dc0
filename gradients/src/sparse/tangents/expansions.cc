#include "gradients/src/sparse/tangents/expansions.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include "gradients/src/masks.h"
#include "gradients/src/sparse/tangents/places.h"
#include "ops/src/convolution/convolution.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/piecewise.h"
#include "ops/src/shapes/scatter_set.h"
#include "ops/src/sparse/entries.h"

namespace stitch::detail {
namespace {

constexpr std::int64_t kMostProductsPerElement = 64;

int position_axes(const Node& node) {
  return static_cast<int>(node.ints().size() / WindowAxis::kSettings);
}

Value sum_of_products(const Value& a, const Value& b) {
  return sum(expand_dims(a, -1) * expand_dims(b, -3), -2);
}

// One shifted copy of the images for each element of the window, from `axis` on.
Value sum_over_window(const Node& node, const Value& images, const Value& filters, int axis) {
  if (axis == position_axes(node)) return sum_of_products(images, filters);
  const std::int64_t* own = &node.ints()[axis * WindowAxis::kSettings];
  const WindowAxis along{own[0], own[1], own[2], own[3], own[4], own[5]};
  const Value padded = pad(images, along.before, along.after, axis + 1);
  Value total;
  for (std::int64_t tap = 0; tap < along.window; ++tap) {
    const std::int64_t first = tap * along.dilation;
    const Value shifted = slice(padded, first, first + (along.count() - 1) * along.stride + 1,
                                axis + 1, along.stride);
    total = plus(total, sum_over_window(node, shifted, at(filters, tap), axis + 1));
  }
  return total;
}

}  // namespace

bool is_short_convolution(const Node& node) {
  if (!node.is(kConv) || node.shape().rank() != position_axes(node) + 2) return false;
  const Shape& filters = node.input(1).shape();
  return filters.element_count() > 0 &&
         filters.element_count() <= kMostProductsPerElement * filters[filters.rank() - 1];
}

SmoothForm expansion_of(const Node& node) {
  SmoothForm form{.sources = {node.inputs.begin(), node.inputs.end()}};
  for (const Value& input : inputs_of(node)) form.stand_ins.push_back(apply_op(kIdentity, {input}));
  const Values& operands = form.stand_ins;
  if (node.is(kMatmul)) {
    const auto read = [&](std::size_t i) {
      return node.ints()[i] != 0 ? matrix_transpose(operands[i]) : operands[i];
    };
    form.result = sum_of_products(read(0), read(1));
  } else if (node.is(kSparseMatmul)) {
    auto [rows, columns] = split_keys(value_of(node.input(2)));
    if (node.ints()[0] != 0) std::swap(rows, columns);
    form.result =
        scatter(operands[0] * gather(operands[1], columns), rows, value_of(node.input(3)), 0);
  } else if (node.is(kConv)) {
    form.result = sum_over_window(node, operands[0], operands[1], 0);
  } else if (node.is(kPiecewise)) {
    form.result = without_piecewise_ops(node, std::array{operands[0], stop_gradient(operands[1])});
  } else if (node.is(kScatterSet)) {
    form.result = set_by_gathering(operands[0], value_of(node.input(1)), operands[2],
                                   static_cast<int>(node.ints()[0]));
  } else {
    // An extremum is piecewise linear, so its forward rule has the derivatives that it has itself.
    form.result = node.op->jvp({{value_of(node)}, operands});
  }
  return form;
}

}  // namespace stitch::detail
