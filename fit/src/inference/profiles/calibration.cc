#include "fit/src/inference/profiles/calibration.h"

#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/profiles/centre.h"

namespace stitch::fit {
namespace {

// A profile is flat if its curvature is below this fraction of the Hessian's diagonal element.
constexpr double kFlat = 1e-9;

using Symmetric = PlaneScale::Symmetric;

double form(const Symmetric& m, double x, double y) {
  return m[0] * x * x + 2 * m[1] * x * y + m[2] * y * y;
}

bool is_positive(const Symmetric& m) {
  return m[0] > 0 && m[0] * m[2] * (1 - kFlat) > m[1] * m[1] && std::isfinite(m[0] * m[2]);
}

// a' matrix b. The rows of parameters that do not move may hold anything.
double form(const numeric::SymmetricMatrix& matrix, std::span<const double> a,
            std::span<const double> b) {
  std::vector<double> product(b.size());
  matrix.multiply(b, product);
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) total += a[i] != 0 ? a[i] * product[i] : 0;
  return total;
}

}  // namespace

double PlaneScale::at(double dx, double dy) const {
  if (dx == 0 && dy == 0) dx = 1;
  return form(curvature, dx, dy) / form(precision, dx, dy);
}

std::array<double, 2> PlaneScale::gradient(double dx, double dy) const {
  const auto of_log = [&](const Symmetric& m) {
    const double half = form(m, dx, dy) / 2;
    return std::array{(m[0] * dx + m[1] * dy) / half, (m[1] * dx + m[2] * dy) / half};
  };
  const std::array<double, 2> above = of_log(curvature);
  const std::array<double, 2> below = of_log(precision);
  return {above[0] - below[0], above[1] - below[1]};
}

bool Calibration::uses_sandwich(const Evaluator& evaluator, ErrorMethod errors) {
  return errors == ErrorMethod::kSandwich ||
         (errors == ErrorMethod::kNone && is_weighted(evaluator.data()));
}

Calibration::Calibration(const ProfileCentre& centre, ErrorMethod errors,
                         std::span<const double> values) {
  Fitter& fitter = centre.fitter;
  if (errors == ErrorMethod::kScatter) common_scale_ = fitter.scatter(centre.point.x);
  Evaluator& evaluator = fitter.evaluator();
  if (!uses_sandwich(evaluator, errors)) return;
  common_scale_ = variance_scale_of(evaluator.data());
  const std::size_t size = values.size();
  point_.x.assign(values.begin(), values.end());
  point_.gradient.resize(size);
  evaluator.evaluate(values, point_.gradient, point_.hessian);
  sandwich_ = evaluator.sandwich(values);
  movable_ = {point_.x, point_.x};
  for (std::size_t k = 0; k < fitter.free().size(); ++k) {
    const std::size_t i = fitter.free()[k];
    if (values[i] > centre.limits.lower[k] && values[i] < centre.limits.upper[k]) {
      movable_.lower[i] = -kInfinity;
      movable_.upper[i] = kInfinity;
    }
  }
  for (const numeric::Break& one : centre.breaks) {
    const std::size_t i = fitter.free()[one.parameter];
    movable_.hold(i, values[i]);
    break_scales_[i] = common_scale_;
  }
  if (fitter.point().x != centre.point.x) return;
  for (const BreakError& error : break_errors(fitter, ErrorMethod::kSandwich)) {
    break_scales_[fitter.free()[error.position]] = error.scale;
  }
}

// Along the tangent t of a profile, its curvature is t'Ht and the variance of its derivative is
// t'Ct. Their ratio is that of the parameter's elements in H^-1 C H^-1 and H^-1, and it also exists
// for a parameter on its limit.
double Calibration::scale(std::size_t parameter) const {
  if (point_.hessian.empty()) return checked_common_scale();
  if (const auto found = break_scales_.find(parameter); found != break_scales_.end()) {
    return found->second > 0 ? found->second : checked_common_scale();
  }
  const std::vector<double> tangent = profile_tangents(point_, movable_, {&parameter, 1}).front();
  const double curvature = form(point_.hessian, tangent, tangent);
  const double ratio = form(sandwich_, tangent, tangent) / curvature;
  const bool is_known = is_curved(parameter, curvature) && ratio > 0 && std::isfinite(ratio);
  return is_known ? ratio : checked_common_scale();
}

PlaneScale Calibration::scale(std::size_t x, std::size_t y) const {
  if (!point_.hessian.empty()) {
    const auto t = profile_tangents(point_, movable_, std::array{x, y});
    const auto projected = [&](const numeric::SymmetricMatrix& matrix) {
      return Symmetric{form(matrix, t[0], t[0]), form(matrix, t[0], t[1]),
                       form(matrix, t[1], t[1])};
    };
    const Symmetric p = projected(point_.hessian);
    const Symmetric c = projected(sandwich_);
    if (is_curved(x, p[0]) && is_curved(y, p[2]) && is_positive(p) && is_positive(c)) {
      // The covariance is P^-1 C P^-1, so the precision is P C^-1 P.
      const double determinant = c[0] * c[2] - c[1] * c[1];
      const Symmetric inverse = {c[2] / determinant, -c[1] / determinant, c[0] / determinant};
      const double mixed = inverse[0] * p[0] * p[1] + inverse[1] * (p[0] * p[2] + p[1] * p[1]) +
                           inverse[2] * p[1] * p[2];
      return {p, {form(inverse, p[0], p[1]), mixed, form(inverse, p[1], p[2])}};
    }
  }
  const double common = checked_common_scale();
  return {.curvature = {common, 0, common}};
}

double Calibration::step_to_minimum(std::size_t parameter) const {
  constexpr double kNearEnough = 0.1;
  const std::vector<double> tangent = profile_tangents(point_, movable_, {&parameter, 1}).front();
  const double curvature = form(point_.hessian, tangent, tangent);
  const double derivative = point_.gradient[parameter];
  const bool is_far =
      std::abs(derivative) > kNearEnough * std::sqrt(form(sandwich_, tangent, tangent));
  return is_curved(parameter, curvature) && is_far ? -derivative / curvature : 0;
}

bool Calibration::is_curved(std::size_t parameter, double curvature) const {
  return !break_scales_.contains(parameter) &&
         curvature > kFlat * std::abs(point_.hessian.diagonal(parameter));
}

double Calibration::checked_common_scale() const {
  if (common_scale_ > 0 && std::isfinite(common_scale_)) return common_scale_;
  throw ModelError(point_.hessian.empty()
                       ? "the residuals have no scatter from which to take errors"
                       : "the weights do not add up to a positive number, so they give no errors");
}

}  // namespace stitch::fit
