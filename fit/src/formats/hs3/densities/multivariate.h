#pragma once

#include <stitch/fit/loss.h>

#include <vector>

#include "fit/src/formats/hs3/scope.h"

namespace stitch::fit::hs3 {

/// Whether it is a multivariate_normal_dist, which ROOT 6.28 calls a multinormal_dist.
bool is_multivariate_normal(const Json& distribution);

class MultivariateNormal {
 public:
  MultivariateNormal(const Json& json, Scope& scope);

  [[nodiscard]] bool has_observables() const;
  [[nodiscard]] Density density() const;
  [[nodiscard]] Loss constraint(const Document& document) const;

 private:
  /// Half of chi-squared, and with `is_normalised` half the log determinant too.
  [[nodiscard]] Quantity cost(bool is_normalised) const;

  std::vector<Quantity> x_;
  std::vector<Quantity> mean_;
  std::vector<Quantity> covariance_;
};

}  // namespace stitch::fit::hs3
