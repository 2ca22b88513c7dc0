#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <cmath>
#include <numbers>

#include "fit/src/model/interpolation.h"
#include "fit/src/model/shapes/family.h"
#include "fit/src/model/shapes/integrals.h"

// Landau's density p(z) has no closed form. Without its double exponential on the left and its
// 1 / z^2 on the right, log p is a gentle function of v = asinh z, which is tabulated.

namespace stitch::fit {
namespace {

using std::numbers::pi;

constexpr double kFirst = -3;  // z = -10, where p is exp(-8000).
constexpr double kLast = 32;
constexpr double kStep = 1.0 / 64;

/// The tanh-sinh rule on [0, 1], which suits a function that is singular at 0.
Rule tanh_sinh_rule() {
  constexpr int kStepsPerUnit = 32;
  Rule rule{{{}}, {}};
  for (int i = -5 * kStepsPerUnit; i <= 3 * kStepsPerUnit; ++i) {
    const double t = static_cast<double>(i) / kStepsPerUnit;
    const double odds = std::exp(pi * std::sinh(t));
    rule.nodes[0].push_back(odds / (1 + odds));
    rule.weights.push_back(pi * std::cosh(t) * odds / ((1 + odds) * (1 + odds)) / kStepsPerUnit);
  }
  return rule;
}

/// The integral of `function` from 0 to `end`.
template <class Function>
double integral_to(double end, Function function) {
  static const Rule rule = tanh_sinh_rule();
  double total = 0;
  for (std::size_t i = 0; i < rule.weights.size(); ++i) {
    if (rule.nodes[0][i] > 1e-18) total += rule.weights[i] * function(end * rule.nodes[0][i]);
  }
  return end * total;
}

/// log p(z) + exp(-1 - z).
double log_without_left_tail(double z) {
  const double left_tail = std::exp(-1 - z);
  if (z > 0) {
    const auto laplace = [z](double t) {
      return std::exp(-t * (std::log(t) + z)) * std::sin(pi * t);
    };
    return std::log(integral_to(45 / (z + 2.5), laplace) / pi) + left_tail;
  }
  // That integrand would oscillate here, and Zolotarev's is positive.
  const auto zolotarev = [left_tail](double angle) {
    const double log_u = std::log(angle / std::sin(angle)) + 1 - angle / std::tan(angle);
    return std::exp(log_u - left_tail * std::expm1(log_u));
  };
  const double end = std::min(2.8, 10 / std::sqrt(left_tail));
  return std::log(left_tail * integral_to(end, zolotarev) / pi);
}

const std::vector<double>& remainders() {
  static const std::vector<double> table = [] {
    std::vector<double> values;
    for (int i = -kTableMargin; i <= (kLast - kFirst) / kStep + kTableMargin; ++i) {
      const double v = kFirst + i * kStep;
      values.push_back(log_without_left_tail(std::sinh(v)) + 2 * v);
    }
    return values;
  }();
  return table;
}

Height landau_shape(const Value& x, const Arguments& arguments) {
  const Value z = standardised(x, arguments.values[0], arguments.values[1]);
  const Value v = asinh(z);
  const Value table = x.graph().constant(Array::view(remainders()));
  // The cap keeps derivatives finite where the density has long been zero.
  const Value left_tail = exp(minimum(-1.0 - z, 200.0));
  return {interpolate(table, (v - kFirst) * (1 / kStep)) - 2.0 * v - left_tail};
}

const Family kLandau({
    .signature = {"landau",
                  {"x", "location", "width"},
                  "Landau's density of z = (x - location) / width, as in ROOT: its peak is at z = "
                  "-0.22278."},
    .curve = {.shape = landau_shape,
              .log_total = [](const Arguments& a) { return log(a.values[1]); },
              .hints = peak_hints},
    .hs3 = {.types = {"landau_dist"},
            .keys = {"x", "mean", "sigma"},
            .constraint = AsConstraint::kLocation},
});

}  // namespace

Density landau(const Quantity& x, const Quantity& location, const Quantity& width) {
  return kLandau({x, location, width});
}

}  // namespace stitch::fit
