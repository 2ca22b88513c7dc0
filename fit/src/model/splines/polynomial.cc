#include "fit/src/model/splines/polynomial.h"

#include <stitch/fit/quantity.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "fit/src/model/lists.h"

namespace stitch::fit {

double Polynomial::operator()(double x) const {
  double total = 0;
  for (const double coefficient : std::views::reverse(coefficients))
    total = total * x + coefficient;
  return total;
}

void Polynomial::add(double factor, const Polynomial& other) {
  coefficients.resize(std::max(coefficients.size(), other.coefficients.size()));
  for (std::size_t k = 0; k < other.coefficients.size(); ++k) {
    coefficients[k] += factor * other.coefficients[k];
  }
}

Polynomial Polynomial::times_line(double constant, double slope) const {
  Polynomial result{std::vector<double>(coefficients.size() + 1)};
  for (std::size_t k = 0; k < coefficients.size(); ++k) {
    result.coefficients[k] += constant * coefficients[k];
    result.coefficients[k + 1] = slope * coefficients[k];
  }
  return result;
}

Polynomial Polynomial::shifted(double offset) const {
  Polynomial result;
  for (const double coefficient : std::views::reverse(coefficients)) {
    result = result.times_line(offset, 1);
    result.coefficients[0] += coefficient;
  }
  return result;
}

Polynomial Polynomial::antiderivative() const {
  Polynomial result{{0.0}};
  for (std::size_t k = 0; k < coefficients.size(); ++k) {
    result.coefficients.push_back(coefficients[k] / static_cast<double>(k + 1));
  }
  return result;
}

// It is monotone between the sign changes of its derivative, so bisection misses none.
std::vector<double> Polynomial::sign_changes(double end) const {
  if (coefficients.size() < 2) return {};
  Polynomial derivative;
  for (std::size_t k = 1; k < coefficients.size(); ++k) {
    derivative.coefficients.push_back(static_cast<double>(k) * coefficients[k]);
  }
  std::vector<double> stops = derivative.sign_changes(end);
  stops.push_back(end);
  std::vector<double> changes;
  double start = 0;
  for (const double stop : stops) {
    Range around{std::exchange(start, stop), stop};
    const bool starts_negative = (*this)(around.lower) < 0;
    if (starts_negative == ((*this)(stop) < 0)) continue;
    for (int step = 0; step < 60; ++step) {
      const double middle = std::midpoint(around.lower, around.upper);
      (((*this)(middle) < 0) == starts_negative ? around.lower : around.upper) = middle;
    }
    changes.push_back(around.upper);
  }
  return changes;
}

std::vector<Value> coefficient_tables(Graph graph, const std::vector<Polynomial>& polynomials) {
  std::vector<std::vector<double>> powers(1, std::vector<double>(polynomials.size()));
  for (std::size_t i = 0; i < polynomials.size(); ++i) {
    const std::vector<double>& own = polynomials[i].coefficients;
    while (powers.size() < own.size()) powers.emplace_back(polynomials.size());
    for (std::size_t k = 0; k < own.size(); ++k) powers[k][i] = own[k];
  }
  return transformed(powers, [&](const auto& one) { return graph.constant(Array::view(one)); });
}

Value polynomial_at(const std::vector<Value>& tables, const Value& index, const Value& x) {
  Value total = gather(tables.back(), index);
  for (std::size_t k = tables.size() - 1; k-- > 0;) total = total * x + gather(tables[k], index);
  return total;
}

Value piece_at(const std::vector<double>& knots, const Value& x) {
  const Value count = searchsorted(x.graph().constant(Array::view(knots)), x, Side::kRight);
  return clip(count - 1, 0, knots.size() - 2);
}

}  // namespace stitch::fit
