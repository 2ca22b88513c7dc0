#include "executor/src/cuda/runtime/gpu.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <mutex>

namespace stitch::detail::cuda {
namespace {

std::atomic<pid_t> starter = 0;

void require_own_process() {
  if (!Gpu::is_inherited()) return;
  throw DeviceError(
      "CUDA was started before this process was forked, and does not work in it; fork first, or "
      "start a new process");
}

int device_count() {
  const CUresult started = driver().cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) return 0;
  check(started, "starting");
  starter = getpid();
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
  return count;
}

CUdevice device_numbered(int index) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "opening the GPU");
  return device;
}

int attribute_of(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "asking about the GPU");
  return value;
}

int architecture_of(CUdevice device) {
  return 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Gpu open(int index) {
  const int count = device_count();
  if (count == 0) {
    throw DeviceError(
        "CUDA finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or run on the CPU");
  }
  if (index < 0 || index >= count) {
    throw DeviceError(
        fmt::format("there is no GPU {}; give a device_index from 0 to {}", index, count - 1));
  }
  const CUdevice device = device_numbered(index);
  if (attribute_of(device, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING) == 0) {
    throw DeviceError("the GPU lacks unified addressing, which stitch needs; run on the CPU");
  }
  Gpu gpu{.index = index, .architecture = architecture_of(device)};
  check(driver().cuDevicePrimaryCtxRetain(&gpu.context, device), "opening the GPU");
  return gpu;
}

}  // namespace

const Gpu& Gpu::numbered(int index) {
  require_own_process();
  static std::mutex mutex;
  static auto& opened = *new std::map<int, Gpu>;
  const std::scoped_lock lock(mutex);
  const auto found = opened.find(index);
  return found != opened.end() ? found->second : opened.emplace(index, open(index)).first->second;
}

bool Gpu::is_inherited() { return starter != 0 && starter != getpid(); }

int oldest_architecture() {
  int oldest = std::numeric_limits<int>::max();
  for (int index = device_count(); index-- > 0;) {
    oldest = std::min(oldest, architecture_of(device_numbered(index)));
  }
  return oldest;
}

CurrentGpu::CurrentGpu(const Gpu& gpu) {
  require_own_process();
  check(driver().cuCtxPushCurrent(gpu.context), "switching to the GPU");
}

CurrentGpu::~CurrentGpu() {
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

std::shared_ptr<CUstream_st> make_stream(const Gpu& gpu, CUstream_flags flags) {
  const CurrentGpu current(gpu);
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, flags), "making a stream");
  return owning(gpu, stream, driver().cuStreamDestroy);
}

}  // namespace stitch::detail::cuda
