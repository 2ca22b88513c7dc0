#pragma once

#include <string>

#include "executor/src/kernel/kernel.h"
#include "executor/src/kernel/routine.h"

namespace stitch::detail {

/// The CPU that code is made for: the host, or the one that $STITCH_CPU names, such as x86-64-v3.
struct Target {
  std::string cpu;
  std::string features;
  int register_bytes = 16;
  bool has_avx512 = false;
  bool has_fma = false;
};

const Target& host_target();

/// The registers that hold one value of a kernel.
int registers_for(const Kernel& kernel);
/// The elements per iteration of a kernel's loop.
int lanes_for(const Kernel& kernel);

/// The machine code of a kernel. `functions` has the kernel's lane functions, by instruction.
using KernelFunction = bool (*)(const KernelArgument* arguments, std::int64_t count,
                                std::int64_t rows, const LaneKernel* functions);
/// Likewise that of a routine.
using RoutineFunction = bool (*)(void* scratch, HostCall call, void* host,
                                 const LaneKernel* functions);
inline constexpr const char* kKernelSymbol = "stitch_kernel";

}  // namespace stitch::detail
