#pragma once

#include <llvm/IR/IRBuilder.h>

#include "executor/src/cpu/llvm/target.h"
#include "executor/src/cpu/llvm/vector.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

/// An IRBuilder for values of `part_count` registers with `width` lanes each. The registers take
/// turns, so that neighbouring instructions do not wait for each other.
class VectorBuilder : public llvm::IRBuilder<> {
 public:
  using V = llvm::Value*;

  VectorBuilder(llvm::LLVMContext& context, int lanes, int parts)
      : IRBuilder(context), part_count(parts), width(lanes / parts) {}

  /// Bools are one bit in registers and one byte in memory.
  llvm::Type* scalar_type(DType dtype, bool in_memory = false);
  llvm::VectorType* vector_type(DType dtype, bool in_memory = false) {
    return llvm::FixedVectorType::get(scalar_type(dtype, in_memory), width);
  }
  V to_memory(V value);
  V from_memory(V value, DType dtype);

  /// The Vector whose parts are make(0) to make(count - 1).
  Vector collect(int count, llvm::function_ref<V(int)> make);
  Vector collect(llvm::function_ref<V(int)> make) { return collect(part_count, make); }

  /// A primitive that takes an instruction or a few, or nothing for any other. See vector_ops.cc.
  Vector inline_op(Native op, std::span<const Vector> operands, DType result);

  const int part_count;
  const int width;
};

}  // namespace stitch::detail
