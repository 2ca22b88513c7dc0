#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/evaluate.h>

#include "fit/src/likelihood/evaluator.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

LossAtPoint evaluate(const Loss& loss, std::span<const double> values,
                     const EvaluateOptions& options) {
  const support::StandardFloatMode float_mode;
  if (options.order < 0 || options.order > 2) {
    throw ModelError(fmt::format("evaluate: the order is {}; give 0, 1 or 2", options.order));
  }
  Evaluator evaluator(loss, options.session);
  std::vector<double> point = evaluator.current_values();
  const std::size_t n = point.size();
  std::vector<std::size_t> free;
  for (std::size_t place = 0; place < n; ++place) {
    if (!evaluator.parameters()[place].is_fixed()) free.push_back(place);
  }
  if (values.size() != free.size()) {
    throw ModelError(fmt::format("evaluate: got {} values for {} free parameters; give one each",
                                 values.size(), free.size()));
  }
  for (std::size_t k = 0; k < free.size(); ++k) point[free[k]] = values[k];
  // Numeric integrals were laid out for the parameters' current values, which may be far away.
  evaluator.refine(point);
  evaluator.require_accuracy();

  std::vector<double> gradient(n);
  std::vector<double> hessian(options.order == 2 ? n * n : 0);
  LossAtPoint result;
  result.value = options.order == 0   ? evaluator.value(point)
                 : options.order == 1 ? evaluator.gradient(point, gradient)
                                      : evaluator.hessian(point, gradient, hessian);
  if (options.order == 0) return result;
  evaluator.require_derivatives(gradient);
  for (const std::size_t row : free) {
    result.gradient.push_back(gradient[row]);
    if (options.order == 1) continue;
    for (const std::size_t column : free) result.hessian.push_back(hessian[row * n + column]);
  }
  return result;
}

}  // namespace stitch::fit
