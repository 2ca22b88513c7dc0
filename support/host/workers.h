#pragma once

namespace stitch::support {

/// Whether this process was forked after the first such question, which comes before any use of
/// TBB. Its workers are then gone, and may have held TBB's locks.
bool has_lost_workers();

/// Call it right before each use of TBB, in a StandardFloatMode. If it is false, do without TBB.
///
/// It starts the workers that `threads` threads need, where 0 means those of the caller's arena. If
/// the process has no room for all that TBB may start, it lowers TBB's `max_allowed_parallelism`
/// for good, so read that afterwards.
bool prepare_workers(int threads = 0);

}  // namespace stitch::support
