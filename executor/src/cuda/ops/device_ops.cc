#include "executor/src/cuda/ops/device_ops.h"

#include <algorithm>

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

const std::unordered_map<std::string_view, Entry>& device_ops() {
  static const std::unordered_map<std::string_view, Entry> table = {
      {"reshape", {reshape_on_device}},
      {"broadcast", {broadcast_on_device}},
      {"slice", {slice_on_device}},
      {"unslice", {unslice_on_device}},
      {"concatenate", {concatenate_on_device}},
      {"gather", {gather_on_device}},
      {"scatter", {make_scatter_on_device(), 1}},
      {"searchsorted", {search_on_device}},
      {"matmul", {matmul_on_device}},
      {"conv", {windows_on_device}},
      {"conv_images_gradient", {windows_on_device}},
      {"conv_filters_gradient", {windows_on_device}},
      {"max_pool", {windows_on_device}},
      {"max_unpool", {windows_on_device}},
      {"average_pool", {windows_on_device}},
      {"average_unpool", {windows_on_device}},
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
  const auto found = device_ops().find(node.op->name);
  if (found == device_ops().end()) return std::nullopt;
  const auto evaluate = [on_device = found->second.op, &backend](const Evaluation& op) {
    // Parts without elements are usual in a concatenation, whose other parts may be large.
    const bool is_empty =
        op.node.op->name != "concatenate" &&
        std::ranges::any_of(op.inputs, [](const Array* a) { return a->size() == 0; });
    const std::optional<Array> result = is_empty ? std::nullopt : on_device(op, backend);
    if (!result) return evaluate_on_host(op, backend);
    return result->shape().is_scalar() ? backend.to_host(*result) : *result;
  };
  return DeviceKernel{evaluate, found->second.host_operand};
}

}  // namespace stitch::detail::cuda
