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
  /// A scalar type if the width is 1.
  llvm::Type* vector_type(DType dtype, bool in_memory = false);
  V to_memory(V value);
  V from_memory(V value, DType dtype);

  /// Room on the stack for a value of that many lanes. Call it in the entry block.
  V buffer(int lanes);
  V part_at(V base, int part, DType dtype);
  /// These take all lanes, the idle ones too.
  Vector load_whole(V base, DType dtype);
  void store_whole(const Vector& value, V base, DType dtype);

  /// The Vector whose parts are make(0) to make(count - 1).
  Vector collect(int count, llvm::function_ref<V(int)> make);
  Vector collect(llvm::function_ref<V(int)> make) { return collect(part_count, make); }

  /// A primitive that takes an instruction or a few, or nothing for any other. See vector_ops.cc.
  Vector inline_op(Native op, std::span<const Vector> operands, DType result);

  const int part_count;
  int width;
};

/// Adds the one function of a module, which returns a bool.
llvm::Function* new_function(llvm::Module& module, llvm::ArrayRef<llvm::Type*> parameters);

}  // namespace stitch::detail
