#include <fmt/format.h>
#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/family.h"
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

// RooFit users write a Gaussian either way round.
Density read_gaussian(const std::vector<Quantity>& a) {
  return a[0].observables().empty() ? gaussian(a[1], a[0], a[2]) : gaussian(a[0], a[1], a[2]);
}

const Family kGaussian({
    .signature = {"gaussian",
                  {"x", "mean", "width"},
                  "exp(-z**2 / 2), where z = (x - mean) / width."},
    .curve = {.shape = gaussian_shape, .integral = gaussian_area, .hints = peak_hints},
    .hs3 = {.types = {"gaussian_dist", "normal_dist", "gauss_model_function"},
            .keys = {"x", "mean", "sigma"},
            .cost = "0.5 * ((x - mean) / sigma)^2 + log(abs(sigma))",
            .constraint = AsConstraint::kGaussian,
            .read = read_gaussian},
});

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

std::vector<ShapeHint> exponential_hints(const std::vector<Quantity>& a) {
  return {{0.0, 1.0 / a[0]}};
}

// HS3 has exp(-c x). A slope that was read as -c is written as c, so that files do not grow.
Hs3Shape write_exponential(std::vector<Quantity> a) {
  const detail::QuantityNode& slope = node_of(a[1]);
  const bool is_negated = slope.kind == QuantityKind::kProduct && is_number(slope.arguments[0], -1);
  a[1] = is_negated ? Quantity(slope.arguments[1]) : -a[1];
  return {.values = std::move(a)};
}

const Family kExponential({
    .signature = {"exponential",
                  {"x", "slope"},
                  "exp(slope * x), so a falling spectrum has a negative slope."},
    .curve = {.shape = exponential_shape, .integral = exponential_area, .hints = exponential_hints},
    .hs3 = {.types = {"exponential_dist"},
            .keys = {"x", "c"},
            .cost = "c * x - log(abs(c))",
            .read = [](const std::vector<Quantity>& a) { return exponential(a[0], -a[1]); },
            .write = write_exponential},
});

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

std::vector<ShapeHint> log_normal_hints(const std::vector<Quantity>& a) {
  const Quantity median = derived({a[0]}, [](const Value& log) { return exp(log); });
  return {{0.0, median / 128}, {median, median * a[1]}};
}

const Family kLogNormal({
    .signature = {"log_normal",
                  {"x", "mu", "sigma"},
                  "log(x) is Gaussian with mean `mu` and standard deviation `sigma`."},
    .curve = {.shape = log_normal_shape, .integral = log_normal_area, .hints = log_normal_hints},
    .hs3 = {.types = {"lognormal_dist"},
            .keys = {"x", "mu", "sigma"},
            .cost = "0.5 * ((log(x) - mu) / sigma)^2 + log(x * abs(sigma))"},
});

}  // namespace

Density gaussian(const Quantity& x, const Quantity& mean, const Quantity& width) {
  return kGaussian({x, mean, width});
}

Density exponential(const Quantity& x, const Quantity& slope) { return kExponential({x, slope}); }

Density log_normal(const Quantity& x, const Quantity& mu, const Quantity& sigma) {
  return kLogNormal({x, mu, sigma});
}

}  // namespace stitch::fit
