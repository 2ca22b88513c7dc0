#include <gmock/gmock.h>

#include "tests/fit/limits/models.h"

// How far the fitted signal may go, and fits that end where a yield reaches zero.

namespace stitch::fit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(SignalLimit, HidesNoDiscovery) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {100});
  channel.sample("signal", {1}).normfactor("mu");
  channel.sample("background", {50}).shapesys("g", {2});
  // Without signal, the count and the auxiliary one of 625 share a factor.
  const double factor = 725.0 / 675;
  const double exact = std::sqrt(deviance(100, 50 * factor) + deviance(625, 625 * factor));
  EXPECT_NEAR(significance(model.loss(), model.parameter("mu")).observed, exact, 1e-6);
}

TEST(SignalLimit, DecidesNoResultEvenIfItIsWritten) {
  const Parameter mu("mu", 0.5, 0, 1);
  const Loss loss = gaussian_constraint(mu, 2, 1);
  const Significance z = significance(loss, mu);
  EXPECT_NEAR(z.observed, 2, 1e-6);
  EXPECT_THAT(z.warnings, ElementsAre(HasSubstr("past 1, the upper limit of 'mu'")));
  EXPECT_NEAR(cls(loss, mu, 4).observed, above(2) / above(-2), 1e-7);
  EXPECT_NEAR(above(upper_limit(loss, mu).observed - 2) / above(-2), 0.05, 1e-5);
  EXPECT_EQ(mu.upper(), 1);

  EXPECT_NEAR(significance(loss, mu, {.toys = 4000}).p_value, above(2), 0.009);
  EXPECT_NEAR(cls(loss, mu, 4, {.toys = 4000}).observed, above(2) / above(-2), 0.006);
}

// Past a fraction of 1 the loss falls without end, but the background's yield is negative.
TEST(SignalLimit, IsLiftedOnlyAsFarAsTheYieldsAllow) {
  const Observable x("x", 0, 10);
  const Parameter f("f", 0.1, 0, 0.5);
  const Loss loss =
      unbinned_nll(mixture({gaussian(x, 5, 0.5), uniform(x)}, {f}), Dataset(x, {5, 5}));
  const double ratio = 10 * std::numbers::inv_sqrtpi / std::numbers::sqrt2 / 0.5;
  const Significance z = significance(loss, f);
  EXPECT_TRUE(z.converged);
  EXPECT_NEAR(z.observed, std::sqrt(4 * std::log(ratio)), 1e-5);
}

double statistic_q(const Loss& loss, const Parameter& signal, double value) {
  const ClsResult result =
      cls(loss, signal, value, {.statistic = TestStatistic::kQ, .asymptotic = true});
  EXPECT_TRUE(result.converged);
  EXPECT_THAT(result.warnings, testing::IsEmpty());
  return result.test_statistic;
}

// The best fit is near -4, where both bins still expect events.
TEST(StatisticQ, LetsTheSignalGoNegativeWhateverItsLimit) {
  const HistFactory model = two_bins({5, 7});
  EXPECT_NEAR(
      cls(model.loss(), model.parameter("mu"), 0.1, {.statistic = TestStatistic::kQ}).observed,
      0.106, 0.002);
  const Parameter mu("mu", 1, -1, 10);
  EXPECT_NEAR(statistic_q(gaussian_constraint(mu, -3, 1), mu, 1), 16, 1e-6);
}

// The second bin asks for -15, but the first one expects nothing at -0.5.
TEST(StatisticQ, StopsWhereAnEmptyBinExpectsNothing) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {0, 5});
  channel.sample("signal", {10, 1}).normfactor("mu");
  channel.sample("background", {5, 20});
  EXPECT_NEAR(statistic_q(model.loss(), model.parameter("mu"), 0.5),
              deviance(0, 10) + deviance(5, 20.5) - deviance(5, 19.5), 1e-6);
}

// Along the edge s = -b the loss is ((4 - b)^2 + (b - 2)^2) / 2, which is 1 at its lowest. With
// s = 1 it is 1 + b + (b - 2)^2 / 2 + 25 / 2, which is 15.
TEST(StatisticQ, FollowsAnEdgeThatMovesWithANuisanceParameter) {
  const Parameter s("s", 1, 0, 10);
  const Parameter b("b", 2);
  const Loss loss =
      poisson_constraint(s + b, 0) + gaussian_constraint(b, 2, 1) + gaussian_constraint(s, -4, 1);
  EXPECT_NEAR(statistic_q(loss, s, 1), 2 * (15 - 1), 1e-6);
}

// No event is near the peak, so the loss is s but for a constant, until the peak digs down to 0.
TEST(StatisticQ, StopsWhereADensityReachesZero) {
  const Observable x("x", 0, 10);
  const Parameter s("s", 1, 0, 50);
  const Density model = extended_mixture({gaussian(x, 5, 0.1), uniform(x)}, {s, 10.0});
  const Dataset events(x, {1, 2, 3, 7, 8, 9});
  const double lowest = -0.1 * std::numbers::sqrt2 / std::numbers::inv_sqrtpi;
  EXPECT_NEAR(statistic_q(unbinned_nll(model, events), s, 2), 2 * (2 - lowest), 1e-3);
  // The two bins around the peak hold one event of background each.
  EXPECT_NEAR(statistic_q(binned_nll(model, Histogram({Axis(x, 10)}, events)), s, 2), 2 * (2 + 2),
              1e-6);
}

HistFactory with_a_bin_that_fits_negative() {
  HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {0, 12});
  channel.sample("signal", {1, 3}).normfactor("mu");
  channel.sample("background", {0.5, 20}).histosys("j", {0, 15}, {1.5, 25});
  return model;
}

TEST(EmptyBin, ThatFitsNegativeStopsNoTest) {
  const HistFactory model = with_a_bin_that_fits_negative();
  const Loss loss = model.loss();
  const Parameter mu = model.parameter("mu");
  ASSERT_TRUE(minimize(loss).converged());
  ASSERT_LT(channel_yields(loss)[0].samples[1].expected[0], 0);

  // pyhf, which lets a negative yield lower the loss, gives 0.067.
  const ClsResult result = cls(loss, mu, 1);
  EXPECT_TRUE(result.converged);
  EXPECT_GT(result.observed, 0.02);
  EXPECT_LT(result.observed, 0.2);
  EXPECT_TRUE(cls(loss, mu, 1, {.toys = 300}).converged);
  EXPECT_TRUE(upper_limit(loss, mu, {.test = {.asymptotic = true}}).converged);
  EXPECT_TRUE(significance(loss, mu, {.toys = 300}).converged);
  EXPECT_NEAR(asimov(loss).event_count(), channel_yields(loss)[0].samples[1].expected[1], 1e-9);
}

TEST(EmptyBin, IsTheOnlyKindThatMayBeSimulatedWithANegativeMean) {
  const HistFactory model = with_a_bin_that_fits_negative();
  model.parameter("j").set_value(-5);
  EXPECT_THAT([&] { return asimov(model.loss()); },
              testing::ThrowsMessage<ModelError>(HasSubstr("events in bin 2")));
}

// The bins expect b (1 - a), b + s and b (1 + a). The data ask for an `a` above 1, so each fit ends
// on the edge a = 1, with b = 10 if s is free and b = 40 / 3 if it is 0.
TEST(EmptyBin, OnTheEdgeOfABinnedDensityStopsNoTest) {
  const Observable x("x", -1.5, 1.5);
  const Parameter s("s", 1, 0, 50);
  const Density line = polynomial(x, {1.0, Parameter("a", 0.2)});
  const Density model = extended_mixture({gaussian(x, 0, 0.05), line}, {s, 3 * Parameter("b", 10)});
  const Loss loss = binned_nll(model, Histogram({Axis(x, 3)}, {0, 20, 20}));
  const Significance z = significance(loss, s);
  EXPECT_TRUE(z.converged);
  EXPECT_NEAR(z.observed, std::sqrt(deviance(20, 40.0 / 3) + deviance(20, 80.0 / 3)), 1e-5);
  EXPECT_TRUE(cls(loss, s, 20, {.toys = 100}).converged);
}

}  // namespace
}  // namespace stitch::fit
