#include <stitch/fit/constraints.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/error.h>

#include <algorithm>

#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

struct Normal {
  std::vector<Quantity> x;
  std::vector<Quantity> mean;
  std::vector<Quantity> covariance;
};

Normal read_normal(const Json& json, Scope& scope) {
  allow_fields(json, {"x", "mean", "covariances"});
  const std::size_t size = json.at("x").nonempty_items().size();
  Normal normal{.x = scope.list(json.at("x"))};
  for (const Json& mean : json.at("mean").items(size, "variable"))
    normal.mean.push_back(scope(mean));
  std::vector<std::vector<Json>> rows;
  for (const Json& row : json.at("covariances").items(size, "variable")) {
    rows.push_back(row.items(size, "variable"));
  }
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j) {
      const Quantity entry = normal.covariance.emplace_back(scope(rows[i][j]));
      if (j >= i || entry.is(normal.covariance[(j * size) + i])) continue;
      const double lower = entry.value();
      constexpr double kRounding = 1e-9;
      if (std::abs(lower - normal.covariance[(j * size) + i].value()) >
          kRounding * std::abs(lower)) {
        rows[i][j].fail("the covariance matrix is not symmetric");
      }
    }
  }
  return normal;
}

// Half of chi-squared, and with `is_normalised` half the log determinant too. By Gaussian
// elimination: each variable in turn is conditioned on those before it.
Quantity cost_of(const Normal& normal, bool is_normalised) {
  constexpr std::size_t kMaxSize = 30;
  const std::size_t size = normal.x.size();
  if (size > kMaxSize) {
    throw ModelError(
        "with over 30 variables, the covariances and one of 'x' and 'mean' must be constant");
  }
  std::vector<Quantity> c = normal.covariance;
  std::vector<Quantity> residuals;
  residuals.reserve(size);
  for (std::size_t i = 0; i < size; ++i) residuals.push_back(normal.x[i] - normal.mean[i]);
  std::vector<Quantity> terms;
  for (std::size_t k = 0; k < size; ++k) {
    const Quantity variance = c[(k * size) + k];
    if (!(variance.value() > 0)) throw ModelError("the covariance matrix is not positive definite");
    terms.push_back(0.5 * residuals[k] * residuals[k] / variance);
    if (is_normalised) terms.push_back(formula_in("0.5 * log(v)", {"v"}, {variance}));
    for (std::size_t i = k + 1; i < size; ++i) {
      const Quantity multiplier = c[(i * size) + k] / variance;
      residuals[i] = residuals[i] - multiplier * residuals[k];
      for (std::size_t j = k + 1; j <= i; ++j) {
        c[(i * size) + j] = c[(i * size) + j] - multiplier * c[(j * size) + k];
      }
    }
  }
  return sum_of(terms);
}

}  // namespace

bool is_multivariate_normal(const Json& distribution) {
  const std::string& type = type_of(distribution);
  return type == "multivariate_normal_dist" || type == "multinormal_dist";
}

std::optional<Density> read_multivariate_density(const Json& json, Scope& scope) {
  const Normal normal = read_normal(json, scope);
  if (observables_of(normal.x).empty() && observables_of(normal.mean).empty()) return std::nullopt;
  return custom(formula_in("exp(-cost)", {"cost"}, {cost_of(normal, false)}));
}

Loss read_multivariate_constraint(const Json& json, Scope& scope) {
  const Normal normal = read_normal(json, scope);
  const auto are_constant = [&](const std::vector<Quantity>& quantities) {
    return std::ranges::all_of(
        quantities, [&](const Quantity& each) { return scope.document.is_settled(each); });
  };
  const bool is_x_measured = are_constant(normal.x);
  if (!are_constant(normal.covariance) || !(is_x_measured || are_constant(normal.mean))) {
    return custom_loss(cost_of(normal, true));
  }
  return gaussian_constraint(is_x_measured ? normal.mean : normal.x,
                             transformed(is_x_measured ? normal.x : normal.mean, &Quantity::value),
                             transformed(normal.covariance, &Quantity::value));
}

}  // namespace stitch::fit::hs3
