#pragma once

namespace stitch::detail {

/// Throws Cancelled if this thread has a StopCheck that says so.
void throw_if_asked_to_stop();
/// Whether this thread has a StopCheck.
bool has_stop_check();

}  // namespace stitch::detail
