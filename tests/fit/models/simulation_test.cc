#include <cmath>

#include "fit/src/likelihood/evaluator.h"
#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

struct Case {
  std::string name;
  std::function<Loss(const Parameter&, const Parameter&)> make;
};

std::vector<Case> cases() {
  using P = const Parameter&;
  const Observable x("x", 0, 10);
  const Observable y("y", 0.5, 2);
  const Observable z("z");
  const Dataset rows(
      {{x, {1, 2, 3, 4, 8, 9}}, {y, {0.6, 1, 1, 2, 0.8, 1.5}}, {z, {0, 0, 0, 0, 0, 0}}});
  const Histogram bins({Axis(x, 5)}, {9, 9, 9, 9, 9});
  return {
      {"unbinned", [=](P a, P b) { return unbinned_nll(gaussian(x, a, b), rows); }},
      {"extended",
       [=](P a, P b) { return unbinned_nll(extended(gaussian(x, 5, b), a * 5), rows); }},
      {"conditional", [=](P a, P b) { return unbinned_nll(gaussian(x, a, b * y), rows); }},
      {"product",
       [=](P a, P b) {
         return unbinned_nll(product({gaussian(x, a, 2), exponential(y, b)}), rows);
       }},
      {"multinomial", [=](P a, P b) { return binned_nll(gaussian(x, a, b), bins); }},
      {"binned", [=](P a, P b) { return binned_nll(extended(gaussian(x, 4, b), a * 10), bins); }},
      {"squares", [=](P a, P b) { return least_squares(a + b * x, rows, z, y); }},
      {"correlated", [=](P a, P b) { return gaussian_constraint({a, b}, {0, 0}, {2, -1, -1, 1}); }},
      {"counts",
       [=](P a, P b) { return poisson_constraint(a * b, 1) + log_normal_constraint(b, 1, 0.2); }},
      {"density",
       [=](P a, P b) {
         return constraint(log_normal(x, b / 2, 0.3), 1) + constraint(poisson(z, a), 1);
       }},
  };
}

class Simulation : public testing::TestWithParam<std::size_t> {
 protected:
  Evaluator evaluator_{cases()[GetParam()].make(Parameter("a", 1), Parameter("b", 1))};
  std::vector<double> truth_ =
      evaluator_.parameters()[0].name() == "a" ? std::vector{4.0, 1.7} : std::vector{1.7, 4.0};
};

// Over toys the gradient at the truth has mean 0, and its covariance is the Hessian of the Asimov
// data.
TEST_P(Simulation, ToysAndAsimovDataHaveTheInformationOfTheModel) {
  std::vector<double> gradient(2);
  std::vector<double> information(4);
  evaluator_.set_data(evaluator_.asimov(truth_));
  numeric::SymmetricMatrix hessian;
  evaluator_.evaluate(truth_, gradient, hessian);
  hessian.write_dense(information);
  EXPECT_THAT(gradient, testing::Each(testing::DoubleNear(0, 1e-6)));
  EXPECT_FALSE(is_weighted(evaluator_.data()));

  const int toys = 1000;
  std::vector<double> mean(2);
  std::vector<double> covariance(4);
  for (int toy = 0; toy < toys; ++toy) {
    evaluator_.set_data(evaluator_.toy(truth_, 11, toy));
    evaluator_.evaluate(truth_, gradient);
    for (int i = 0; i < 2; ++i) mean[i] += gradient[i] / toys;
    for (int i = 0; i < 4; ++i) covariance[i] += gradient[i / 2] * gradient[i % 2] / toys;
  }
  const std::vector<double> widths = {std::sqrt(information[0]), std::sqrt(information[3])};
  for (int i = 0; i < 2; ++i) EXPECT_NEAR(mean[i], 0, 4 * widths[i] / std::sqrt(toys));
  for (int i = 0; i < 4; ++i)
    EXPECT_NEAR(covariance[i], information[i], 0.2 * widths[i / 2] * widths[i % 2]);
}

TEST_P(Simulation, AToyDependsOnItsSeedAndIndexAlone) {
  const auto value_of_toy = [&](std::uint64_t seed, std::uint64_t index) {
    evaluator_.set_data(evaluator_.toy(truth_, seed, index));
    return evaluator_.evaluate(truth_);
  };
  const double first = value_of_toy(1, 5);
  EXPECT_NE(value_of_toy(1, 6), first);
  EXPECT_NE(value_of_toy(2, 5), first);
  static_cast<void>(evaluator_.toy(std::vector{2.0, 2.0}, 1, 5));
  EXPECT_EQ(value_of_toy(1, 5), first);
}

INSTANTIATE_TEST_SUITE_P(, Simulation, testing::Range<std::size_t>(0, cases().size()),
                         [](const auto& test) { return cases()[test.param].name; });

TEST(Sampling, DrawsAPoissonNumberOfEvents) {
  const Observable x("x", 0, 1);
  const Density model = extended(uniform(x), 10000);
  const std::size_t size = model.sample_extended(1).size();
  EXPECT_NEAR(size, 10000, 500);
  EXPECT_NE(model.sample_extended(2).size(), size);
  EXPECT_EQ(extended(uniform(x), 0).sample_extended(1).size(), 0);
  EXPECT_THAT([&] { return uniform(x).sample_extended(1); }, Refuses<ModelError>("extended()"));
}

TEST(Sampling, RefusesANegativeDensity) {
  const Observable x("x", 0, 1);
  EXPECT_THAT([&] { return polynomial(x, {1, -1.5}).sample(5, 1); },
              Refuses<ModelError>("negative or undefined at x = 0.66"));
  EXPECT_THAT([&] { return gaussian(x, 0, 0).pdf(0.5); },
              Refuses<ModelError>("undefined at x = 0.5"));
}

TEST(Sampling, FindsANarrowPeakOnABackground) {
  const Observable x("x", 0, 1000);
  const Dataset events = mixture({gaussian(x, 314.159, 1e-4), uniform(x)}, {0.25}).sample(40000, 1);
  expect_counts(Histogram({{"x", {0, 314.1589, 314.159, 314.1591, 1000}}}, events).counts(),
                {9424.8 + 1586.6, 3413.4, 3413.4, 20575.2 + 1586.6});
}

}  // namespace
}  // namespace stitch::fit::checks
