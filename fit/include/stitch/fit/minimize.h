#pragma once

#include <stitch/executor/session_options.h>
#include <stitch/fit/result.h>

namespace stitch::fit {

enum class Method : std::uint8_t {
  kAuto,  ///< kLbfgs above 4000 free parameters, kLevenbergMarquardt for least squares, or kNewton.
  kNewton,              ///< In a trust region, on the exact Hessian.
  kLevenbergMarquardt,  ///< For least squares only. Newton's method takes the last steps.
  kLbfgs,               ///< Needs no Hessian, unless for errors; without it, a saddle passes.
};

struct FitOptions {
  Method method = Method::kAuto;
  ErrorMethod errors = ErrorMethod::kAuto;
  /// The fit ends when the loss is estimated to be this close to its minimum. The default is
  /// 0.00005 standard errors.
  double tolerance = 1e-9;
  /// 0 allows 1000 for Newton's method, and 10000 for the others, whose evaluations are cheaper.
  int max_evaluations = 0;
  SessionOptions session;
};

/// Minimises `loss` over its free parameters, within their limits. It starts from their current
/// values, and leaves them at the best that it found.
///
/// A fit that fails does not throw: see `converged()` and `warnings` in the result. Throws
/// ModelError for options that are out of range or do not suit the loss.
STITCH_API FitResult minimize(const Loss& loss, const FitOptions& options = {});

}  // namespace stitch::fit
