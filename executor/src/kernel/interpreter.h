#pragma once

#include "executor/src/kernel/kernel.h"

namespace stitch::detail {

/// Runs a kernel one instruction at a time over short blocks of elements. It compiles nothing.
class Interpreter final : public Executable {
 public:
  struct BadIndex {
    std::uint32_t argument;
    std::int64_t index;
  };

  /// `kernel` outlives the interpreter.
  explicit Interpreter(const Kernel& kernel);

  bool run(const KernelArgument* arguments, std::int64_t count) const override;
  /// As `run`, and says which index was bad.
  bool run(const KernelArgument* arguments, std::int64_t count, BadIndex& bad) const;

 private:
  struct Place {
    std::uint32_t buffer = 0;
    LaneKernel function = nullptr;
  };

  const Kernel& kernel_;
  std::vector<Place> places_;  ///< Per instruction.
  std::uint32_t buffer_count_ = 0;
};

}  // namespace stitch::detail
