#pragma once

#include <functional>

#include "control/src/lists.h"
#include "graph/src/primitive.h"

// An iterative solver is linear in its right-hand side, but its ops do not show that. Their
// derivative is that of the trips that happened to run: none for a right-hand side of zero, and too
// few for conjugate gradients. So such a rule is kept whole, and derivatives only ever call it.

namespace stitch::detail {

/// Calls a body that is linear in its first operands, the seeds. ints: their number. `text` names
/// the rule in messages.
extern const Primitive kLinearCall;

using LinearFunction = std::function<Values(const Values& seeds)>;

/// `function(seeds)` as such an op. Seeds and results may have holes.
Values call_as_linear(const std::string& name, const LinearFunction& function, const Values& seeds);

/// `call(tangents)`, computed at a largest tangent of 1, so that a solver's absolute tolerance
/// suits any size. The run fails unless a second call shows that it is linear.
Values call_on_tangents(const std::string& name, const LinearFunction& call,
                        const Values& tangents);

}  // namespace stitch::detail
