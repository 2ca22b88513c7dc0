#pragma once

#include <cuda.h>

#include "executor/src/cuda/runtime/library.h"

// Every call to the CUDA driver goes through this table.

namespace stitch::detail::cuda {

struct Driver {
  Library library{"NVIDIA's driver", {"libcuda.so.1"}, "install it, or run on the CPU"};

  STITCH_CUDA_FUNCTION(cuDriverGetVersion);
  /// Checked before the other functions are looked for.
  int major_version = supported_major_version();

  STITCH_CUDA_FUNCTION(cuInit);
  STITCH_CUDA_FUNCTION(cuGetErrorName);
  STITCH_CUDA_FUNCTION(cuGetErrorString);
  STITCH_CUDA_FUNCTION(cuDeviceGetCount);
  STITCH_CUDA_FUNCTION(cuDeviceGet);
  STITCH_CUDA_FUNCTION(cuDeviceGetAttribute);
  STITCH_CUDA_FUNCTION(cuDevicePrimaryCtxRetain);
  STITCH_CUDA_FUNCTION(cuCtxPushCurrent);
  STITCH_CUDA_FUNCTION(cuCtxPopCurrent);

  STITCH_CUDA_FUNCTION(cuMemAlloc);
  STITCH_CUDA_FUNCTION(cuMemFree);
  STITCH_CUDA_FUNCTION(cuMemGetInfo);
  STITCH_CUDA_FUNCTION(cuMemHostAlloc);
  STITCH_CUDA_FUNCTION(cuMemFreeHost);
  STITCH_CUDA_FUNCTION(cuPointerGetAttributes);
  STITCH_CUDA_FUNCTION(cuMemcpyHtoDAsync);
  STITCH_CUDA_FUNCTION(cuMemcpyDtoHAsync);
  STITCH_CUDA_FUNCTION(cuMemcpyDtoDAsync);
  STITCH_CUDA_FUNCTION(cuMemsetD8Async);

  STITCH_CUDA_FUNCTION(cuStreamCreate);
  STITCH_CUDA_FUNCTION(cuStreamDestroy);
  STITCH_CUDA_FUNCTION(cuStreamSynchronize);
  STITCH_CUDA_FUNCTION(cuStreamBeginCapture);
  STITCH_CUDA_FUNCTION(cuStreamEndCapture);

  STITCH_CUDA_FUNCTION(cuModuleLoadData);
  STITCH_CUDA_FUNCTION(cuModuleUnload);
  STITCH_CUDA_FUNCTION(cuModuleGetFunction);
  STITCH_CUDA_FUNCTION(cuLaunchKernel);

  STITCH_CUDA_FUNCTION(cuGraphCreate);
  STITCH_CUDA_FUNCTION(cuGraphDestroy);
  STITCH_CUDA_FUNCTION(cuGraphAddKernelNode);
  STITCH_CUDA_FUNCTION(cuGraphAddChildGraphNode);
  STITCH_CUDA_FUNCTION(cuGraphInstantiateWithFlags);
  STITCH_CUDA_FUNCTION(cuGraphExecKernelNodeSetParams);
  STITCH_CUDA_FUNCTION(cuGraphExecDestroy);
  STITCH_CUDA_FUNCTION(cuGraphLaunch);

  [[nodiscard]] int supported_major_version() const;
};

/// Throws DeviceError if there is no driver, or it is too old.
const Driver& driver();

/// Throws DeviceError that says what was being done.
void check(CUresult result, std::string_view doing);

inline CUdeviceptr device_address(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace stitch::detail::cuda
