#pragma once

#include <stitch/fit/loss.h>

#include <set>
#include <string>
#include <vector>

#include "fit/src/formats/hs3/data.h"
#include "fit/src/formats/hs3/scope.h"
#include "fit/src/likelihood/histfactory/model.h"

namespace stitch::fit::hs3 {

/// Turns distributions that depend on no observable into parts of a loss.
class ConstraintReader {
 public:
  /// Plain constraints on the inputs of `spec` go there, which keeps thousands of them fast.
  ConstraintReader(Document& document, hist::Spec& spec) : scope_(document), spec_(spec) {}

  /// Adds each constraint in `distribution`, unless it has been added.
  void add(const Json& distribution);
  /// Adds a distribution of one variable, for which one number was found. It then is no constraint
  /// as well.
  void add_measurement(const Json& distribution, const Measurement& measured);

  std::vector<Loss> losses;

 private:
  void add_single(const Json& json, Scope& scope);
  bool add_gaussian(const Quantity& quantity, const Quantity& measured, const Quantity& width);
  void add_poisson(const Quantity& mean, double count);
  void add_density(const Json& json, const Observable& x, double measured);

  Scope scope_;
  hist::Spec& spec_;
  std::set<std::string> added_;
};

}  // namespace stitch::fit::hs3
