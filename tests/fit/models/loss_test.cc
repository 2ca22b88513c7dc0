#include <cmath>

#include "fit/src/inference/fitter.h"
#include "fit/src/likelihood/domain.h"
#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

std::string explanation(const Loss& loss) {
  Evaluator evaluator(loss);
  return explain_non_finite(evaluator, evaluator.current_values());
}

class Losses : public testing::Test {
 protected:
  Observable x_{"x", 0, 4};
  Parameter a_{"a", 2};
  Parameter b_{"b", 0.5};
  Density line_ = polynomial(x_, {1, b_});  // (1 + x / 2) / 8
};

TEST_F(Losses, UnbinnedWeighsEventsAndLeavesOutThoseOutOfRange) {
  const Dataset data = Dataset(x_, {0, 2, 5, 4}).with_weights({2, -0.5, 7, 1});
  const double shape_part = -2 * std::log(1.0 / 8) + 0.5 * std::log(2.0 / 8) - std::log(3.0 / 8);
  EXPECT_NEAR(unbinned_nll(line_, data).value(), shape_part, 1e-14);
  const Loss loss = unbinned_nll(extended(line_, a_), data);
  EXPECT_NEAR(loss.value(), shape_part + 2 - 2.5 * std::log(2), 1e-14);
  EXPECT_EQ(loss.event_count(), 2.5);
  expect_consistent_derivatives(loss);
}

TEST_F(Losses, AnEventWithoutWeightMayLieWhereTheDensityIsZero) {
  const Loss loss = unbinned_nll(argus(x_, 3, b_), Dataset(x_, {1, 3.5}).with_weights({1, 0}));
  EXPECT_THAT(
      loss.hessian(),
      Pointwise(DoubleNear(1e-13), unbinned_nll(argus(x_, 3, b_), Dataset(x_, {1})).hessian()));
}

TEST_F(Losses, BinCentresEqualWeightedEvents) {
  const Density model = extended(gaussian(x_, a_, b_), 5 * a_);
  const Loss binned =
      binned_nll(model, Histogram({{"x", {0, 1, 3, 4}}}, {1, 7, 0}), BinRule::kCentre);
  const Loss events = unbinned_nll(model, Dataset(x_, {0.5, 2, 3.5}).with_weights({1, 7, 0}));
  EXPECT_NEAR(binned.value(), events.value(), 1e-13);
  EXPECT_THAT(binned.hessian(), Pointwise(DoubleNear(1e-11), events.hessian()));
  EXPECT_FALSE(is_weighted(Evaluator(binned).data()));
}

TEST_F(Losses, AnEmptyBinMayExpectNothingButNotLess) {
  const Axis axis("x", {0, 2, 4});
  const Density left = histogram_template({x_}, Histogram({axis}, {1, 0}));
  const Density right = histogram_template({x_}, Histogram({axis}, {0, 1}));
  const Parameter yield("yield", 0);
  for (const BinRule rule : {BinRule::kIntegral, BinRule::kCentre}) {
    const Loss loss =
        binned_nll(extended_mixture({left, right}, {3.0, yield}), Histogram({axis}, {3, 0}), rule);
    yield.set_value(0);
    EXPECT_THAT(loss.gradient(), testing::ElementsAre(DoubleNear(1, 1e-12)));
    yield.set_value(-1);
    EXPECT_TRUE(std::isnan(loss.value()));
  }
}

TEST_F(Losses, BinsMayCoverAPartOfTheRange) {
  const Histogram data({{"x", {0, 1, 2}}}, {3, 4});
  EXPECT_NEAR(binned_nll(line_, data).value(), -3 * std::log(1.25 / 3) - 4 * std::log(1.75 / 3),
              1e-13);
  EXPECT_THAT([&] { return binned_nll(line_, data, BinRule::kCentre); },
              Refuses<DataError>("run from 0 to 2"));
}

TEST_F(Losses, MismatchedBinsAreRefused) {
  EXPECT_THAT([&] { return binned_nll(line_, Histogram({{"x", {0, 3, 5}}}, {1, 1})); },
              Refuses<DataError>("inside its bin [3, 5]"));
  EXPECT_THAT([&] { return binned_nll(line_, Histogram({{"y", {0, 4}}}, {1.0})); },
              Refuses<DataError>("no axis"));
}

TEST_F(Losses, AnEmptyBinDoesNotRewardANegativeExpectation) {
  b_.set_value(-0.4);
  const Loss loss = binned_nll(extended(line_, a_), Histogram({Axis(x_, 4)}, {3, 1, 0, 0}));
  EXPECT_TRUE(std::isnan(loss.value()));
  EXPECT_THAT(explanation(loss), HasSubstr("bin 4"));
}

TEST_F(Losses, WeightedBinsGiveASandwich) {
  const Histogram data({Axis(x_, 2)}, Dataset(x_, {1, 1, 3}).with_weights({2, 0.5, 3}));
  Evaluator evaluator(binned_nll(extended(uniform(x_), a_), data));
  EXPECT_TRUE(is_weighted(evaluator.data()));
  EXPECT_NEAR(evaluator.sandwich(evaluator.current_values()).diagonal(0), 13.25 / 4, 1e-13);
}

TEST_F(Losses, LeastSquaresGivesResidualsAndTheirJacobian) {
  const Observable y("y");
  const Observable error("error");
  const Dataset data({{x_, {1, 2}}, {y, {3, 2}}, {error, {0.5, 2}}});
  const Loss loss = least_squares(a_ + b_ * x_, data, y, error) + gaussian_constraint(b_, 1, 0.25);
  EXPECT_DOUBLE_EQ(loss.value(), 0.5 * (1 + 0.25 + 4));
  Evaluator evaluator(loss);
  ASSERT_TRUE(evaluator.stitched().is_least_squares());
  // The residuals are (1, -0.5, -2), and the rows of J are (-2, -2), (-0.5, -1) and (0, 4).
  std::vector<double> gradient(2);
  std::vector<double> matrix(4);
  numeric::SymmetricMatrix sparse;
  EXPECT_EQ(evaluator.evaluate(evaluator.current_values(), gradient, sparse,
                               StitchedLoss::Request::kGaussNewton),
            2.625);
  sparse.write_dense(matrix);
  EXPECT_THAT(gradient, ElementsAre(-1.75, -9.5));
  EXPECT_THAT(matrix, ElementsAre(4.25, 4.5, 4.5, 21));
  EXPECT_EQ(evaluator.sum_of_squares(evaluator.current_values()).measurements, 3);
  EXPECT_FALSE(Evaluator(loss + custom_loss(a_)).stitched().is_least_squares());
}

TEST_F(Losses, ConstraintsHaveTheirFormulas) {
  expect_derivatives(gaussian_constraint(a_, 1, 0.5), 2, 4, 4);
  expect_derivatives(poisson_constraint(3 * a_, 2.5), 6 - 2.5 * std::log(6), 1.75, 0.625);
  expect_derivatives(poisson_constraint(a_ - 2, 0), 0, 1, 0);
  const double log_2 = std::log(2);
  expect_derivatives(log_normal_constraint(a_, 1, 0.5), 2 * log_2 * log_2, 2 * log_2, 1 - log_2);
  expect_derivatives(constraint(gaussian(Observable("m"), a_, 0.5), 1),
                     -std::log(normal_density(1, 2, 0.5)), 4, 4);
  expect_derivatives(custom_loss(derived({a_}, [](const Value& a) { return a * a * a; })), 8, 12,
                     12);

  const Loss correlated = gaussian_constraint({a_, b_}, {1, 0.5}, {2, 1, 1, 1});
  EXPECT_NEAR(correlated.value(), 0.5, 1e-15);
  EXPECT_THAT(correlated.hessian(), Pointwise(DoubleNear(1e-14), {1, -1, -1, 2}));
}

TEST_F(Losses, BadConstraintsAreRefused) {
  EXPECT_THAT([&] { return gaussian_constraint(a_, 1, 0); }, Refuses<ModelError>("positive"));
  EXPECT_THAT([&] { return gaussian_constraint(x_, 1, 1); }, Refuses<ModelError>("observable 'x'"));
  EXPECT_THAT([&] { return gaussian_constraint({a_, b_}, {1, 1}, {1, 2, 2, 1}); },
              Refuses<ModelError>("positive definite"));
  EXPECT_THAT([&] { return gaussian_constraint({a_, b_}, {1, 1}, {0.04, 0.04, 0.04, 0.04}); },
              Refuses<ModelError>("positive definite"));
  EXPECT_THAT([&] { return gaussian_constraint({a_, b_}, {1, 1}, {1, NAN, 0.5, 1}); },
              Refuses<ModelError>("not finite"));
  EXPECT_THAT([&] { return gaussian_constraint({a_, b_}, {1, 1}, {1, 0.5, 0, 1}); },
              Refuses<ModelError>("symmetric"));
  EXPECT_THAT([&] { return gaussian_constraint({a_, b_}, {1, 1}, {1, 1}); },
              Refuses<ModelError>("4 covariances"));
  EXPECT_THAT([&] { return constraint(line_, 9); }, Refuses<ModelError>("outside the range"));
}

TEST_F(Losses, ASumFollowsTheDataOfItsChannels) {
  const Loss first = unbinned_nll(line_, Dataset(x_, {1}));
  const Observable wider("x", 0, 8);
  const Loss second = unbinned_nll(exponential(wider, -a_ * b_), Dataset(wider, {1, 6}));
  const Loss both = first + second;
  EXPECT_EQ(both.event_count(), 3);
  first.set_data(Dataset(x_, {1, 2, 3}).with_weights({1, 2, 3}));
  EXPECT_EQ(both.event_count(), 8);
  EXPECT_NEAR(both.value(), first.value() + second.value(), 1e-13);
  expect_consistent_derivatives(both);
  EXPECT_THAT([&] { both.set_data(Dataset(x_, {1})); }, Refuses<ModelError>("2 parts"));
  EXPECT_THAT([&] { first.set_data(Dataset({{"y", {1.0}}})); },
              Refuses<DataError>("no column 'x'"));
  EXPECT_EQ(both.event_count(), 8);
}

TEST_F(Losses, FollowAReplacedArgument) {
  const Loss loss = unbinned_nll(extended(line_, 1), Dataset(x_, {2}));
  EXPECT_NEAR(loss.value(), 1 - std::log(2.0 / 8), 1e-14);
  line_.set_argument("coefficients[1]", a_ - 1);
  EXPECT_NEAR(loss.value(), 1 - std::log(3.0 / 12), 1e-14);
  EXPECT_EQ(loss.parameters().at(0).name(), "a");
  EXPECT_THAT([&] { line_.set_argument("mean", 1); }, Refuses<ModelError>("coefficients[0]"));
  EXPECT_THAT([&] { line_.set_argument("x", 1); }, Refuses<ModelError>("observable"));
  EXPECT_NEAR(line_.pdf(0), 1.0 / 12, 1e-15);
}

TEST_F(Losses, FixingMovingAndNewDataNeedNoNewPlan) {
  const Loss loss = unbinned_nll(gaussian(x_, a_, b_), Dataset(x_, {1, 2}));
  const std::vector<double> both = loss.hessian();
  const auto plans = [&] { return Evaluator(loss).session().statistics().plans_made; };
  const std::uint64_t before = plans();
  ASSERT_GT(before, 0);
  a_.fix();
  EXPECT_THAT(loss.hessian(), ElementsAre(both[3]));
  a_.release();
  b_.set_value(0.7);
  loss.set_data(Dataset(x_, {1, 2, 3}));
  EXPECT_EQ(loss.hessian().size(), 4);
  EXPECT_EQ(plans(), before);
}

TEST_F(Losses, AParameterFixedFromTheStartCanBeFreed) {
  a_.fix();
  const Loss loss = gaussian_constraint(a_ * b_, 0, 1);
  EXPECT_THAT(loss.gradient(), ElementsAre(2));
  a_.release();
  EXPECT_THAT(loss.gradient(), ElementsAre(0.5, 2));
}

TEST_F(Losses, TwoParametersOfOneNameAreRefused) {
  const Loss loss = gaussian_constraint(a_, 0, 1) + gaussian_constraint(Parameter("a", 1), 0, 1);
  EXPECT_THAT([&] { return loss.value(); }, Refuses<ModelError>("named 'a'"));
}

TEST_F(Losses, NameWhatMakesThemInfinite) {
  const Dataset data(x_, {1, 3.5});
  EXPECT_EQ(explanation(unbinned_nll(line_, data)), "");
  const Loss vanishing =
      unbinned_nll(mixture({argus(x_, 3, 1), argus(x_, 2, 1)}, {b_}).named("edge"), data);
  EXPECT_EQ(vanishing.value(), kInfinity);
  EXPECT_EQ(explanation(vanishing), "'edge' is zero at event 2 (x = 3.5)");
  EXPECT_THAT(explanation(unbinned_nll(polynomial(x_, {3, -1}), data)),
              HasSubstr("negative at event 2"));
  EXPECT_THAT(explanation(unbinned_nll(
                  mixture({crystal_ball(x_, 1, -1, 1, 2), exponential(x_, 1)}, {b_}), data)),
              HasSubstr("undefined at event 1"));
  EXPECT_THAT(explanation(least_squares(a_, data, x_, x_ - 1)), HasSubstr("row 1 (x = 1)"));
  b_.set_value(-1);
  EXPECT_THAT(explanation(poisson_constraint(b_, 2)), HasSubstr("'b' is -1"));
}

TEST_F(Losses, ASubsampleStandsForAllEvents) {
  Evaluator evaluator(unbinned_nll(line_, line_.sample(100000, 1)));
  const std::vector<double> values = evaluator.current_values();
  const double all = evaluator.evaluate(values);
  const std::unique_ptr<Evaluator> few = evaluator.thinned(8);
  ASSERT_NE(few, nullptr);
  EXPECT_NE(few->evaluate(values), all);
  EXPECT_NEAR(few->evaluate(values), all, 0.01 * all);
  EXPECT_EQ(evaluator.thinned(1), nullptr);
  EXPECT_EQ(evaluator.evaluate(values), all);
}

class EmptyBins : public testing::Test {
 protected:
  Loss loss(std::vector<double> counts) {
    return binned_nll(model_, Histogram({axis_}, std::move(counts)));
  }

  Observable x_{"x", 0, 3};
  Axis axis_{x_, 3};
  Parameter mu_{"mu", 1.5};
  Density model_ = extended(histogram_template({x_}, Histogram({axis_}, {3, 0, 2})), 5 * mu_);
};

TEST_F(EmptyBins, AddTheirExpectation) {
  expect_derivatives(loss({4, 0, 0}), 1.4836904128949037, 2.3333333333333333, 1.7777777777777778);
}

TEST_F(EmptyBins, AreLegalWhenNothingIsExpected) {
  mu_.set_value(0);
  expect_derivatives(loss({0, 0, 0}), 0, 5, 0);
  expect_derivatives(unbinned_nll(model_, Dataset(x_, {})), 0, 5, 0);
  mu_.set_value(2);
  expect_derivatives(unbinned_nll(model_, Dataset(x_, {})), 10, 5, 0);
}

TEST_F(EmptyBins, AreNamedWhenTheyHoldEvents) {
  EXPECT_EQ(loss({4, 1, 0}).value(), kInfinity);
  EXPECT_THAT(minimize(loss({4, 1, 0})).warnings,
              testing::Contains(testing::HasSubstr("bin 2 (x from 1 to 2) has a count of 1")));
}

}  // namespace
}  // namespace stitch::fit::checks
