#pragma once

#include <stitch/graph/value.h>

#include <functional>
#include <vector>

namespace stitch {

/// Applies `function`, written for one example, to each position along the leading axis of
/// `batches`, and stacks its results along a new leading axis.
///
/// `function` is called once, and becomes ops on whole batches; what has no such form runs as a
/// loop. Older Values that it uses are the same for all examples. It may not assign.
///
/// Throws ShapeError unless there are batches, and they have leading axes of one size.
[[nodiscard]] STITCH_API std::vector<Value> vmap(
    const ValueList& batches,
    const std::function<std::vector<Value>(const std::vector<Value>&)>& function);

}  // namespace stitch
