#pragma once

#include "control/src/user_rules/rule_checks.h"

// An iterative solver is linear in its right-hand side, but its ops do not show that. Their
// derivative is that of the trips that happened to run: none for a right-hand side of zero, and too
// few for conjugate gradients. So such a rule is kept whole. Derivatives call it, or go through
// the trips that generic seeds take, and check the outcome against calls.

namespace stitch::detail {

/// Calls a body that is linear in its first operands, the seeds. ints: their number. `text` names
/// the rule in messages.
extern const Primitive kLinearCall;

/// `function(seeds)` as such an op. Seeds and results may have holes.
Values call_as_linear(const std::string& name, const LinearFunction& function, const Values& seeds);

/// `call(tangents)`, computed at a largest tangent of 1, so that a solver's absolute tolerance
/// suits any size. A second call shows whether it is linear. If not, a caller's own tangents
/// get what the rule gives for them, and any other run fails.
Values call_on_tangents(const std::string& name, const LinearFunction& call,
                        const Values& tangents);

}  // namespace stitch::detail
