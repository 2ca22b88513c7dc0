#pragma once

#include <stitch/fit/density.h>

#include <initializer_list>
#include <optional>
#include <vector>

namespace stitch::fit {

/// How a shape is normalised. By default that is numerically, over all its observables.
struct CustomOptions {
  /// Observables for each of whose values it is normalised.
  std::vector<Observable> conditions;
  /// Simulated events, with or without weights. For the observables that they have a column of,
  /// the integral is the mean over those in range. The density is then relative to theirs, so it
  /// holds their phase space and efficiency.
  std::optional<Dataset> integrate_over;
  /// The integral in closed form. Observables that it still depends on, but for the conditions,
  /// are summed or integrated as usual. Its first use compares it with the numeric integral, and
  /// throws ModelError if they differ.
  std::optional<Quantity> integral;
};

/// A user's own shape, normalised numerically over all its observables but `conditions`:
///
///     Density model = custom(formula("1 + a * cos(phi)", {phi, a}));
[[nodiscard]] STITCH_API Density custom(const Quantity& shape,
                                        std::vector<Observable> conditions = {});
/// A list in braces, even an empty one, is of conditions.
[[nodiscard]] inline Density custom(const Quantity& shape,
                                    std::initializer_list<Observable> conditions) {
  return custom(shape, std::vector(conditions));
}
/// The same with a choice of the integral:
///
///     Density model = custom(intensity, {.integrate_over = simulated});
[[nodiscard]] STITCH_API Density custom(const Quantity& shape, const CustomOptions& options);
/// Short for `custom(derived(arguments, shape), options)`:
///
///     Density model = custom({phi, a}, [](Value x, Value c) { return 1 + c * cos(x); });
[[nodiscard]] STITCH_API Density custom(std::vector<Quantity> arguments, NodeFunction shape,
                                        const CustomOptions& options = {});

/// The integral by which `custom` would divide `shape`, as a function of parameters. It may be
/// zero or negative. Throws ModelError if there are conditions.
[[nodiscard]] STITCH_API Quantity integral_of(const Quantity& shape,
                                              const CustomOptions& options = {});

}  // namespace stitch::fit
