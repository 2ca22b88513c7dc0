#include <cmath>
#include <map>

#include "fit/src/likelihood/evaluator.h"
#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using testing::HasSubstr;

Density own_gaussian(const Observable& x, const Quantity& mean, const Quantity& width) {
  return custom({x, mean, width}, [](const Value& t, const Value& m, const Value& w) {
    return exp(-0.5 * square((t - m) / w));
  });
}

TEST(NumericIntegral, FindsANarrowPeakAtAParameter) {
  for (const Observable& x : {Observable("x", 0, 10000), Observable("x")}) {
    EXPECT_NEAR(own_gaussian(x, Parameter("m", 5279.3), 0.3).pdf(5279),
                normal_density(5279, 5279.3, 0.3), 1e-9);
  }
}

TEST(NumericIntegral, IsRefinedWhenTheParametersHaveMoved) {
  const Observable x("x", 0, 10);
  const Loss loss =
      unbinned_nll(own_gaussian(x, Parameter("m", 2), Parameter("w", 2)), Dataset(x, {7}));
  Evaluator evaluator(loss);
  const std::vector<double> narrow = {7, 0.003};
  const double exact = -std::log(normal_density(7, 7, 0.003));
  const double coarse = evaluator.evaluate(narrow);
  EXPECT_GT(std::abs(coarse - exact), 1e-3);
  EXPECT_FALSE(evaluator.refine(evaluator.current_values()));

  EXPECT_TRUE(evaluator.refine(narrow));
  EXPECT_NEAR(evaluator.evaluate(narrow), exact, 1e-10);
  EXPECT_FALSE(evaluator.refine(narrow));
  EXPECT_TRUE(evaluator.integrals().shortfalls(Meshes::kSmallError).empty());

  evaluator.set_data(evaluator.observed());
  EXPECT_EQ(evaluator.evaluate(narrow), coarse);
}

TEST(NumericIntegral, GivesTheFitOfTheClosedForm) {
  const Observable x("x", 0, 10);
  const Dataset data = gaussian(x, 6, 0.02).sample(500, 1);
  const auto fit = [&](const auto& make) {
    return minimize(
        unbinned_nll(make(x, Parameter("m", 5.5, 0, 10), Parameter("w", 1, 0.001, 5)), data));
  };
  const FitResult numeric = fit(own_gaussian);
  const FitResult exact = fit(gaussian);
  ASSERT_TRUE(numeric.converged());
  EXPECT_NEAR(numeric["w"].value, exact["w"].value, 1e-3 * exact["w"].error);
  EXPECT_NEAR(numeric["w"].error, exact["w"].error, 1e-4 * exact["w"].error);
}

TEST(NumericIntegral, HandlesAStepAndASingularEnd) {
  const Observable x("x", 0, 1);
  EXPECT_NEAR(custom(formula("x > 0.3123 ? 2 : 1", {x})).pdf(0.1), 1 / (2 - 0.3123), 1e-9);
  EXPECT_NEAR(custom(formula("1 / sqrt(x)", {x})).pdf(0.25), 1, 1e-9);
}

TEST(NumericIntegral, SaysWhenItIsShortOfAccuracy) {
  const Observable x("x", 0, 1);
  const Density density = custom(formula("1.5 + sin(1e7 * x^2)", {x})).named("ripple");
  Evaluator evaluator(unbinned_nll(density, Dataset(x, {0.5})));
  evaluator.refine({});
  EXPECT_THAT(evaluator.integrals().shortfalls(Meshes::kSmallError),
              testing::ElementsAre(HasSubstr("normalisation of 'ripple'")));
}

TEST(NumericIntegral, IsNearlyExactForASmoothShapeOfFourObservables) {
  const Observable x("x", 0, 1), y("y", 0, 2), z("z", -1, 1), t("t", 0, 1);
  const Parameter a("a", 3);
  const Density density = custom(1 + a * x * y * z * z * t);
  // The volume is 4, and the product's mean is 1/12.
  const Loss loss = unbinned_nll(density, Dataset({{x, {1}}, {y, {1}}, {z, {1}}, {t, {1}}}));
  EXPECT_NEAR(loss.value(), -std::log(4.0 / 5), 1e-12);
  EXPECT_NEAR(loss.gradient()[0], 1.0 / 15 - 1.0 / 4, 1e-12);
  expect_counts(Histogram({Axis(x, 2)}, density.sample(20000, 1)).counts(), {9000, 11000});
}

TEST(NumericIntegral, IsNearlyExactWhereSteepEndsCancelOverAnAngle) {
  const Observable x("x", -1, 1), y("y", -1, 1), phi("phi", -M_PI, M_PI);
  const Density density =
      custom(formula("1 + 0.3 * x * sqrt((1 - x^2) * (1 - y^2)) * cos(phi)", {x, y, phi}));
  EXPECT_NEAR(density.pdf(Dataset({{x, {0.0}}, {y, {0.0}}, {phi, {0.0}}}))[0] * 8 * M_PI, 1, 1e-12);
}

TEST(NumericIntegral, FindsAStepAndANarrowPeakInThreeObservables) {
  const Observable x("x", 0, 1), y("y", 0, 1), z("z", 0, 1);
  const Dataset corner({{x, {0.0}}, {y, {0.0}}, {z, {0.0}}});
  const auto integral = [&](const char* shape) {
    return 1 / custom(formula(shape, {x, y, z})).pdf(corner)[0];
  };
  EXPECT_NEAR(integral("(x > 0.3123 ? 2 : 1) + y * z"), 2 - 0.3123 + 0.25, 1e-4);
  // No Gauss node of order 6 or 8 is within nine widths of the peak.
  EXPECT_NEAR(integral("1 + x * z + 10 * exp(-((y - 0.375) / 0.002)^2)"),
              1.25 + 0.02 * std::sqrt(M_PI), 1e-4);
}

// Each lies between the nodes of the first Gauss products.
TEST(NumericIntegral, FindsThinSlabsRodsAndBoxesInThreeObservables) {
  const Observable x("x", 0, 1), y("y", 0, 1), z("z", 0, 1);
  const Dataset corner({{x, {1.0}}, {y, {1.0}}, {z, {1.0}}});
  const std::map<std::string, double> parts = {
      {"abs(x - 0.375) < 0.0002", 0.0004},
      {"x < 0.0002", 0.0002},
      {"abs(y - 0.375) < 0.01 && z < 0.1", 0.002},
      {"abs(x - 0.37) < 0.012 && abs(y - 0.62) < 0.012", 0.000576},
      {"abs(x - 0.375) < 0.02 && abs(y - 0.625) < 0.02 && z > 0.4 && z < 0.6", 0.00032}};
  for (const auto& [condition, volume] : parts) {
    const Density density = custom(formula("(" + condition + ") ? 3 : 1", {x, y, z}));
    EXPECT_NEAR(1 / density.pdf(corner)[0], 1 + 2 * volume, 1e-4) << condition;
  }
}

TEST(NumericIntegral, StaysAccurateWhereParametersCutThreeAxesUnevenly) {
  const Observable x("x", 0, 10), y("y", 0, 1), z("z", 0, 1);
  const Density density = custom(1 + Parameter("a", 0.6) * x * y + Parameter("b", 0.2) * x * z);
  const Dataset origin({{x, {0.0}}, {y, {0.0}}, {z, {0.0}}});
  EXPECT_NEAR(density.pdf(origin)[0], 1.0 / 30, 1e-5 / 30);
  Evaluator evaluator(unbinned_nll(density, origin));
  EXPECT_TRUE(evaluator.integrals().shortfalls(Meshes::kSmallError).empty());
}

TEST(Landau, HasItsKnownValuesAndSamples) {
  const Observable x("x");
  const Density density = landau(x, Parameter("location", 0), Parameter("width", 1));
  // From Landau's integral, with 40 digits.
  const std::vector<double> expected = {
      3.3899538635808424e-9, 0.043985478379363887,   0.18065563382020033,   0.17869645820433056,
      0.074247654599601392,  0.00044964946787223782, 1.0000257859166497e-12};
  const std::vector<double> values = density.pdf(Dataset(x, {-4, -2, -0.22278, 0.01, 3, 50, 1e6}));
  for (std::size_t i = 0; i < values.size(); ++i)
    EXPECT_NEAR(values[i] / expected[i], 1, 1e-9) << i;
  EXPECT_NEAR(density.probability(x, {}), 1, 1e-9);
  EXPECT_NEAR(landau(x, 2, 3).pdf(11), expected[4] / 3, 1e-10);
  expect_consistent_derivatives(unbinned_nll(density, density.sample(12, 1)));

  x.set_range(-2, 10);
  const Axis axis(x, 12);
  std::vector<double> counts;
  counts.reserve(axis.bin_count());
  for (std::size_t bin = 0; bin < axis.bin_count(); ++bin) {
    counts.push_back(20000 * density.probability(x, {axis.edges()[bin], axis.edges()[bin + 1]}));
  }
  expect_counts(Histogram({axis}, density.sample(20000, 1)).counts(), counts);
  expect_consistent_derivatives(unbinned_nll(density, density.sample(12, 1)));
}

TEST(Poisson, IsNormalisedByItsSum) {
  const Observable k("k");
  const Density density = poisson(k, Parameter("mean", 3.5));
  for (const Range range : {Range{0, kInfinity}, {1, 6}, {2, kInfinity}, {5, kInfinity}}) {
    k.set_range(range.lower, range.upper);
    std::vector<double> terms;
    double total = 0;
    for (int i = 0; i < 60; ++i) {
      terms.push_back(k.contains(i) ? std::pow(3.5, i) / std::tgamma(i + 1) : 0);
      total += terms.back();
    }
    EXPECT_NEAR(density.pdf(5), terms[5] / total, 1e-13);
    EXPECT_NEAR(density.probability(k, {}), 1, 1e-12);
    for (double& term : terms) term *= 20000 / total;
    expect_counts(
        Histogram({Axis(Observable("k", -0.5, 59.5), 60)}, density.sample(20000, 1)).counts(),
        terms);
    expect_consistent_derivatives(unbinned_nll(density, density.sample(12, 1)));
  }
}

TEST(NumericIntegral, MeetsALineThatNoParameterPointsTo) {
  const Observable x("x", 0, 3000);
  for (int i = 0; i < 40; ++i) {
    const double place = 200 + 61.3 * i;
    const Density model = custom({x}, [place](const Value& at) {
      return 1.0 / 3000 + exp(-2 * square(at - place)) * std::sqrt(2 / std::numbers::pi);
    });
    EXPECT_NEAR(model.pdf(1.0) * 6000, 1, 1e-8) << place;
  }
}

}  // namespace
}  // namespace stitch::fit::checks
