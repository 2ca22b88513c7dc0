#include "tests/fit/models/checks.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace stitch::fit::checks {
namespace {

using std::numbers::pi;

double smooth_integral(const Function& function, Range range) {
  constexpr double kStep = 1.0 / 32;
  double total = 0;
  for (int i = -128; i <= 128; ++i) {
    const double odds = std::exp(pi * std::sinh(i * kStep));
    const double weight = kStep * pi * std::cosh(i * kStep) * odds;
    if (std::isinf(range.upper - range.lower)) {
      total += weight * function(std::isinf(range.upper) ? range.lower + odds : range.upper - odds);
    } else if (const double x = std::lerp(range.lower, range.upper, odds / (1 + odds));
               x > range.lower && x < range.upper) {
      total += weight * (range.upper - range.lower) / ((1 + odds) * (1 + odds)) * function(x);
    }
  }
  return total;
}

}  // namespace

double integral(const Function& function, Range range, std::vector<double> cuts) {
  std::erase_if(cuts, [&](double cut) { return cut <= range.lower || cut >= range.upper; });
  cuts.insert(cuts.end(), {range.lower, range.upper});
  std::ranges::sort(cuts);
  double total = 0;
  for (std::size_t i = 1; i < cuts.size(); ++i)
    total += smooth_integral(function, {cuts[i - 1], cuts[i]});
  return total;
}

double normal_density(double x, double mean, double width) {
  return std::exp(-0.5 * std::pow((x - mean) / width, 2)) / (std::sqrt(2 * pi) * width);
}

void expect_derivatives(const Loss& loss, double value, double first, double second) {
  ASSERT_EQ(loss.gradient().size(), 1);
  EXPECT_NEAR(loss.value(), value, 1e-12 * std::abs(value));
  EXPECT_NEAR(loss.gradient()[0], first, 1e-10 * std::abs(first));
  EXPECT_NEAR(loss.hessian()[0], second, 1e-8 * std::abs(second));
}

void expect_consistent_derivatives(const Loss& loss, double tolerance) {
  std::vector<Parameter> parameters = loss.parameters();
  std::erase_if(parameters, [](const Parameter& p) { return p.is_fixed(); });
  const std::size_t n = parameters.size();
  ASSERT_TRUE(std::isfinite(loss.value()));
  const std::vector<double> gradient = loss.gradient();
  const std::vector<double> hessian = loss.hessian();
  for (std::size_t i = 0; i < n; ++i) {
    const double centre = parameters[i].value();
    const double step = 1e-4 * std::max(0.1, std::abs(centre));
    double slope = 0;
    std::vector<double> row(n);
    for (const auto& [offset, weight] : {std::pair(-2, 1), {-1, -8}, {1, 8}, {2, -1}}) {
      parameters[i].set_value(centre + offset * step);
      slope += weight * loss.value() / (12 * step);
      const std::vector<double> moved = loss.gradient();
      for (std::size_t j = 0; j < n; ++j) row[j] += weight * moved[j] / (12 * step);
    }
    parameters[i].set_value(centre);
    EXPECT_NEAR(gradient[i], slope, tolerance * (1 + std::abs(slope))) << parameters[i].name();
    for (std::size_t j = 0; j < n; ++j) {
      EXPECT_NEAR(hessian[i * n + j], row[j], tolerance * (1 + std::abs(row[j])))
          << parameters[i].name() << ", " << parameters[j].name();
    }
  }
}

void expect_counts(const std::vector<double>& counts, const std::vector<double>& expected) {
  ASSERT_EQ(counts.size(), expected.size());
  double chi_squared = 0;
  double bins = 0;
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    if (expected[bin] < 5) {
      EXPECT_LE(counts[bin], expected[bin] + 8 * std::sqrt(expected[bin])) << "bin " << bin;
      continue;
    }
    chi_squared += std::pow(counts[bin] - expected[bin], 2) / expected[bin];
    ++bins;
  }
  EXPECT_GT(bins, 1);
  EXPECT_LT(chi_squared, bins + 5 * std::sqrt(2 * bins));
}

}  // namespace stitch::fit::checks
