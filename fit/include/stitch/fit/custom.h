#pragma once

#include <stitch/fit/density.h>

#include <vector>

namespace stitch::fit {

/// A user's own shape, normalised numerically over all its observables but `conditions`:
///
///     Density model = custom(formula("1 + a * cos(phi)", {phi, a}));
[[nodiscard]] STITCH_API Density custom(const Quantity& shape,
                                        std::vector<Observable> conditions = {});
/// Short for `custom(derived(arguments, shape))`:
///
///     Density model = custom({phi, a}, [](Value x, Value c) { return 1 + c * cos(x); });
[[nodiscard]] STITCH_API Density custom(std::vector<Quantity> arguments, NodeFunction shape);

}  // namespace stitch::fit
