#pragma once

#include <stitch/fit/histfactory.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "fit/src/likelihood/histfactory/model.h"

// pyhf's conventions: which parameters and constraints a modifier's name stands for.

namespace stitch::fit {

namespace hist {

enum class Role : std::uint8_t {
  kNormFactor,
  kLumi,
  kSystematic,
  kShapeFactor,
  kShapeSys,
  kStatError
};

/// The parameters behind one name. Constraints have one element per parameter, or none.
struct ParameterSet {
  Role role = Role::kNormFactor;
  std::vector<Parameter> parameters;
  std::vector<double> measured;
  /// Gaussian widths, or for a shapesys the Poisson means at 1.
  std::vector<double> scales;

  /// Of a staterror: where each channel's parameters start.
  std::map<std::size_t, std::size_t> channel_starts;
  /// Of a staterror or a shapesys: sums over the samples.
  std::vector<double> yields;
  std::vector<double> variances;
};

}  // namespace hist

class detail::HistFactoryState {
 public:
  /// For readers of files, whose measurements override the conventions.
  static HistFactoryState& of(const HistFactory& model) { return *model.state_; }

  hist::Sample& sample(std::size_t channel, std::size_t index) {
    return spec.channels[channel].samples[index];
  }
  /// The loss of `model`, which is `spec` or a copy of it, with the constraints.
  [[nodiscard]] Loss loss_with_constraints(hist::Spec model) const;

  /// Without constraints, which samples yet to come may change.
  hist::Spec spec;
  std::map<std::string, hist::ParameterSet> sets;
  std::map<std::string, Parameter> parameters;
  std::set<std::string> channel_names;
  /// With the index of the channel.
  std::set<std::pair<std::size_t, std::string>> sample_names;
};

}  // namespace stitch::fit
