#pragma once

#include "control/src/lists.h"

namespace stitch::detail {

/// The `results` of a rule for generic `seeds`, with the same values. But where a term that would
/// be flushed to zero, as in `select(abs(a * t) < 1e-12, 0, a * t)`, is zero already, the term is
/// kept. No size of seeds gets such an element out of the flush, which would cut off its derivative
/// in `a`.
Values with_zero_terms_kept(Values results, const Values& seeds);

}  // namespace stitch::detail
