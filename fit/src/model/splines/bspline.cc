#include "fit/src/model/splines/bspline.h"

#include <stitch/stitch.h>

#include <algorithm>

#include "fit/src/model/splines/polynomial.h"

namespace stitch::fit {
namespace {

int degree_of(const BSpline& spline) {
  return static_cast<int>(spline.coefficients.size() + 1 - spline.knots.size());
}

/// The ends repeat beyond the list.
double knot_at(const std::vector<double>& knots, int index) {
  return knots[std::clamp(index, 0, static_cast<int>(knots.size()) - 1)];
}

/// The basis functions that are not zero in a piece, as polynomials in the distance from its lower
/// knot. This is the recurrence of Cox and de Boor.
std::vector<Polynomial> basis_in(const std::vector<double>& knots, int piece, int degree) {
  std::vector<Polynomial> basis = {{{1.0}}};
  for (int d = 1; d <= degree; ++d) {
    std::vector<Polynomial> higher(d + 1);
    for (int j = 0; j < d; ++j) {
      const double lower = knot_at(knots, piece + j + 1 - d) - knots[piece];
      const double upper = knot_at(knots, piece + j + 1) - knots[piece];
      higher[j].add(1 / (upper - lower), basis[j].times_line(upper, -1));
      higher[j + 1].add(1 / (upper - lower), basis[j].times_line(-lower, 1));
    }
    basis = std::move(higher);
  }
  return basis;
}

}  // namespace

Value BSpline::operator()(const Value& x) const {
  const int degree = degree_of(*this);
  const auto piece_count = static_cast<int>(knots.size() - 1);
  std::vector<std::vector<Polynomial>> by_place(degree + 1);
  for (int i = 0; i < piece_count; ++i) {
    const std::vector<Polynomial> basis = basis_in(knots, i, degree);
    for (int j = 0; j <= degree; ++j) by_place[j].push_back(basis[j]);
  }
  Graph graph = x.graph();
  const Value piece = piece_at(knots, x);
  const Value held =
      select(x < knots.front(), knots.front(), select(x >= knots.back(), knots.back(), x));
  const Value distance = held - gather(graph.constant(Array::view(knots)), piece);

  const auto is_scalar = [](const Value& value) { return value.shape().is_scalar(); };
  const Value table = std::ranges::all_of(coefficients, is_scalar) ? stack(coefficients) : Value();
  const auto coefficient = [&](int j) {
    if (!table.empty()) return gather(table, piece + j);
    Value chosen = coefficients[j];
    for (int i = 1; i < piece_count; ++i) chosen = select(piece == i, coefficients[i + j], chosen);
    return chosen;
  };
  Value total;
  for (int j = 0; j <= degree; ++j) {
    const Value basis = polynomial_at(coefficient_tables(graph, by_place[j]), piece, distance);
    // Where a basis function ends, rounding may leave it negative.
    const Value term = coefficient(j) * (basis - stop_gradient(minimum(basis, 0.0)));
    total = j == 0 ? term : total + term;
  }
  return total;
}

BSpline BSpline::derivative() const {
  const int degree = degree_of(*this);
  BSpline result{knots};
  for (int k = 1; k < std::ssize(coefficients); ++k) {
    const double support = knot_at(knots, k) - knot_at(knots, k - degree);
    result.coefficients.push_back((coefficients[k] - coefficients[k - 1]) * (degree / support));
  }
  return result;
}

BSpline BSpline::antiderivative() const {
  const int degree = degree_of(*this);
  BSpline result{knots, {coefficients[0].graph().constant(0.0)}};
  for (int k = 0; k < std::ssize(coefficients); ++k) {
    const double support = knot_at(knots, k + 1) - knot_at(knots, k - degree);
    result.coefficients.push_back(result.coefficients.back() +
                                  coefficients[k] * (support / (degree + 1)));
  }
  return result;
}

}  // namespace stitch::fit
