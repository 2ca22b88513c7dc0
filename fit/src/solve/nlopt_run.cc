#include "fit/src/solve/nlopt_run.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <memory>

namespace stitch::fit::numeric {
namespace {

constexpr unsigned kRememberedSteps = 30;

struct Context {
  const NloptRun::Function& function;
  nlopt_opt optimizer;
  std::exception_ptr failure;
};

double callback(unsigned size, const double* x, double* gradient, void* data) {
  auto& context = *static_cast<Context*>(data);
  try {
    return context.function({x, size}, {gradient, gradient != nullptr ? size : 0});
  } catch (...) {
    context.failure = std::current_exception();
    nlopt_force_stop(context.optimizer);
    return 0;
  }
}

}  // namespace

void NloptRun::operator()(const Function& function) const {
  if (max_evaluations <= 0) return;
  const std::unique_ptr<nlopt_opt_s, decltype(&nlopt_destroy)> owner(
      nlopt_create(method, lower.size()), nlopt_destroy);
  if (owner == nullptr) throw std::bad_alloc();
  Context context{function, owner.get()};
  nlopt_set_min_objective(owner.get(), &callback, &context);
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
  if (context.failure) std::rethrow_exception(context.failure);
}

}  // namespace stitch::fit::numeric
