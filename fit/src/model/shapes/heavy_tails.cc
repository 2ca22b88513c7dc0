#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <numbers>

#include "fit/src/model/shapes/family.h"
#include "fit/src/model/shapes/integrals.h"

// Relatives of the Gaussian with heavier tails.

namespace stitch::fit {
namespace {

Value johnson_deviate(const Value& x, const Arguments& arguments) {
  const auto [location, width, gamma, delta] = arguments.first<4>();
  return gamma + delta * asinh(standardised(x, location, width));
}

Height johnson_shape(const Value& x, const Arguments& arguments) {
  const Value z = standardised(x, arguments.values[0], arguments.values[1]);
  return {-0.5 * (square(johnson_deviate(x, arguments)) + log1p(square(z)))};
}

Height johnson_area(const Bounds& x, const Arguments& arguments) {
  const auto to_deviate = [&](const Value& end) { return johnson_deviate(end, arguments); };
  return gaussian_integral(mapped(x, to_deviate), arguments.values[1] / arguments.values[3]);
}

std::vector<ShapeHint> johnson_hints(const std::vector<Quantity>& a) {
  const Quantity shift = derived({a[2] / a[3]}, [](const Value& angle) { return sinh(angle); });
  return {{a[0] - a[1] * shift, a[1] / a[3]}};
}

const Family kJohnson({
    .signature =
        {"johnson",
         {"x", "location", "width", "gamma", "delta"},
         "Johnson's S_U: gamma + delta * asinh((x - location) / width) is standard normal."},
    .curve = {.shape = johnson_shape, .integral = johnson_area, .hints = johnson_hints},
    .hs3 = {.formula = "exp(-0.5 * (gamma + delta * log((x - location) / width + "
                       "sqrt(1 + ((x - location) / width)^2)))^2) / "
                       "sqrt(1 + ((x - location) / width)^2)"},
});

Height student_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width, degrees] = arguments.first<3>();
  return {(-0.5 * (degrees + 1.0)) * log1p(square(x - mean) * reciprocal(degrees * square(width)))};
}

Value student_log_total(const Arguments& arguments) {
  const auto [mean, width, degrees] = arguments.first<3>();
  return 0.5 * log(std::numbers::pi * degrees * square(width)) + lgamma(0.5 * degrees) -
         lgamma(0.5 * (degrees + 1.0));
}

const Family kStudentT({
    .signature = {"student_t",
                  {"x", "mean", "width", "degrees"},
                  "(1 + z**2 / degrees)**(-(degrees + 1) / 2), where z = (x - mean) / width."},
    .curve = {.shape = student_shape, .log_total = student_log_total, .hints = peak_hints},
    .hs3 = {.formula = "(1 + ((x - mean) / width)^2 / degrees)^(-(degrees + 1) / 2)"},
});

Height decay_shape(const Value& x, const Arguments& arguments) {
  const auto [lifetime, resolution, bias] = arguments.first<3>();
  return {log_smeared_exponential(x - bias, lifetime, resolution)};
}

// The antiderivative is the lifetime times (the Gaussian's distribution function minus the shape).
Height decay_area(const Bounds& x, const Arguments& arguments) {
  const auto [lifetime, resolution, bias] = arguments.first<3>();
  const Value unit = arguments.stitcher.constant(1);
  std::vector<Height> parts = {gaussian_integral(standardised(x, bias, resolution), unit) *
                               Height{unit * -kLogSqrtTwoPi}};
  if (!x.lower.empty()) parts.push_back(decay_shape(x.lower, arguments));
  if (!x.upper.empty()) parts.push_back(scaled(decay_shape(x.upper, arguments), -unit));
  return sum_of(parts) * Height{log(lifetime), sign(resolution)};
}

std::vector<ShapeHint> decay_hints(const std::vector<Quantity>& a) {
  return {{a[2], a[0]}, {a[2], a[1]}};
}

const Family kDecay({
    .signature =
        {"decay",
         {"x", "lifetime", "resolution", {"bias", 0.0}},
         "An exponential decay, seen with a Gaussian error of mean `bias` and width `resolution`."},
    .curve = {.shape = decay_shape, .integral = decay_area, .hints = decay_hints},
    .hs3 = {.formula = "exp(0.5 * (resolution / lifetime)^2 - (x - bias) / lifetime) * "
                       "erfc((resolution / lifetime - (x - bias) / resolution) / sqrt(2))"},
});

}  // namespace

Density johnson(const Quantity& x, const Quantity& location, const Quantity& width,
                const Quantity& gamma, const Quantity& delta) {
  return kJohnson({x, location, width, gamma, delta});
}

Density student_t(const Quantity& x, const Quantity& mean, const Quantity& width,
                  const Quantity& degrees) {
  return kStudentT({x, mean, width, degrees});
}

Density decay(const Quantity& x, const Quantity& lifetime, const Quantity& resolution,
              const Quantity& bias) {
  return kDecay({x, lifetime, resolution, bias});
}

}  // namespace stitch::fit
