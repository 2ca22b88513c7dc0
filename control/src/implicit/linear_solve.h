#pragma once

#include "control/src/implicit/krylov.h"

namespace stitch::detail {

/// The x with matvec(x) = b, with derivatives of any order. `call` stands in its errors, and
/// `initial` may be empty.
Value solve_linear(const std::string& call, const ArrayMap& matvec, const Value& b,
                   const Value& initial, const KrylovSettings& settings);

}  // namespace stitch::detail
