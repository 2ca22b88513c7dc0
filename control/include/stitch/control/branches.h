#pragma once

#include <stitch/graph/value.h>

#include <functional>
#include <vector>

// Each function given here is called once, at once, and the nodes that it makes become a body. It
// may use any older Value; those are computed before the body runs. Its own Values cannot be fed
// or serve as parameters of a derivative afterwards.

namespace stitch {

/// The result of one branch, chosen by the bool scalar `condition`. The other does not run, nor do
/// its assignments and assertions.
///
/// Throws TypeError or ShapeError unless the branches give the same types and shapes; dynamic sizes
/// may differ.
[[nodiscard]] STITCH_API Value cond(const Operand& condition, const std::function<Value()>& if_true,
                                    const std::function<Value()>& if_false);
[[nodiscard]] STITCH_API std::vector<Value> cond(
    const Operand& condition, const std::function<std::vector<Value>()>& if_true,
    const std::function<std::vector<Value>()>& if_false);

/// `body(inputs)`, whose intermediate values are not kept for derivatives but computed again.
[[nodiscard]] STITCH_API std::vector<Value> checkpoint(
    const ValueList& inputs,
    const std::function<std::vector<Value>(const std::vector<Value>&)>& body);

}  // namespace stitch
