#include <gmock/gmock.h>
#include <stitch/control/solvers.h>

#include <cmath>

#include "tests/fit/inference/peak_model.h"

namespace stitch::fit::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

// The Hessian is that of the last point evaluated, so its digits follow the tolerance.
const FitOptions kTight{.tolerance = 1e-22};

TEST(Minimize, GivesTheSampleMeanAndWidthOfAGaussian) {
  const Observable x("x");
  const Parameter mean("mean", -3);
  const Parameter width("width", 9, 0);
  const Loss loss = unbinned_nll(gaussian(x, mean, width), Dataset(x, {1, 2, 4, 5, 8}));
  const double start = loss.value();
  for (const Method method : {Method::kNewton, Method::kLbfgs}) {
    mean.set_value(-3);
    width.set_value(9);
    const FitResult result = minimize(loss, {.method = method});
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_NEAR(mean.value(), 4, 1e-8);
    EXPECT_NEAR(width.value(), std::sqrt(6), 1e-8);
    EXPECT_NEAR(result[mean].error, std::sqrt(6.0 / 5), 1e-4);
    EXPECT_NEAR(result[width].error, std::sqrt(6.0 / 10), 1e-4);
    EXPECT_NEAR(result.correlation(mean, width), 0, 1e-4);
    EXPECT_NEAR(result.initial_nll, start, 1e-12);
    EXPECT_NEAR(result.nll, loss.value(), 1e-12);
    EXPECT_EQ(result.events, 5);
    EXPECT_THAT(result.warnings, IsEmpty());
  }
}

TEST(Minimize, FindsTheSameMinimumFromAYieldOfZero) {
  const PeakModel model(2000);
  std::vector<double> events;
  events.reserve(2000);
  for (int i = 0; i < 1400; ++i) events.push_back(-std::log1p(-0.95 * (i + 0.5) / 1400) / 0.3);
  for (int i = 0; i < 600; ++i) events.push_back(5 + 0.3 * std::log((i + 0.5) / (599.5 - i)));
  const Loss loss = unbinned_nll(model.density, Dataset(model.x, events));
  const double lowest = minimize(loss).nll;
  for (const double width : {0.15, 0.2, 0.3, 0.5}) {
    model.move_off();
    model.width.set_value(width);
    model.background.set_value(0);
    const FitResult result = minimize(loss);
    EXPECT_TRUE(result.converged()) << result;
    EXPECT_NEAR(result.nll, lowest, 1e-6) << width;
    EXPECT_LT(result.evaluations, 60) << width;

    model.move_off();
    model.width.set_value(width);
    model.background.set_value(0);
    const FitResult by_slopes =
        minimize(loss, {.method = Method::kLbfgs, .errors = ErrorMethod::kNone});
    EXPECT_NEAR(by_slopes.nll, lowest, 1e-4) << width;
  }
}

TEST(Minimize, LeavesFixedParametersAlone) {
  const Parameter a("a", 0);
  const Parameter b("b", 3);
  const Loss loss = gaussian_constraint(a + b, 10, 2);
  b.fix();
  FitResult result = minimize(loss);
  EXPECT_NEAR(a.value(), 7, 1e-12);
  EXPECT_THAT(result.covariance, ElementsAre(DoubleNear(4, 1e-12)));
  EXPECT_THAT([&] { (void)result[b]; }, ThrowsMessage<ModelError>(HasSubstr("fixed")));

  a.fix(5);
  result = minimize(loss);
  EXPECT_TRUE(result.converged());
  EXPECT_THAT(result.parameters, IsEmpty());
  EXPECT_DOUBLE_EQ(result.nll, 0.5);
}

TEST(Minimize, SaysThatAParameterIsAtItsLimit) {
  const Parameter s("s", 3, 0);
  const Loss loss = loss_of({s}, [](const Value& v) { return v + 5 - 2 * log(v + 5); });
  const FitResult result = minimize(loss, {.errors = ErrorMethod::kProfile});
  EXPECT_TRUE(result.converged());
  EXPECT_EQ(result[s].value, 0);
  EXPECT_TRUE(result[s].at_limit);
  EXPECT_TRUE(std::isnan(result[s].error));
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("'s' is at its limit")));
  EXPECT_EQ(result[s].interval->lower, 0);
  EXPECT_TRUE(result[s].interval->lower_at_limit);
  EXPECT_NEAR(result[s].interval->upper, 0.79517580120464624, 1e-9);
  EXPECT_FALSE(result[s].interval->upper_at_limit);
}

TEST(Minimize, NamesAFlatDirection) {
  const Parameter a("a", 20);
  const Parameter b("b", 30);
  const FitResult result = minimize(
      loss_of({a, b}, [](const Value& u, const Value& v) { return u + v - 100 * log(u + v); }));
  EXPECT_TRUE(result.converged());
  EXPECT_TRUE(std::isinf(result[a].error) && std::isinf(result[b].error));
  EXPECT_THAT(result.flat_directions,
              ElementsAre(ElementsAre(DoubleNear(1, 1e-9), DoubleNear(-1, 1e-9))));
  EXPECT_THAT(result.warnings,
              ElementsAre(AllOf(HasSubstr("singular"), HasSubstr("(a, b) = (1, -1)"))));
  EXPECT_NEAR(propagate(result, a + b).value, 100, 1e-8);
  EXPECT_NEAR(propagate(result, a + b).error, 10, 1e-8);
  EXPECT_TRUE(std::isinf(propagate(result, a - b).error));
}

TEST(Minimize, NamesTheFactorThatNormalisationCancels) {
  const Observable x("x", 0, 1);
  const Parameter c0("c0", 1);
  const Parameter c1("c1", 0.5);
  const Density line = polynomial(x, {c0, c1});
  const FitResult result = minimize(unbinned_nll(line, line.sample(2000, 1)));
  ASSERT_EQ(result.flat_directions.size(), 1) << result;
  EXPECT_NEAR(result.flat_directions[0][1] / result.flat_directions[0][0], c1.value() / c0.value(),
              1e-6);
  EXPECT_TRUE(std::isfinite(propagate(result, c1 / c0).error));
}

TEST(Minimize, KeepsTheErrorsOfANearlySingularHessian) {
  const Parameter a("a", 1);
  const Parameter b("b", -3);
  const FitResult result = minimize(loss_of({a, b}, [](const Value& u, const Value& v) {
    return (u * u + 2 * (1 - 0x1p-30) * u * v + v * v) / 2;
  }));
  EXPECT_THAT(result.warnings, IsEmpty());
  EXPECT_NEAR(result[a].error / 23170.475011315586, 1, 1e-6);
  EXPECT_NEAR(result[b].error / 23170.475011315586, 1, 1e-6);
}

TEST(Minimize, DoesNotEndOnASaddle) {
  const Parameter a("a", 0);
  const Parameter b("b", 1);
  const FitResult result = minimize(loss_of(
      {a, b}, [](const Value& u, const Value& v) { return (u * u - 1) * (u * u - 1) + v * v; }));
  EXPECT_TRUE(result.converged());
  EXPECT_NEAR(std::abs(a.value()), 1, 1e-9);
  EXPECT_NEAR(b.value(), 0, 1e-9);
}

TEST(Minimize, CorrectsErrorsForWeights) {
  const Observable x("x", 0, kInfinity);
  const Parameter t("t", 1, 0);
  const Parameter yield("yield", 3, 0);
  const Dataset data = Dataset(x, {0.5, 1, 2, 4, 3}).with_weights({1, 2, -0.5, 1.5, 1});
  const Loss loss = unbinned_nll(extended(exponential(x, -1.0 / t), yield), data);
  const FitResult result = minimize(loss, kTight);
  EXPECT_EQ(result.error_method, ErrorMethod::kSandwich);
  EXPECT_NEAR(result[t].value, 2.1, 1e-12);
  EXPECT_NEAR(result[t].error, 0.80833161511844877, 1e-9);
  EXPECT_NEAR(result[yield].value, 5, 1e-12);
  EXPECT_NEAR(result[yield].error, 2.9154759474226502, 1e-9);
  EXPECT_NEAR(minimize(loss, {.errors = ErrorMethod::kHesse})[t].error, 0.93914855054991167, 1e-9);
}

TEST(Minimize, AddsAConstraintToBothPartsOfTheSandwich) {
  const Observable x("x");
  const Parameter m("m", 0);
  const Dataset data = Dataset(x, {-1, 0.5, 2, 1.5}).with_weights({1, 2, 0.5, 0.5});
  const Loss loss = unbinned_nll(gaussian(x, m, 1.0), data) + gaussian_constraint(m, 0.5, 0.125);
  const FitResult result = minimize(loss, {.errors = ErrorMethod::kProfile});
  EXPECT_NEAR(result[m].value, 0.49632352941176471, 1e-13);
  EXPECT_NEAR(result[m].error, 0.1204232556128689, 1e-13);
  // The loss is a parabola, so the interval is the error.
  EXPECT_NEAR(result[m].interval->upper - result[m].value, 0.1204232556128689, 1e-9);
}

TEST(Minimize, NamesTheEventThatMakesTheLossInfinite) {
  const Observable x("x", 0, 10);
  const Parameter slope("slope", -0.15);
  const FitResult result =
      minimize(unbinned_nll(polynomial(x, {1.0, slope}), Dataset(x, {1, 2, 7.25, 3})));
  EXPECT_EQ(result.status, FitStatus::kNotFinite);
  EXPECT_THAT(result.warnings, Contains(HasSubstr("7.25")));
  EXPECT_EQ(slope.value(), -0.15);
  EXPECT_TRUE(std::isnan(result[slope].error));
}

TEST(Minimize, RetreatsFromANegativeDensity) {
  const Observable x("x", 0, 1);
  const Parameter slope("slope", -0.95);
  const Density line = polynomial(x, {1.0, slope});
  const Loss loss = unbinned_nll(line, line.sample(3000, 5));
  slope.set_value(4);
  const FitResult result = minimize(loss);
  ASSERT_TRUE(result.converged()) << result;
  EXPECT_NEAR(slope.value(), -0.95, 4 * result[slope].error);
}

TEST(Minimize, FindsAMinimumOnAKink) {
  for (const double start : {-3.0, 0.0, 0.1, 7.0}) {
    const Parameter a("a", start);
    const Parameter b("b", 1);
    const Parameter c("c", start);
    // At a = 0 the rest has its minimum at b = 2, c = 1.75, and a slope of -1 in a.
    const Loss loss = loss_of({a, b, c}, [](const Value& u, const Value& v, const Value& w) {
      return 3 * abs(u) + square(u - 1) / 2 + square(v - 2 - u) + abs(w) + square(w - 2) * 2;
    });
    const FitResult result = minimize(loss, {.errors = ErrorMethod::kProfile});
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_NEAR(a.value(), 0, 1e-7);
    EXPECT_NEAR(b.value(), 2, 1e-7);
    EXPECT_NEAR(c.value(), 1.75, 1e-7);
    EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("kink in 'a'")));
    EXPECT_NEAR(result[a].interval->upper, std::sqrt(5) - 2, 1e-6);
    EXPECT_NEAR(result[b].interval->upper, 2 + std::sqrt(0.5), 1e-6);
  }
}

TEST(Minimize, FindsTheMedianOfALaplaceDensity) {
  const Parameter centre("centre", -4);
  const Parameter scale("scale", 1, 0);
  const Loss loss = loss_of({centre, scale}, [](const Value& m, const Value& s) {
    return (abs(m - 1) + abs(m - 2) + abs(m - 4) + abs(m - 7) + abs(m - 9)) / s + 5 * log(s);
  });
  const FitResult result = minimize(loss);
  ASSERT_TRUE(result.converged()) << result;
  EXPECT_NEAR(centre.value(), 4, 1e-7);
  EXPECT_NEAR(scale.value(), 2.6, 1e-7);
  // The profile is 5 log(13 + |m - 4|) and a constant, up to the next event.
  EXPECT_NEAR(result[centre].error, 13 * std::expm1(0.1), 0.03);
  EXPECT_NEAR(result[scale].error, 2.6 / std::sqrt(5), 1e-4);
}

// Newton's first step from 4 goes to a negative square, whose root cannot be found.
TEST(Minimize, BacksOffWhereASolverInTheModelFails) {
  Parameter square("square", 4);
  const Quantity misfit = derived({square}, [](const std::vector<Value>& p) {
    const Value root = find_root([&](const Value& z) { return z * z - p[0]; }, 0 * p[0] + 1);
    return 1e4 * (root - 0.1) * (root - 0.1);
  });
  const Loss loss = custom_loss(misfit);
  const FitResult result = minimize(loss);
  ASSERT_TRUE(result.converged()) << result;
  EXPECT_NEAR(square.value(), 0.01, 1e-7);
  EXPECT_NEAR(result[square].error, 0.2 / std::sqrt(2e4), 1e-7);

  square.set_value(-1);
  EXPECT_THROW((void)loss.value(), SolverError);
  const FitResult failed = minimize(loss);
  EXPECT_EQ(failed.status, FitStatus::kNotFinite);
  EXPECT_THAT(failed.table(), HasSubstr("find_root"));
}

TEST(Minimize, ReportsALossWithNoMinimum) {
  const Parameter a("a", 0);
  const FitResult result = minimize(custom_loss(3.0 * a), {.max_evaluations = 20});
  EXPECT_EQ(result.status, FitStatus::kOutOfEvaluations);
  EXPECT_THAT(result.table(), AllOf(HasSubstr("FAILED"), HasSubstr("20 evaluations")));
  EXPECT_THROW((void)propagate(result, a), ModelError);
}

TEST(Minimize, RefusesOptionsThatMakeNoSense) {
  const Parameter a("a", 0);
  const Loss loss = custom_loss(a * a);
  EXPECT_THROW(minimize(loss, {.tolerance = 0}), ModelError);
  EXPECT_THROW(minimize(loss, {.tolerance = NAN}), ModelError);
  EXPECT_THROW(minimize(loss, {.max_evaluations = -1}), ModelError);
  EXPECT_THROW(minimize(loss, {.method = Method::kLevenbergMarquardt}), ModelError);
  EXPECT_THROW(minimize(loss, {.errors = ErrorMethod::kScatter}), ModelError);
}

TEST(Minimize, GivesALargeFitErrorsWithoutTheirCovariance) {
  constexpr std::size_t kBins = 5000;
  std::vector<double> counts(kBins);
  for (std::size_t i = 0; i < kBins; ++i) counts[i] = static_cast<double>(1 + i % 80);
  const HistFactory model;
  model.channel("all", counts).sample("flat", std::vector(kBins, 10.0)).shapefactor("f");
  const FitResult result = minimize(model.loss());
  ASSERT_TRUE(result.converged()) << result.warnings[0];
  EXPECT_EQ(result.error_method, ErrorMethod::kHesse);
  EXPECT_TRUE(result.covariance.empty());
  EXPECT_THAT(result.warnings, testing::IsEmpty());
  for (std::size_t i = 0; i < kBins; ++i) {
    EXPECT_NEAR(10 * result.parameters[i].value, counts[i], 1e-3 * std::sqrt(counts[i]));
    EXPECT_NEAR(10 * result.parameters[i].error, std::sqrt(counts[i]), 1e-3);
  }
}

TEST(Minimize, TakesFewPassesOverALargeSample) {
  const PeakModel model(200000);
  const Dataset data = model.density.sample(200000, 3);
  const Loss loss = unbinned_nll(model.density, data);
  model.move_off();
  const double start = loss.value();
  const FitResult result = minimize(loss);
  ASSERT_TRUE(result.converged()) << result;
  EXPECT_LE(result.evaluations, 4);
  EXPECT_NEAR(result.initial_nll, start, 1e-6);
  EXPECT_EQ(result.events, 200000);
  const std::vector<double> gradient = loss.gradient();
  for (std::size_t k = 0; k < gradient.size(); ++k) {
    EXPECT_NEAR(gradient[k] * result.parameters[k].error, 0, 1e-6);
  }
  EXPECT_EQ(minimize(loss).evaluations, 1);
}

TEST(Minimize, DoesNotStartAgainForAPowerThatASubsampleHardlyKnows) {
  const Observable x("x", 0, 10);
  const Parameter mean("mean", 5, 3, 7), width("width", 0.5, 0.1, 2), share("share", 0.3, 0, 1);
  const Parameter alpha("alpha", 1.5, 0.2, 5), n("n", 4, 1.1, 50);
  const Density model = mixture({crystal_ball(x, mean, width, alpha, n), uniform(x)}, {share});
  const Dataset data = model.sample(200000, 6);
  mean.set_value(4.8);
  share.set_value(0.2);
  const FitResult result = minimize(unbinned_nll(model, data));
  ASSERT_TRUE(result.converged()) << result;
  EXPECT_LE(result.evaluations, 8);
}

TEST(Minimize, FindsAPeakTooSmallForASubsample) {
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    const PeakModel model(60000);
    model.width.set_value(0.15);
    model.signal.set_value(500);
    model.background.set_value(60000);
    const Loss loss = unbinned_nll(model.density, model.density.sample_extended(seed));
    const double at_truth = loss.value();
    model.slope.set_value(-0.25);
    EXPECT_LT(minimize(loss).nll, at_truth) << seed;
  }
}

}  // namespace
}  // namespace stitch::fit::test
