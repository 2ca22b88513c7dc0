#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include <map>

#include "ops/src/convolution/convolution.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

Type infer_windows(const Application& op) {
  const ImageGeometry geometry(op);
  if (!is_floating(op.dtype(0)) || op.dtype(0) != op.dtype(op.input_count() - 1)) {
    op.fail_type("the operands must have one floating-point type; convert with cast()");
  }
  return {op.dtype(0), geometry.result_shape()};
}

Type infer_pool(const Application& op) {
  const ImageGeometry geometry(op);
  if (geometry.rows().dilation != 1 || geometry.columns().dilation != 1) {
    op.fail("a pooling window has no dilation");
  }
  return infer_windows(op);
}

template <auto kCompute>
Array evaluate_windows(const Evaluation& op) {
  const ImageGeometry geometry(op);
  const Shape shape = geometry.result_shape();
  if (shape.element_count() == 0 || op.input(0).size() == 0 || op.inputs.back()->size() == 0) {
    return Array::zeros(shape, op.node.dtype());
  }
  Array result = Array::uninitialized(shape, op.node.dtype());
  kCompute(op, geometry, result);
  return result;
}

// The three convolutions are the gradients of sum(conv(images, filters) * responses).
Value transpose_conv(const Operation& op, const Value& cotangent, std::size_t operand) {
  const ImageSignature& own = signature_of(*op.node().op);
  const ImagePart wanted = own.operands[operand];
  const Primitive& transposed = wanted == ImagePart::kImages    ? kConvImagesGradient
                                : wanted == ImagePart::kFilters ? kConvFiltersGradient
                                                                : kConv;
  std::array operands = {cotangent, op.input(1 - operand)};
  if (signature_of(transposed).operands[0] != own.result) std::swap(operands[0], operands[1]);
  return apply_op(transposed, operands, op.node().attributes);
}

template <const Primitive& kTransposed>
Value transpose_pool(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  std::vector<Value> operands = inputs_of(op.node());
  operands[0] = cotangent;
  return apply_op(kTransposed, operands, op.node().attributes);
}

ImagePart part_at(const Operation& op, std::size_t place) {
  const ImageSignature& own = signature_of(*op.node().op);
  return place == Rules::kResult ? own.result : own.operands[place];
}

// From images to the windows that hold them, or back, as one channel of counts.
Value across_windows(const Operation& op, const Value& is_live, bool is_from_images) {
  const std::span<const std::int64_t> settings = op.node().ints();
  Extents from = extents(is_live);
  Extents window = from;
  const std::size_t first = from.size() - 1 - settings.size() / WindowAxis::kSettings;
  for (std::size_t axis = first; axis + 1 < from.size(); ++axis) {
    const std::int64_t* own = &settings[(axis - first) * WindowAxis::kSettings];
    const WindowAxis along{own[0], own[1], own[2], own[3], own[4], own[5]};
    from[axis] = is_from_images ? along.size : along.count();
    window[axis - 1] = along.window;
  }
  window[from.size() - 2] = 1;
  const Value counts = broadcast_to(cast(is_live, op.output.dtype()), from);
  return apply_op(is_from_images ? kConv : kConvImagesGradient,
                  {counts, broadcast_to(literal(counts, 1), window)}, op.node().attributes) > 0;
}

// Channels and filters are not told apart.
Value coupled_in_windows(const Operation& op, std::size_t from, const Value& is_live,
                         std::size_t to) {
  const ImagePart source = part_at(op, from);
  const ImagePart target = part_at(op, to);
  if (source == ImagePart::kFilters || target == ImagePart::kFilters) return any(is_live);
  const Value places = any(is_live, -1, KeepDims::kYes);
  const auto axes = static_cast<int>(op.node().ints().size() / WindowAxis::kSettings);
  const std::span<const Dim> positions = dims_of(places.shape()).last(axes + 1);
  const bool is_per_image = std::ranges::count(positions, 1) == axes + 1;
  return is_per_image || source == target
             ? places
             : across_windows(op, places, source == ImagePart::kImages);
}

Value batch_as_stack(const BatchContext& op) {
  std::vector<Value> operands(op.operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = op.batched(i);
  return apply_op(*op.node().op, operands, op.node().attributes);
}

// With one set of filters for all, the batch is just more images.
Value batch_with_filters(const BatchContext& op) {
  const auto axes = static_cast<int>(op.node().ints().size() / WindowAxis::kSettings);
  const bool has_stack = op.output.shape().rank() > axes + 2;
  if (op.is_batched[1] || has_stack) return batch_as_stack(op);

  const Extents split = extents(op.operands[0]);
  Extents sizes(split.begin() + 1, split.end());
  sizes[0] = merged_extent(op.output, std::span(split).first(2));
  const Value merged = apply_op(*op.node().op, {reshape(op.operands[0], sizes), op.operands[1]},
                                op.node().attributes);
  sizes = extents(merged);
  sizes[0] = split[1];
  sizes.insert(sizes.begin(), split[0]);
  return reshape(merged, sizes);
}

Rules conv_rules(std::string_view name, Value (*batch)(const BatchContext&)) {
  return {.name = name,
          .infer = infer_windows,
          .evaluate = evaluate_windows<compute_conv>,
          .jvp = bilinear_jvp,
          .transpose = transpose_conv,
          .coupled = coupled_in_windows,
          .batch = batch};
}

template <const Primitive& kTransposed>
Rules pool_rules(std::string_view name) {
  return {.name = name,
          .infer = infer_pool,
          .evaluate = evaluate_windows<compute_pool>,
          .jvp = linear_jvp,
          .transpose = transpose_pool<kTransposed>,
          .coupled = coupled_in_windows,
          .batch = batch_as_stack,
          .differentiable_operands = 1};
}

}  // namespace

const Primitive kConv(conv_rules("conv", batch_with_filters));
const Primitive kConvImagesGradient(conv_rules("conv_images_gradient", batch_with_filters));
const Primitive kConvFiltersGradient(conv_rules("conv_filters_gradient", batch_as_stack));
const Primitive kMaxPool(pool_rules<kMaxUnpool>("max_pool"));
const Primitive kMaxUnpool(pool_rules<kMaxPool>("max_unpool"));
const Primitive kAveragePool(pool_rules<kAverageUnpool>("average_pool"));
const Primitive kAverageUnpool(pool_rules<kAveragePool>("average_unpool"));

const ImageSignature& signature_of(const Primitive& op) {
  using enum ImagePart;
  static const std::map<const Primitive*, ImageSignature> signatures = {
      {&kConv, {{kImages, kFilters}, kResponses}},
      {&kConvImagesGradient, {{kResponses, kFilters}, kImages}},
      {&kConvFiltersGradient, {{kImages, kResponses}, kFilters}},
      {&kMaxPool, {{kImages, kImages}, kPooled}},
      {&kMaxUnpool, {{kPooled, kImages}, kImages}},
      {&kAveragePool, {{kImages}, kPooled}},
      {&kAverageUnpool, {{kPooled}, kImages}},
  };
  return signatures.at(&op);
}

}  // namespace stitch::detail
