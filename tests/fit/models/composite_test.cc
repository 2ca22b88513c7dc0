#include <cmath>

#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

/// Densities of x and y on the unit square.
class TwoObservables : public testing::Test {
 protected:
  using Function2 = std::function<double(double, double)>;

  static double over(const Function2& f, Range in_x, Range in_y) {
    const auto simpson = [](const Function& g, Range r) {
      double total = g(r.lower) + g(r.upper);
      for (int i = 1; i < 128; ++i)
        total += (i % 2 == 1 ? 4 : 2) * g(std::lerp(r.lower, r.upper, i / 128.0));
      return total * (r.upper - r.lower) / 384;
    };
    return simpson([&](double x) { return simpson([&](double y) { return f(x, y); }, in_y); },
                   in_x);
  }

  /// Checks values, projection, samples, bins and derivatives against the shape.
  void expect_shape(const Density& density, const Function2& shape) {
    const double total = over(shape, {0, 1}, {0, 1});
    EXPECT_NEAR(density.pdf(Dataset({{x_, {0.3}}, {y_, {0.8}}}))[0], shape(0.3, 0.8) / total, 1e-6);
    EXPECT_NEAR(density.projection(x_, {0.3})[0],
                integral([&](double y) { return shape(0.3, y); }, {0, 1}) / total, 1e-6);
    EXPECT_NEAR(density.probability(y_, {0.2, 0.5}), over(shape, {0, 1}, {0.2, 0.5}) / total, 1e-6);

    const Histogram counts({Axis(y_, 3), Axis(x_, 4)}, density.sample(30000, 2));
    std::vector<double> expected;
    double nll = 0;
    for (int row = 0; row < 3; ++row) {
      for (int column = 0; column < 4; ++column) {
        const double share =
            over(shape, {column / 4.0, (column + 1) / 4.0}, {row / 3.0, (row + 1) / 3.0}) / total;
        nll += 100 * share - counts.counts()[expected.size()] * std::log(100 * share);
        expected.push_back(30000 * share);
      }
    }
    expect_counts(counts.counts(), expected);
    EXPECT_NEAR(binned_nll(extended(density, 100), counts).value(), nll, 30000 * 1e-6);
    expect_consistent_derivatives(unbinned_nll(density, density.sample(10, 3)));
  }

  static double bell(double x, double mean, double width) {
    const double scale = std::sqrt(2.0) * width;
    return 2 * normal_density(x, mean, width) /
           (std::erf((1 - mean) / scale) + std::erf(mean / scale));
  }

  Observable x_{"x", 0, 1};
  Observable y_{"y", 0, 1};
  Parameter a_{"a", 0.4};
  Parameter b_{"b", 0.3};
};

TEST_F(TwoObservables, Product) {
  expect_shape(product({gaussian(x_, a_, 0.2), exponential(y_, b_)}),
               [](double x, double y) { return bell(x, 0.4, 0.2) * std::exp(0.3 * y); });
}

TEST_F(TwoObservables, ProductWithACondition) {
  expect_shape(product({gaussian(x_, a_ * y_, 0.2 + b_ * y_), polynomial(y_, {1, 1})}),
               [](double x, double y) { return bell(x, 0.4 * y, 0.2 + 0.3 * y) * (1 + y); });
}

TEST_F(TwoObservables, JointNormalisesTheShapesAsAWhole) {
  expect_shape(joint({gaussian(x_, a_ * y_, 0.2 + b_ * y_), polynomial(y_, {1, 1})}),
               [](double x, double y) {
                 return std::exp(-0.5 * std::pow((x - 0.4 * y) / (0.2 + 0.3 * y), 2)) * (1 + y);
               });
}

TEST_F(TwoObservables, JointKeepsAConditionACondition) {
  const Density density = joint({gaussian(x_, a_, b_ * y_), polynomial(x_, {1, 2})});
  ASSERT_EQ(density.conditions().size(), 1);
  for (const double y : {0.2, 0.9}) {
    const auto shape = [y](double x) { return bell(x, 0.4, 0.3 * y) * (1 + 2 * x); };
    EXPECT_NEAR(density.pdf(Dataset({{x_, {0.3}}, {y_, {y}}}))[0],
                shape(0.3) / integral(shape, {0, 1}), 1e-8);
  }
}

TEST_F(TwoObservables, Custom) {
  expect_shape(custom(formula("exp(-a * x * y) + b * x", {x_, y_, a_, b_})),
               [](double x, double y) { return std::exp(-0.4 * x * y) + 0.3 * x; });
}

TEST_F(TwoObservables, CustomWithACondition) {
  expect_shape(product({uniform(y_), custom(1 + a_ * x_ * y_, {y_})}),
               [](double x, double y) { return (1 + 0.4 * x * y) / (1 + 0.2 * y); });
}

TEST_F(TwoObservables, MixtureIsUniformInWhatAComponentLacks) {
  expect_shape(
      mixture({gaussian(x_, a_, 0.2), gaussian(y_, 0.7, 0.3)}, {b_}),
      [](double x, double y) { return 0.3 * bell(x, 0.4, 0.2) + 0.7 * bell(y, 0.7, 0.3); });
}

TEST_F(TwoObservables, MixtureWithANegativeYield) {
  expect_shape(extended_mixture({gaussian(x_, a_, 0.2), uniform(y_)}, {-b_, 1}),
               [](double x, double /*y*/) { return 1 - 0.3 * bell(x, 0.4, 0.2); });
}

TEST_F(TwoObservables, MixtureWhoseFractionIsACondition) {
  expect_shape(product({mixture({gaussian(x_, a_, 0.2), uniform(x_)}, {b_ * y_}), uniform(y_)}),
               [](double x, double y) { return 0.3 * y * bell(x, 0.4, 0.2) + 1 - 0.3 * y; });
}

TEST_F(TwoObservables, Template) {
  const Histogram bins({{"y", {0, 0.25, 1}}, Axis(x_, 2)}, {1, 2, 3, 4});
  const Density density = histogram_template({x_, y_}, bins);
  EXPECT_THAT(density.pdf(Dataset({{x_, {0.5, 0.1, 1}}, {y_, {0.1, 0.25, 1}}})),
              Pointwise(DoubleNear(1e-14), {0.2 / 0.125, 0.3 / 0.375, 0.4 / 0.375}));
  expect_counts(Histogram(bins.axes(), density.sample(10000, 1)).counts(),
                {1000, 2000, 3000, 4000});
  EXPECT_NEAR(density.probability(x_, {0, 0.5}), 0.4, 1e-12);
}

TEST(Conditions, AreAveragedInAProjectionAndKeptInASample) {
  const Observable x("x");
  const Observable error("error", 0.1, 2);
  const Density density = gaussian(x, 1, error);
  EXPECT_EQ(density.conditions().at(0).name(), "error");
  const Dataset given = Dataset(error, {0.5, 1}).with_weights({1, 3});
  EXPECT_NEAR(density.projection(x, {0.2}, given)[0],
              0.25 * normal_density(0.2, 1, 0.5) + 0.75 * normal_density(0.2, 1, 1), 1e-14);

  const Dataset events = density.sample(uniform(error).sample(20000, 1), 2);
  std::vector<double> pulls;
  pulls.reserve(events.size());
  for (std::size_t i = 0; i < events.size(); ++i) {
    pulls.push_back((events.column("x")[i] - 1) / events.column("error")[i]);
  }
  expect_counts(Histogram({{"x", {-3, -2, -1, 0, 1, 2, 3}}}, Dataset(x, pulls)).counts(),
                {428.0, 2718.1, 6826.9, 6826.9, 2718.1, 428.0});
  EXPECT_THAT([&] { return density.sample(5, 1); }, Refuses<ModelError>("condition 'error'"));
}

TEST(Conditions, MayMoveANarrowPeakAcrossTheRange) {
  const Observable x("x", 0, 10);
  const Observable y("y", 1, 9);
  const Dataset events = gaussian(x, y, 0.05).sample(uniform(y).sample(3000, 1), 2);
  double squares = 0;
  for (std::size_t i = 0; i < events.size(); ++i) {
    squares += std::pow((events.column("x")[i] - events.column("y")[i]) / 0.05, 2);
  }
  EXPECT_NEAR(squares, 3000, 5 * std::sqrt(6000));
}

TEST(Mixture, ListsItsComponentsAndTheirCounts) {
  const Observable x("x", 0, 1);
  const Density peak = gaussian(x, 0.5, 0.1).named("peak");
  const Density by_fraction = mixture({peak, uniform(x)}, {0.25});
  EXPECT_EQ(by_fraction.components().at(0).name(), "peak");
  EXPECT_THAT(by_fraction.coefficients(), ElementsAre(0.25, 0.75));
  EXPECT_THAT(extended(by_fraction, 8).coefficients(), ElementsAre(2, 6));
  EXPECT_THAT(extended(peak, 8).coefficients(), ElementsAre(8));

  const Density sum = extended_mixture({extended(peak, 2), extended(uniform(x), 6)});
  EXPECT_EQ(sum.expected_count(), 8);
  EXPECT_NEAR(sum.pdf(0.4), by_fraction.pdf(0.4), 1e-14);
  EXPECT_EQ(product({sum, uniform(Observable("y", 0, 1))}).expected_count(), 8);
}

TEST(Composites, RefusePartsThatDoNotFit) {
  const Observable x("x", 0, 1);
  const Observable y("y");
  const Density flat = uniform(x);
  EXPECT_THAT([&] { return mixture({flat, flat}, {1, 2}); },
              Refuses<ModelError>("extended_mixture"));
  EXPECT_THAT([&] { return mixture({}, {}); }, Refuses<ModelError>("no components"));
  EXPECT_THAT([&] { return mixture({flat, flat}, {x}); }, Refuses<ModelError>("observable 'x'"));
  EXPECT_THAT([&] { return mixture({flat, gaussian(y, 0, 1)}, {0.5}); },
              Refuses<ModelError>("of 'y'"));
  EXPECT_THAT([&] { return extended_mixture({flat}); }, Refuses<ModelError>("not extended"));
  EXPECT_THAT([&] { return product({flat, flat}); }, Refuses<ModelError>("use joint"));
  EXPECT_THAT([&] { return product({gaussian(x, y, 1), gaussian(y, x, 1)}); },
              Refuses<ModelError>("each other"));
  EXPECT_THAT([&] { return mixture({flat, uniform(Observable("x", 0, 2))}, {0.5}); },
              Refuses<ModelError>("different ranges"));
}

}  // namespace
}  // namespace stitch::fit::checks
