#pragma once

#include "executor/src/kernel/kernel.h"

namespace stitch::detail {

/// False in a build without LLVM.
bool can_compile();

/// From memory, from disk or from the compiler. Thread-safe.
std::shared_ptr<const Executable> machine_code_for(const Kernel& kernel,
                                                   std::span<const Access> accesses);

}  // namespace stitch::detail
