#pragma once

#include <typeindex>
#include <unordered_map>

#include "executor/src/accelerator.h"
#include "executor/src/cuda/runtime/memory_pool.h"
#include "executor/src/cuda/runtime/queue.h"

namespace stitch::detail::cuda {

/// The most scalars that one kernel gives to the host.
inline constexpr std::size_t kMaxScalarResults = 128;

/// A session's stream, memory and libraries on one GPU.
class Backend final : public Accelerator {
 public:
  explicit Backend(RunContext& context);

  [[nodiscard]] bool can_run(const LoopPlan& loop) const override;
  std::unique_ptr<Step> make_step(const LoopPlan& loop, Frame& frame) override;
  std::optional<DeviceKernel> kernel_for(const Node& node) override;
  Array allocate(const Shape& shape, DType dtype) override;
  void copy(const Array& from, void* to, MemorySide to_side) override;
  void write_rows(const Array& table, std::span<const std::int64_t> positions,
                  const Array& rows) override;
  [[nodiscard]] MemorySide side_of(std::string_view call, const void* memory,
                                   std::size_t bytes) const override;
  void finish() override;
  void end_run() override;
  [[nodiscard]] std::uint64_t failures() const override { return queue_.failures() + bad_indices_; }

  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] RunContext& context() const { return context_; }

  /// Work that has been queued may still use the memory after it is let go.
  std::shared_ptr<void> allocate_bytes(std::size_t bytes);
  Array zeros(const Shape& shape, DType dtype);

  /// A kernel that is written by hand. `name` is a literal, and with `variant` decides the source.
  const Function& function(std::string_view name, int variant,
                           const std::function<std::string()>& source);
  void launch(Function function, std::int64_t blocks, Words words);
  /// See Command. `name` is a literal.
  void call(const char* name, Words words, std::function<void(CUstream_st*)> call);

  /// The session's one T, made from this back end at its first use: a library's handle, say.
  template <class T>
  T& shared() {
    std::shared_ptr<void>& held = shared_[typeid(T)];
    if (held == nullptr) held = std::make_shared<T>(*this);
    return *static_cast<T*>(held.get());
  }

  /// Pinned cells of eight bytes, which kernels write and the host reads after `finish`.
  [[nodiscard]] std::int64_t* scalar_results() const;
  /// The `Faults` of prelude.cc, for a kernel that checks indices.
  [[nodiscard]] std::array<std::int64_t, 2> fault_words() const;

 private:
  struct Pinned;

  void upload(const Array& from, void* to);
  void download(const Array& from, void* to);
  void fill_with_zeros(void* memory, std::size_t bytes);

  RunContext& context_;
  const Gpu& gpu_;
  std::shared_ptr<MemoryPool> pool_;
  std::shared_ptr<Pinned> pinned_;
  std::size_t staged_bytes_ = 0;
  std::shared_ptr<void> fault_claim_;
  std::uint64_t bad_indices_ = 0;
  std::uint64_t runs_ = 0;
  std::map<std::pair<std::string_view, int>, Function> functions_;
  std::unordered_map<std::type_index, std::shared_ptr<void>> shared_;
  /// Last, so that its work ends before what that uses is freed.
  Queue queue_;
};

}  // namespace stitch::detail::cuda
