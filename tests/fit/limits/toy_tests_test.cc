#include <gmock/gmock.h>

#include <algorithm>

#include "tests/fit/limits/models.h"

namespace stitch::fit {
namespace {

using testing::Contains;
using testing::HasSubstr;

// The scatter of a number between seeds, over the root mean square of the errors given for it.
template <class Test>
double scatter_over_error(Test test) {
  constexpr int kSeeds = 40;
  double sum = 0;
  double squares = 0;
  double variances = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const auto [value, error] = test(seed);
    sum += value;
    squares += value * value;
    variances += error * error;
  }
  return std::sqrt((squares - (sum * sum / kSeeds)) / (kSeeds - 1) / (variances / kSeeds));
}

TEST(ToyCls, GivesTheExactPoissonAnswerOnAnyNumberOfThreads) {
  const HistFactory model = counting(2, 3);
  HypothesisOptions options{.toys = 4000, .seed = 1};
  const ClsResult result = cls(model.loss(), model.parameter("s"), 2, options);
  EXPECT_EQ(result.toys, 4000);
  EXPECT_NEAR(result.cl_sb, poisson_up_to(2, 5), 0.021);
  EXPECT_NEAR(result.cl_b, poisson_up_to(2, 3), 0.031);
  EXPECT_NEAR(result.expected[2], exact_cls(3, 3, 2), 0.05);
  options.fit.session.threads = 1;
  EXPECT_EQ(cls(model.loss(), model.parameter("s"), 2, options).observed, result.observed);
}

TEST(ToyCls, ResolvesATailThatNoToyWithSignalReaches) {
  const HistFactory model = counting(2, 3);
  const double exact = exact_cls(2, 3, 20);
  EXPECT_NEAR(cls(model.loss(), model.parameter("s"), 20, {.toys = 2000}).observed, exact,
              0.1 * exact);
}

// The peak is narrow and lies on a bin's centre, so the centres overstate its yield fourfold.
TEST(ToyCls, WeighsToysByHowTheyWereDrawnWithTheCentreRule) {
  const Observable x("x", 0, 2);
  const Parameter s("s", 1, 0, 50);
  const Density model = extended_mixture({gaussian(x, 0.5, 0.1), uniform(x)}, {s, 10.0});
  const Loss loss = binned_nll(model, Histogram({Axis(x, 2)}, {4, 5}), BinRule::kCentre);
  const ClsResult result = cls(loss, s, 5, {.toys = 4000});

  // Only the first bin's count enters the statistic. Its mean is its share of all 15 events.
  const double at_peak = 5 * std::numbers::inv_sqrtpi / std::numbers::sqrt2 / 0.1;
  EXPECT_NEAR(result.cl_sb, poisson_up_to(4, 15 * (5 + at_peak) / (10 + at_peak)),
              4 * result.cl_sb_error);
  EXPECT_NEAR(result.cl_b, poisson_up_to(4, 5), 4 * result.cl_b_error);
}

TEST(ToyCls, FailsIfTheFitsToItsToysDo) {
  const HistFactory model = two_bins({51, 48});
  const ClsResult result =
      cls(model.loss(), model.parameter("mu"), 1, {.toys = 20, .fit = {.max_evaluations = 1}});
  EXPECT_FALSE(result.converged);
  EXPECT_TRUE(std::isnan(result.observed));
  EXPECT_THAT(result.warnings, Contains(HasSubstr("40 of 40 toys are left out")));
}

// With 40 seeds the ratio is known to 11 %.
TEST(ToyErrors, MatchTheScatterBetweenSeeds) {
  const Parameter mu("mu", 1, 0, 10);
  const Loss loss = gaussian_constraint(mu, 0.7, 1);
  const auto test = [&](std::uint64_t seed) {
    return cls(loss, mu, 2, {.toys = 200, .seed = seed});
  };
  const auto near_one = testing::DoubleNear(1, 0.35);
  EXPECT_THAT(scatter_over_error([&](std::uint64_t seed) {
                const ClsResult result = test(seed);
                return std::pair(result.observed, result.observed_error);
              }),
              near_one);
  EXPECT_THAT(scatter_over_error([&](std::uint64_t seed) {
                const ClsResult result = test(seed);
                return std::pair(result.expected[1], result.expected_errors[1]);
              }),
              near_one);
  EXPECT_THAT(scatter_over_error([&](std::uint64_t seed) {
                const UpperLimit limit =
                    upper_limit(loss, mu, {.scan_points = 5, .test = {.toys = 200, .seed = seed}});
                return std::pair(limit.observed, limit.observed_error);
              }),
              near_one);
  EXPECT_THAT(scatter_over_error([&](std::uint64_t seed) {
                const Significance z = significance(loss, mu, {.toys = 200, .seed = seed});
                return std::pair(z.observed, z.observed_error);
              }),
              near_one);
}

TEST(ToyLimit, IsThreeEventsIfNoneIsSeen) {
  const HistFactory model = counting(0, 0.5);
  const UpperLimit limit = upper_limit(model.loss(), model.parameter("s"),
                                       {.scan_points = 6, .test = {.toys = 2000, .seed = 2}});
  EXPECT_NEAR(limit.observed, -std::log(0.05), 0.05);
}

// For a Gaussian measurement the limit at n sigma is n + z, where above(z) = 0.05 above(-n).
TEST(ToyLimit, FindsTheWholeBandWithinItsErrors) {
  const Parameter mu("mu", 1, 0, 10);
  const UpperLimit limit = upper_limit(gaussian_constraint(mu, 0, 1), mu, {.test = {.toys = 1000}});
  const Band exact{1.0518, 1.4120, 1.9600, 2.7272, 3.6560};
  EXPECT_TRUE(limit.converged);
  for (std::size_t i = 0; i < exact.size(); ++i) {
    EXPECT_NEAR(limit.expected[i], exact[i], 4 * limit.expected_errors[i]);
    EXPECT_LT(limit.expected_errors[i], 0.05 * exact[i]);
  }
}

TEST(ToyBands, AreCompleteAndInOrderWithFewToys) {
  const HistFactory model = two_bins({51, 48});
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const UpperLimit limit =
        upper_limit(model.loss(), model.parameter("mu"), {.test = {.toys = 15, .seed = seed}});
    EXPECT_TRUE(limit.converged) << "seed " << seed;
    EXPECT_TRUE(std::ranges::is_sorted(limit.expected)) << "seed " << seed;
    for (const ClsResult& point : limit.scan) {
      EXPECT_TRUE(std::ranges::is_sorted(point.expected)) << "seed " << seed;
    }
  }
}

TEST(ToySignificance, GivesTheExactPoissonAnswerAndCanBeStopped) {
  const HistFactory model = counting(6, 3);
  HypothesisOptions options{.toys = 4000, .seed = 3};
  const Significance result = significance(model.loss(), model.parameter("s"), options);
  const double exact = 1 - poisson_up_to(5, 3);
  EXPECT_NEAR(result.p_value, exact, 0.018);
  EXPECT_NEAR(result.p_value_error, std::sqrt(exact * (1 - exact) / 4000), 5e-4);
  options.progress = [](std::uint64_t done, std::uint64_t /*total*/) { return done < 10; };
  EXPECT_THROW(std::ignore = significance(model.loss(), model.parameter("s"), options), Cancelled);
}

}  // namespace
}  // namespace stitch::fit
