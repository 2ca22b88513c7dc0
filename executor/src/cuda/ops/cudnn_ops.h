#pragma once

#include "executor/src/cuda/runtime/backend.h"
#include "ops/src/convolution/geometry.h"

namespace stitch::detail::cuda {

/// A convolution or a pooling, with its first and last operand on the device. Neither is empty.
struct WindowsCall {
  const Primitive& op;
  const ImageGeometry& geometry;
  Array first;
  Array last;
  Backend& backend;
};

/// Queues the op, unless cuDNN lacks a way that has the CPU's meaning and the same bits on every
/// run. The choice depends on sizes, the GPU and cuDNN's version alone. Throws DeviceError if it
/// needs cuDNN and cannot open it.
std::optional<Array> compute_with_cudnn(const WindowsCall& call);

}  // namespace stitch::detail::cuda
