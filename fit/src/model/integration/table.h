#pragma once

#include "fit/src/model/integration/integral.h"

namespace stitch::fit {

/// A positive function of one variable between finite bounds, which has no conditions.
struct Interpolant {
  /// Interpolates its logarithm.
  std::function<Height(const Value&)> at;
  Height integral;
};
/// The function at the nodes of a table. The bool `is_checking` is true while the table's rule is
/// being checked, and the nodes are those of the check.
using TableValues = std::function<Height(const Value& x, const Value& is_checking)>;

/// For a function that is too costly to compute at each event. The integrand only shows its
/// features, and `at_nodes` gives its values.
Interpolant tabulate(Stitcher& stitcher, const Integral& integral, const TableValues& at_nodes);

}  // namespace stitch::fit
