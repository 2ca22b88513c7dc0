#pragma once

#include <stitch/fit/quantity.h>

#include <optional>
#include <string>
#include <vector>

namespace stitch::fit {

/// The ends of an interval, which broadcast against each other. An empty one is infinite.
struct Bounds {
  Value lower;
  Value upper;
};

/// A variable of an integral, and what it runs over.
struct Span {
  std::string name;
  Bounds bounds;
  /// The same, if they are plain numbers.
  std::optional<Range> fixed_bounds;
  /// Parts that are left out, as between side bands.
  std::vector<Range> gaps;
  /// Places to cut it at, besides those that the integrand's graph shows.
  std::vector<double> cuts;
  /// The variable's column of events, if there is one.
  Value events;
};

}  // namespace stitch::fit
