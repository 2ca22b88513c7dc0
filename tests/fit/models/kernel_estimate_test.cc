#include <cmath>
#include <numbers>

#include "tests/fit/models/checks.h"

namespace stitch::fit {
namespace {

using checks::normal_density;
using checks::Refuses;

std::vector<double> values_of(const Dataset& events) {
  return {events.column("x").begin(), events.column("x").end()};
}

/// The integral of |estimate - truth|, as twice the mean shortfall at events of the truth.
double distance(const Density& estimate, const Density& truth) {
  const Dataset points = truth.sample(4000, 99);
  const std::vector<double> got = estimate.pdf(points);
  const std::vector<double> right = truth.pdf(points);
  double total = 0;
  for (std::size_t i = 0; i < got.size(); ++i) total += std::max(1 - got[i] / right[i], 0.0);
  return 2 * total / static_cast<double>(got.size());
}

TEST(KernelEstimate, KeepsAPeakWithLongTails) {
  const Observable x("x", 5000, 5700);
  const Density truth = double_crystal_ball(x, 5280, {18, 1.0, 1.5}, {18, 1.5, 2});
  const Density estimate = kernel_estimate(x, truth.sample(5000, 1));
  EXPECT_NEAR(estimate.pdf(5280) / truth.pdf(5280), 1, 0.1);
  EXPECT_LT(distance(estimate, truth), 0.06);
}

TEST(KernelEstimate, KeepsANarrowPeakAndSmoothsTheBackground) {
  const Observable x("x", 0, 1);
  for (const double width : {1e-2, 1e-4, 1e-8}) {
    const Density truth = mixture({gaussian(x, 0.4, width), uniform(x)}, {0.1});
    const Density estimate = kernel_estimate(x, truth.sample(50'000, 2));
    EXPECT_NEAR(estimate.pdf(0.4) / truth.pdf(0.4), 1, 0.1) << width;
    for (const double at : {0.0, 0.2, 0.7, 1.0}) EXPECT_NEAR(estimate.pdf(at), 0.9, 0.06) << at;
    EXPECT_LT(distance(estimate, truth), 0.03) << width;
  }
}

TEST(KernelEstimate, FollowsTailsWithoutAVariance) {
  const Observable x("x");
  const Density truth = breit_wigner(x, 0, 2);
  const Density estimate = kernel_estimate(x, truth.sample(100'000, 3));
  EXPECT_NEAR(estimate.pdf(0), 1 / std::numbers::pi, 0.01);
  EXPECT_NEAR(estimate.pdf(100) / truth.pdf(100), 1, 0.25);
  EXPECT_TRUE(std::isfinite(unbinned_nll(estimate, truth.sample(10'000, 4)).value()));
}

TEST(KernelEstimate, AnOutlierTakesOnlyItsOwnShare) {
  const Observable x("x");
  for (const std::size_t count : {10, 1000}) {
    for (const double outlier : {-1e3, 1e9, 1e30}) {
      std::vector<double> values = values_of(gaussian(x, 0, 1).sample(count, 5));
      values.push_back(outlier);
      const double share = static_cast<double>(count) / static_cast<double>(count + 1);
      EXPECT_NEAR(kernel_estimate(x, Dataset(x, values)).probability(x, {-8, 8}), share, 0.01);
    }
  }
}

TEST(KernelEstimate, NegativeWeightsSubtractABackground) {
  const Observable x("x", 0, 10);
  const Density signal = mixture({gaussian(x, 3, 0.05), uniform(x)}, {0.5});
  const Density background = exponential(x, -0.3);
  std::vector<double> values = values_of(mixture({signal, background}, {0.5}).sample(40'000, 6));
  std::vector<double> weights(values.size(), 1.0);
  std::ranges::copy(values_of(background.sample(40'000, 7)), std::back_inserter(values));
  weights.resize(values.size(), -0.5);
  const Density estimate = kernel_estimate(x, Dataset(x, values).with_weights(weights));
  EXPECT_NEAR(estimate.pdf(3) / signal.pdf(3), 1, 0.06);
  EXPECT_LT(distance(estimate, signal), 0.06);
}

TEST(KernelEstimate, TheScaleOfWeightsAndEventsWithoutWeightDoNotMatter) {
  const Observable x("x", -5, 5);
  std::vector<double> values = values_of(gaussian(x, 0, 1).sample(300, 8));
  const double plain = kernel_estimate(x, Dataset(x, values)).pdf(0.5);
  values.resize(400, 0.5);
  for (const double scale : {1e-200, 3.0, 1e200}) {
    std::vector<double> weights(300, scale);
    weights.resize(400, 0);
    EXPECT_DOUBLE_EQ(kernel_estimate(x, Dataset(x, values).with_weights(weights)).pdf(0.5), plain);
  }
}

TEST(KernelEstimate, RoundedValuesAreNoPeaks) {
  const Observable x("x", -10, 10);
  std::vector<double> values = values_of(gaussian(x, 0, 1).sample(200'000, 9));
  for (double& value : values) value = std::round(value * 10) / 10;
  const Density estimate = kernel_estimate(x, Dataset(x, values));
  for (const double at : {0.0, 0.05, 1.0, 1.05}) {
    EXPECT_NEAR(estimate.pdf(at) / normal_density(at, 0, 1), 1, 0.03) << at;
  }
}

TEST(KernelEstimate, TwoEventsGiveOneSymmetricBump) {
  const Observable x("x");
  const Density estimate = kernel_estimate(x, Dataset(x, {-1, 1}));
  EXPECT_NEAR(estimate.probability(x, {0, kInfinity}), 0.5, 1e-7);
  EXPECT_GT(estimate.pdf(0), estimate.pdf(1));
  EXPECT_GT(estimate.probability(x, {-5, 5}), 0.95);
}

TEST(KernelEstimate, AGivenBandwidthHoldsForAllEvents) {
  const Observable x("x");
  std::vector<double> values = values_of(gaussian(x, 0, 1).sample(500, 10));
  values.push_back(1e6);
  const Density estimate = kernel_estimate(x, Dataset(x, values), 0.1);
  for (const double at : {-1.0, 0.123, 2.5, 100.0, 1e6 + 0.1}) {
    double right = 0;
    for (const double value : values) right += normal_density(at, value, 0.1) / 501;
    EXPECT_NEAR(estimate.pdf(at), right, 1e-8) << at;
  }
}

TEST(KernelEstimate, AWiderRangeMovesTheMirrorsAndTakesInMoreEvents) {
  const Observable x("x", 0, 2);
  const Density estimate = kernel_estimate(x, Dataset(x, {1.5, 4}), 0.5);
  x.set_range(-20, 20);
  EXPECT_NEAR(estimate.pdf(2.5), (normal_density(2.5, 1.5, 0.5) + normal_density(2.5, 4, 0.5)) / 2,
              1e-8);
}

TEST(KernelEstimate, RefusesEventsThatGiveNoDensity) {
  const Observable x("x");
  EXPECT_THAT([&] { return kernel_estimate(x, Dataset(x, {1})); },
              Refuses<ModelError>("bandwidth"));
  EXPECT_THAT([&] { return kernel_estimate(x, Dataset(x, {1, 2}), 1e-20); },
              Refuses<ModelError>("bandwidth"));
  EXPECT_THAT([&] { return kernel_estimate(x, Dataset(x, {})); }, Refuses<DataError>("no events"));
  EXPECT_THAT([&] { return kernel_estimate(x, Dataset(x, {1, 2}).with_weights({1, -1})); },
              Refuses<DataError>("weights"));
}

}  // namespace
}  // namespace stitch::fit
