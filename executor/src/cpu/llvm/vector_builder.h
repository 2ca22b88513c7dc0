#pragma once

#include <llvm/IR/IRBuilder.h>

#include "executor/src/cpu/llvm/target.h"

namespace stitch::detail {

/// An IRBuilder whose values are vectors of one length, which may span several registers.
class VectorBuilder : public llvm::IRBuilder<> {
 public:
  using V = llvm::Value*;

  VectorBuilder(llvm::LLVMContext& context, int lane_count)
      : IRBuilder(context), lanes(lane_count) {}

  /// Bools are one bit in registers and one byte in memory.
  llvm::Type* scalar_type(DType dtype, bool in_memory = false);
  llvm::VectorType* vector_type(DType dtype, bool in_memory = false) {
    return llvm::FixedVectorType::get(scalar_type(dtype, in_memory), lanes);
  }
  V to_memory(V value);
  V from_memory(V value, DType dtype);
  /// Two-sum: adds `term` to `sum`, and what that rounds away to `error`.
  void add_compensated(V& sum, V& error, V term);

  /// An element-wise primitive as vector code, or null if it must be called. See vector_ops.cc.
  V inline_op(std::string_view name, std::span<const V> operands, DType result);

  // Within 2 ulp, and right at zeros, infinities, NaN and subnormals. See vector_math.cc.
  V exp(V x);
  V log(V x);
  V log1p(V x);

  const int lanes;
};

}  // namespace stitch::detail
