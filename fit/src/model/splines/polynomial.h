#pragma once

#include <stitch/graph/value.h>

#include <vector>

namespace stitch::fit {

/// A polynomial with plain numbers as coefficients, from the constant term up.
struct Polynomial {
  std::vector<double> coefficients;

  [[nodiscard]] double operator()(double x) const;
  void add(double factor, const Polynomial& other);
  /// Times (constant + slope x).
  [[nodiscard]] Polynomial times_line(double constant, double slope) const;
  /// The polynomial whose value at x is this one's at x + offset.
  [[nodiscard]] Polynomial shifted(double offset) const;
  /// Its integral from 0 to x.
  [[nodiscard]] Polynomial antiderivative() const;
  /// Where it changes its sign between 0 and `end`, in rising order.
  [[nodiscard]] std::vector<double> sign_changes(double end) const;
};

/// For each power, a vector of its coefficient in all the polynomials.
std::vector<Value> coefficient_tables(Graph graph, const std::vector<Polynomial>& polynomials);
/// For each element, the polynomial at `index` of those tables.
Value polynomial_at(const std::vector<Value>& tables, const Value& index, const Value& x);

/// The piece between rising `knots` that holds `x`, or the nearest. A piece holds its lower knot.
Value piece_at(const std::vector<double>& knots, const Value& x);

}  // namespace stitch::fit
