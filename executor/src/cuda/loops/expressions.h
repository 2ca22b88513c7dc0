#pragma once

#include <span>

#include "executor/src/kernel/kernel.h"

// Element-wise primitives as CUDA expressions.

namespace stitch::detail::cuda {

bool needs_special_functions(const Primitive& op);

/// The formula of the op's entry, whose value the caller converts to the instruction's type.
/// `operands` are names of variables, and `operand_dtype` is the type of the last.
std::string expression(const Instruction& instruction, DType operand_dtype,
                       std::span<const std::string> operands);

/// The value of that type in the low bytes of `word`, an int64 expression.
std::string from_bits(DType dtype, std::string_view word);
std::string constant(DType dtype, std::uint64_t bits);

}  // namespace stitch::detail::cuda
