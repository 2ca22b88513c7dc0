#pragma once

#include "executor/src/kernel/kernel.h"
#include "executor/src/kernel/routine.h"

namespace stitch::detail {

/// False if the code generator is absent; see compiler_status.h.
bool can_compile();

/// From memory, from disk or from the compiler. Thread-safe.
std::shared_ptr<const Executable> machine_code_for(const Kernel& kernel,
                                                   std::span<const Access> accesses);
std::shared_ptr<const CompiledRoutine> machine_code_for(const Routine& routine);

}  // namespace stitch::detail
