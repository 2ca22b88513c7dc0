#include <gmock/gmock.h>

#include <cmath>

#include "tests/fit/inference/peak_model.h"

// Fits from poor starts, and fits with more than one minimum.

namespace stitch::fit::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

/// A peak of ten standard deviations, at its true values.
struct ClearPeak {
  Observable m{"m", 100, 160};
  Parameter mass{"mass", 125, 110, 150};
  Parameter width{"width", 2, 0.5, 10};
  Parameter slope{"slope", -0.03, -1, 1};
  Parameter signal{"signal", 200, 0, 1e5};
  Parameter background{"background", 2000, 0, 1e5};
  Density density =
      extended_mixture({gaussian(m, mass, width), exponential(m, slope)}, {signal, background});

  void start_at(double place, double spread) const {
    mass.set_value(place);
    width.set_value(spread);
    slope.set_value(-0.01);
    signal.set_value(100);
    background.set_value(5000);
  }
};

TEST(PoorStart, KeepsAPeakWhileTheYieldsAreWrong) {
  int searches = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const ClearPeak model;
    const Loss loss = unbinned_nll(model.density, model.density.sample(2200, seed));
    const double at_truth = loss.value();
    model.start_at(124, 3);
    const FitResult result = minimize(loss);
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_LT(result.nll, at_truth) << seed;
    EXPECT_NEAR(model.mass.value(), 125, 1.5) << seed;
    searches += result.evaluations > 50 ? 1 : 0;
  }
  EXPECT_LE(searches, 2) << "the first descent should find the peak";
}

TEST(PoorStart, FindsAPeakThatIsNowhereNear) {
  const ClearPeak model;
  const Dataset events = model.density.sample(2200, 1);
  const Loss unbinned = unbinned_nll(model.density, events);
  const Loss binned = binned_nll(model.density, Histogram({Axis(model.m, 60)}, events));
  for (const Loss& loss : {unbinned, binned}) {
    for (const double place : {111.0, 140.0, 149.0}) {
      model.start_at(place, 0.7);
      ASSERT_TRUE(minimize(loss).converged());
      EXPECT_NEAR(model.mass.value(), 125, 1) << place;
    }
  }
}

TEST(PoorStart, FindsThePeakOfAFormulaAndOfACurve) {
  const ClearPeak model;
  const Dataset events = model.density.sample(2200, 2);
  const Parameter height("height", 0.01, 0, 9);
  const Quantity shape = formula("exp(-0.03 * (m - 125)) + height * exp(-0.5 * ((m - mass) / 2)^2)",
                                 {model.m, height, model.mass});
  model.mass.set_value(145);
  ASSERT_TRUE(minimize(unbinned_nll(custom(shape), events)).converged());
  EXPECT_NEAR(model.mass.value(), 125, 1);

  std::vector<double> places;
  std::vector<double> heights;
  for (int m = 100; m <= 160; ++m) {
    places.push_back(m);
    heights.push_back(std::exp(-0.03 * (m - 125)) + std::exp(-0.125 * (m - 125) * (m - 125)));
  }
  model.mass.set_value(145);
  const Dataset rows({{"m", places}, {"y", heights}});
  ASSERT_TRUE(minimize(least_squares(shape, rows, Observable("y"), 0.1)).converged());
  EXPECT_NEAR(model.mass.value(), 125, 1e-6);
}

TEST(PoorStart, SeparatesEqualWidthsInFewSteps) {
  const Observable x("x", -10, 10);
  const Dataset events = mixture({gaussian(x, 0, 1), gaussian(x, 0, 2.5)}, {0.7}).sample(2000, 3);
  for (const double start : {0.5, 0.6, 0.8, 1.5, 3.0}) {
    const Parameter mean("mean", 0.3, -5, 5);
    const Parameter first("first", start, 0.1, 10);
    const Parameter second("second", start, 0.1, 10);
    const Density model =
        mixture({gaussian(x, mean, first), gaussian(x, mean, second)}, {Parameter("f", 0.5, 0, 1)});
    const FitResult result = minimize(unbinned_nll(model, events), {.max_evaluations = 60});
    ASSERT_TRUE(result.converged()) << result;
    EXPECT_NEAR(std::min(first.value(), second.value()), 1, 0.1);
    EXPECT_NEAR(std::max(first.value(), second.value()), 2.5, 0.25);
  }
}

TEST(PoorStart, SeparatesThreeEqualWidths) {
  const Observable x("x", -20, 20);
  const auto triple = [&](const Quantity& a, const Quantity& b, const Quantity& c,
                          const Quantity& f, const Quantity& g) {
    return mixture({gaussian(x, 0, a), gaussian(x, 0, b), gaussian(x, 0, c)}, {f, g});
  };
  const Density truth = triple(0.5, 1.5, 5, 0.375, 0.375);
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Dataset events = truth.sample(4000, seed);
    const auto width = [](const char* name) { return Parameter(name, 2, 0.05, 20); };
    const Density model = triple(width("a"), width("b"), width("c"), Parameter("f", 1.0 / 3, 0, 1),
                                 Parameter("g", 1.0 / 3, 0, 1));
    EXPECT_LT(minimize(unbinned_nll(model, events)).nll, unbinned_nll(truth, events).value())
        << seed;
  }
}

TEST(PoorStart, FindsAPeakThatIsATwoThousandthOfItsRange) {
  const Observable x("x", 0, 100);
  const Parameter mass("mass", 50, 0, 100);
  const Density model =
      extended_mixture({gaussian(x, mass, 0.05), uniform(x)},
                       {Parameter("n", 30, 0, 1e4), Parameter("b", 2000, 0, 1e5)});
  for (const double place : {13.7, 61.05, 88.3}) {
    const Dataset events = mixture({gaussian(x, place, 0.05), uniform(x)}, {0.025}).sample(2000, 1);
    mass.set_value(50);
    ASSERT_TRUE(minimize(unbinned_nll(model, events)).converged());
    EXPECT_NEAR(mass.value(), place, 0.05);
  }
}

TEST(PoorStart, FindsAPeakWhileAPolynomialHasBentAroundAWrongOne) {
  const Observable x("x", 100, 160);
  const Density truth = mixture({gaussian(x, 125, 1.5), exponential(x, -1.0 / 30)}, {0.09});
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    const Parameter mass("mass", 149, 100, 160);
    const Density model = extended_mixture(
        {gaussian(x, mass, Parameter("width", 3, 0.1, 20)),
         chebyshev(x, {Parameter("c1", 0), Parameter("c2", 0), Parameter("c3", 0)})},
        {Parameter("n", 100, 0, 1e5), Parameter("b", 1000)});
    ASSERT_TRUE(minimize(unbinned_nll(model, truth.sample(4700, seed))).converged());
    EXPECT_NEAR(mass.value(), 125, 0.6) << seed;
  }
}

TEST(PoorStart, LeavesAMaximumThatHasNoCurvature) {
  const Parameter g("g", 0, -5, 5);
  ASSERT_TRUE(minimize(poisson_constraint(10 + 5 * g * g * g * g, 60)).converged());
  EXPECT_NEAR(std::pow(g.value(), 4), 10, 1e-5);
}

TEST(Evaluations, AreNeverMoreThanAllowed) {
  const ClearPeak model;
  model.signal.set_value(0);
  const Loss loss = unbinned_nll(model.density, model.density.sample(500, 4));
  for (const Method method : {Method::kNewton, Method::kLbfgs}) {
    for (int allowed = 1; allowed < 200; allowed += 7) {
      model.start_at(124, 3);
      const FitResult result = minimize(loss, {.method = method, .max_evaluations = allowed});
      EXPECT_LE(result.evaluations, allowed);
    }
  }
  model.start_at(124, 3);
  EXPECT_THAT(minimize(loss, {.max_evaluations = 60}).warnings, Contains(HasSubstr("cut short")));
}

// The wells are at the roots of 20 a (a^2 - 1) + 1.
TEST(Starts, FindTheLowerWellAndDependOnTheSeedAlone) {
  const Parameter a("a", 1);
  const Loss loss = loss_of({a}, [](const Value& v) { return 5 * square(v * v - 1) + v; });
  EXPECT_NEAR(minimize(loss)[a].value, 0.973994353, 1e-7);
  const auto fit_with = [&](std::uint64_t seed) {
    a.set_value(1);
    return minimize(loss, {.starts = 12, .start_seed = seed});
  };
  const FitResult result = fit_with(1);
  EXPECT_NEAR(result[a].value, -1.024120300, 1e-7);
  EXPECT_EQ(result.initial_nll, 1);
  EXPECT_EQ(fit_with(1).to_json(), result.to_json());
  EXPECT_NE(fit_with(2).to_json(), result.to_json());
  EXPECT_THAT([&] { minimize(loss, {.starts = 0}); },
              ThrowsMessage<ModelError>(HasSubstr("starts")));
}

TEST(Starts, RescueAStartOutsideTheDomain) {
  const Parameter a("a", -1, -5, 9);
  const Loss loss = loss_of({a}, [](const Value& v) { return v - 3 * log(v); });
  EXPECT_EQ(minimize(loss).status, FitStatus::kNotFinite);
  EXPECT_NEAR(minimize(loss, {.starts = 10})[a].value, 3, 1e-6);
}

// Both variations raise the yield, so the loss has a minimum on each side of 0. A grid finds both.
TEST(OneSidedSystematic, HasItsLowerMinimumFoundFromEitherSide) {
  for (const Interpolation kind : {Interpolation::kSmoothLinear, Interpolation::kLinear}) {
    const HistFactory model;
    const HistFactory::Channel channel = model.channel("c", {130, 100});
    channel.sample("background", {100, 100}).histosys("a", {115, 104}, {125, 101}, kind);
    const Parameter a = model.parameter("a");
    const Loss loss = model.loss();
    double lowest = kInfinity;
    for (int i = -3000; i <= 3000; ++i) {
      a.set_value(i / 1000.0);
      lowest = std::min(lowest, loss.value());
    }
    for (const double start : {-1.5, 0.0, 1.5}) {
      a.set_value(start);
      EXPECT_NEAR(minimize(loss).nll, lowest, 1e-5) << start;
    }
  }
}

HistFactory with_a_control_region_that_needs_30() {
  HistFactory model;
  const HistFactory::Channel region = model.channel("region", {30});
  region.sample("signal", {10}).normfactor("mu");
  region.sample("background", {1}).normfactor("k");
  model.channel("control", {300}).sample("background", {10}).normfactor("k");
  return model;
}

TEST(DefaultLimit, FakesNoDiscovery) {
  const HistFactory model = with_a_control_region_that_needs_30();
  EXPECT_NEAR(significance(model.loss(), model.parameter("mu")).observed, 0, 0.01);
}

TEST(DefaultLimit, GivesWayToAFitButAWrittenOneDoesNot) {
  const HistFactory model = with_a_control_region_that_needs_30();
  const Parameter k = model.parameter("k");
  model.parameter("mu").fix(0);
  FitResult result = minimize(model.loss());
  EXPECT_NEAR(k.value(), 30, 1e-6);
  EXPECT_NEAR(result[k].error, std::sqrt(330.0) / 11, 1e-4);
  EXPECT_THAT(result.warnings, IsEmpty());

  k.set_value(1);
  k.set_limits(0, 10);
  result = minimize(model.loss());
  EXPECT_TRUE(result[k].at_limit);
  EXPECT_THROW(k.set_value(11), ModelError);
}

// The interval's end solves 9.9 - 9.9 log(9.9) + 1/2 = k - 9.9 log(k).
TEST(DefaultLimit, CutsNoInterval) {
  const HistFactory model;
  model.channel("c", {9.9}).sample("s", {1}).normfactor("k");
  const double end = minimize(model.loss(), {.errors = ErrorMethod::kProfile})["k"].interval->upper;
  EXPECT_NEAR(end - 9.9 - 9.9 * std::log(end / 9.9), 0.5, 1e-6);
}

TEST(Weights, OfAnyScaleGiveTheSameFit) {
  const Observable x("x", 0, kInfinity);
  for (const double k : {0x1p-30, 1.0, 0x1p40}) {
    const Parameter t("t", 1, 1e-3);
    const Parameter n("n", 3 * k, 0);
    const Dataset events = Dataset(x, {0.5, 1, 4, 3}).with_weights({k, 2 * k, 0.5 * k, 1.5 * k});
    ASSERT_TRUE(minimize(unbinned_nll(extended(exponential(x, -1.0 / t), n), events)).converged());
    EXPECT_NEAR(t.value(), 1.8, 1e-6);
    EXPECT_NEAR(n.value() / k, 5, 1e-6);
  }
}

TEST(Weights, HiddenInACustomLossGetNoSandwichErrors) {
  const Parameter m("m", 0.1);
  EXPECT_THAT([&] { minimize(custom_loss(m * m), {.errors = ErrorMethod::kSandwich}); },
              ThrowsMessage<ModelError>(HasSubstr("custom_loss")));
}

}  // namespace
}  // namespace stitch::fit::test
