#include "fit/src/likelihood/histfactory/curves.h"

#include <stitch/stitch.h>

#include <array>
#include <cmath>
#include <vector>

#include "fit/src/model/lists.h"

namespace stitch::fit::hist {
namespace {

constexpr std::size_t kDegree = 6;
/// The coefficients of x to x^6.
using Polynomial = std::array<double, kDegree>;

// 1 + polynomial(x) meets high^x at 1 and low^-x at -1 in value and two derivatives. Its odd and
// its even part each solve a system of three equations.
Polynomial joining_polynomial(CurveEnds ends) {
  const double log_low = std::log(ends.low);
  const double log_high = std::log(ends.high);
  const auto part = [&](double sign) {
    return std::array{(ends.high + sign * ends.low) / 2,
                      (ends.high * log_high + sign * ends.low * log_low) / 2,
                      (ends.high * log_high * log_high + sign * ends.low * log_low * log_low) / 2};
  };
  const auto [odd, odd_first, odd_second] = part(-1);
  const auto [one_plus_even, even_first, even_second] = part(1);
  const double even = one_plus_even - 1;
  return {
      (15 * odd - 7 * odd_first + odd_second) / 8, (24 * even - 9 * even_first + even_second) / 8,
      (-5 * odd + 5 * odd_first - odd_second) / 4, (-12 * even + 7 * even_first - even_second) / 4,
      (3 * odd - 3 * odd_first + odd_second) / 8,  (8 * even - 5 * even_first + even_second) / 8};
}

template <class Item, class Function>
Value column(const Value& x, const Item& items, Function function) {
  const std::vector<double> numbers = transformed(items, function);
  return x.graph().constant(Array::view(numbers, x.shape()));
}

Value joined(const Value& x, std::span<const CurveEnds> ends) {
  const std::vector<Polynomial> polynomials = transformed(ends, joining_polynomial);
  Value total;
  for (std::size_t k = kDegree; k-- > 0;) {
    const Value coefficient = column(x, polynomials, [k](const Polynomial& p) { return p[k]; });
    total = x * (total.empty() ? coefficient : coefficient + total);
  }
  return 1.0 + total;
}

Value log_of_exponentials(const Value& x, const Value& side, std::span<const CurveEnds> ends) {
  return x * select(side > 0.0, column(x, ends, [](CurveEnds e) { return std::log(e.high); }),
                    column(x, ends, [](CurveEnds e) { return -std::log(e.low); }));
}

}  // namespace

bool is_shift(Curve curve) {
  return curve != Curve::kSmoothExponential && curve != Curve::kLogSmoothExponential;
}

Value even_shape(Curve shift, const Value& x) {
  Value distance = abs(x);
  if (shift == Curve::kBrokenLine) return distance;
  const Value x2 = x * x;
  if (shift == Curve::kParabola) return select(distance < 1.0, x2, 2.0 * distance - 1.0);
  return select(distance < 1.0, x2 * (1.875 + x2 * (0.375 * x2 - 1.25)), distance);
}

Value evaluate(Curve curve, const Value& x, std::span<const CurveEnds> ends) {
  if (is_shift(curve)) {
    return column(x, ends, &CurveEnds::odd) * x +
           column(x, ends, &CurveEnds::even) * even_shape(curve, x);
  }
  const Value is_inside = abs(x) < 1.0;
  if (curve == Curve::kSmoothExponential)
    return select(is_inside, joined(x, ends), exp(log_of_exponentials(x, x, ends)));
  // Each piece is 0 at 0, so on a grid only the inputs need a choice, not each curve.
  return log(joined(select(is_inside, x, 0.0), ends)) +
         log_of_exponentials(select(is_inside, 0.0, x), x, ends);
}

bool has_logarithm(CurveEnds ends) {
  // Walks from -1 to 1 in steps within which even the steepest possible slope cannot reach zero.
  const Polynomial polynomial = joining_polynomial(ends);
  double steepest = 0;
  for (std::size_t k = 0; k < kDegree; ++k) {
    steepest += static_cast<double>(k + 1) * std::abs(polynomial[k]);
  }
  constexpr double kMargin = 1e-6;
  constexpr int kMostSteps = 100'000;
  double x = -1;
  for (int step = 0; step < kMostSteps && x < 1; ++step) {
    double value = 0;
    for (std::size_t k = kDegree; k-- > 0;) value = x * (polynomial[k] + value);
    if (!(1 + value > kMargin)) return false;
    x += (1 + value - kMargin / 2) / steepest;
  }
  return x >= 1;
}

}  // namespace stitch::fit::hist
