#pragma once

#include <nlopt.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace stitch::fit::numeric {

/// One run of one of NLopt's methods, from the origin. The function has to remember its best point:
/// NLopt's verdict is not used, as it calls rounding at the minimum a failure.
struct NloptRun {
  nlopt_algorithm method = NLOPT_LD_LBFGS;
  std::vector<double> lower;
  std::vector<double> upper;
  /// The run ends when a step changes the value, or every coordinate, by less.
  double value_tolerance = 0;
  double position_tolerance = 0;
  std::int64_t max_evaluations = 1;

  /// `gradient` is empty unless it is wanted. An exception from `function` is passed on.
  using Function = std::function<double(std::span<const double> x, std::span<double> gradient)>;
  void operator()(const Function& function) const;
};

}  // namespace stitch::fit::numeric
