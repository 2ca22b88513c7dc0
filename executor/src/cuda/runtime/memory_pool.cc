#include "executor/src/cuda/runtime/memory_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "executor/src/cuda/runtime/gpu.h"

namespace stitch::detail::cuda {
namespace {

constexpr std::size_t kFinestStep = 512;
constexpr std::size_t kCoarsestStep = std::size_t{2} << 20U;
constexpr std::size_t kSizesPerDoubling = 8;

std::size_t block_size(std::size_t bytes) {
  const std::size_t step =
      std::clamp(std::bit_floor(bytes) / kSizesPerDoubling, kFinestStep, kCoarsestStep);
  return (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

std::shared_ptr<void> MemoryPool::allocate(std::size_t bytes) {
  const std::size_t size = block_size(bytes);
  void* memory = nullptr;
  if (const auto found = idle_.lower_bound({size, nullptr});
      found != idle_.end() && found->first.first == size) {
    memory = found->first.second;
    idle_.erase(found);
  } else {
    const CurrentGpu current(gpu_);
    CUdeviceptr address = 0;
    const CUresult result = driver().cuMemAlloc(&address, size);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "allocating memory");
    memory = std::bit_cast<void*>(address);
  }
  return {memory,
          [pool = shared_from_this(), size](void* block) { pool->idle_[{size, block}] = true; }};
}

bool MemoryPool::free_idle() {
  for (auto& [block, was_used] : idle_) was_used = false;
  return free_unused();
}

bool MemoryPool::free_unused() {
  const std::size_t before = idle_.size();
  for (auto next = idle_.begin(); next != idle_.end();) {
    const auto entry = next++;
    if (std::exchange(entry->second, false)) continue;
    gpu_.clean_up([&] { driver().cuMemFree(device_address(entry->first.second)); });
    idle_.erase(entry);
  }
  return idle_.size() < before;
}

}  // namespace stitch::detail::cuda
