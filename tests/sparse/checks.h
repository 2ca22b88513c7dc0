#pragma once

#include <stitch/stitch.h>

#include <functional>

namespace stitch::test {

/// What is checked on a random model. The reference takes one product with a unit vector for each
/// column, on the reference engine, so it shares no code with these.
enum class Derivative : std::uint8_t {
  kSparseHessian,
  kTriangles,
  kSparseJacobian,
  kGaussNewton,
  kHessian,
  kDiagonal,
  /// Derivatives of a Hessian's product with a vector, in both modes.
  kThird,
  /// That product under `vmap`, with a batch of the first parameter.
  kBatched,
};

struct Check {
  std::vector<Derivative> derivatives;
  SessionOptions session;
  /// On transparent models, patterns may not be much larger than the true ones.
  bool bounds_patterns = false;
};

/// Checks the models of `count` seeds from 0, or of $STITCH_RANDOM_GRAPHS seeds from
/// $STITCH_FIRST_SEED. A failure lists the graph, without the steps that it does not need.
void check_random_models(unsigned count, const std::function<Check(unsigned seed)>& check_for);

}  // namespace stitch::test
