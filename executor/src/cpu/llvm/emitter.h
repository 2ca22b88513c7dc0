#pragma once

#include "executor/src/kernel/kernel.h"
#include "executor/src/kernel/routine.h"

namespace llvm {
class Module;
}

namespace stitch::detail {

/// Adds the kernel's KernelFunction to `module`, as one explicit vector loop that needs no
/// optimiser.
void emit_kernel(const Kernel& kernel, std::span<const Access> accesses, llvm::Module& module);
/// Likewise a routine's RoutineFunction. Its variables are on the stack.
void emit_routine(const Routine& routine, llvm::Module& module);

}  // namespace stitch::detail
