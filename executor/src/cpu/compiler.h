#pragma once

#include "executor/src/kernel/kernel.h"
#include "executor/src/kernel/routine.h"

// The seam to LLVM, whose headers only the files in llvm/ include.

namespace stitch::detail {

/// The CPU that code is made for, the compiler and the emitter: with a kernel, all that decides its
/// code.
const std::string& compiler_identity();

/// An object file.
std::string compile(const Kernel& kernel, std::span<const Access> accesses);

/// Maps an object file from `compile` into memory. Returns null if it is not one.
std::shared_ptr<const Executable> load(const Kernel& kernel, std::string_view object);

/// How many doubles a register holds, which is the most lanes of a routine's values.
int register_doubles();
std::string compile_routine(const Routine& routine);
std::shared_ptr<const CompiledRoutine> load_routine(const Routine& routine,
                                                    std::string_view object);

}  // namespace stitch::detail
