#include "executor/src/cuda/ops/cudnn.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include "executor/src/cuda/runtime/backend.h"
#include "executor/src/cuda/runtime/gpu.h"

namespace stitch::detail::cuda {

const Cudnn& cudnn() {
  static const Cudnn& table = *new Cudnn;
  return table;
}

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw DeviceError(fmt::format("cuDNN failed: {}; CUDNN_LOGLEVEL_DBG=2 makes it say why",
                                cudnn().cudnnGetErrorString(status)));
}

bool is_supported(cudnnStatus_t status) {
  // These are in the same category, but mean a broken installation.
  const bool is_broken = status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER ||
                         status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART ||
                         status == CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING ||
                         status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && !is_broken) return false;
  check_cudnn(status);
  return true;
}

CudnnHandle::CudnnHandle(Backend& backend) {
  const CurrentGpu current(backend.gpu());
  cudnnHandle_t made = nullptr;
  check_cudnn(cudnn().cudnnCreate(&made));
  handle_ = owning(backend.gpu(), made, cudnn().cudnnDestroy);
}

cudnnHandle_t CudnnHandle::on(cudaStream_t stream) const {
  check_cudnn(cudnn().cudnnSetStream(get(), stream));
  return get();
}

}  // namespace stitch::detail::cuda
