#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <numbers>

#include "fit/src/model/shapes/curve.h"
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

Height student_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width, degrees] = arguments.first<3>();
  return {(-0.5 * (degrees + 1.0)) * log1p(square(x - mean) * reciprocal(degrees * square(width)))};
}

Value student_log_total(const Arguments& arguments) {
  const auto [mean, width, degrees] = arguments.first<3>();
  return 0.5 * log(std::numbers::pi * degrees * square(width)) + lgamma(0.5 * degrees) -
         lgamma(0.5 * (degrees + 1.0));
}

Height decay_shape(const Value& x, const Arguments& arguments) {
  const auto [lifetime, resolution, bias] = arguments.first<3>();
  const Value ratio = resolution / lifetime;
  const Value z = standardised(x, bias, resolution);
  return {0.5 * square(ratio) - ratio * z + log_ndtr(z - ratio)};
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

}  // namespace

Density johnson(const Quantity& x, const Quantity& location, const Quantity& width,
                const Quantity& gamma, const Quantity& delta) {
  const auto landmarks = [](const std::vector<Quantity>& a) {
    const Quantity angle = a[2] / a[3];
    const Quantity shift = derived({angle}, [](const Value& value) { return sinh(value); });
    return std::vector<Landmark>{{a[0] - a[1] * shift, a[1] / a[3]}};
  };
  return make_curve(
      description_of(
          "johnson",
          {{"x", x}, {"location", location}, {"width", width}, {"gamma", gamma}, {"delta", delta}}),
      {.shape = johnson_shape, .integral = johnson_area, .landmarks = landmarks});
}

Density student_t(const Quantity& x, const Quantity& mean, const Quantity& width,
                  const Quantity& degrees) {
  return make_curve(
      description_of("student_t",
                     {{"x", x}, {"mean", mean}, {"width", width}, {"degrees", degrees}}),
      {.shape = student_shape, .log_total = student_log_total, .landmarks = peak_landmarks});
}

Density decay(const Quantity& x, const Quantity& lifetime, const Quantity& resolution,
              const Quantity& bias) {
  const auto landmarks = [](const std::vector<Quantity>& a) {
    return std::vector<Landmark>{{a[2], a[0]}, {a[2], a[1]}};
  };
  return make_curve(
      description_of(
          "decay", {{"x", x}, {"lifetime", lifetime}, {"resolution", resolution}, {"bias", bias}}),
      {.shape = decay_shape, .integral = decay_area, .landmarks = landmarks});
}

}  // namespace stitch::fit
