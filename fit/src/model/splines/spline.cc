#include <fmt/format.h>
#include <stitch/fit/splines.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/shapes/curve.h"
#include "fit/src/model/splines/bspline.h"

namespace stitch::fit {
namespace {

/// The coefficients one by one, once they are known to suit the knots.
std::vector<Quantity> spline_coefficients(std::string_view kind, const Quantity& x,
                                          const std::vector<double>& knots,
                                          const std::vector<Quantity>& given) {
  require_scalar(x, fmt::format("{}: 'x'", kind), "give one element");
  if (knots.size() < 2 || !std::ranges::all_of(knots, [](double k) { return std::isfinite(k); }) ||
      std::ranges::adjacent_find(knots, std::greater_equal()) != knots.end()) {
    throw ModelError(fmt::format(
        "{}: there must be at least two knots, finite and rising; give each end once", kind));
  }
  std::vector<Quantity> coefficients = elements_of(given);
  if (coefficients.size() != knots.size() + 2) {
    throw ModelError(fmt::format("{}: {} knots take {} coefficients, not {}", kind, knots.size(),
                                 knots.size() + 2, coefficients.size()));
  }
  return coefficients;
}

Quantity spline_function(const Quantity& x, const std::vector<double>& knots,
                         const std::vector<Quantity>& coefficients) {
  std::vector<Quantity> arguments = spline_coefficients("Spline", x, knots, coefficients);
  arguments.insert(arguments.begin(), x);
  const auto evaluate = [knots](const std::vector<Value>& values) {
    return BSpline{knots, {values.begin() + 1, values.end()}}(values[0]);
  };
  return function_of(std::move(arguments), evaluate, "spline");
}

Height spline_area(const std::vector<double>& knots, const Bounds& x, const Arguments& arguments) {
  if (x.lower.empty() || x.upper.empty()) throw arguments.density.error("it needs a finite range");
  const std::vector<Value>& coefficients = arguments.values;
  const BSpline within = BSpline{knots, coefficients}.antiderivative();
  const auto up_to = [&](const Value& end) {
    return within(end) +
           select(end < knots.front(), (end - knots.front()) * coefficients.front(), 0.0) +
           select(end >= knots.back(), (end - knots.back()) * coefficients.back(), 0.0);
  };
  // Where the spline is zero, rounding must not leave a bin with a negative content.
  const Value upper = up_to(x.upper);
  const Value area = upper - up_to(x.lower);
  return {{}, select(area < 0.0 && area > -1e-14 * abs(upper), area - stop_gradient(area), area)};
}

}  // namespace

Spline::Spline(const Quantity& x, std::vector<double> knots,
               const std::vector<Quantity>& coefficients)
    : Quantity(spline_function(x, knots, coefficients)), knots_(std::move(knots)) {}

Quantity Spline::x() const { return node_of(*this).arguments[0]; }

std::vector<Quantity> Spline::coefficients() const {
  const std::vector<Quantity>& arguments = node_of(*this).arguments;
  return {arguments.begin() + 1, arguments.end()};
}

Density spline_density(const Quantity& x, std::vector<double> knots,
                       const std::vector<Quantity>& coefficients) {
  DensityDescription description{
      .kind = "spline_density", .arguments = {x}, .argument_names = {"x"}};
  append_arguments(description, "coefficients",
                   spline_coefficients(description.kind, x, knots, coefficients));
  Curve curve{.is_linear = true};
  curve.shape = [knots](const Value& at, const Arguments& arguments) {
    return Height{{}, BSpline{knots, arguments.values}(at)};
  };
  curve.hints = [knots](const std::vector<Quantity>& /*coefficients*/) {
    return transformed(knots, [](double knot) { return ShapeHint{knot}; });
  };
  curve.integral = std::bind_front(spline_area, std::move(knots));
  return make_curve(std::move(description), std::move(curve));
}

}  // namespace stitch::fit
