#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include "fit/src/model/shapes/curve.h"

namespace stitch::fit {
namespace {

using ShapeFunction = std::function<Height(const Value&, const Arguments&)>;

/// Basis functions depend on the data alone, so the shape is linear in its parameters.
Height combination(const std::vector<Value>& coefficients, const std::vector<Value>& basis) {
  Value total = coefficients[0] * basis[0];
  for (std::size_t k = 1; k < basis.size(); ++k) total += coefficients[k] * basis[k];
  return {{}, total};
}

std::vector<Value> powers(const Value& x, std::size_t count) {
  std::vector<Value> result = {x.graph().constant(1.0)};
  while (result.size() < count) result.push_back(result.size() == 1 ? x : result.back() * x);
  return result;
}

/// Runs from 0 to 1 between the observable's outermost ends.
Value unit_coordinate(const Value& x, const Arguments& arguments) {
  const Range span = arguments.span();
  return (x - span.lower) * (1 / (span.upper - span.lower));
}

Height power_shape(const Value& x, const Arguments& arguments) {
  return combination(arguments.values, powers(x, arguments.values.size()));
}

Height chebyshev_shape(const Value& x, const Arguments& arguments) {
  std::vector<Value> coefficients = arguments.values;
  coefficients.insert(coefficients.begin(), arguments.stitcher.constant(1));
  const Value t = 2.0 * unit_coordinate(x, arguments) - 1.0;
  std::vector<Value> basis = powers(t, std::min<std::size_t>(coefficients.size(), 2));
  while (basis.size() < coefficients.size()) {
    basis.push_back(2.0 * t * basis.back() - basis[basis.size() - 2]);
  }
  return combination(coefficients, basis);
}

Height bernstein_shape(const Value& x, const Arguments& arguments) {
  const std::size_t degree = arguments.values.size() - 1;
  const Value t = unit_coordinate(x, arguments);
  const std::vector<Value> rising = powers(t, degree + 1);
  const std::vector<Value> falling = powers(1.0 - t, degree + 1);
  std::vector<Value> basis;
  double binomial = 1;
  for (std::size_t k = 0; k <= degree; ++k) {
    basis.push_back(binomial * rising[k] * falling[degree - k]);
    binomial = binomial * static_cast<double>(degree - k) / static_cast<double>(k + 1);
  }
  return combination(arguments.values, basis);
}

/// A Gauss rule is exact for a polynomial, and does not cancel as its antiderivative does far from
/// 0.
Height polynomial_area(const ShapeFunction& shape, const Bounds& x, const Arguments& arguments) {
  if (x.lower.empty() || x.upper.empty()) throw arguments.density.error("it needs a finite range");
  const Rule rule = gauss_rule({{0, 1}}, static_cast<int>(arguments.values.size() / 2 + 1));
  const Value length = x.upper - x.lower;
  Value mean = arguments.stitcher.constant(0);
  for (std::size_t k = 0; k < rule.weights.size(); ++k) {
    mean += rule.weights[k] * shape(x.lower + rule.nodes[0][k] * length, arguments).factor;
  }
  return {{}, mean * length};
}

Density make_polynomial(std::string kind, const Quantity& x, std::vector<Quantity> coefficients,
                        const ShapeFunction& shape, bool needs_span) {
  DensityDescription description = description_of(std::move(kind), {{"x", x}});
  append_arguments(description, "coefficients", std::move(coefficients));
  return make_curve(std::move(description), {.shape = shape,
                                             .integral = std::bind_front(polynomial_area, shape),
                                             .needs_span = needs_span,
                                             .is_linear = true});
}

}  // namespace

Density uniform(const Observable& x) {
  return make_polynomial("uniform", x, {}, chebyshev_shape, true);
}

Density polynomial(const Quantity& x, std::vector<Quantity> coefficients) {
  if (coefficients.empty()) throw ModelError("polynomial: there are no coefficients");
  return make_polynomial("polynomial", x, std::move(coefficients), power_shape, false);
}

Density chebyshev(const Observable& x, std::vector<Quantity> coefficients) {
  return make_polynomial("chebyshev", x, std::move(coefficients), chebyshev_shape, true);
}

Density bernstein(const Observable& x, std::vector<Quantity> coefficients) {
  if (coefficients.empty()) throw ModelError("bernstein: there are no coefficients");
  return make_polynomial("bernstein", x, std::move(coefficients), bernstein_shape, true);
}

}  // namespace stitch::fit
