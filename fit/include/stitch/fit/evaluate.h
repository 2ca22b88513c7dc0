#pragma once

#include <stitch/executor/session_options.h>
#include <stitch/fit/loss.h>

#include <span>
#include <vector>

namespace stitch::fit {

struct EvaluateOptions {
  /// 0 gives the value, 1 also the gradient, and 2 also the Hessian.
  int order = 0;
  SessionOptions session;
};

/// Derivatives are in the free parameters, and are empty beyond the order asked for.
struct LossAtPoint {
  double value = 0;
  std::vector<double> gradient;
  std::vector<double> hessian;  ///< Row by row.
};

/// The loss where its free parameters have `values`, for a minimiser or sampler of the user's. It
/// changes no parameter and checks no limit, and several threads may call it at once.
///
/// Throws ModelError unless there is one value per free parameter and the order is 0, 1 or 2.
[[nodiscard]] STITCH_API LossAtPoint evaluate(const Loss& loss, std::span<const double> values,
                                              const EvaluateOptions& options = {});

/// `Loss::sparse_hessian` at `values`, which it takes as `evaluate` does.
[[nodiscard]] STITCH_API SparseHessian
evaluate_sparse_hessian(const Loss& loss, std::span<const double> values,
                        Triangles triangles = Triangles::kBoth, const SessionOptions& options = {});

}  // namespace stitch::fit
