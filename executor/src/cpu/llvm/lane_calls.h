#pragma once

#include "executor/src/cpu/llvm/vector_builder.h"

namespace stitch::detail {

/// Emits the element-wise ops that take more than a few instructions.
class LaneCalls {
 public:
  using V = llvm::Value*;

  struct Call {
    std::size_t function;  ///< Its place in the table.
    V count;               ///< Of the lanes in use.
    std::span<const DType> operands;
    DType result;
  };

  /// `table` points to the ops' own kernels. `b` has its greatest width.
  LaneCalls(VectorBuilder& b, llvm::BasicBlock* entry, V table)
      : b_(b), entry_(entry), table_(table), lanes_(b.width * b.part_count) {}

  /// By its formula for vectors where there is one, and else by its own kernel.
  Vector function(Native op, const Call& call, std::span<const Vector> operands);

 private:
  /// Hands the lanes to the op's own kernel, through the stack.
  Vector call_kernel(const Call& call, std::span<const Vector> operands);

  VectorBuilder& b_;
  llvm::BasicBlock* entry_;
  V table_;
  int lanes_;
  // Three operands and the result.
  std::array<V, 4> buffers_{};
  V pointers_ = nullptr;
};

}  // namespace stitch::detail
