#pragma once

#include <stitch/executor/session_options.h>
#include <stitch/fit/result.h>

namespace stitch::fit {

enum class Method : std::uint8_t {
  kAuto,                ///< kLevenbergMarquardt for least squares, else kNewton.
  kNewton,              ///< In a trust region, on the exact Hessian, which may be sparse.
  kLevenbergMarquardt,  ///< For least squares only. Newton's method takes the last steps.
  kLbfgs,               ///< Needs no Hessian, unless for errors.
};

/// Whether a fit that computes errors also keeps their whole covariance matrix, which takes 8 n^2
/// bytes for n free parameters. Each parameter gets its error either way.
enum class Covariance : std::uint8_t {
  kAuto,  ///< kFull up to 4000 free parameters, else kNone.
  kFull,
  kNone,
};

struct FitOptions {
  Method method = Method::kAuto;
  ErrorMethod errors = ErrorMethod::kAuto;
  /// The fit ends when the loss is estimated to be this close to its minimum. The default is
  /// 0.00005 standard errors.
  double tolerance = 1e-9;
  /// The most passes over the data that the whole search may take. 0 allows 30000 for each of
  /// `starts`, of which one run of Newton's method may take 1000, and one of another method 10000.
  int max_evaluations = 0;
  SessionOptions session;
  /// The fit starts from the parameters' values, and from `starts - 1` random points, and keeps the
  /// lowest minimum. The points depend on `start_seed`, the values and the limits alone.
  int starts = 1;
  std::uint64_t start_seed = 0;
  Covariance covariance = Covariance::kAuto;
};

/// Minimises `loss` over its free parameters, within their limits. It starts from their current
/// values, and leaves them at the best that it found.
///
/// A fit that fails does not throw: see `converged()` and `warnings` in the result. Throws
/// ModelError for options that are out of range or do not suit the loss.
STITCH_API FitResult minimize(const Loss& loss, const FitOptions& options = {});

}  // namespace stitch::fit
