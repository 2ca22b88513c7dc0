#include "executor/src/cuda/runtime/backend.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <utility>

#include "executor/src/cuda/loops/loop.h"
#include "executor/src/cuda/ops/device_ops.h"
#include "executor/src/cuda/runtime/gpu.h"
#include "executor/src/run/loop_sizes.h"
#include "graph/src/arrays/array_access.h"

namespace stitch::detail {

std::unique_ptr<Accelerator> make_cuda_accelerator(RunContext& context) {
  return std::make_unique<cuda::Backend>(context);
}

namespace cuda {
namespace {

constexpr std::size_t kStagingBytes = std::size_t{4} << 20U;
constexpr std::size_t kStagingAlignment = 64;
constexpr std::uint64_t kRunsPerTrim = 16;

const Gpu& usable_gpu(int index) {
  const Gpu& gpu = Gpu::numbered(index);
  require_compiler(gpu);
  return gpu;
}

}  // namespace

// With unified addressing, kernels reach pinned memory at the host's addresses.
struct Backend::Pinned {
  struct BadIndex {
    const Node* table;
    std::int64_t index;
    std::int64_t size;
  };

  BadIndex bad_index;
  std::array<std::int64_t, kMaxScalarResults> results;
  /// Copies pass through here if they fit.
  alignas(kStagingAlignment) std::array<std::byte, kStagingBytes> staging;
};

Backend::Backend(RunContext& context)
    : context_(context),
      gpu_(usable_gpu(context.options.device_index)),
      pool_(std::make_shared<MemoryPool>(gpu_)),
      queue_(gpu_, static_cast<CUstream>(context.options.cuda_stream), context.statistics) {
  const CurrentGpu current(gpu_);
  void* memory = nullptr;
  check(driver().cuMemHostAlloc(&memory, sizeof(Pinned), CU_MEMHOSTALLOC_DEVICEMAP),
        "allocating pinned memory");
  pinned_ = owning(gpu_, new (memory) Pinned, driver().cuMemFreeHost);
  pinned_->bad_index = {};
  fault_claim_ = allocate_bytes(sizeof(unsigned));
  fill_with_zeros(fault_claim_.get(), sizeof(unsigned));
  finish();
}

bool Backend::can_run(const LoopPlan& loop) const { return has_device_form(loop); }

std::unique_ptr<Step> Backend::make_step(const LoopPlan& loop, Frame& frame) {
  return make_loop_step(loop, frame, *this);
}

std::optional<DeviceKernel> Backend::kernel_for(const Node& node) {
  return device_kernel_for(node, *this);
}

std::shared_ptr<void> Backend::allocate_bytes(std::size_t bytes) {
  if (std::shared_ptr<void> memory = pool_->allocate(bytes)) return memory;
  queue_.wait();
  queue_.forget_recordings();
  pool_->free_idle();
  if (std::shared_ptr<void> memory = pool_->allocate(bytes)) return memory;

  const CurrentGpu current(gpu_);
  std::size_t free = 0;
  std::size_t total = 0;
  check(driver().cuMemGetInfo(&free, &total), "asking about memory");
  throw DeviceError(fmt::format(
      "GPU {} is out of memory: {} more bytes are needed, and {} of its {} are free; use "
      "less data at a time or a smaller cache_bytes, or run on the CPU",
      gpu_.index, bytes, free, total));
}

Array Backend::allocate(const Shape& shape, DType dtype) {
  if (shape.element_count() == 0) return Array::uninitialized(shape, dtype);
  return ArrayAccess::on_device(dtype, shape,
                                allocate_bytes(shape.element_count() * size_of(dtype)));
}

Array Backend::zeros(const Shape& shape, DType dtype) {
  Array array = allocate(shape, dtype);
  if (array.size() > 0) fill_with_zeros(const_cast<void*>(array.data()), array.byte_count());
  return array;
}

void Backend::fill_with_zeros(void* memory, std::size_t bytes) {
  call("zeros", {word_of(memory), static_cast<std::int64_t>(bytes)}, [=](CUstream stream) {
    check(driver().cuMemsetD8Async(device_address(memory), 0, bytes, stream), "clearing memory");
  });
}

void Backend::copy(const Array& from, void* to, MemorySide to_side) {
  const void* source = from.data();
  const std::size_t bytes = from.byte_count();
  if (bytes == 0) return;
  if (to_side == MemorySide::kHost && from.is_on_device()) return download(from, to);
  if (to_side == MemorySide::kHost) {
    std::memcpy(to, source, bytes);
    return;
  }
  if (!from.is_on_device()) return upload(from, to);
  call("copy", {word_of(to), word_of(source), static_cast<std::int64_t>(bytes)},
       [=](CUstream stream) {
         check(
             driver().cuMemcpyDtoDAsync(device_address(to), device_address(source), bytes, stream),
             "copying on the GPU");
       });
}

void Backend::upload(const Array& from, void* to) {
  const std::size_t bytes = from.byte_count();
  const auto copying_from = [to, bytes](const void* source) {
    return [=](CUstream stream) {
      check(driver().cuMemcpyHtoDAsync(device_address(to), source, bytes, stream),
            "copying to the GPU");
    };
  };
  context_.statistics.bytes_to_device += bytes;
  if (bytes > kStagingBytes) return queue_.wait_for(copying_from(from.data()));
  if (staged_bytes_ + bytes > kStagingBytes) finish();
  std::byte* staged = pinned_->staging.data() + staged_bytes_;
  staged_bytes_ +=
      blocks_for(static_cast<std::int64_t>(bytes), kStagingAlignment) * kStagingAlignment;
  std::memcpy(staged, from.data(), bytes);
  call("upload", {word_of(to), word_of(staged), static_cast<std::int64_t>(bytes)},
       copying_from(staged));
}

// The stream's order lets it use the start of the staging area after the uploads from there.
void Backend::download(const Array& from, void* to) {
  const std::size_t bytes = from.byte_count();
  void* target = bytes > kStagingBytes ? to : pinned_->staging.data();
  context_.statistics.bytes_from_device += bytes;
  queue_.wait_for([&](CUstream stream) {
    check(driver().cuMemcpyDtoHAsync(target, device_address(from.data()), bytes, stream),
          "copying from the GPU");
  });
  finish();
  if (target != to) std::memcpy(to, target, bytes);
}

MemorySide Backend::side_of(std::string_view call, const void* memory, std::size_t bytes) const {
  const auto is_on_this_gpu = [&](CUdeviceptr address) {
    unsigned type = 0;
    unsigned is_managed = 0;
    int index = 0;
    std::array asked = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    std::array<void*, asked.size()> answers = {&type, &is_managed, &index};
    check(driver().cuPointerGetAttributes(asked.size(), asked.data(), answers.data(), address),
          "asking about a pointer");
    if (is_managed != 0) return true;
    if (type != CU_MEMORYTYPE_DEVICE) return false;
    if (index == gpu_.index) return true;
    throw DeviceError(
        fmt::format("{}: the memory is on GPU {}, but the session is on GPU {}; set device_index",
                    call, index, gpu_.index));
  };
  const CurrentGpu current(gpu_);
  if (!is_on_this_gpu(device_address(memory))) return MemorySide::kHost;
  if (is_on_this_gpu(device_address(memory) + bytes - 1)) return MemorySide::kDevice;
  throw DeviceError(fmt::format(
      "{}: {} bytes from this pointer go past the end of its memory on the GPU; check the shape",
      call, bytes));
}

void Backend::finish() {
  queue_.wait();
  staged_bytes_ = 0;
  const Pinned::BadIndex bad = std::exchange(pinned_->bad_index, {});
  if (bad.table == nullptr) return;
  ++bad_indices_;
  fill_with_zeros(fault_claim_.get(), sizeof(unsigned));
  queue_.wait();
  throw RunError(bad_index_message(*bad.table, bad.index, bad.size));
}

void Backend::end_run() {
  finish();
  if (++runs_ % kRunsPerTrim == 0 && pool_->free_unused()) queue_.forget_recordings();
}

const Function& Backend::function(std::string_view name, int variant,
                                  const std::function<std::string()>& source) {
  Function& known = functions_[{name, variant}];
  if (known == nullptr) known = function_for(gpu_, source());
  return known;
}

void Backend::launch(Function function, std::int64_t blocks, Words words) {
  if (blocks == 0) return;
  queue_.add({.function = std::move(function), .blocks = blocks, .words = std::move(words)});
}

void Backend::call(const char* name, Words words, std::function<void(CUstream)> call) {
  queue_.add({.words = std::move(words), .name = name, .call = std::move(call)});
}

std::int64_t* Backend::scalar_results() const { return pinned_->results.data(); }

std::array<std::int64_t, 2> Backend::fault_words() const {
  return {word_of(fault_claim_.get()), word_of(&pinned_->bad_index)};
}

}  // namespace cuda
}  // namespace stitch::detail
