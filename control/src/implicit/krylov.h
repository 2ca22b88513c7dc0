#pragma once

#include <stitch/control/solvers.h>

#include "control/src/implicit/equation.h"

// Iterations for linear systems, as loops of a graph. Their own derivatives are of no use.

namespace stitch::detail {

inline constexpr std::int64_t kMaxRestart = 10'000;

struct KrylovSettings {
  /// With the default tolerance of that type.
  static KrylovSettings of(DType dtype) {
    return {.rtol = dtype == DType::kFloat64 ? 1e-12 : 1e-6};
  }

  LinearMethod method = LinearMethod::kGmres;
  double rtol = 0;
  std::int64_t max_steps = 0;  ///< 0 for the default, as is the next.
  std::int64_t restart = 0;
};

/// The last iterate, and bool scalars that say how the iteration ended.
struct KrylovOutcome {
  Value x;
  Value has_converged;
  Value is_finite;
  Value has_steps_left;
};

/// `initial` may be empty, for zero.
KrylovOutcome iterate_krylov(const ArrayMap& matvec, const Value& b, const Value& initial,
                             const KrylovSettings& settings);

}  // namespace stitch::detail
