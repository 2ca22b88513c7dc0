#include <cmath>
#include <numeric>

#include "fit/src/likelihood/domain.h"
#include "fit/src/likelihood/evaluator.h"
#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

class Arrays : public testing::Test {
 protected:
  ParameterArray u_{"u", Array::copy({1.0, 2.0, 4.0}), 0, 10};
  Parameter a_{"a", 0.5};
  Observable x_{"x", 0, 5};
  Observable group_{"group"};
};

void expect_same_loss(const Loss& arrays, const Loss& scalars) {
  EXPECT_NEAR(arrays.value(), scalars.value(), 1e-12);
  EXPECT_THAT(arrays.gradient(), Pointwise(DoubleNear(1e-11), scalars.gradient()));
  EXPECT_THAT(arrays.hessian(), Pointwise(DoubleNear(1e-10), scalars.hessian()));
}

TEST_F(Arrays, HaveParametersAsElements) {
  EXPECT_EQ(u_[-1].name(), "u[2]");
  u_[1].fix(3);
  EXPECT_THAT(u_.values(), ElementsAre(1, 3, 4));
  EXPECT_THAT(custom_loss(sum(u_ * u_)).gradient(), ElementsAre(2, 8));
  EXPECT_THAT([&] { u_.set_values(Array::copy({0.0, 0.0, 11.0})); }, Refuses<ModelError>("'u[2]'"));
  EXPECT_THAT([&] { u_.set_limits(0, 3.5); }, Refuses<ModelError>("'u[2]'"));
  EXPECT_EQ(u_[0].value(), 1);
  EXPECT_EQ(u_[0].upper(), 10);

  const ParameterArray matrix("m", Array::zeros({2, 3}));
  EXPECT_EQ(matrix.parameters()[5].name(), "m[1][2]");
  EXPECT_THAT([&] { return matrix[0]; }, Refuses<ModelError>("parameters()"));
  EXPECT_THAT(ParameterArray("v", 2, 7).values(), ElementsAre(7, 7));
}

TEST_F(Arrays, BroadcastAndAreIndexed) {
  const Array rows = Array::copy({1.0, 0.0, 1.0, 0.0, 2.0, 0.0}, {2, 3});
  EXPECT_THAT((a_ * u_ + rows).values(), ElementsAre(1.5, 1, 3, 0.5, 3, 2));
  EXPECT_THAT(matmul(rows, u_).values(), ElementsAre(5, 4));
  EXPECT_THAT((u_.slice(1, 3) - u_.slice(0, -1)).values(), ElementsAre(1, 2));
  EXPECT_THAT(u_[Array::copy<std::int64_t>({2, -3, 2})].values(), ElementsAre(4, 1, 4));
  EXPECT_THAT(array_of({1, a_, sqrt(u_)[2]}).values(), ElementsAre(1, 0.5, 2));
  EXPECT_DOUBLE_EQ(sum(log(exp(pow(u_, 2)))).value(), 21);
  EXPECT_THAT(formula("u / a", {u_, a_}).values(), ElementsAre(2, 4, 8));
  EXPECT_THAT(derived({u_}, [](const Value& u) { return cumsum(u); }).values(),
              ElementsAre(1, 3, 7));
  EXPECT_THAT(derived_array({a_}, [](const Value& a) { return stack({a, -a}); }).values(),
              ElementsAre(0.5, -0.5));

  EXPECT_THAT([&] { return u_.value(); }, Refuses<ModelError>("values()"));
  EXPECT_THAT([&] { return u_[3]; }, Refuses<ModelError>("3 is no index"));
  EXPECT_THAT([&] { return u_[Array::copy({0.5})]; }, Refuses<ModelError>("0.5 is no index"));
  EXPECT_THAT([&] { return a_[0]; }, Refuses<ModelError>("'a' is a scalar"));
  EXPECT_THROW(u_ + Array::zeros({2}), ShapeError);
}

TEST_F(Arrays, AnElementMayAlsoBeUsedAlone) {
  expect_same_loss(custom_loss(sum(u_ * u_) * u_[0]),
                   custom_loss((u_[0] * u_[0] + u_[1] * u_[1] + u_[2] * u_[2]) * u_[0]));
}

TEST_F(Arrays, AFunctionOfArraysIsWrittenForOneEvent) {
  const Density arrays = custom(
      {x_, u_}, [](const Value& x, const Value& u) { return sum(exp(-8.0 * square(x - u))); });
  const Density scalars = custom({x_, u_[0], u_[1], u_[2]}, [](const std::vector<Value>& v) {
    const auto peak = [&](std::size_t k) { return exp(-8.0 * square(v[0] - v[k])); };
    return peak(1) + peak(2) + peak(3);
  });
  const Dataset events(x_, {0.9, 2.2, 3.5});
  EXPECT_NEAR(unbinned_nll(arrays, events).value(), unbinned_nll(scalars, events).value(), 1e-9);
  EXPECT_THAT(unbinned_nll(arrays, events).hessian(),
              Pointwise(DoubleNear(1e-7), unbinned_nll(scalars, events).hessian()));
}

TEST_F(Arrays, AColumnSelectsAnElementForEachEvent) {
  const Observable y("y");
  const Dataset events({{y, {1.5, 3, 5, 0}}, {group_, {0, 2, 2, 1}}});
  const Loss loss = unbinned_nll(gaussian(y, u_[group_], 1), events);
  EXPECT_THAT(loss.gradient(), Pointwise(DoubleNear(1e-14), {-0.5, 2.0, 0.0}));
  EXPECT_THAT(loss.hessian(), Pointwise(DoubleNear(1e-14), {1, 0, 0, 0, 1, 0, 0, 0, 2}));
  for (const double bad : {-1.0, 0.5, 3.0}) {
    EXPECT_THAT([&] { loss.set_data(Dataset({{y, {0}}, {group_, {bad}}})); },
                Refuses<DataError>("of 'u'; indices must be whole numbers from 0 to 2"));
  }
  // Toys draw each event around the element of its group.
  const ToyStudy study = run_toys(loss, {.count = 40, .seed = 1});
  EXPECT_NEAR(study.pulls("u[2]").mean, 0, 0.7);
}

TEST_F(Arrays, AConstraintEqualsOneForEachElement) {
  const std::vector<double> measured = {1.5, 2, 3};
  const std::vector<double> errors = {0.5, 1, 2};
  const auto check = [&](const Loss& arrays, const auto& scalar) {
    const Loss scalars = scalar(0) + scalar(1) + scalar(2);
    expect_same_loss(arrays, scalars);
    EXPECT_THAT(asimov(arrays).gradient(), testing::Each(DoubleNear(0, 1e-14)));
    const FitResult here = minimize(gaussian_constraint(a_, 0.5, 1));
    EXPECT_NEAR(goodness_of_fit(arrays, here).chi_squared,
                goodness_of_fit(scalars, here).chi_squared, 1e-12);
  };
  check(gaussian_constraint(u_, Array::view(measured), Array::view(errors)),
        [&](int i) { return gaussian_constraint(u_[i], measured[i], errors[i]); });
  check(log_normal_constraint(u_, Array::view(measured), 0.5),
        [&](int i) { return log_normal_constraint(u_[i], measured[i], 0.5); });
  check(poisson_constraint(2 * u_, Array::view(measured)),
        [&](int i) { return poisson_constraint(2 * u_[i], measured[i]); });
  const std::vector<double> covariance = {2, 1, 0, 1, 2, 1, 0, 1, 2};
  expect_same_loss(gaussian_constraint({u_}, measured, covariance),
                   gaussian_constraint({u_[0], u_[1], u_[2]}, measured, covariance));
}

TEST_F(Arrays, ToysDrawEachMeasurementAnew) {
  const ParameterArray v("v", 2, 400, 0);
  for (const Loss& loss :
       {gaussian_constraint(v, 0, Array::copy({0.1, 3.0})), log_normal_constraint(v, 1, 0.01),
        poisson_constraint(v, 0), gaussian_constraint({v}, {0, 0}, {1, 0.8, 0.8, 4})}) {
    const ToyStudy study = run_toys(loss, {.count = 200, .seed = 1});
    for (const char* name : {"v[0]", "v[1]"}) {
      EXPECT_NEAR(study.pulls(name).mean, 0, 0.3);
      EXPECT_NEAR(study.pulls(name).width, 1, 0.2);
    }
  }
}

// The best width is the root mean square, and its error that over sqrt(2 n).
TEST_F(Arrays, TheWidthOfAConstraintMayBeFitted) {
  u_.fix();
  const Parameter width("width", 1, 0.01, 10);
  const Loss loss = gaussian_constraint(u_, 0, width);
  EXPECT_NEAR(asimov(loss).gradient()[0], 0, 1e-14);
  const FitResult result = minimize(loss);
  EXPECT_NEAR(result[width].value, std::sqrt(7.0), 1e-4);
  EXPECT_NEAR(result[width].error, std::sqrt(7.0 / 6), 1e-4);
}

TEST_F(Arrays, ALossThatIsNotFiniteNamesTheElement) {
  const auto explanation = [](const Loss& loss) {
    Evaluator evaluator(loss);
    return explain_non_finite(evaluator, evaluator.current_values());
  };
  u_[1].set_value(0);
  EXPECT_THAT(explanation(poisson_constraint(u_, 1)), HasSubstr("'u[1]' is 0"));
  EXPECT_THAT(explanation(poisson_constraint(3 - u_, 1)), HasSubstr("element 2 of its argument"));
  EXPECT_THAT(explanation(gaussian_constraint(u_, 1, -a_)), HasSubstr("the error -0.5"));
}

TEST_F(Arrays, TheGraphDoesNotGrowWithThem) {
  const auto node_count = [&](std::size_t size) {
    const ParameterArray means("means", size, 2);
    const ParameterArray yields("yields", size, 1);
    const Density peaks = extended_mixture({gaussian(x_, means, a_), uniform(x_)}, {yields, 3});
    const Density own = custom(sum(yields * exp(-pow(x_ - means, 2))));
    const Dataset events(x_, {1});
    const Evaluator evaluator(unbinned_nll(peaks, events) + unbinned_nll(own, events) +
                              gaussian_constraint(means, 0, 1));
    return evaluator.stitched().graph().node_count();
  };
  EXPECT_EQ(node_count(30), node_count(60));
}

TEST_F(Arrays, AMixtureOfCountsHasToysAndAsimovData) {
  const Observable count("count", 0, kInfinity);
  const Density model = mixture({poisson(count, u_)}, {Array::copy({0.2, 0.3})});
  EXPECT_NEAR(model.pdf(0), 0.2 * std::exp(-1) + 0.3 * std::exp(-2) + 0.5 * std::exp(-4), 1e-15);
  const Dataset events = model.sample(4000, 1);
  const std::span<const double> counts = events.column("count");
  EXPECT_NEAR(std::accumulate(counts.begin(), counts.end(), 0.0) / 4000, 2.8, 0.15);
  EXPECT_THAT(asimov(unbinned_nll(model, events)).gradient(), testing::Each(DoubleNear(0, 1e-8)));
}

TEST_F(Arrays, AnArgumentMayBeReplacedByOneOfItsShape) {
  const Density peaks = gaussian(x_, u_, 1);
  const Density model = extended(peaks, u_);
  peaks.set_argument("width", u_ / 4);
  EXPECT_NEAR(model.components()[1].pdf(2), gaussian(x_, 2, 0.5).pdf(2), 1e-15);
  EXPECT_THAT([&] { model.set_argument("yield", a_); }, Refuses<ModelError>("need 3 yields"));
  EXPECT_THAT([&] { peaks.set_argument("width", u_.slice(0, 2)); }, Refuses<ModelError>("has 2"));
}

}  // namespace
}  // namespace stitch::fit::checks
