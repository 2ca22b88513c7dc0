#pragma once

#include <stitch/fit/quantity.h>

#include <cstdint>
#include <string>
#include <vector>

// Quantities that are arrays. A model's graph does not grow with their sizes.

namespace stitch::fit {

/// Parameters that are one array in a model, such as an effect for each group of events:
///
///     ParameterArray u("u", 5000);
///     Loss loss = least_squares(a + u[group], data, y) + gaussian_constraint(u, 0, 0.5);
///
/// Its elements are ordinary Parameters, named "u[3]", or "m[1][2]" if there are two axes.
/// Values and limits are each a number for all elements, or an array of its shape.
class STITCH_API ParameterArray : public Quantity {
 public:
  /// These and the setters throw ModelError, and change nothing, unless all values are finite and
  /// within the limits. There must be at least one element.
  ParameterArray(std::string name, const Array& values, const Array& lower = -kInfinity,
                 const Array& upper = kInfinity);
  ParameterArray(std::string name, std::size_t size, double value = 0,
                 const Array& lower = -kInfinity, const Array& upper = kInfinity);

  using Quantity::operator[];
  /// Throws ModelError unless it has one axis. `parameters()` has all elements, row by row.
  Parameter operator[](std::int64_t index) const;

  void set_values(const Array& values) const;
  void set_limits(const Array& lower, const Array& upper) const;
  void fix() const;
  void fix(const Array& values) const;
  void release() const;
};

/// Joins quantities of one shape along a new first axis: `array_of({1.0, a, a * b})`.
[[nodiscard]] STITCH_API Quantity array_of(std::vector<Quantity> entries);

/// As `derived`, for a function that is written for one event and may return any fixed shape:
///
///     Quantity pair = derived_array({r, phi}, [](Value r, Value p) {
///       return r * stack({cos(p), sin(p)});
///     });
///
/// Each argument reaches it with its own shape, so an observable as a scalar. It also runs once
/// now, which shows its shape. `derived` and `formula` do the same if any argument is an array.
[[nodiscard]] STITCH_API Quantity derived_array(std::vector<Quantity> arguments,
                                                NodeFunction function, std::string name = {});

}  // namespace stitch::fit
