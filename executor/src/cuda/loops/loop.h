#pragma once

#include "executor/src/run/step.h"

namespace stitch::detail::cuda {

class Backend;

/// False if an op of the loop has no CUDA form, or the loop is too long to compile.
bool has_device_form(const LoopPlan& loop);

std::unique_ptr<Step> make_loop_step(const LoopPlan& loop, Frame& frame, Backend& backend);

}  // namespace stitch::detail::cuda
