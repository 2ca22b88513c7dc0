#pragma once

#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {

/// A density whose features lie between 0 and 10, and its shape written out in plain arithmetic.
struct Specimen {
  std::string name;
  std::function<Density(const Observable&)> make;
  Function shape;
  /// Its peaks, kinks and edges.
  std::vector<double> cuts;
  /// The widest range on which it is defined.
  Range widest;
  /// Relative to the density's mean.
  double tolerance = 1e-9;
};

/// Every density of one continuous observable.
std::vector<Specimen> catalogue();

}  // namespace stitch::fit::checks
