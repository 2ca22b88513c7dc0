#include "executor/src/cuda/ops/device_ops.h"

#include <algorithm>

#include "ops/src/convolution/convolution.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/primitives.h"

namespace stitch::detail::cuda {
namespace {

// Its kernel never looks at the elements.
std::optional<Array> reshape_on_device(const Evaluation& op, Backend& /*backend*/) {
  return op.node.op->evaluate(op);
}

struct Entry {
  DeviceOp op;
  std::optional<std::size_t> host_operand;
};

const std::unordered_map<const Primitive*, Entry>& device_ops() {
  static const std::unordered_map<const Primitive*, Entry> table = {
      {&kReshape, {reshape_on_device}},
      {&kBroadcast, {broadcast_on_device}},
      {&kSlice, {slice_on_device}},
      {&kUnslice, {unslice_on_device}},
      {&kConcatenate, {concatenate_on_device}},
      {&kGather, {gather_on_device}},
      {&kScatter, {make_scatter_on_device(), 1}},
      {&kSearch, {search_on_device}},
      {&kMatmul, {matmul_on_device}},
      {&kConv, {windows_on_device}},
      {&kConvImagesGradient, {windows_on_device}},
      {&kConvFiltersGradient, {windows_on_device}},
      {&kMaxPool, {windows_on_device}},
      {&kMaxUnpool, {windows_on_device}},
      {&kAveragePool, {windows_on_device}},
      {&kAverageUnpool, {windows_on_device}},
  };
  return table;
}

Array evaluate_on_host(const Evaluation& op, Backend& backend) {
  std::vector<Array> arrays(op.inputs.size());
  std::vector<const Array*> inputs(arrays.size());
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = backend.to_host(op.input(i));
    inputs[i] = &arrays[i];
  }
  return op.node.op->evaluate({op.node, inputs, op.runtime});
}

}  // namespace

std::optional<DeviceKernel> device_kernel_for(const Node& node, Backend& backend) {
  const auto found = device_ops().find(node.op);
  if (found == device_ops().end()) return std::nullopt;
  const auto evaluate = [on_device = found->second.op, &backend](const Evaluation& op) {
    // Parts without elements are usual in a concatenation, whose other parts may be large.
    const bool is_empty =
        !op.node.is(kConcatenate) &&
        std::ranges::any_of(op.inputs, [](const Array* a) { return a->size() == 0; });
    const std::optional<Array> result = is_empty ? std::nullopt : on_device(op, backend);
    if (!result) return evaluate_on_host(op, backend);
    return result->shape().is_scalar() ? backend.to_host(*result) : *result;
  };
  return DeviceKernel{evaluate, found->second.host_operand};
}

}  // namespace stitch::detail::cuda
