#include <fmt/format.h>
#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include "fit/src/model/shapes/curve.h"
#include "fit/src/model/shapes/integrals.h"

namespace stitch::fit {
namespace {

Height gaussian_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width] = arguments.first<2>();
  return {square(x - mean) * (-0.5 / square(width))};
}

Height gaussian_area(const Bounds& x, const Arguments& arguments) {
  const auto [mean, width] = arguments.first<2>();
  return gaussian_integral(standardised(x, mean, abs(width)), abs(width));
}

Height exponential_shape(const Value& x, const Arguments& arguments) {
  return {arguments.values[0] * x};
}

Height exponential_area(const Bounds& x, const Arguments& arguments) {
  if (x.lower.empty() && x.upper.empty()) {
    throw arguments.density.error(fmt::format("the range of '{}' needs a finite end",
                                              arguments.density.observables()[0].name()));
  }
  return exponential_integral(x, arguments.values[0]);
}

Height log_normal_shape(const Value& x, const Arguments& arguments) {
  const auto [mu, sigma] = arguments.first<2>();
  const Value z = standardised(log(x), mu, sigma);
  return {select(x > 0.0, -0.5 * square(z) - log(x), -kInfinity)};
}

Height log_normal_area(const Bounds& x, const Arguments& arguments) {
  const auto [mu, sigma] = arguments.first<2>();
  // Stands in for log(0): nothing lies this many standard deviations below the median.
  constexpr double kFarBelow = -1e4;
  const auto to_z = [&](const Value& end) {
    return select(end > 0.0, standardised(log(end), mu, abs(sigma)), kFarBelow);
  };
  return gaussian_integral(mapped(x, to_z), abs(sigma));
}

}  // namespace

Density gaussian(const Quantity& x, const Quantity& mean, const Quantity& width) {
  return make_curve(
      description_of("gaussian", {{"x", x}, {"mean", mean}, {"width", width}}),
      {.shape = gaussian_shape, .integral = gaussian_area, .landmarks = peak_landmarks});
}

Density exponential(const Quantity& x, const Quantity& slope) {
  const auto landmarks = [](const std::vector<Quantity>& arguments) {
    return std::vector<Landmark>{{0.0, 1.0 / arguments[0]}};
  };
  return make_curve(
      description_of("exponential", {{"x", x}, {"slope", slope}}),
      {.shape = exponential_shape, .integral = exponential_area, .landmarks = landmarks});
}

Density log_normal(const Quantity& x, const Quantity& mu, const Quantity& sigma) {
  const auto landmarks = [](const std::vector<Quantity>& arguments) {
    const Quantity median = derived({arguments[0]}, [](const Value& log) { return exp(log); });
    return std::vector<Landmark>{{0.0, median / 128}, {median, median * arguments[1]}};
  };
  return make_curve(
      description_of("log_normal", {{"x", x}, {"mu", mu}, {"sigma", sigma}}),
      {.shape = log_normal_shape, .integral = log_normal_area, .landmarks = landmarks});
}

}  // namespace stitch::fit
