#pragma once

#include <stitch/fit/histfactory.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "fit/src/model/quantity_node.h"

// A HistFactory model with no convention left in it: every parameter and constraint is spelt out.

namespace stitch::fit::hist {

/// An index into `Spec::inputs`.
using Input = std::int64_t;

/// What a sample becomes where `input` is -1 and 1: one factor, or one yield per bin.
struct Variation {
  Input input = 0;
  Interpolation interpolation = Interpolation::kLinear;
  std::vector<double> low;
  std::vector<double> high;
  /// Makes a factor of an interpolation that would otherwise add its shift to those of the others.
  bool is_factor = interpolation == Interpolation::kSmoothLinearFactor;
};

struct Sample {
  std::string name;
  std::vector<double> nominal;
  std::vector<Input> factors;
  std::vector<std::vector<Input>> bin_factors;
  std::vector<Variation> norm_variations;
  std::vector<Variation> shape_variations;
  /// Whether variations stop at a yield of zero, as in ROOT.
  bool is_clipped = false;
};

struct Channel {
  std::string name;
  Histogram observed;
  std::vector<Sample> samples;
};

/// `measured` is Gaussian about the input with width `scale`, or a Poisson count whose mean is the
/// input times `scale`.
struct Constraint {
  Input input = 0;
  double measured = 0;
  double scale = 1;
};

struct Spec {
  /// Parameters, and any numbers or functions that serve as factors.
  std::vector<Quantity> inputs;
  std::vector<Channel> channels;
  std::vector<Constraint> gaussian_constraints;
  std::vector<Constraint> poisson_constraints;

  /// Adds `quantity` to the inputs unless it is there.
  Input input(const Quantity& quantity);
  [[nodiscard]] std::optional<Input> find(const Quantity& quantity) const;

 private:
  std::unordered_map<const detail::QuantityNode*, Input> known_;
};

/// Counts on an axis from 0 to their number.
Histogram numbered_bins(std::vector<double> counts);

/// These throw ModelError unless the numbers can serve.
void check_counts(const std::vector<double>& counts);
void check_errors(const std::vector<double>& errors);
void check_variation(const Variation& variation, const std::vector<double>& nominal);

Loss make_loss(Spec spec);
/// The models among the terms of `loss`.
std::vector<const Spec*> specs_of(const Loss& loss);

}  // namespace stitch::fit::hist
