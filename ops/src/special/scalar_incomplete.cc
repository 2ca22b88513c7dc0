#include "ops/src/special/scalar_incomplete.h"

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>

#include "ops/src/special/boost_policy.h"
#include "ops/src/special/exp_derivatives.h"
#include "ops/src/special/scalar.h"
#include "ops/src/special/taylor.h"

// Boost.Math has the values, but no derivatives in the shape parameters. Each function is a leading
// factor times a series or a continued fraction (DLMF 8.7.1, 8.9.2 and 8.17.22), which are summed
// here as Taylor polynomials in those parameters. The smaller tail is the one that is expanded, so
// derivatives keep their relative accuracy in both.

namespace stitch::detail::scalar {
namespace {

// Near the median, the number of terms grows as the square root of the parameters.
constexpr int kMostTerms = 1 << 20;

bool is_shape(double a) { return a > 0 && std::isfinite(a); }

// 1 / (first + n(1) / (d(1) + n(2) / (d(2) + ...))) by Steed's method, where `level(k)` gives n(k)
// and d(k). Its corrections are products, so they shrink without a floor of rounding errors.
template <class Number, class Level>
Number continued_fraction(const Number& first, const Level& level) {
  Number ratio = Number(1) / first;
  Number correction = ratio;
  Number total = ratio;
  bool was_small = false;
  for (int k = 1; k < kMostTerms; ++k) {
    const auto [numerator, denominator] = level(k);
    const Number scaled = numerator * ratio;
    ratio = Number(1) / (denominator + scaled);
    correction = -1.0 * (scaled * ratio * correction);
    total = total + correction;
    const bool is_small = correction.vanishes_beside(total);
    if (is_small && was_small) return total;
    was_small = is_small;
  }
  return std::nan("");
}

// The derivative of F times `rest`, where F has the value `factor` and `of_log` gives the
// derivatives of its logarithm.
template <int kInA, int kInB, class OfLog>
double product_derivative(double factor, const OfLog& of_log, const Taylor<kInA, kInB>& rest) {
  constexpr std::array<double, kMaxShapeDerivatives + 1> kFactorials = {1, 1, 2, 6};
  std::array<std::array<double, kInB + 1>, kInA + 1> logs{};
  const auto known = [&](int i, int j) { return logs[i][j]; };
  double total = rest.at(kInA, kInB);
  for (int i = 0; i <= kInA; ++i) {
    for (int j = i == 0 ? 1 : 0; j <= kInB; ++j) {
      logs[i][j] = of_log(i, j);
      total += relative_derivative(i, j, known) / (kFactorials[i] * kFactorials[j]) *
               rest.at(kInA - i, kInB - j);
    }
  }
  return factor * total * kFactorials[kInA] * kFactorials[kInB];
}

template <int kInA>
double gamma_shape_derivative(double a, double x) {
  using Number = Taylor<kInA, 0>;
  const double factor = x * gamma_density(a, x);
  if (factor == 0) return 0;
  const bool is_lower = x < a + 1;
  const auto of_log = [&](int i, int /*j*/) {
    return (i == 1 ? std::log(x) : 0) - polygamma(is_lower ? a + 1 : a, i - 1);
  };
  if (!is_lower) {
    const auto level = [&](double k) {
      return std::pair(Number(k * (a - k), k), Number(x - a + 2 * k + 1, -1));
    };
    return -product_derivative(factor, of_log, continued_fraction(Number(x - a + 1, -1), level));
  }
  Number term = 1;
  Number total = 1;
  for (int k = 1; k < kMostTerms; ++k) {
    term = x * term / Number(a + k, 1);
    total = total + term;
    if (term.vanishes_beside(total)) return product_derivative(factor / a, of_log, total);
  }
  return std::nan("");
}

// `factor` is x^a (1 - x)^b / B(a, b).
template <int kInA, int kInB>
double lower_beta_derivative(double a, double b, double x, std::array<double, 2> logs,
                             double factor) {
  using Number = Taylor<kInA, kInB>;
  const auto level = [&](int k) {
    const double m = std::floor(0.5 * k);
    const Number top = k % 2 == 0 ? m * x * Number(b - m, 0, 1)
                                  : -x * (Number(a + m, 1) * Number(a + b + m, 1, 1));
    return std::pair(top / (Number(a + (k - 1), 1) * Number(a + k, 1)), Number(1));
  };
  const auto of_log = [&](int i, int j) {
    const double common = polygamma(a + b, i + j - 1);
    if (i > 0 && j > 0) return common;
    return common - polygamma(i > 0 ? a + 1 : b, i + j - 1) + (i + j == 1 ? logs[j] : 0);
  };
  return product_derivative(factor / a, of_log, continued_fraction(Number(1), level));
}

using LowerBetaDerivative = double (*)(double, double, double, std::array<double, 2>, double);

// By the orders in a and in b.
constexpr std::array<std::array<LowerBetaDerivative, 4>, 4> kLowerBetaDerivatives = {{
    {nullptr, lower_beta_derivative<0, 1>, lower_beta_derivative<0, 2>,
     lower_beta_derivative<0, 3>},
    {lower_beta_derivative<1, 0>, lower_beta_derivative<1, 1>, lower_beta_derivative<1, 2>},
    {lower_beta_derivative<2, 0>, lower_beta_derivative<2, 1>},
    {lower_beta_derivative<3, 0>},
}};

// Boost.Math overflows on the way to a P that underflows, and then gives NaN.
bool is_far_below_mean(double a, double x) { return x == 0 || (a > 170 && x < 1e-3); }

}  // namespace

double gammainc(double a, double x, int in_a) {
  if (!is_shape(a) || !(x >= 0)) return std::nan("");
  if (is_far_below_mean(a, x)) return 0;
  if (std::isinf(x)) return in_a == 0 ? 1 : 0;
  if (in_a == 0) return boost::math::gamma_p(a, x, kQuiet);
  if (in_a == 1) return gamma_shape_derivative<1>(a, x);
  return in_a == 2 ? gamma_shape_derivative<2>(a, x) : gamma_shape_derivative<3>(a, x);
}

double gammaincc(double a, double x) {
  if (!is_shape(a) || !(x >= 0)) return std::nan("");
  if (is_far_below_mean(a, x)) return 1;
  return std::isinf(x) ? 0 : boost::math::gamma_q(a, x, kQuiet);
}

double gamma_density(double a, double x) {
  if (!is_shape(a) || !is_shape(x)) return std::nan("");
  return is_far_below_mean(a, x) ? 0 : boost::math::gamma_p_derivative(a, x, kQuiet);
}

double betainc(double a, double b, double x, int in_a, int in_b) {
  if (!is_shape(a) || !is_shape(b) || std::isnan(x) || x < 0 || x > 1) return std::nan("");
  if (x == 0 || x == 1) return in_a + in_b == 0 ? x : 0;
  if (in_a + in_b == 0) return boost::math::ibeta(a, b, x, kQuiet);
  const double factor = x * (1 - x) * beta_density(a, b, x);
  if (factor == 0) return 0;
  if (x < (a + 1) / (a + b + 2))
    return kLowerBetaDerivatives[in_a][in_b](a, b, x, {std::log(x), std::log1p(-x)}, factor);
  return -kLowerBetaDerivatives[in_b][in_a](b, a, 1 - x, {std::log1p(-x), std::log(x)}, factor);
}

double beta_density(double a, double b, double x) {
  if (!is_shape(a) || !is_shape(b) || std::isnan(x) || x <= 0 || x >= 1) return std::nan("");
  return boost::math::ibeta_derivative(a, b, x, kQuiet);
}

}  // namespace stitch::detail::scalar
