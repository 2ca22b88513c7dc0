#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <cmath>

#include "fit/src/limits/calculators.h"

namespace stitch::fit {

ClsResult cls(const Loss& loss, const Parameter& signal, double value, const TestOptions& options) {
  const double lowest = std::max(signal.lower(), 0.0);
  if (!std::isfinite(value) || value < lowest || value > signal.upper()) {
    throw ModelError(fmt::format("cannot test {} = {}: the value must be finite and in [{}, {}]",
                                 signal.name(), value, lowest, signal.upper()));
  }
  limits::Profiler profiler(loss, signal, limits::lowest_signal(options.statistic), 0, options.fit);
  limits::ToyCount count{0, 2 * options.toys};
  ClsResult result = options.toys == 0 ? limits::asymptotic_cls(profiler, value, options.statistic)
                                       : limits::toy_cls(profiler, value, options, count);
  result.converged = profiler.report(result.warnings) && !std::isnan(result.cl_sb + result.cl_b);
  return result;
}

Significance significance(const Loss& loss, const Parameter& signal, const TestOptions& options) {
  limits::Profiler profiler(loss, signal, 0, signal.value(), options.fit);
  Significance result;
  if (options.toys == 0) {
    result.observed = std::sqrt(profiler.observed().discovery());
    result.p_value = limits::upper_tail(result.observed);
  } else {
    limits::toy_significance(profiler, options, result);
  }
  result.expected = std::sqrt(profiler.asimov().discovery());
  result.converged = profiler.report(result.warnings) && !std::isnan(result.p_value);
  return result;
}

}  // namespace stitch::fit
