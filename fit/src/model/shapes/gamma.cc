#include <fmt/format.h>
#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include "fit/src/model/integration/integral.h"
#include "fit/src/model/shapes/family.h"
#include "fit/src/model/shapes/integrals.h"

// Shapes of the form t^power exp(slope t) for t > 0, whose edge moves with a parameter.

namespace stitch::fit {
namespace {

/// The integral over the positive part of [lower, upper]. In this variable the edge is at zero,
/// where floating-point numbers resolve any singularity.
Height power_exponential_integral(const Value& lower, const Value& upper, const Value& power,
                                  const Value& slope, const Arguments& arguments) {
  const Value start = select(lower > 0.0, lower, 0.0);
  const auto integrand = [](const Point& at) {
    return Height{at.at("power") * log(at.at("t")) + at.at("slope") * at.at("t")};
  };
  return integrate(arguments.stitcher,
                   {.subject = fmt::format("the integral of '{}'", arguments.density.name()),
                    .spans = {{"t", {start, select(upper <= start, start, upper)}}},
                    .conditions = {{"power", power}, {"slope", slope}},
                    .integrand = integrand,
                    .is_smooth = true});
}

Height gamma_shape(const Value& x, const Arguments& arguments) {
  const auto [shape, scale, location] = arguments.first<3>();
  const Value t = standardised(x, location, scale);
  const Value at_edge = select(t == 0.0 && shape == 1.0, -t, -kInfinity);
  return {select(t > 0.0, (shape - 1.0) * log(t) - t, at_edge)};
}

Value gamma_log_total(const Arguments& arguments) {
  return log(arguments.values[1]) + lgamma(arguments.values[0]);
}

Height gamma_area(const Bounds& x, const Arguments& arguments) {
  const auto [shape, scale, location] = arguments.first<3>();
  if (x.lower.empty() && x.upper.empty()) return {gamma_log_total(arguments)};
  const Bounds t = standardised(x, location, scale);
  const Value lower = t.lower.empty() ? arguments.stitcher.constant(0) : t.lower;
  const Value negligible_from = stop_gradient(maximum(lower, shape) + 12.0 * sqrt(shape) + 45.0);
  const Value upper = t.upper.empty() ? negligible_from : minimum(t.upper, negligible_from);
  return Height{log(scale)} * power_exponential_integral(lower, upper, shape - 1.0,
                                                         arguments.stitcher.constant(-1),
                                                         arguments);
}

std::vector<ShapeHint> gamma_hints(const std::vector<Quantity>& a) {
  const Quantity root = derived({a[0]}, [](const Value& value) { return sqrt(value); });
  return {{a[2], a[1] / 16}, {a[2] + a[0] * a[1], root * a[1]}};
}

const Family kGamma({
    .signature = {"gamma",
                  {"x", "shape", "scale", {"location", 0.0}},
                  "t**(shape - 1) * exp(-t) with t = (x - location) / scale, and 0 where t < 0."},
    .curve = {.shape = gamma_shape, .integral = gamma_area, .hints = gamma_hints, .edge = 2},
    .hs3 = {.types = {"gamma_dist"},
            .keys = {"x", "gamma", "beta", "mu"},
            .cost =
                "(x - mu) / beta - (gamma - 1) * log((x - mu) / beta) + log(beta) + lgamma(gamma)"},
});

/// 1 - (x / endpoint)^2, with all its digits near the endpoint.
Value argus_variable(const Value& x, const Value& endpoint) {
  return (endpoint - x) * (endpoint + x) * reciprocal(square(endpoint));
}

Height argus_shape(const Value& x, const Arguments& arguments) {
  const auto [endpoint, slope, power] = arguments.first<3>();
  const Value u = argus_variable(x, endpoint);
  return {select(u > 0.0 && x > 0.0, log(x) + power * log(u) + slope * u, -kInfinity)};
}

Height argus_area(const Bounds& x, const Arguments& arguments) {
  const auto [endpoint, slope, power] = arguments.first<3>();
  const Bounds u =
      mapped(x, [&](const Value& end) { return argus_variable(maximum(end, 0.0), endpoint); });
  const Value lower = u.upper.empty() ? arguments.stitcher.constant(0) : u.upper;
  const Value upper = u.lower.empty() ? arguments.stitcher.constant(1) : u.lower;
  return scaled(power_exponential_integral(lower, upper, power, slope, arguments),
                0.5 * square(endpoint));
}

std::vector<ShapeHint> argus_hints(const std::vector<Quantity>& a) {
  return {{0.0}, {a[0], a[0] / 65536}};
}

const Family kArgus({
    .signature =
        {"argus",
         {"x", "endpoint", "slope", {"power", 0.5}},
         "x * u**power * exp(slope * u) with u = 1 - (x / endpoint)**2, and 0 where u <= 0."},
    .curve = {.shape = argus_shape, .integral = argus_area, .hints = argus_hints, .edge = 0},
    .hs3 = {.types = {"ARGUS_dist", "argus_dist"}, .keys = {"mass", "resonance", "slope", "power"}},
});

}  // namespace

Density gamma(const Quantity& x, const Quantity& shape, const Quantity& scale,
              const Quantity& location) {
  return kGamma({x, shape, scale, location});
}

Density argus(const Quantity& x, const Quantity& endpoint, const Quantity& slope,
              const Quantity& power) {
  return kArgus({x, endpoint, slope, power});
}

}  // namespace stitch::fit
