#include <gmock/gmock.h>

#include <cmath>

#include "tests/fit/inference/peak_model.h"

namespace stitch::fit::test {
namespace {

TEST(GoodnessOfFit, IsTheLikelihoodRatioOfCounts) {
  const Observable x("x", 0, 3);
  const Histogram counts({Axis(x, 3)}, {0, 4, 8});
  const Density flat = uniform(x);
  for (const Density& model : {flat, extended(flat, Parameter("yield", 1, 0))}) {
    const Loss loss = binned_nll(model, counts);
    const GoodnessOfFit quality = goodness_of_fit(loss, minimize(loss));
    EXPECT_NEAR(quality.chi_squared, 16 * std::log(2), 1e-9);
    EXPECT_EQ(quality.degrees_of_freedom, 2);
    EXPECT_NEAR(quality.p_value, 1.0 / 256, 1e-12);
  }
}

TEST(GoodnessOfFit, SumsSquaresAndConstraintsAndDiscountsFlatDirections) {
  const Observable y("y");
  const Quantity level = Parameter("a", 0) + Parameter("b", 0);
  const Loss loss =
      least_squares(level, Dataset(y, {1, 5}), y, 2.0) + gaussian_constraint(level, 3, 1);
  const GoodnessOfFit quality = goodness_of_fit(loss, minimize(loss));
  EXPECT_NEAR(quality.chi_squared, 2, 1e-12);
  EXPECT_EQ(quality.degrees_of_freedom, 2);
  EXPECT_NEAR(quality.p_value, std::exp(-1), 1e-12);
}

// With n events in a flat histogram, the deviance depends only on which of them share bins.
TEST(GoodnessOfFit, SparseBinsGetTheProbabilityOfACoincidence) {
  const Observable x("x", 0, 365);
  std::vector<double> counts(365);
  std::fill_n(counts.begin(), 9, 1);
  counts[0] = 2;
  double all_differ = 1;
  for (int i = 0; i < 10; ++i) all_differ *= 1 - i / 365.0;
  const Loss loss = binned_nll(uniform(x), Histogram({Axis(x, 365)}, counts));
  EXPECT_NEAR(goodness_of_fit(loss, minimize(loss)).p_value, 1 - all_differ, 0.025);
}

TEST(GoodnessOfFit, ManyBinsOfOneEventAcceptTheTruthAndRejectAnother) {
  const Observable x("x", 0, 1);
  const Parameter slope("slope", -1);
  const Density model = extended(exponential(x, slope), Parameter("yield", 2000, 0));
  const Loss loss = binned_nll(model, Histogram({Axis(x, 2000)}, model.sample_extended(1)));
  const double p_value = goodness_of_fit(loss, minimize(loss)).p_value;
  EXPECT_GT(p_value, 0.01);
  EXPECT_LT(p_value, 0.99);
  slope.fix(1);
  EXPECT_LT(goodness_of_fit(loss, minimize(loss)).p_value, 1e-6);
}

// The constraints are so tight that the deviance is that of bins which expect one event. For each
// it has the mean 1.1468 and the variance 1.3646.
TEST(GoodnessOfFit, JudgesALargeSparseModelByFewerToys) {
  constexpr double kBins = 1200;
  std::vector<double> counts;
  double count = 0;
  for (const int bins : {460, 410, 220, 85, 20, 5}) counts.insert(counts.end(), bins, count++);
  const HistFactory model;
  model.channel("region", counts)
      .sample("background", std::vector(counts.size(), 1.0))
      .staterror("stat", std::vector(counts.size(), 1e-3));
  const Loss loss = model.loss();
  const GoodnessOfFit quality =
      goodness_of_fit(loss, minimize(loss, {.covariance = Covariance::kNone}));
  const double sigmas = (quality.chi_squared - 1.1468 * kBins) / std::sqrt(1.3646 * kBins);
  EXPECT_NEAR(sigmas, 1.8, 0.2);
  EXPECT_NEAR(quality.p_value, std::erfc(sigmas / std::sqrt(2)) / 2, 0.01);
}

TEST(GoodnessOfFit, UsesTheErrorsOfWeightedBins) {
  const Observable x("x", 0, 2);
  const Loss loss = binned_nll(extended(uniform(x), Parameter("yield", 1, 0)),
                               Histogram({Axis(x, 2)}, {10, 20}, {25, 100}));
  EXPECT_NEAR(goodness_of_fit(loss, minimize(loss)).chi_squared, 1.25, 1e-8);
}

TEST(GoodnessOfFit, JudgesAnUnbinnedFitByItsHistogram) {
  const PeakModel model(5000);
  const Dataset data = model.density.sample(5000, 1);
  const Histogram binned({Axis(model.x, 40)}, data);
  const Loss loss = unbinned_nll(model.density, data);
  const FitResult best = minimize(loss);
  EXPECT_THAT([&] { (void)goodness_of_fit(loss, best); },
              testing::ThrowsMessage<ModelError>(testing::HasSubstr("binned_nll of a histogram")));
  const GoodnessOfFit quality = goodness_of_fit(binned_nll(model.density, binned), best);
  EXPECT_EQ(quality.degrees_of_freedom, 35);
  EXPECT_GT(quality.p_value, 0.001);

  model.width.fix(1);
  EXPECT_LT(goodness_of_fit(binned_nll(model.density, binned), minimize(loss)).p_value, 1e-9);
}

}  // namespace
}  // namespace stitch::fit::test
