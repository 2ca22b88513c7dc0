#pragma once

#include <stitch/fit/loss.h>

#include <vector>

#include "fit/src/hs3/scope.h"

namespace stitch::fit::hs3 {

/// A multivariate_normal_dist.
class MultivariateNormal {
 public:
  MultivariateNormal(const Json& json, Scope& scope);

  [[nodiscard]] bool has_observables() const;
  [[nodiscard]] Density density() const;
  [[nodiscard]] Loss constraint() const;

 private:
  /// Half of chi-squared, and with `is_normalised` half the log determinant too.
  [[nodiscard]] Quantity cost(bool is_normalised) const;

  std::vector<Quantity> x_;
  std::vector<Quantity> mean_;
  std::vector<Quantity> covariance_;
};

}  // namespace stitch::fit::hs3
