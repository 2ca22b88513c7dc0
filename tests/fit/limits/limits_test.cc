#include <gmock/gmock.h>
#include <stitch/fit.h>

#include <cmath>

#include "fit/src/inference/limits/test_fits.h"
#include "tests/fit/limits/models.h"

namespace stitch::fit {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pointwise;
using testing::ThrowsMessage;

// For a Gaussian measurement the asymptotic formulas are exact, and both statistics agree.
TEST(Cls, IsExactForAGaussianMeasurement) {
  for (const TestStatistic statistic : {TestStatistic::kQTilde, TestStatistic::kQ}) {
    for (const double measured : {-1.5, 0.5, 2.0}) {
      const Parameter mu("mu", 1, -20, 20);
      const ClsResult result =
          cls(gaussian_constraint(mu, measured, 2), mu, 3, {.statistic = statistic});
      EXPECT_TRUE(result.converged);
      EXPECT_NEAR(result.cl_sb, above((3 - measured) / 2), 1e-8);
      EXPECT_NEAR(result.cl_b, above(-measured / 2), 1e-8);
      EXPECT_NEAR(result.expected[1], above(2.5) / above(1), 1e-8);
      EXPECT_EQ(mu.value(), 1);
    }
  }
}

TEST(Cls, StaysFiniteFarInTheTails) {
  const Parameter mu("mu", 0, 0, 20);
  // The tails beyond 50.1 and 50 both underflow; this is their ratio.
  EXPECT_NEAR(cls(gaussian_constraint(mu, -50, 1), mu, 0.1).observed, 0.00669097008164, 1e-8);
  EXPECT_EQ(cls(gaussian_constraint(mu, 1, 1), mu, 0).observed, 1);
}

// The numbers in the next three tests are those of pyhf 0.7.6.
TEST(Cls, AgreesWithPyhfForBothStatistics) {
  const HistFactory model = two_bins({51, 48});
  const Parameter mu = model.parameter("mu");
  const ClsResult tilde = cls(model.loss(), mu, 1);
  EXPECT_NEAR(tilde.observed, 0.05251552, 1e-6);
  EXPECT_THAT(tilde.expected, Pointwise(DoubleNear(1e-6), {0.0026064, 0.01382064, 0.06445515,
                                                           0.2352609, 0.57304165}));
  mu.set_limits(-3, 10);
  EXPECT_NEAR(cls(model.loss(), mu, 1, {.statistic = TestStatistic::kQ}).observed, 0.05257358,
              1e-6);
  EXPECT_NEAR(cls(model.loss(), mu, 1).observed, 0.05251552, 1e-6);
}

TEST(UpperLimit, AgreesWithPyhf) {
  const HistFactory model = two_bins({51, 48});
  const UpperLimit limit = upper_limit(model.loss(), model.parameter("mu"), {.scan_points = 5});
  EXPECT_TRUE(limit.converged);
  EXPECT_NEAR(limit.observed, 1.0115719, 5e-5);
  EXPECT_THAT(limit.expected,
              Pointwise(DoubleNear(5e-5), {0.5598842, 0.7570290, 1.0623550, 1.5011808, 2.0508020}));
  ASSERT_EQ(limit.scan.size(), 5);
  EXPECT_LT(limit.scan.back().expected.back(), 0.05);
}

TEST(UpperLimit, IsPlottedAtItsOwnConfidence) {
  const HistFactory model = two_bins({51, 48});
  const Plot plot = plot_limit(
      upper_limit(model.loss(), model.parameter("mu"), {.confidence = 0.9, .scan_points = 3}));
  EXPECT_THAT(plot.svg, testing::HasSubstr("90 % CL"));
}

TEST(Significance, AgreesWithPyhf) {
  const HistFactory model = two_bins({70, 65});
  const Significance result = significance(model.loss(), model.parameter("mu"));
  EXPECT_NEAR(result.p_value, 0.00355748, 1e-7);
  EXPECT_NEAR(above(result.observed), result.p_value, 1e-12);
  EXPECT_NEAR(above(result.expected), 0.03531432, 1e-6);
  const HistFactory deficit = two_bins({40, 40});
  EXPECT_EQ(significance(deficit.loss(), deficit.parameter("mu")).observed, 0);
}

TEST(Significance, ExpectsTheStatedSignalWhateverWasFittedSince) {
  const HistFactory model = counting(75, 50);
  const Loss loss = model.loss();
  const Parameter s = model.parameter("s");
  const auto median_at = [](double signal) { return std::sqrt(deviance(50 + signal, 50)); };
  s.set_value(10);
  const FitResult best = minimize(loss);
  ASSERT_NEAR(s.value(), 25, 1e-3);
  EXPECT_NEAR(significance(loss, s).expected, median_at(10), 1e-7);
  EXPECT_EQ(significance(loss, s).expected_signal, 10);

  s.set_value(20);
  best.apply(loss);
  EXPECT_NEAR(significance(loss, s).expected, median_at(20), 1e-7);
  EXPECT_NEAR(significance(loss, s, {.expected_signal = 80}).expected, median_at(80), 1e-7);
}

TEST(Warnings, NameANuisanceParameterAtItsLimitOnce) {
  const Parameter mu("mu", 1, 0, 10);
  const Parameter shift("shift", 0, -1, 1);
  const Loss loss = gaussian_constraint(mu + shift, 3, 1) + gaussian_constraint(shift, 5, 0.1);
  const auto once = ElementsAre(HasSubstr("'shift' is at its limit"));
  EXPECT_THAT(cls(loss, mu, 4).warnings, once);
  EXPECT_THAT(cls(loss, mu, 4, {.toys = 100}).warnings, once);
  EXPECT_THAT(upper_limit(loss, mu).warnings, once);
  EXPECT_THAT(significance(loss, mu).warnings, once);
}

TEST(Warnings, NameAFlatDirectionOnce) {
  const Parameter mu("mu", 1, 0, 10);
  const Quantity product = Parameter("a", 1) * Parameter("b", 2);
  const Loss loss = gaussian_constraint(mu + product, 5, 1) + gaussian_constraint(product, 3, 1);
  EXPECT_THAT(upper_limit(loss, mu).warnings, ElementsAre(HasSubstr("flat along (a, b)")));
}

TEST(Warnings, NameAnInaccurateIntegralOnce) {
  const Observable x("x", 0, 1);
  const Parameter s("s", 1, 0, 50);
  const Density ripple = custom(formula("1 + 1e-3 * sin(1e7 * x^2)", {x})).named("ripple");
  const Loss loss =
      binned_nll(extended(ripple, s + 20.0), Histogram({Axis(x, 1)}, {25.0}), BinRule::kCentre);
  EXPECT_THAT(significance(loss, s).warnings, ElementsAre(HasSubstr("normalisation of 'ripple'")));
}

TEST(Warnings, LeaveOutTheSignalAtZeroAndTheValuesThatASearchPasses) {
  // The search starts at 9, where the shift is on its limit. At the highest limit it is -1.9.
  const Parameter mu("mu", 9, 0, 10);
  const Parameter shift("shift", 0, -3, 3);
  const Loss loss = gaussian_constraint(mu + shift, -0.5, 1) + gaussian_constraint(shift, 0, 1);
  EXPECT_THAT(upper_limit(loss, mu).warnings, IsEmpty());
  EXPECT_THAT(cls(loss, mu, 9).warnings, ElementsAre(HasSubstr("'shift' is at its limit")));
}

TEST(UpperLimit, FindsAnyScaleAndSaysWhenItPassesTheParametersLimit) {
  for (const double error : {1e-6, 1e4}) {
    const Parameter mu("mu", 1, 0, 10);
    const UpperLimit limit =
        upper_limit(gaussian_constraint(mu, 0, error), mu, {.confidence = 0.9});
    EXPECT_NEAR(limit.observed / error, 1.6448536, 1e-4);
    EXPECT_EQ(limit.warnings.size(), error > 1 ? 1 : 0);
  }
}

TEST(UpperLimit, SaysSoIfTheDataHaveNoSensitivity) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {5});
  channel.sample("signal", {0}).normfactor("mu");
  channel.sample("background", {5}).normsys("n", 0.9, 1.1);
  const UpperLimit limit = upper_limit(model.loss(), model.parameter("mu"));
  EXPECT_TRUE(std::isnan(limit.observed));
  EXPECT_FALSE(limit.converged);
  EXPECT_THAT(limit.warnings, Contains(HasSubstr("does not fall")));
}

// With one shape for both, the events only count, so the answers are those of one bin.
TEST(Cls, WorksForAnUnbinnedLoss) {
  const Observable x("x", 0, 1);
  const Parameter s("s", 1, 0, 50);
  const Loss loss = unbinned_nll(extended(exponential(x, -1.0), s + 3.0), Dataset(x, {0.1, 0.7}));
  const HistFactory model = counting(2, 3);
  const ClsResult binned = cls(model.loss(), model.parameter("s"), 4, {.asymptotic = true});
  const ClsResult unbinned = cls(loss, s, 4, {.asymptotic = true});
  EXPECT_NEAR(unbinned.observed, binned.observed, 1e-7);
  EXPECT_THAT(unbinned.expected, Pointwise(DoubleNear(1e-7), binned.expected));
}

TEST(Asimov, HasItsMinimumAtTheCurrentValuesAndLeavesTheLossAlone) {
  const HistFactory model = two_bins({51, 48});
  const Parameter mu = model.parameter("mu");
  const Loss loss = model.loss() + gaussian_constraint(mu, 0.2, 1);
  mu.set_value(2);
  model.parameter("g[1]").set_value(1.1);
  const double before = loss.value();
  EXPECT_THAT(asimov(loss).gradient(), testing::Each(DoubleNear(0, 1e-10)));
  EXPECT_EQ(loss.value(), before);
}

// The loss has a local minimum near 1 and its lowest near 4, with a ridge between them.
TEST(Cls, DoesNotTrustAFreeFitThatAHeldOneBeats) {
  const Parameter mu("mu", 1, 0, 10);
  const Loss loss =
      gaussian_constraint((mu - 1) * (mu - 4), 0, 0.5) + gaussian_constraint(mu, 4, 1);
  const ClsResult mended = cls(loss, mu, 4.1);
  EXPECT_NEAR(mended.test_statistic, std::pow(0.31 / 0.5, 2) + 0.01, 1e-6);

  // Here the lower minimum shows only after a ratio has been taken from the local one.
  limits::TestFits fits(loss, mu, TestStatistic::kQTilde, 0, {});
  std::vector<std::string> warnings;
  EXPECT_GT(fits.observed().exclusion(2), 0);
  EXPECT_TRUE(fits.report({}, warnings));
  fits.observed().exclusion(4.1);
  EXPECT_FALSE(fits.report({}, warnings));
  EXPECT_THAT(warnings, Contains(HasSubstr("local minimum")));
}

TEST(Cls, RefusesASignalThatCannotBeZero) {
  const Parameter mu("mu", 3, 2, 10);
  const Loss loss = gaussian_constraint(mu, 3, 1);
  const auto refusal = ThrowsMessage<ModelError>(HasSubstr("'mu' cannot be 0"));
  EXPECT_THAT([&] { return cls(loss, mu, 4); }, refusal);
  EXPECT_THAT([&] { return upper_limit(loss, mu); }, refusal);
  EXPECT_THAT([&] { return significance(loss, mu); }, refusal);
}

TEST(Cls, RefusesWhatCannotBeTested) {
  const HistFactory model = two_bins({51, 48});
  const Parameter mu = model.parameter("mu");
  const auto refuses = [](const auto& call, const std::string& text) {
    EXPECT_THAT(call, ThrowsMessage<ModelError>(HasSubstr(text)));
  };
  refuses([&] { return cls(model.loss(), mu, -1); }, "not negative");
  refuses([&] { return significance(model.loss(), mu, {.expected_signal = -1}); }, "not negative");
  refuses([&] { return cls(model.loss(), mu, 1, {.toys = 10, .asymptotic = true}); }, "only one");
  refuses([&] { return cls(model.loss(), mu, NAN); }, "finite");
  refuses([&] { return cls(model.loss(), Parameter("other", 1), 1); }, "does not depend");
  refuses([&] { return upper_limit(model.loss(), mu, {.confidence = 95}); }, "between 0.5 and 1");
  mu.fix();
  refuses([&] { return significance(model.loss(), mu); }, "is fixed");
}

TEST(Significance, SaysThatItIsLocalIfThePeakCanMove) {
  const Observable x("x", 0, 10);
  const Parameter mass("mass", 5, 1, 9);
  const Parameter signal("signal", 50, 0, 500);
  const Density background = gaussian(x, Parameter("centre", 4), 3);
  const Density model = extended_mixture({gaussian(x, mass, 0.1), background},
                                         {signal, Parameter("background", 1000, 0)});
  const Loss loss = unbinned_nll(model, model.sample_extended(1));
  EXPECT_THAT(significance(loss, signal).warnings, Contains(HasSubstr("also chosen 'mass', so")));
  mass.fix();
  EXPECT_THAT(significance(loss, signal).warnings, IsEmpty());
}

}  // namespace
}  // namespace stitch::fit
