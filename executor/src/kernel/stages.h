#pragma once

#include "executor/src/kernel/kernel.h"

namespace stitch::detail {

/// A part of a large kernel.
struct Stage {
  Kernel kernel;
  /// What each of its arguments is: one of the whole kernel's or, counting on from those, a row of
  /// the panel.
  std::vector<std::uint32_t> arguments;
};

/// Kernels that do the work of one if they run in turn on a block of elements. A value that crosses
/// a cut waits in a row of a panel, which has room for one block.
struct Stages {
  std::vector<Stage> stages;
  std::uint32_t panel_rows = 0;
};

/// Gives no stages for a kernel that is small enough as it is. LLVM's time and its spills grow
/// faster than a kernel does, whereas stages cost the same each, and equal ones share their code.
Stages cut_into_stages(const Kernel& kernel, std::size_t argument_count);

}  // namespace stitch::detail
