#pragma once

#include "executor/src/cuda/runtime/backend.h"

// Ops with a kernel of their own, on a GPU.

namespace stitch::detail::cuda {

/// Queues the op's work, and gives its result. It takes the operands through `backend.to_device` or
/// `to_host`; none of them is empty.
///
/// It gives nothing if sizes do not fit each other, or the result is empty. The op's kernel for the
/// CPU then says what is wrong, or makes that result.
using DeviceOp = std::function<std::optional<Array>(const Evaluation& op, Backend& backend)>;

/// Nothing if the op runs on the CPU.
std::optional<DeviceKernel> device_kernel_for(const Node& node, Backend& backend);

// See movement.cc.
std::optional<Array> broadcast_on_device(const Evaluation& op, Backend& backend);
std::optional<Array> slice_on_device(const Evaluation& op, Backend& backend);
std::optional<Array> unslice_on_device(const Evaluation& op, Backend& backend);
std::optional<Array> concatenate_on_device(const Evaluation& op, Backend& backend);
/// `array`, which is on the device, stretched to `shape`.
Array broadcast_copy(const Array& array, const Shape& shape, Backend& backend);

// See indexing.cc.
std::optional<Array> gather_on_device(const Evaluation& op, Backend& backend);
std::optional<Array> search_on_device(const Evaluation& op, Backend& backend);
/// Each remembers the indices that it last saw.
DeviceOp make_scatter_on_device();

std::optional<Array> matmul_on_device(const Evaluation& op, Backend& backend);
/// Convolution and pooling.
std::optional<Array> windows_on_device(const Evaluation& op, Backend& backend);

}  // namespace stitch::detail::cuda
