#pragma once

#include <stitch/graph/value.h>

#include <cstdint>
#include <functional>
#include <vector>

// Reads from the graph of a function where it has steps, kinks, singularities and peaks.

namespace stitch::detail {

enum class Feature : std::uint8_t {
  kEdge,  ///< The function is not smooth there.
  kPeak,  ///< It is smooth, but may change on any small scale.
};

/// A node whose zeros are features.
struct Zeros {
  Value of;
  Feature feature;
};

/// A function, as nodes that were built on a placeholder of shape [1] for each of its variables.
struct Form {
  /// The function is made of these, and of the exponentials of `exponents`.
  std::vector<Value> factors;
  std::vector<Value> exponents;
  /// Features that the function's own nodes do not show.
  std::vector<Zeros> zeros;
  /// Arrays that broadcast to one shape, the rows. A feature may lie elsewhere in each row.
  std::vector<Value> conditions;
  /// Other variables. A feature that moves with one of them is left out.
  std::vector<Value> others;
};

/// Where a feature lies. It may be anywhere on the line, or not finite if there is none.
struct Breakpoint {
  /// Its last `list_axes` axes list several features. Those before, if any, are rows.
  Value place;
  int list_axes = 0;
  Feature feature = Feature::kEdge;
  bool is_conditional = false;
  /// Whether it is made of constants alone.
  bool is_constant = false;
};

/// Features whose places have no closed form.
struct Equation {
  /// Is zero at the features. `x` has `added_axes` more axes after those of a Breakpoint.
  std::function<Value(const Value& x, int added_axes)> residual;
  /// If set, the features are at the extrema of `residual` instead.
  bool is_extremum = false;
  int list_axes = 0;
  Feature feature = Feature::kEdge;
  bool is_conditional = false;
};

struct Breakpoints {
  /// Some may be spurious, or repeat others.
  std::vector<Breakpoint> solved;
  std::vector<Equation> unsolved;
  /// False if the graph could hide others, as a user's op can.
  bool is_complete = true;
  /// Whether a feature moves with one of `Form::others`.
  bool is_coupled = false;
  /// How many of those have no closed form.
  int coupled_searches = 0;
  /// Nodes that hold all that the edges among them depend on.
  std::vector<Value> coupled_edges;
};

/// The features along the variable `x`, as new nodes of its graph. What reaches the function only
/// through `stop_gradient` is taken to be smooth.
[[nodiscard]] STITCH_API Breakpoints breakpoints(const Form& form, const Value& x);

/// `value` with more axes of size 1 at its end. One that is a scalar, or empty, needs none.
[[nodiscard]] STITCH_API Value with_axes(Value value, int count);

}  // namespace stitch::detail
