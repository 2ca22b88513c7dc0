#include <gmock/gmock.h>

#include "tests/fit/limits/models.h"

namespace stitch::fit {
namespace {

using testing::Contains;
using testing::DoubleNear;
using testing::Each;
using testing::Ge;
using testing::HasSubstr;

// No events exclude this many at 95 %.
constexpr double kThreeEvents = 2.99573;

TEST(FewEvents, NoneExcludeMinusTheLogOfTheLevelAtAnyConfidence) {
  const HistFactory model = counting(0, 0.1);
  for (const double confidence : {0.68, 0.95, 0.999}) {
    const UpperLimit limit =
        upper_limit(model.loss(), model.parameter("s"), {.confidence = confidence});
    const double exact = -std::log(1 - confidence);
    EXPECT_TRUE(limit.converged);
    EXPECT_EQ(limit.toys, 2000);
    EXPECT_THAT(limit.warnings, testing::ElementsAre(HasSubstr("from 2000 toys instead")));
    EXPECT_NEAR(limit.observed, exact, 0.02 * exact);
    EXPECT_NEAR(limit.expected[2], exact, 0.02 * exact);
    EXPECT_THAT(limit.expected, Each(Ge(exact * (1 - 1e-9))));
  }
}

TEST(FewEvents, TheAsymptoticOptionGivesTheFormulas) {
  const HistFactory model = counting(0, 0.1);
  const UpperLimit limit =
      upper_limit(model.loss(), model.parameter("s"), {.test = {.asymptotic = true}});
  EXPECT_EQ(limit.toys, 0);
  EXPECT_TRUE(limit.warnings.empty());
  EXPECT_NEAR(2 * above(std::sqrt(deviance(0.1, 0.1 + limit.expected[2]))), 0.05, 1e-5);
}

TEST(FewEvents, ClsIsThePoissonOneForBothStatistics) {
  for (const TestStatistic statistic : {TestStatistic::kQTilde, TestStatistic::kQ}) {
    for (const int count : {0, 1, 3}) {
      const HistFactory model = counting(count, 1.2);
      const ClsResult result =
          cls(model.loss(), model.parameter("s"), 2.5, {.statistic = statistic});
      EXPECT_TRUE(result.converged);
      EXPECT_THAT(result.warnings, Contains(HasSubstr("too few events")));
      EXPECT_NEAR(result.observed, exact_cls(count, 1.2, 2.5), 4 * result.observed_error);
      EXPECT_NEAR(result.expected[2], exact_cls(1, 1.2, 2.5), 4 * result.expected_errors[2]);
      EXPECT_LT(result.observed_error, 0.04 * result.observed);
    }
  }
}

TEST(FewEvents, AnExpectedLimitAloneCallsForToys) {
  const HistFactory model = counting(12, 1);
  const UpperLimit limit = upper_limit(model.loss(), model.parameter("s"));
  EXPECT_NEAR(limit.expected[0], kThreeEvents, 0.06);
  EXPECT_NEAR(exact_cls(12, 1, limit.observed), 0.05, 0.015);
}

TEST(FewEvents, ADeficitThatNoToyReachesStillHasALimit) {
  const HistFactory model = counting(0, 20);
  const UpperLimit limit = upper_limit(model.loss(), model.parameter("s"));
  EXPECT_TRUE(limit.converged);
  EXPECT_NEAR(limit.observed, kThreeEvents, 1e-4);
  EXPECT_THAT(limit.warnings, Contains(HasSubstr("No toy has as large a deficit")));
}

TEST(FewEvents, AnUncertainSignalDoesNotTightenTheLimit) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {0});
  channel.sample("signal", {2}).normfactor("mu").normsys("efficiency", 0.8, 1.2);
  channel.sample("background", {0.5}).shapesys("g", {0.3});
  const UpperLimit limit = upper_limit(model.loss(), model.parameter("mu"));
  EXPECT_GE(2 * limit.observed, kThreeEvents);
  EXPECT_LT(2 * limit.observed, 3.4);
}

// The events lie far from the peak, so only their absence there counts.
TEST(FewEvents, EveryKindOfLossIsHeldToTheBound) {
  const Observable x("x", 0, 10);
  const Parameter s("s", 1, 0, 50);
  const Density model =
      extended_mixture({gaussian(x, 5, 0.1), uniform(x)}, {s, Parameter("b", 2, 0, 50)});
  const Dataset events(x, {1, 9});
  for (const Loss& loss :
       {unbinned_nll(model, events), binned_nll(model, Histogram({Axis(x, 20)}, events)),
        poisson_constraint(s + 0.1, 0),
        poisson_constraint(s + 0.1, 0) + custom_loss(Parameter("z", 1, 0.5, 2) * 3)}) {
    const UpperLimit limit = upper_limit(loss, s);
    EXPECT_TRUE(limit.converged);
    EXPECT_NEAR(limit.observed, kThreeEvents, 0.06);
  }
}

// All five events miss the peak with the probability (1 - f)^5.
TEST(FewEvents, AFractionHasTheBinomialLimit) {
  const Observable x("x", 0, 10);
  const Parameter f("f", 0.1, 0, 1);
  const Loss loss =
      unbinned_nll(mixture({gaussian(x, 5, 0.1), uniform(x)}, {f}), Dataset(x, {1, 2, 3, 8, 9}));
  const UpperLimit limit = upper_limit(loss, f);
  EXPECT_TRUE(limit.converged);
  EXPECT_NEAR(limit.observed, 1 - std::pow(0.05, 0.2), 0.01);
}

TEST(FewEvents, AScanHasThePointsAskedForAndLeavesTheLimitAlone) {
  const HistFactory model = counting(1, 0.1);
  const UpperLimit limit = upper_limit(model.loss(), model.parameter("s"), {.scan_points = 25});
  EXPECT_EQ(limit.observed, upper_limit(model.loss(), model.parameter("s")).observed);
  ASSERT_EQ(limit.scan.size(), 25);
  for (const ClsResult& point : limit.scan) {
    EXPECT_NEAR(point.expected[2] / std::exp(-point.value), 1, 0.05);
  }
}

TEST(FewEvents, ASignalFarBeyondDoubtGetsTheBoundWithoutToys) {
  const HistFactory model = counting(0, 0.1);
  const ClsResult result = cls(model.loss(), model.parameter("s"), 30);
  EXPECT_EQ(result.toys, 0);
  EXPECT_NEAR(std::log(result.observed), -30, 1e-9);
}

TEST(FewEvents, TheBoundDoesNotApplyIfSomethingElseMeasuresTheSignal) {
  const HistFactory model = counting(0, 0.1);
  const Parameter s = model.parameter("s");
  const UpperLimit limit = upper_limit(model.loss() + gaussian_constraint(s, 0, 0.001), s);
  EXPECT_EQ(limit.toys, 0);
  EXPECT_THAT(limit.observed, DoubleNear(0.00196, 1e-5));

  // This signal adds one event in all, but moves a hundred.
  const HistFactory moving;
  const HistFactory::Channel channel = moving.channel("c", {1000, 1000});
  channel.sample("interference", {101, -100}).normfactor("mu");
  channel.sample("background", {1000, 1000});
  const ClsResult result = cls(moving.loss(), moving.parameter("mu"), 1);
  EXPECT_EQ(result.toys, 0);
  EXPECT_NEAR(result.observed, 2 * above(std::sqrt(deviance(1000, 1101) + deviance(1000, 900))),
              1e-9);
}

}  // namespace
}  // namespace stitch::fit
