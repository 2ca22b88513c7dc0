#pragma once

#include <memory>

#include "executor/src/cuda/runtime/driver.h"

namespace stitch::detail::cuda {

/// One device, with its primary context: the one that the host's CUDA runtime uses too. It is kept
/// to the end of the process.
struct Gpu {
  /// Throws DeviceError if there is no such device. Thread-safe.
  static const Gpu& numbered(int index);

  /// Calls `release` with the context current, and never throws.
  template <class Release>
  void clean_up(Release release) const {
    if (is_inherited() || driver().cuCtxPushCurrent(context) != CUDA_SUCCESS) return;
    release();
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }

  /// Whether this process is a fork of the one that started CUDA, in which CUDA does not work.
  [[nodiscard]] static bool is_inherited();

  int index = 0;
  /// Such as 90, for compute capability 9.0.
  int architecture = 0;
  CUcontext context = nullptr;
};

/// Of all the GPUs that the process can see. Throws DeviceError if CUDA does not start.
int oldest_architecture();

/// Makes a GPU's context current, and then puts back the host's.
class CurrentGpu {
 public:
  explicit CurrentGpu(const Gpu& gpu);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();
};

/// Owns a handle of the driver's or of a library's.
template <class Handle, class Destroy>
std::shared_ptr<Handle> owning(const Gpu& gpu, Handle* handle, Destroy destroy) {
  return {handle, [&gpu, destroy](Handle* owned) { gpu.clean_up([&] { destroy(owned); }); }};
}

std::shared_ptr<CUstream_st> make_stream(const Gpu& gpu, CUstream_flags flags);

}  // namespace stitch::detail::cuda
