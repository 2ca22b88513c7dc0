#include "executor/src/cuda/runtime/driver.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

namespace stitch::detail::cuda {
namespace {

constexpr int kOldestDriver = 12000;

}  // namespace

int Driver::supported_major_version() const {
  int version = 0;
  if (cuDriverGetVersion(&version) != CUDA_SUCCESS || version == 0) {
    throw DeviceError("libcuda.so.1 is not a working driver; install NVIDIA's, or run on the CPU");
  }
  if (version < kOldestDriver) {
    throw DeviceError(fmt::format(
        "NVIDIA's driver is for CUDA {}.{}, and stitch needs 12.0 or later; update the driver",
        version / 1000, version % 1000 / 10));
  }
  return version / 1000;
}

const Driver& driver() {
  // Never destroyed, since sessions may outlive static objects.
  static const Driver& table = *new Driver;
  return table;
}

void check(CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName(result, &name);
  driver().cuGetErrorString(result, &meaning);
  throw DeviceError(fmt::format(
      "CUDA failed while {}: {} ({}){}", doing, meaning != nullptr ? meaning : "unknown error",
      name != nullptr ? name : std::to_string(result),
      result == CUDA_ERROR_OUT_OF_MEMORY ? "; free some of the GPU's memory, or run on the CPU"
                                         : ""));
}

}  // namespace stitch::detail::cuda
