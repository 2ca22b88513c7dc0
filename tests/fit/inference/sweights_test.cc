#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "tests/fit/inference/peak_model.h"

namespace stitch::fit::test {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;
using Weights = std::vector<std::vector<double>>;

/// Counts in two halves of a range. The signal has 3/4 of its events in the first, and the
/// background 1/4, so sWeights are the inverse of that matrix whatever the counts: 3/2 and -1/2.
class TwoHalves : public testing::Test {
 protected:
  [[nodiscard]] Density half(double first) const {
    return custom(derived({x}, [=](const Value& v) { return select(v < 1.0, first, 1 - first); }));
  }
  [[nodiscard]] Density sum(const Quantity& signal, const Quantity& background) const {
    return extended_mixture({half(0.75), half(0.25)}, {signal, background});
  }
  void expect_exact(const Density& model) const {
    const Weights weights = sweights(model, data);
    std::vector<double> signal = {1.5, -0.5, -0.5, -0.5, -0.5, 0};
    std::vector<double> background = {-0.5, 1.5, 1.5, 1.5, 1.5, 0};
    for (std::size_t e = 0; e < data.weights().size(); ++e) {
      signal[e] *= data.weights()[e];
      background[e] *= data.weights()[e];
    }
    const double tolerance = 1e-10 * data.sum_of_weights();
    EXPECT_THAT(weights[0], Pointwise(DoubleNear(tolerance), signal));
    EXPECT_THAT(weights[1], Pointwise(DoubleNear(tolerance), background));
  }

  Observable x{"x", 0, 2};
  /// The best signal yield is -1/2. The last event is out of range.
  Dataset data{x, {0.5, 1.2, 1.4, 1.6, 1.8, 7}};
};

TEST_F(TwoHalves, NeedNoFittedYields) {
  const Parameter signal("signal", 1e6);
  expect_exact(sum(signal, Parameter("background", -3)));
  EXPECT_EQ(signal.value(), 1e6);
}

TEST_F(TwoHalves, DoNotDependOnFixedOrRelatedYields) {
  expect_exact(sum(2.0, 3.0));
  const Parameter total("total", 4);
  expect_exact(sum(0.3 * total, 0.7 * total));
  expect_exact(
      extended(mixture({half(0.75), half(0.25)}, {Parameter("fraction", 0.5, 0, 1)}), total));
  expect_exact(extended_mixture({extended(half(0.75), total), extended(half(0.25), 2.0 * total)}));
}

TEST_F(TwoHalves, DoNotStopAtTheLimitOfAYield) {
  const Parameter signal("signal", 1, 0);
  const Density model = sum(signal, Parameter("background", 1, 0));
  ASSERT_TRUE(minimize(unbinned_nll(model, data))[signal].at_limit);
  expect_exact(model);
}

TEST_F(TwoHalves, AreMultipliedByTheWeightsOfTheEvents) {
  for (const double scale : {1e-6, 1.0, 1e6}) {
    data = data.with_weights({9 * scale, 2 * scale, -scale, 0, 3 * scale, scale});
    expect_exact(sum(1.0, 1.0));
  }
}

TEST_F(TwoHalves, AreRefusedIfTheDataGiveNoYields) {
  const auto refusal = [](const char* text) { return ThrowsMessage<ModelError>(HasSubstr(text)); };
  EXPECT_THAT([&] { (void)sweights(sum(1.0, 1.0), Dataset(x, {7})); }, refusal("no events"));
  EXPECT_THAT([&] { (void)sweights(sum(1.0, 1.0), Dataset(x, {1.2, 1.4})); }, refusal("apart"));
  const Density far_peak = extended_mixture({gaussian(x, 0, 0.3), uniform(x)}, {1.0, 1.0});
  EXPECT_THAT([&] { (void)sweights(far_peak, Dataset(x, {1.2, 1.4, 1.9})); },
              refusal("no maximum"));
}

TEST(SWeights, OfAnUnfittedModelAddUpToOneAndToTheFittedYields) {
  const Observable x("x", 0, 10);
  const Parameter signal("signal", 1500);
  const Density peak = gaussian(x, 5, 0.5);
  const Density model =
      extended_mixture({peak, uniform(x)}, {signal, Parameter("background", 9000)});
  const Dataset data = mixture({peak, uniform(x)}, {0.3}).sample(10000, 1);
  const Weights weights = sweights(model, data);
  for (std::size_t e = 0; e < data.size(); ++e) ASSERT_NEAR(weights[0][e] + weights[1][e], 1, 1e-9);
  EXPECT_NEAR(std::reduce(weights[0].begin(), weights[0].end()),
              minimize(unbinned_nll(model, data))[signal].value, 1e-3);
}

TEST(SWeights, RefuseShapesThatAreFreeButNotFitted) {
  const PeakModel model(10000);
  const Dataset data = model.density.sample(10000, 1);
  model.move_off();
  EXPECT_THAT([&] { (void)sweights(model.density, data); },
              ThrowsMessage<ModelError>(HasSubstr("not been fitted")));
  minimize(unbinned_nll(model.density, data) + gaussian_constraint(model.mean, 5.02, 0.01));
  EXPECT_NO_THROW((void)sweights(model.density, data));
  const Dataset heavy = data.with_weights(std::vector(data.size(), 1000.0));
  EXPECT_NO_THROW((void)sweights(model.density, heavy));
  model.mean.fix(4.8);
  minimize(unbinned_nll(model.density, data));
  EXPECT_NO_THROW((void)sweights(model.density, data));
}

}  // namespace
}  // namespace stitch::fit::test
