#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit {

/// A loss as a function of its free parameters.
class LossObjective : public numeric::Objective {
 public:
  explicit LossObjective(Evaluator& evaluator);

  [[nodiscard]] Evaluator& evaluator() const { return evaluator_; }
  [[nodiscard]] const std::vector<std::size_t>& free() const { return free_; }

  /// The place of a parameter in `free`, if it is there.
  [[nodiscard]] std::optional<std::size_t> position_of(std::size_t parameter) const;

  /// Takes values for all parameters, and keeps those of the fixed ones.
  void set_fixed(std::span<const double> values) {
    values_.assign(values.begin(), values.end());
    checked_.reset();
  }
  /// The values of all parameters, with `x` for the free ones. Valid until the next call.
  std::span<const double> expand(std::span<const double> x);

  bool refine(std::span<const double> x) override { return evaluator_.refine(expand(x)); }
  bool is_valid(std::span<const double> x) override {
    const std::optional<NegativePart>& part = negative_part(x);
    return !part || !part->matters;
  }
  bool set_barrier(std::span<const double> x, double weight) override {
    return evaluator_.set_barrier(expand(x), weight);
  }
  std::vector<numeric::Alternative> alternatives(std::span<const double> x) override;

  /// It is remembered until `set_fixed`, as both the search and its report ask.
  const std::optional<NegativePart>& negative_part(std::span<const double> x);
  /// For least squares: chi-squared per degree of freedom, or NaN if there are none.
  double scatter(std::span<const double> x);
  /// The middle factor of the sandwich covariance.
  std::vector<double> sandwich(std::span<const double> x);

 private:
  double compute_value(std::span<const double> x) override { return evaluator_.value(expand(x)); }
  void compute_gradient(numeric::Point& point) override;
  void compute_hessian(numeric::Point& point, numeric::Curvatures curvatures) override;
  /// Over this rank's rows, at `values_`.
  double own_gauss_newton(std::span<double> gradient, std::span<double> matrix);
  void take_free_gradient(numeric::Point& point) const;

  Evaluator& evaluator_;
  std::vector<std::size_t> free_;
  // These cover all parameters.
  std::vector<double> values_;
  std::vector<double> gradient_;
  numeric::SymmetricMatrix hessian_;
  std::vector<double> residuals_;
  std::vector<double> jacobian_;
  std::optional<std::vector<double>> checked_;
  std::optional<NegativePart> negative_part_;
};

}  // namespace stitch::fit
