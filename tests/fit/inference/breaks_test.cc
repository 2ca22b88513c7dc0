#include <gmock/gmock.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "tests/fit/inference/peak_model.h"

// Likelihoods that are not smooth, and densities that would turn negative.

namespace stitch::fit::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Density hinge(const Observable& x, const Quantity& place, const Quantity& slope) {
  return custom({x, place, slope}, [](const Value& at, const Value& c, const Value& b) {
    return 1 + b * maximum(at - c, 0.0);
  });
}

TEST(MovingKink, EndsWithErrorsThatCover) {
  const Observable x("x", 0, 10);
  constexpr int kSamples = 40;
  double squared_pulls = 0;
  for (int seed = 0; seed < kSamples; ++seed) {
    const Parameter c("c", 6, 1, 9);
    const Dataset events = hinge(x, 4, 2).sample(5000, seed);
    const FitResult result = minimize(unbinned_nll(hinge(x, c, Parameter("b", 1, 0, 9)), events));
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("kink in 'c'")));
    EXPECT_NEAR(c.value(), 4, 0.5);
    squared_pulls += std::pow((c.value() - 4) / result[c].error, 2);
  }
  EXPECT_NEAR(std::sqrt(squared_pulls / kSamples), 1, 0.35);
}

TEST(MovingKink, TakesItsErrorFromTheProfile) {
  const Observable x("x", 0, 10);
  const Parameter c("c", 4, 1, 9);
  const Parameter b("b", 2, 0, 9);
  const Loss loss = unbinned_nll(hinge(x, c, b), hinge(x, 4, 2).sample(20000, 1));
  const FitResult result = minimize(loss);
  for (const Parameter& parameter : {c, b}) {
    const Interval interval = profile_interval(loss, result, parameter);
    EXPECT_NEAR((interval.upper - interval.lower) / 2 / result[parameter].error, 1, 0.1);
  }
  for (const int allowed : {5, 60, 100, 400}) {
    EXPECT_LE(minimize(loss, {.max_evaluations = allowed}).evaluations, allowed);
  }
}

// With n of N events below c, the likelihood at its best height is (n/c)^n ((N-n)/(10-c))^(N-n).
TEST(MovingStep, IsFoundAtTheBestEvent) {
  const Observable x("x", 0, 10);
  const auto step = [&](const Quantity& place, const Quantity& height) {
    return custom({x, place, height}, [](const Value& at, const Value& c, const Value& h) {
      return select(at < c, 1.0, h);
    });
  };
  const Dataset events = step(4, 3).sample(22000, 1);
  std::vector<double> sorted(events.column("x").begin(), events.column("x").end());
  std::ranges::sort(sorted);
  double lowest = kInfinity;
  for (std::size_t i = 1000; i < 10000; ++i) {
    for (const double n : {static_cast<double>(i), static_cast<double>(i + 1)}) {
      const double rest = 22000 - n;
      lowest = std::min(lowest, -n * std::log(n / 22000 / sorted[i]) -
                                    rest * std::log(rest / 22000 / (10 - sorted[i])));
    }
  }
  for (const double start : {3.5, 8.0}) {
    const Parameter c("c", start, 1, 9);
    const FitResult result = minimize(unbinned_nll(step(c, Parameter("h", 2, 0.1, 9)), events));
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_NEAR(c.value(), 4, 0.02);
    EXPECT_NEAR(result.nll, lowest, 0.01);
    EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("jump in 'c'")));
  }
}

TEST(MovingEnd, OfAUniformDensityIsTheLastEvent) {
  const Observable x("x", 0, 10);
  const Parameter end("end", 9);
  const Density model =
      custom({x, end}, [](const Value& at, const Value& c) { return select(at < c, 1.0, 0.0); });
  ASSERT_TRUE(minimize(unbinned_nll(model, Dataset(x, {0.5, 3.75, 2, 1, 3}))).converged());
  EXPECT_NEAR(end.value(), 3.75, 1e-6);
}

TEST(MovingEnd, OfAnArgusShapeIsFoundFromAnyStart) {
  const Observable x("x", 5.2, 5.3);
  const Dataset events = mixture({argus(x, 5.29, -20), uniform(x)}, {0.9}).sample(20000, 1);
  std::vector<double> minima;
  for (const double start : {5.282, 5.288, 5.29, 5.293, 5.299}) {
    const Parameter end("end", start, 5.28, 5.3);
    const Density model = mixture({argus(x, end, Parameter("c", -15, -99, 0)), uniform(x)},
                                  {Parameter("f", 0.85, 0, 1)});
    const FitResult result = minimize(unbinned_nll(model, events));
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_NEAR(end.value(), 5.29, 5 * result[end].error);
    minima.push_back(result.nll);
  }
  EXPECT_LT(std::ranges::max(minima) - std::ranges::min(minima), 0.05);
}

TEST(MovingThreshold, IsFoundThoughItsDerivativeIsNotFinite) {
  const Observable x("x", 0, 10);
  const auto threshold = [&](const Quantity& place) {
    return custom({x, place}, [](const Value& at, const Value& c) {
      return sqrt(maximum(at - c, 0.0)) * exp(-0.3 * at) + 0.01;
    });
  };
  const Parameter c("c", 1, 0, 5);
  ASSERT_TRUE(minimize(unbinned_nll(threshold(c), threshold(2).sample(2000, 1))).converged());
  EXPECT_NEAR(c.value(), 2, 0.05);
}

// The threshold cancels from the derivatives, as it scales the shape and its integral alike.
TEST(MovingThreshold, OfAnExponentialIsTheFirstEvent) {
  const Observable x("x", 0, 20);
  const auto delayed = [&](const Quantity& start, const Quantity& lifetime) {
    return custom({x, start, lifetime}, [](const Value& at, const Value& t, const Value& tau) {
      return select(at >= t, exp((t - at) / tau), 0.0);
    });
  };
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const Dataset events = delayed(2, 1.5).sample(400, seed);
    const Parameter t("t", 0.06 * static_cast<double>(seed));
    const FitResult result =
        minimize(unbinned_nll(delayed(t, Parameter("tau", 1, 0.1, 10)), events));
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_NEAR(t.value(), std::ranges::min(events.column("x")), 1e-6);
    EXPECT_LT(result.evaluations, 3000);
  }
}

TEST(PiecesThatJoinSmoothly, KeepTheErrorsOfTheHessian) {
  const Observable x("x", -10, 10);
  const Parameter mean("mean", 0.5);
  const Density written = custom({x, mean}, [](const Value& at, const Value& m) {
    return exp(-0.5 * square(at - m) * select(at < m, 0.25, 1.0));
  });
  const Dataset events = bifurcated_gaussian(x, 0, 2, 1).sample(500, 1);
  const FitResult result = minimize(unbinned_nll(written, events));
  EXPECT_THAT(result.warnings, IsEmpty());
  EXPECT_LT(result.evaluations, 30);
  const FitResult built_in = minimize(unbinned_nll(bifurcated_gaussian(x, mean, 2, 1), events));
  EXPECT_NEAR(result[mean].error / built_in[mean].error, 1, 1e-3);
}

// On the kink a = 2 b, the rest is lowest at b = 0.8.
TEST(Kink, IsFollowedWhereItRunsAlongNoAxis) {
  const Parameter a("a", 3);
  const Parameter b("b", -1);
  const FitResult result = minimize(loss_of({a, b}, [](const Value& u, const Value& v) {
    return 5 * abs(u - 2 * v) + square(u - 1) + square(v - 2);
  }));
  ASSERT_TRUE(result.converged()) << result;
  EXPECT_NEAR(result.nll, 1.8, 1e-6);
}

// Variations that both worsen the fit hold their parameters at 0.
TEST(Kink, OfManyLinearInterpolationsStopsNoFit) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", std::vector(6, 80.0));
  const HistFactory::Sample sample = channel.sample("b", std::vector(6, 100.0));
  for (std::size_t bin = 0; bin < 6; ++bin) {
    std::vector low(6, 100.0);
    std::vector high(6, 100.0);
    low[bin] = 103;
    high[bin] = 110;
    const std::string name = "a" + std::to_string(bin);
    sample.histosys(name, low, high, Interpolation::kLinear);
    model.parameter(name).set_value(0.3 * static_cast<double>(bin) - 0.8);
  }
  const FitResult result = minimize(model.loss());
  ASSERT_TRUE(result.converged()) << result;
  for (const FittedParameter& parameter : result.parameters) {
    EXPECT_NEAR(parameter.value, 0, 1e-6);
    EXPECT_TRUE(std::isfinite(parameter.error));
  }
}

TEST(NegativeDensity, IsNotWhereAFitEnds) {
  const Observable x("x", -1, 1);
  int on_boundary = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const Parameter c1("c1", -0.5);
    const Parameter c2("c2", 0);
    const FitResult result =
        minimize(unbinned_nll(chebyshev(x, {c1, c2}), chebyshev(x, {-1.0}).sample(30, seed)));
    ASSERT_TRUE(result.converged()) << result;
    double negative = 0;
    for (int i = -200; i < 200; ++i) {
      const double t = (i + 0.5) / 200;
      negative -= std::min(1 + c1.value() * t + c2.value() * (2 * t * t - 1), 0.0) / 200;
    }
    EXPECT_LT(negative / (2 - 2 * c2.value() / 3), 0.01) << result;
    EXPECT_TRUE(negative < 1e-5 || !result.warnings.empty()) << result;
    on_boundary += testing::Value(result.warnings, Contains(HasSubstr("touches zero"))) ? 1 : 0;
  }
  EXPECT_GT(on_boundary, 10);
}

// No event is near the peak, so its yield falls until the sum is 0 at its centre.
TEST(NegativeDensity, StopsAYieldInEventsAndInBins) {
  const Observable x("x", 0, 10);
  const Parameter s("s", 1);
  const Density model = extended_mixture({gaussian(x, 5, 0.1), uniform(x)}, {s, 10.0});
  const Dataset events(x, {1, 2, 3, 7, 8, 9});
  ASSERT_TRUE(minimize(unbinned_nll(model, events)).converged());
  EXPECT_NEAR(s.value(), -0.1 * std::sqrt(2 * std::numbers::pi), 1e-3);
  s.set_value(1);
  ASSERT_TRUE(minimize(binned_nll(model, Histogram({Axis(x, 10)}, events))).converged());
  EXPECT_NEAR(s.value(), -2, 1e-5);
}

// One event at 1/2 gives the loss -log(1 + a / 2), which falls until 1 + a x is 0 at x = -1.
TEST(NegativeDensity, EndsAProfileToo) {
  const Observable x("x", -1, 1);
  const Parameter a("a", 0);
  const Loss loss = unbinned_nll(polynomial(x, {1.0, a}), Dataset(x, {0.5}));
  const FitResult result = minimize(loss);
  EXPECT_NEAR(a.value(), 1, 1e-5);
  const Interval interval = profile_interval(loss, result, a);
  EXPECT_NEAR(interval.lower, 3 * std::exp(-0.5) - 2, 1e-5);
  EXPECT_NEAR(interval.upper, 1, 1e-5);
  EXPECT_FALSE(scan(loss, result, a, {1.1})[0].converged);
}

TEST(NegativeDensity, IsAvoidedAtTheExtremeCondition) {
  const Observable x("x", -1, 1);
  const Observable y("y", 0, 1);
  const Parameter a("a", 0);
  const Dataset events({{x, {0.2, 0.5, 0.9}}, {y, {0.1, 0.8, 0.4}}});
  ASSERT_TRUE(minimize(unbinned_nll(polynomial(x, {1.0, a * y}), events)).converged());
  EXPECT_NEAR(a.value(), 1 / 0.8, 1e-4);
}

TEST(NegativeDensity, ThatAFitAcceptsCanBeSimulated) {
  const Observable x("x", 0, 10);
  const Parameter s("s", 1, 0, 500);
  const Density line = chebyshev(x, {Parameter("c", -0.5)});
  const Density model = extended_mixture({gaussian(x, 5, 0.3), line}, {s, Parameter("b", 1000)});
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Loss loss = unbinned_nll(model, chebyshev(x, {-1.0}).sample(1000, seed));
    EXPECT_TRUE(upper_limit(loss, s).converged) << seed;
  }
  EXPECT_THROW((void)chebyshev(x, {-1.5}).sample(10, 1), ModelError);
}

TEST(NegativeDensity, ThatNoParameterCanMendFailsTheFit) {
  const Observable x("x", 0, 1);
  const Density model = extended(polynomial(x, {1.0, -1.5}), Parameter("n", 1));
  const FitResult result = minimize(unbinned_nll(model, Dataset(x, {0.1, 0.2})));
  EXPECT_EQ(result.status, FitStatus::kStalled);
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("is negative around x = 1,")));
}

}  // namespace
}  // namespace stitch::fit::test
