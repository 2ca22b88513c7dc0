#pragma once

#include <memory>
#include <string>

struct CUfunc_st;

namespace stitch::detail::cuda {

struct Gpu;

/// A kernel that is loaded on a GPU. It keeps its module alive.
using Function = std::shared_ptr<CUfunc_st>;

/// Compiles `source` with NVRTC, unless the code cache has it. It must follow `kernel_source` in
/// prelude.h. Thread-safe.
Function function_for(const Gpu& gpu, const std::string& source);

/// Throws DeviceError unless NVRTC is there and can make code for this GPU.
void require_compiler(const Gpu& gpu);

}  // namespace stitch::detail::cuda
