#pragma once

#include "graph/src/apply.h"

// Ops that vanish with their first operand, whatever number the second is. A select would give the
// same values, but would lose the derivative in the first operand there.

namespace stitch::detail {

extern const Primitive kXlogy;  ///< a log(b).
extern const Primitive kXdivy;  ///< a / b.

Value xdivy(const Value& a, const Value& b);

}  // namespace stitch::detail
