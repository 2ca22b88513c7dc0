#include "fit/src/solve/nlopt_run.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <memory>

namespace stitch::fit::numeric {

void NloptRun::operator()(const Function& function) const {
  constexpr unsigned kRememberedSteps = 30;
  if (max_evaluations <= 0) return;
  const std::unique_ptr<nlopt_opt_s, decltype(&nlopt_destroy)> owner(
      nlopt_create(method, lower.size()), nlopt_destroy);
  if (owner == nullptr) throw std::bad_alloc();
  // An exception must not pass through NLopt, which is C.
  std::exception_ptr failure;
  auto guarded = [&](std::span<const double> x, std::span<double> gradient) {
    try {
      return function(x, gradient);
    } catch (...) {
      failure = std::current_exception();
      nlopt_force_stop(owner.get());
      return 0.0;
    }
  };
  const auto callback = [](unsigned size, const double* x, double* gradient, void* data) {
    return (*static_cast<decltype(guarded)*>(data))({x, size}, {gradient, gradient ? size : 0});
  };
  nlopt_set_min_objective(owner.get(), callback, &guarded);
  nlopt_set_lower_bounds(owner.get(), lower.data());
  nlopt_set_upper_bounds(owner.get(), upper.data());
  nlopt_set_vector_storage(owner.get(), kRememberedSteps);
  nlopt_set_initial_step1(owner.get(), 1);
  nlopt_set_ftol_abs(owner.get(), value_tolerance);
  nlopt_set_xtol_abs1(owner.get(), position_tolerance);
  nlopt_set_maxeval(owner.get(), static_cast<int>(std::min<std::int64_t>(
                                     max_evaluations, std::numeric_limits<int>::max())));
  std::vector<double> position(lower.size());
  double value = 0;
  nlopt_optimize(owner.get(), position.data(), &value);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace stitch::fit::numeric
