#include <gmock/gmock.h>

#include <cmath>

#include "tests/fit/inference/peak_model.h"

namespace stitch::fit::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

double poisson_rise(double mean, double count) {
  return mean - count - count * std::log(mean / count);
}

/// With u = a and v = b - a^2, a Poisson count of 4 in u and a unit Gaussian in v.
class BentValley : public testing::Test {
 protected:
  Parameter a{"a", 1, 0};
  Parameter b{"b", 0};
  Loss loss = poisson_constraint(a, 4) + gaussian_constraint(b - a * a, 0, 1);
  FitResult best = minimize(loss);
};

TEST_F(BentValley, HasThePoissonInterval) {
  for (const double sigmas : {1.0, 2.0, 5.0}) {
    const Interval interval = profile_interval(loss, best, a, {.sigmas = sigmas});
    EXPECT_LT(interval.lower, 4);
    EXPECT_GT(interval.upper, 4);
    EXPECT_NEAR(poisson_rise(interval.lower, 4), sigmas * sigmas / 2, 1e-7);
    EXPECT_NEAR(poisson_rise(interval.upper, 4), sigmas * sigmas / 2, 1e-7);
  }
  EXPECT_EQ(a.value(), best[a].value);
}

TEST_F(BentValley, ScansInTheOrderGiven) {
  const std::vector<double> values = {9, 0.5, 4, 30, 2, 0};
  const std::vector<ScanPoint> points = scan(loss, best, a, values);
  ASSERT_EQ(points.size(), values.size());
  for (std::size_t i = 0; i + 1 < values.size(); ++i) {
    EXPECT_EQ(points[i].value, values[i]);
    EXPECT_TRUE(points[i].converged);
    EXPECT_NEAR(points[i].delta_nll, poisson_rise(values[i], 4), 1e-8);
  }
  EXPECT_FALSE(points.back().converged);
  EXPECT_EQ(points.back().delta_nll, kInfinity);
}

TEST_F(BentValley, ScansAFixedParameter) {
  a.fix(4);
  EXPECT_NEAR(scan(loss, minimize(loss), a, {7})[0].delta_nll, poisson_rise(7, 4), 1e-8);
  EXPECT_THAT([&] { (void)profile_interval(loss, minimize(loss), a); },
              ThrowsMessage<ModelError>(HasSubstr("fixed")));
}

TEST_F(BentValley, RefusesWhatDoesNotBelongToIt) {
  EXPECT_THROW((void)scan(loss, best, a, {-1}), ModelError);
  EXPECT_THROW((void)scan(loss, best, Parameter("c", 0), {1}), ModelError);
  EXPECT_THROW((void)profile_interval(loss, best, a, {.sigmas = 0}), ModelError);
  EXPECT_THROW((void)contour(loss, best, a, a), ModelError);
  EXPECT_THROW((void)contour(loss, best, a, b, {.coverage = 68}), ModelError);
  EXPECT_THAT([&] { (void)profile_interval(loss + gaussian_constraint(a, 9, 1), best, a); },
              ThrowsMessage<ModelError>(HasSubstr("minimize again")));
}

TEST(Profile, AgreesWithFitsThatFixTheParameter) {
  const PeakModel model(300);
  const Loss loss = unbinned_nll(model.density, model.density.sample(300, 2));
  const FitResult best = minimize(loss, {.errors = ErrorMethod::kProfile});
  for (const Parameter& parameter : loss.parameters()) {
    for (const double end : {best[parameter].interval->lower, best[parameter].interval->upper}) {
      parameter.fix(end);
      EXPECT_NEAR(minimize(loss).nll - best.nll, 0.5, 1e-6) << parameter.name();
      parameter.release();
    }
  }
}

TEST(Profile, OfAFlatDirectionReachesTheLimits) {
  const Parameter a("a", 1, -7);
  const Parameter b("b", 2);
  const Loss loss = gaussian_constraint(a + b, 3, 1);
  const Interval interval = profile_interval(loss, minimize(loss), a);
  EXPECT_EQ(interval.lower, -7);
  EXPECT_EQ(interval.upper, kInfinity);
  EXPECT_TRUE(interval.lower_at_limit && interval.upper_at_limit);
}

TEST(Profile, EndsWhereTheDomainDoes) {
  const Parameter a("a", 0);
  const Loss loss =
      loss_of({a}, [](const Value& v) { return select(v < 0.25, v * v / 2, kInfinity); });
  const Interval interval = profile_interval(loss, minimize(loss), a);
  EXPECT_NEAR(interval.lower, -1, 1e-9);
  EXPECT_NEAR(interval.upper, 0.25, 1e-7);
}

TEST(Profile, ReportsALowerMinimum) {
  const Parameter a("a", 1);
  const Loss loss =
      loss_of({a}, [](const Value& v) { return 0.05 * (v * v - 1) * (v * v - 1) + 0.05 * v; });
  EXPECT_THAT(minimize(loss, {.errors = ErrorMethod::kProfile}).warnings,
              testing::ElementsAre(HasSubstr("not at the lowest minimum")));
}

TEST(Profile, FindsJumpsWhateverTheSlopesSay) {
  for (const double curvature : {1e-12, 1e-3, 0.05}) {
    const Parameter a("a", 0);
    const Loss loss = loss_of({a}, [=](const Value& v) {
      return curvature * v * v / 2 + select(v < -0.3, 1.0, 0.0) + select(v > 2.0, 1.0, 0.0);
    });
    const Interval interval = profile_interval(loss, minimize(loss), a);
    EXPECT_NEAR(interval.lower, -0.3, 1e-7) << curvature;
    EXPECT_NEAR(interval.upper, 2, 1e-7) << curvature;
  }
}

TEST(Profile, EndsWhereSlopesAreFarTooSteep) {
  const Parameter a("a", 0);
  // The value is v^4, but the second term adds 1000 v to the slope.
  const Loss loss = loss_of(
      {a}, [](const Value& v) { return v * v * v * v + 500 * (v * v - stop_gradient(v * v)); });
  const Interval interval = profile_interval(loss, minimize(loss), a);
  EXPECT_NEAR(interval.upper, std::pow(0.5, 0.25), 1e-5);
  EXPECT_NEAR(interval.lower, -std::pow(0.5, 0.25), 1e-5);
}

TEST(Profile, EndsAtTheBestFitIfTheDomainDoes) {
  const Parameter a("a", 0);
  const Loss loss =
      loss_of({a}, [](const Value& v) { return select(v >= 0.0, v * v / 2, kInfinity); });
  const Interval interval = profile_interval(loss, minimize(loss), a);
  EXPECT_EQ(interval.lower, 0);
  EXPECT_NEAR(interval.upper, 1, 1e-9);
}

/// A mean of weighted events of unit width, whose variance is sum of w^2 (x - mean)^2 / W^2.
class WeightedMean : public testing::Test {
 protected:
  Observable x{"x"};
  Parameter mean{"mean", 0};
  Loss loss =
      unbinned_nll(gaussian(x, mean, 1), Dataset(x, {-1, 0, 1, 3}).with_weights({30, 10, 40, 20}));
  double centre = 0.7;
  double error = std::sqrt(51 * 51 + 7 * 7 + 12 * 12 + 46 * 46) / 100;
};

TEST_F(WeightedMean, HasAScanThatRisesByAHalfAtTheEndsOfItsInterval) {
  for (const ErrorMethod errors : {ErrorMethod::kAuto, ErrorMethod::kNone}) {
    const FitResult best = minimize(loss, {.errors = errors});
    EXPECT_NEAR(profile_interval(loss, best, mean).upper, centre + error, 1e-8);
    const auto points = scan(loss, best, mean, {centre - error, centre + 2 * error});
    EXPECT_NEAR(points[0].delta_nll, 0.5, 1e-8);
    EXPECT_NEAR(points[1].delta_nll, 2, 1e-8);
  }
}

TEST_F(WeightedMean, HasTheSameScanWhenItIsFixedFarAway) {
  mean.fix(10);
  const auto points = scan(loss, minimize(loss), mean, {centre + 2 * error, centre + 3 * error});
  EXPECT_NEAR(points[1].delta_nll - points[0].delta_nll, 4.5 - 2, 1e-8);
}

TEST_F(WeightedMean, HasTheScanOfThePlainLossWithHesseErrors) {
  const FitResult best = minimize(loss, {.errors = ErrorMethod::kHesse});
  EXPECT_NEAR(scan(loss, best, mean, {centre + 0.1})[0].delta_nll, 0.5, 1e-8);
}

TEST(Profile, OfLeastSquaresIsScaledByTheScatter) {
  const Observable x("x");
  const Observable y("y");
  const Parameter level("level", 0);
  const Loss loss = least_squares(level + 0 * x, Dataset({{x, {0, 1, 2}}, {y, {10, 20, 30}}}), y);
  const FitResult best = minimize(loss, {.errors = ErrorMethod::kScatter});
  EXPECT_NEAR(scan(loss, best, level, {20 + 10 / std::sqrt(3)})[0].delta_nll, 0.5, 1e-8);
}

}  // namespace
}  // namespace stitch::fit::test
