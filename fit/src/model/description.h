#pragma once

#include <stitch/fit/density.h>
#include <stitch/fit/histogram.h>

#include <optional>
#include <string>
#include <vector>

namespace stitch::fit {

class Family;

/// The call that made a density.
struct DensityDescription {
  /// The name of the public function, for messages: "gaussian", "extended_mixture".
  std::string kind;
  /// Null for a density that is made of others, or of data.
  const Family* family = nullptr;
  /// What `named` gave, or empty.
  std::string name;
  /// That function's quantities and observables in its order, with lists and sides flattened.
  /// `custom` has its shape alone, and `extended_mixture` of extended densities has none.
  std::vector<Quantity> arguments;
  std::vector<std::string> argument_names;
  std::vector<Density> parts;
  std::optional<Histogram> histogram;  ///< Of a template.
};

const DensityDescription& describe(const Density& density);

}  // namespace stitch::fit
