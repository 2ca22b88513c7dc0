#include <gmock/gmock.h>
#include <stitch/fit.h>

#include <cmath>

namespace stitch::fit {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

double yield_at(double alpha, Interpolation interpolation, bool is_norm) {
  const HistFactory model;
  const HistFactory::Sample sample = model.channel("c", {10}).sample("s", {10});
  is_norm ? sample.normsys("alpha", 0.7, 1.2, interpolation)
          : sample.histosys("alpha", {7}, {12}, interpolation);
  model.parameter("alpha").set_value(alpha);
  return channel_yields(model.loss())[0].samples[0].expected[0];
}

TEST(HistFactory, InterpolatesAsRootDoes) {
  // From ROOT's flexibleInterpSingle, at -1.5, -0.4, 0.6 and 2.
  const std::vector<std::pair<Interpolation, std::array<double, 4>>> expected{
      {Interpolation::kLinear, {5.5, 8.8, 11.2, 14}},
      {Interpolation::kExponential, {5.85662018573853, 8.67040164381123, 11.1560062172983, 14.4}},
      {Interpolation::kQuadratic, {5.25, 8.92, 11.32, 13.5}},
      {Interpolation::kSmoothLinear, {5.5, 8.865232, 11.234752, 14}},
      {Interpolation::kSmoothExponential,
       {5.85662018573853, 8.79221019686758, 11.2122414901387, 14.4}},
      {Interpolation::kSmoothLinearFactor, {5.5, 8.865232, 11.234752, 14}},
  };
  for (const auto& [interpolation, yields] : expected) {
    for (const bool is_norm : {false, true}) {
      const std::array alphas{-1.5, -0.4, 0.6, 2.0};
      for (std::size_t i = 0; i < alphas.size(); ++i) {
        EXPECT_NEAR(yield_at(alphas[i], interpolation, is_norm), yields[i], 1e-12)
            << static_cast<int>(interpolation) << " at " << alphas[i];
      }
    }
  }
}

TEST(HistFactory, FollowsANormsysWhosePolynomialTurnsNegative) {
  const HistFactory model;
  model.channel("c", {10}).sample("s", {1}).normsys("alpha", 0.001, 30);
  model.parameter("alpha").set_value(-0.3);
  // From ROOT, likewise.
  EXPECT_NEAR(channel_yields(model.loss())[0].samples[0].expected[0], -0.0132108748609325, 1e-12);
}

Loss three_bins(std::vector<double> observed, double mu) {
  const HistFactory model;
  model.channel("region", std::move(observed)).sample("s", {3, 0, 2}).normfactor("mu");
  model.parameter("mu").set_value(mu);
  return model.loss();
}

TEST(HistFactory, TakesEmptyBinsThatExpectNothing) {
  const Loss loss = three_bins({4, 0, 0}, 1.5);
  EXPECT_NEAR(loss.value() - std::lgamma(5), 1.4836904128949037, 1e-12);
  EXPECT_THAT(loss.gradient(), ElementsAre(DoubleNear(2.3333333333333333, 1e-12)));
  EXPECT_THAT(loss.hessian(), ElementsAre(DoubleNear(1.7777777777777778, 1e-12)));
}

TEST(HistFactory, HasDerivativesWhereNothingIsExpectedOrObserved) {
  const Loss loss = three_bins({0, 0, 0}, 0);
  EXPECT_EQ(loss.value(), 0);
  EXPECT_THAT(loss.gradient(), ElementsAre(5));
  EXPECT_THAT(loss.hessian(), ElementsAre(0));
}

TEST(HistFactory, GainsNextToNothingFromANegativeExpectationInAnEmptyBin) {
  const HistFactory model;
  model.channel("c", {0}).sample("s", {1}).histosys("alpha", {-9}, {11});
  const Parameter alpha = model.parameter("alpha");
  // The bin expects 1 + 10 alpha. Its constraint alone should cost anything below -0.1.
  alpha.set_value(-0.1);
  const double at_zero = model.loss().value();
  alpha.set_value(-3);
  EXPECT_NEAR(model.loss().value() - at_zero, (9 - 0.01) / 2, 1.1e-3);
  for (const double start : {-3.0, 0.0, 2.0}) {
    alpha.set_value(start);
    EXPECT_TRUE(minimize(model.loss()).converged());
    EXPECT_NEAR(alpha.value(), -0.1, 3e-4);
  }
}

// The slope is zero on the limit, so the search does not run into it.
TEST(HistFactory, ReportsAParameterAtItsLimitWithExactlyThatValue) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {50, 60});
  channel.sample("signal", {5, 10}).normfactor("mu");
  channel.sample("background", {50, 60}).shapesys("g", {5, 12});
  const Parameter mu = model.parameter("mu");
  for (const double start : {0.5, 1.0, 2.0, 3.0}) {
    mu.set_value(start);
    const FitResult result = minimize(model.loss(), {.tolerance = 1e-16});
    EXPECT_TRUE(result[mu].at_limit);
    EXPECT_EQ(result[mu].value, 0);
    EXPECT_EQ(mu.value(), 0);
  }
}

TEST(HistFactory, NamesTheBinThatMakesTheLossInfinite) {
  const Loss loss = three_bins({4, 1, 0}, 1);
  EXPECT_EQ(loss.value(), kInfinity);
  const FitResult result = minimize(loss);
  EXPECT_FALSE(result.converged());
  EXPECT_THAT(result.warnings, testing::Contains(HasSubstr("bin 2 of 3 in channel 'region'")));
}

TEST(HistFactory, StaysPreciseAtHugeCounts) {
  const HistFactory model;
  model.channel("c", {1e14, 2e14}).sample("s", {1e14, 2e14}).normfactor("mu");
  const Loss loss = model.loss();
  const double least = loss.value();
  model.parameter("mu").set_value(1 + 1e-7);
  EXPECT_NEAR(loss.value() - least, 1.5, 1e-6);
}

TEST(HistFactory, FixesBinsWithoutAnErrorOrAYield) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {5, 5, 5});
  channel.sample("a", {4, 0, 2}).shapesys("g", {1, 1, 0}).staterror("s", {0, 0, 0});
  channel.sample("b", {1, 3, 2}).staterror("s", {0, 1, 0});
  std::vector<std::string> free;
  for (const Parameter& parameter : model.loss().parameters()) {
    if (!parameter.is_fixed()) free.push_back(parameter.name());
  }
  EXPECT_THAT(free, ElementsAre("g[0]", "s[1]"));
}

TEST(HistFactory, SharesAParameterWithOtherLossesAndThroughFunctions) {
  const Parameter coupling("coupling", 1, 0, 5);
  const HistFactory model;
  model.channel("c", {36}).sample("s", {4}).scaled_by(coupling * coupling);
  const FitResult alone = minimize(model.loss());
  EXPECT_NEAR(alone[coupling].value, 3, 1e-5);
  EXPECT_NEAR(alone[coupling].error, 0.25, 1e-5);

  const HistFactory plain;
  plain.channel("c", {36}).sample("s", {12}).scaled_by(coupling);
  const FitResult joined = minimize(plain.loss() + gaussian_constraint(coupling, 3, 0.5));
  EXPECT_NEAR(joined[coupling].error, 0.5 / std::sqrt(2), 1e-5);
}

TEST(HistFactory, ToysFluctuateCountsAndConstraints) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {0, 0});
  channel.sample("s", {400, 40}).normfactor("mu");
  channel.sample("b", {900, 1000}).normsys("n", 0.95, 1.05).shapesys("g", {30, 40}).lumi(0.02);
  const ToyStudy study = run_toys(model.loss(), {.count = 600, .seed = 3});
  EXPECT_EQ(study.converged_count(), 600);
  for (const std::string& name : study.names) {
    EXPECT_NEAR(study.pulls(name).mean, 0, 0.17) << name;
    EXPECT_NEAR(study.pulls(name).width, 1, 0.12) << name;
  }
}

TEST(HistFactory, RefusesWhatDoesNotFitAndStaysUsable) {
  const HistFactory model;
  const HistFactory::Channel channel = model.channel("c", {5, 6});
  const HistFactory::Sample sample = channel.sample("s", {4, 5}).shapesys("g", {1, 1}).lumi(0.1);
  const double before = model.loss().value();
  const auto refuses = [](const auto& call, const std::string& text) {
    EXPECT_THAT(call, ThrowsMessage<ModelError>(HasSubstr(text)));
  };
  refuses([&] { model.channel("c", {1}); }, "already a channel");
  refuses([&] { model.channel("d", {-1}); }, "not negative");
  refuses([&] { channel.sample("t", {1}); }, "has 1 yields, but the channel 'c' has 2 bins");
  refuses([&] { channel.sample("t", {1, NAN}); }, "not finite");
  refuses([&] { sample.normsys("n", 0, 2); }, "must be positive");
  refuses([&] { sample.histosys("n", {1}, {1, 2}); }, "has 2 bins");
  refuses([&] { sample.normfactor("g"); }, "both a shapesys and a normfactor");
  refuses([&] { sample.normfactor("g[1]"); }, "two modifiers have a parameter named 'g[1]'");
  refuses([&] { sample.shapesys("g", {1, 1}); }, "used twice");
  refuses([&] { sample.staterror("e", {1, -1}); }, "not negative");
  refuses([&] { sample.lumi(0.2); }, "in another sample");
  refuses([&] { sample.scaled_by(Observable("x")); }, "observable 'x'");
  refuses([&] { std::ignore = model.parameter("g"); }, "'g[0]'");
  EXPECT_EQ(model.loss().value(), before);
  EXPECT_EQ(model.loss().parameters().size(), 3);
}

}  // namespace
}  // namespace stitch::fit
