#pragma once

#include <stitch/ops/shapes.h>

#include <functional>
#include <optional>
#include <vector>

// A loop carries a state from trip to trip. Each of its values keeps its type and shape, or the
// loop throws TypeError or ShapeError. The functions given here become bodies, as in branches.h;
// they may assert, but not assign. Reverse mode keeps what it reads of the state of every trip.

namespace stitch {

/// Replaces the state by `step(state)` while the bool scalar `condition(state)` holds, and gives
/// the last state. Derivatives are those of the trips that ran.
[[nodiscard]] STITCH_API std::vector<Value> while_loop(
    const ValueList& initial, const std::function<Value(const std::vector<Value>&)>& condition,
    const std::function<std::vector<Value>(const std::vector<Value>&)>& step);

/// What one step of a scan gives, and what the whole scan gives.
struct Scanned {
  std::vector<Value> state;
  /// Those of the whole scan are the steps', stacked along a new leading axis.
  std::vector<Value> outputs;
};

struct ScanOptions {
  /// The number of steps. It is needed only if there are no sequences.
  std::optional<Extent> length;
  /// Goes from the last entries to the first. Outputs stay in the places of their entries.
  bool reverse = false;
};

/// Calls `step(state, entries)` for each position along the leading axis of `sequences`, which have
/// one length. With no steps, it gives `initial` and empty outputs.
[[nodiscard]] STITCH_API Scanned
scan(const ValueList& initial, const ValueList& sequences,
     const std::function<Scanned(const std::vector<Value>&, const std::vector<Value>&)>& step,
     const ScanOptions& options = {});

}  // namespace stitch
