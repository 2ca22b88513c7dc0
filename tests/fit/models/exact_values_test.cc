#include <cmath>

#include "tests/fit/models/checks.h"

// The references have been computed with 50 digits.

namespace stitch::fit::checks {
namespace {

void expect_log_density(const Density& density, double x, double value, double first,
                        double second) {
  const Dataset event(density.observables()[0], {x});
  expect_derivatives(unbinned_nll(density, event), -value, -first, -second);
}

TEST(Gaussian, ACrystalBallWithAnInfiniteAlphaIsAGaussian) {
  const Observable x("x", 0, std::numeric_limits<double>::infinity());
  for (const double alpha : {x.upper(), -x.upper()}) {
    EXPECT_NEAR(crystal_ball(x, 0, 1, alpha, 3).pdf(1), 2 * 0.24197072451914337, 1e-15);
  }
}

TEST(Gaussian, IsNormalisedOnARangeFarInItsTail) {
  expect_log_density(gaussian(Observable("x", 10, 12), Parameter("m", 0), 1), 10.25,
                     -0.21890338245906353, 0.15190676650006328, -0.0094453769084979136);
}

TEST(Gaussian, IsNormalisedWhereItsIntegralUnderflows) {
  const Observable x("x", 50, 51);
  // The inverse of Mills' ratio at 50.
  EXPECT_NEAR(gaussian(x, 0, 1).pdf(50), 50.019984031905640, 1e-10);
  EXPECT_NEAR(crystal_ball(x, 0, 1, 1.5, 3).pdf(50), 50.019984031905640, 1e-10);
}

TEST(Gaussian, IgnoresTheSignOfItsWidth) {
  const Observable x("x", 0, 3);
  EXPECT_EQ(gaussian(x, 1, -2).pdf(0.5), gaussian(x, 1, 2).pdf(0.5));
  EXPECT_EQ(bifurcated_gaussian(x, 1, -2, 1).pdf(0.5), bifurcated_gaussian(x, 1, 2, 1).pdf(0.5));
  EXPECT_EQ(log_normal(x, 1, -2).pdf(0.5), log_normal(x, 1, 2).pdf(0.5));
}

TEST(Gaussian, FollowsItsRangeAndItsMean) {
  const Observable x("x", -1, 1);
  const Parameter m("m", 0);
  const Loss loss = unbinned_nll(gaussian(x, m, 1), Dataset(x, {0.5}));
  EXPECT_NEAR(std::exp(-loss.value()), 0.51570345057193851, 4e-13);
  x.set_range(-1, 3);
  EXPECT_NEAR(std::exp(-loss.value()), 0.4191279596381861, 4e-13);
  m.set_value(0.25);
  EXPECT_NEAR(std::exp(-loss.value()), 0.43379058742750668, 4e-13);
  EXPECT_NEAR(-loss.gradient()[0], 0.055293612395217917, 5e-12);
}

TEST(Mixture, SurvivesAnEventWhereAllComponentsUnderflow) {
  const Observable x("x");
  expect_log_density(mixture({gaussian(x, 0, 1), gaussian(x, 0, 2)}, {Parameter("f", 0.25)}), 100,
                     -1251.8997677862164, -1.3333333333333333, -1.7777777777777778);
}

TEST(Mixture, TakesAZeroOrNegativeYield) {
  const Observable x("x");
  const Parameter s("s", 0);
  const Loss loss = unbinned_nll(extended_mixture({gaussian(x, 0, 1), gaussian(x, 0, 2)}, {s, 5}),
                                 Dataset(x, {0.5}));
  const double signal = normal_density(0.5, 0, 1);
  for (const double yield : {0.0, -1.0}) {
    s.set_value(yield);
    const double height = yield * signal + 5 * normal_density(0.5, 0, 2);
    expect_derivatives(loss, yield + 5 - std::log(height), 1 - signal / height,
                       std::pow(signal / height, 2));
  }
  s.set_value(-4);
  EXPECT_TRUE(std::isnan(loss.value()));
}

TEST(Mixture, IgnoresAComponentWithoutYieldEvenWhereOnlyItReaches) {
  const Observable x("x");
  const Density narrow = gaussian(x, 0, 1);
  const Density wide = gaussian(x, 0, 50);
  const Parameter none("none", 0);
  for (const Density& model :
       {extended_mixture({narrow, wide}, {1, none}), extended_mixture({wide, narrow}, {none, 1}),
        extended_mixture({wide, narrow, wide}, {none, 1, 0})}) {
    const Loss loss = unbinned_nll(model, Dataset(x, {100}));
    EXPECT_NEAR(loss.value(), 1 + 5000 - std::log(normal_density(0, 0, 1)), 1e-9);
    EXPECT_LT(loss.gradient()[0], -1e100);
    EXPECT_TRUE(std::isfinite(loss.hessian()[0]));
  }
}

TEST(CrystalBall, IsSmoothInItsPowerAtOne) {
  const Parameter n("n", 1);
  const Density density = crystal_ball(Observable("x", -10, 5), 0, 1, 1.5, n);
  expect_log_density(density, -4, -3.7500774420679584, -0.63901209292054728, 0.40675985089094077);
  n.set_value(1 + 0x1p-20);
  expect_log_density(density, -4, -3.7500780514771943, -0.6390117050043046, 0.40675947327995908);
}

TEST(CrystalBall, IgnoresItsTailFormulaOnTheOtherSide) {
  expect_log_density(crystal_ball(Observable("x", -10, 5), 0, 1, 1.5, Parameter("n", 2.5)), 3,
                     -5.4843039124047735, 0.021870064273899686, -0.018863510570384535);
}

TEST(CrystalBall, CountsTheSlopeOnceWhereARangeEndsAtItsJoint) {
  for (const Observable& x : {Observable("x", -5, -1), Observable("x", -1, 5)}) {
    const Parameter mean("mean", 0);
    const Loss loss = unbinned_nll(crystal_ball(x, mean, 1, 1, 3), Dataset(x, {x.lower() + 2.5}));
    const double at_joint = loss.gradient()[0];
    mean.set_value(1e-9);
    EXPECT_NEAR(at_joint, loss.gradient()[0], 1e-7);
  }
}

TEST(Exponential, IsSmoothInItsSlopeAtZero) {
  const Parameter k("k", 0);
  const Density density = exponential(Observable("x", 0, 10), k);
  expect_log_density(density, 2, -2.3025850929940457, -3, -8.3333333333333333);
  k.set_value(0x1p-30);
  expect_log_density(density, 2, -2.3025850957880134, -3.0000000077610215, -8.3333333333333333);
}

TEST(Exponential, WorksWhereItsShapeUnderflows) {
  expect_log_density(exponential(Observable("x", 5000, 5600), Parameter("k", -0.25)), 5010,
                     -3.8862943611198906, 6, -16);
}

}  // namespace
}  // namespace stitch::fit::checks
