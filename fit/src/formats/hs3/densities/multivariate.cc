#include "fit/src/formats/hs3/densities/multivariate.h"

#include <stitch/fit/constraints.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/error.h>

#include <algorithm>

#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {

bool is_multivariate_normal(const Json& distribution) {
  const std::string& type = type_of(distribution);
  return type == "multivariate_normal_dist" || type == "multinormal_dist";
}

MultivariateNormal::MultivariateNormal(const Json& json, Scope& scope) {
  allow_fields(json, {"x", "mean", "covariances"});
  const std::size_t size = json.at("x").nonempty_items().size();
  x_ = scope.list(json.at("x"));
  for (const Json& mean : json.at("mean").items(size, "variable")) mean_.push_back(scope(mean));
  std::vector<std::vector<Json>> rows;
  for (const Json& row : json.at("covariances").items(size, "variable")) {
    rows.push_back(row.items(size, "variable"));
  }
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j) {
      covariance_.push_back(scope(rows[i][j]));
      if (j >= i || covariance_.back().is(covariance_[(j * size) + i])) continue;
      const double lower = covariance_.back().value();
      constexpr double kRounding = 1e-9;
      if (std::abs(lower - covariance_[(j * size) + i].value()) > kRounding * std::abs(lower)) {
        rows[i][j].fail("the covariance matrix is not symmetric");
      }
    }
  }
}

bool MultivariateNormal::has_observables() const {
  return !observables_of(x_).empty() || !observables_of(mean_).empty();
}

Density MultivariateNormal::density() const {
  return custom(formula_in("exp(-cost)", {"cost"}, {cost(false)}));
}

Loss MultivariateNormal::constraint(const Document& document) const {
  const auto are_constant = [&](const std::vector<Quantity>& quantities) {
    return std::ranges::all_of(quantities,
                               [&](const Quantity& each) { return document.is_settled(each); });
  };
  const bool is_x_measured = are_constant(x_);
  if (!are_constant(covariance_) || !(is_x_measured || are_constant(mean_))) {
    return custom_loss(cost(true));
  }
  return gaussian_constraint(is_x_measured ? mean_ : x_,
                             transformed(is_x_measured ? x_ : mean_, &Quantity::value),
                             transformed(covariance_, &Quantity::value));
}

// Gaussian elimination: each variable in turn is conditioned on those before it.
Quantity MultivariateNormal::cost(bool is_normalised) const {
  constexpr std::size_t kMaxSize = 30;
  const std::size_t size = x_.size();
  if (size > kMaxSize) {
    throw ModelError(
        "with over 30 variables, the covariances and one of 'x' and 'mean' must be constant");
  }
  std::vector<Quantity> c = covariance_;
  std::vector<Quantity> residuals;
  residuals.reserve(size);
  for (std::size_t i = 0; i < size; ++i) residuals.push_back(x_[i] - mean_[i]);
  std::vector<Quantity> terms;
  for (std::size_t k = 0; k < size; ++k) {
    const Quantity variance = c[(k * size) + k];
    if (!(variance.value() > 0)) throw ModelError("the covariance matrix is not positive definite");
    terms.push_back(0.5 * residuals[k] * residuals[k] / variance);
    if (is_normalised) terms.push_back(formula_in("0.5 * log(v)", {"v"}, {variance}));
    for (std::size_t i = k + 1; i < size; ++i) {
      const Quantity slope = c[(i * size) + k] / variance;
      residuals[i] = residuals[i] - slope * residuals[k];
      for (std::size_t j = k + 1; j <= i; ++j) {
        c[(i * size) + j] = c[(i * size) + j] - slope * c[(j * size) + k];
      }
    }
  }
  return sum_of(terms);
}

}  // namespace stitch::fit::hs3
