#pragma once

#include <stitch/nn/optimizer.h>

#include "nn/src/weight_part.h"

namespace stitch::nn {

/// What an optimiser does with a gradient.
struct UpdateRule {
  /// Throws Error if there is none of that name.
  static const UpdateRule& named(std::string_view name);

  struct Settings {
    double momentum;
    double decay;
    double epsilon;
    /// The float64 number of this step, from 1.
    Value step;
  };

  std::string_view name;
  /// What is taken off the weight at a learning rate of 1. It keeps its own state through `part`.
  Value (*direction)(WeightPart& part, const Settings& settings);
  /// The defaults of the options that it has.
  std::optional<double> momentum;
  std::optional<double> decay;
  std::optional<double> epsilon;
};

}  // namespace stitch::nn
