#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/family.h"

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
  const Observable own = arguments.density.observables().front();
  return (x - own.lower()) * (1 / (own.upper() - own.lower()));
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

Curve polynomial_curve(const ShapeFunction& shape, bool needs_span) {
  return {.shape = shape,
          .integral = std::bind_front(polynomial_area, shape),
          .needs_span = needs_span,
          .is_linear = true};
}

// RooFit misreads some patterns of plain zeros and ones, but not named numbers.
Hs3Shape write_polynomial(std::vector<Quantity> a) {
  for (Quantity& coefficient : std::span(a).subspan(1)) {
    if (is_number(coefficient)) coefficient = 1.0 * coefficient;
  }
  return {.values = std::move(a)};
}

const Family kPolynomial({
    .signature = {"polynomial",
                  {"x", {"coefficients", Argument::kList}},
                  "c[0] + c[1] * x + c[2] * x**2 + ... Only ratios matter, so make one coefficient "
                  "a number."},
    .curve = polynomial_curve(power_shape, false),
    .hs3 = {.types = {"polynomial_dist"}, .keys = {"x", "coefficients"}, .write = write_polynomial},
});

const Family kChebyshev({
    .signature =
        {"chebyshev",
         {{"x", Argument::kObservable}, {"coefficients", Argument::kOptionalList}},
         "1 + c[0] T1(t) + c[1] T2(t) + ..., where t runs from -1 to 1 over the range of `x`."},
    .curve = polynomial_curve(chebyshev_shape, true),
    .hs3 = {.types = {"chebychev_dist"}, .keys = {"x", "coefficients"}},
});

const Family kBernstein({
    .signature =
        {"bernstein",
         {{"x", Argument::kObservable}, {"coefficients", Argument::kList}},
         "A Bernstein polynomial over the range of `x`. It is positive if the coefficients are."},
    .curve = polynomial_curve(bernstein_shape, true),
    .hs3 = {.types = {"bernstein_poly_dist"}, .keys = {"x", "coefficients"}},
});

// HS3's has any number of variables, and ignores those that are no observables.
Density read_uniform(const std::vector<Quantity>& variables) {
  std::vector<Density> factors;
  for (const Quantity& x : variables) {
    if (!x.observables().empty()) factors.push_back(detail::density_of_family("uniform", {x}));
  }
  return factors.size() == 1 ? factors[0] : product(std::move(factors));
}

Hs3Shape write_uniform(std::vector<Quantity> a) {
  a.emplace_back(1.0);
  return {&kPolynomial, write_polynomial(std::move(a)).values};
}

const Family kUniform({
    .signature = {"uniform", {{"x", Argument::kObservable}}, "A constant."},
    .curve = polynomial_curve(chebyshev_shape, true),
    .hs3 = {.types = {"uniform_dist"},
            .keys = {"x"},
            .constraint = AsConstraint::kNothing,
            .read = read_uniform,
            .write = write_uniform},
});

std::vector<Quantity> preceded_by(const Quantity& x, std::vector<Quantity> coefficients) {
  coefficients.insert(coefficients.begin(), x);
  return coefficients;
}

}  // namespace

Density uniform(const Observable& x) { return kUniform({x}); }

Density polynomial(const Quantity& x, std::vector<Quantity> coefficients) {
  return kPolynomial(preceded_by(x, std::move(coefficients)));
}

Density chebyshev(const Observable& x, std::vector<Quantity> coefficients) {
  return kChebyshev(preceded_by(x, std::move(coefficients)));
}

Density bernstein(const Observable& x, std::vector<Quantity> coefficients) {
  return kBernstein(preceded_by(x, std::move(coefficients)));
}

}  // namespace stitch::fit
