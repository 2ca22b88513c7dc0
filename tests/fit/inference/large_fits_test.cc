#include <gmock/gmock.h>
#include <stitch/fit.h>
#include <stitch/stitch.h>

#include <cmath>

#include "fit/src/likelihood/evaluator.h"

namespace stitch::fit {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

std::vector<double> tabulated(std::size_t size, const std::function<double(std::size_t)>& at) {
  std::vector<double> column(size);
  for (std::size_t i = 0; i < size; ++i) column[i] = at(i);
  return column;
}

double noise_at(std::size_t i) { return std::sin(static_cast<double>(i * i)); }

// The loss is b (a^2 + b^2 + c^2), in which b is a scalar as well as an element.
TEST(LargeFits, AddUpTheDerivativesOfAParameterInSeveralVariables) {
  const ParameterArray u("u", Array::copy({1.0, 2.0, 3.0}));
  const Loss loss = custom_loss(derived_array(
      {u, u[1]}, [](const Value& all, const Value& b) { return b * sum(square(all)); }));
  EXPECT_THAT(loss.gradient(), ElementsAre(4, 22, 12));
  EXPECT_THAT(loss.hessian(), ElementsAre(4, 2, 0, 2, 12, 6, 0, 6, 4));
}

// The Hessian of differences between pairs is the Laplacian of their graph.
TEST(LargeFits, FollowAPatternThatChangesWithTheData) {
  constexpr std::size_t kSize = 150;
  const Observable first("first");
  const Observable second("second");
  const Observable y("y");
  const auto pairs = [&](std::size_t stride) {
    return Dataset({{first, tabulated(kSize, [](std::size_t i) { return i; })},
                    {second, tabulated(kSize, [&](std::size_t i) { return (i + stride) % kSize; })},
                    {y, tabulated(kSize, noise_at)}});
  };
  const ParameterArray u("u", kSize);
  const Loss loss = least_squares(u[first] - u[second], pairs(1), y, 1.0);
  for (const std::size_t stride : {1, 7, 1}) {
    loss.set_data(pairs(stride));
    const std::vector<double> laplacian = tabulated(kSize * kSize, [&](std::size_t e) {
      const std::size_t apart = (kSize + e / kSize - e % kSize) % kSize;
      return apart == 0 ? 2 : apart == stride || apart == kSize - stride ? -1 : 0;
    });
    EXPECT_THAT(loss.hessian(), Pointwise(DoubleNear(1e-13), laplacian));
  }
}

TEST(LargeFits, ShareOnePatternWhateverIsFixed) {
  const ParameterArray u("u", 300);
  const Loss loss = gaussian_constraint(u, 0, 1.0);
  Evaluator one(loss);
  u[5].fix();
  Evaluator other(loss);
  std::vector<double> gradient(300);
  numeric::SymmetricMatrix a;
  numeric::SymmetricMatrix b;
  one.evaluate(one.current_values(), gradient, a);
  other.evaluate(other.current_values(), gradient, b);
  EXPECT_EQ(a.pattern(), b.pattern());
  EXPECT_EQ(a.pattern()->entry_count(), 300);
}

/// Four measurements in each group.
struct Groups {
  explicit Groups(std::size_t count)
      : u("u", count),
        data({{group, tabulated(4 * count, [](std::size_t i) { return i / 4; })},
              {y, tabulated(4 * count, noise_at)}}) {}

  Observable group{"group"};
  Observable y{"y"};
  ParameterArray u;
  Dataset data;
};

// The mean of a group has the variance 1 + 1/4, and its effect takes 4/5 of its distance from `a`.
TEST(LargeFits, GiveTheErrorsOfRandomEffects) {
  for (const std::size_t count : {200, 5000}) {
    const Groups g(count);
    const Parameter a("a", 1);
    const FitResult result = minimize(least_squares(a + g.u[g.group], g.data, g.y, 1.0) +
                                      gaussian_constraint(g.u, 0, 1.0));
    ASSERT_TRUE(result.converged());
    const double of_mean = 1.25 / static_cast<double>(count);
    EXPECT_NEAR(result[a].error, std::sqrt(of_mean), 1e-10);
    EXPECT_NEAR(result[g.u[17]].error, std::sqrt(0.2 + 0.64 * of_mean), 1e-10);
    ASSERT_EQ(result.covariance.empty(), count > 4000);
    if (result.covariance.empty()) continue;
    EXPECT_NEAR(result.correlation(g.u[3], g.u[150]), 0.64 * of_mean / (0.2 + 0.64 * of_mean),
                1e-10);
  }
}

TEST(LargeFits, TakeErrorsFromTheScatter) {
  const Groups g(5000);
  const FitResult result =
      minimize(least_squares(g.u[g.group], g.data, g.y, 1.0), {.errors = ErrorMethod::kScatter});
  EXPECT_NEAR(result[g.u[4999]].error, std::sqrt(2 * result.nll / 15000 / 4), 1e-10);
}

// A weighted mean has the variance sum(w^2 r^2) / sum(w)^2, for residuals r.
TEST(LargeFits, GiveSandwichErrors) {
  const Groups g(5000);
  const std::vector<double> weights = tabulated(20000, [](std::size_t i) { return 1 + i % 3; });
  const FitResult result =
      minimize(unbinned_nll(gaussian(g.y, g.u[g.group], 1), g.data.with_weights(weights)));
  ASSERT_EQ(result.error_method, ErrorMethod::kSandwich);
  for (const std::int64_t k : {0, 1234, 4999}) {
    const FittedParameter& mean = result[g.u[k]];
    double total = 0;
    double squares = 0;
    for (std::int64_t i = 4 * k; i < 4 * k + 4; ++i) {
      total += weights[i];
      squares += std::pow(weights[i] * (noise_at(i) - mean.value), 2);
    }
    EXPECT_NEAR(mean.error, std::sqrt(squares) / total, 1e-7);
  }
}

TEST(LargeFits, NameAFlatDirectionAndParametersAtLimits) {
  const Groups g(5000);
  const Parameter a("a", 1);
  const Parameter b("b", 1, 0, 2);
  const Parameter c("c", 1);
  const FitResult result =
      minimize(least_squares(a + g.u[g.group], g.data, g.y, 1.0) + gaussian_constraint(b, -1, 1.0) +
               gaussian_constraint(c, 0, 0.5));
  ASSERT_TRUE(result.converged());
  ASSERT_EQ(result.flat_directions.size(), 1);
  EXPECT_EQ(result[a].error, kInfinity);
  EXPECT_EQ(result[g.u[2500]].error, kInfinity);
  EXPECT_TRUE(result[b].at_limit);
  EXPECT_DOUBLE_EQ(result[c].error, 0.5);
}

TEST(LargeFits, HaveTheSameErrorsWithAndWithoutTheCovariance) {
  const Groups g(200);
  const Parameter a("a", 1);
  const Loss loss =
      least_squares(a + g.u[g.group], g.data, g.y, 1.0) + gaussian_constraint(g.u, 0, 1.0);
  const FitResult with = minimize(loss);
  const FitResult without = minimize(loss, {.covariance = Covariance::kNone});
  EXPECT_TRUE(without.covariance.empty());
  for (std::size_t k = 0; k < with.parameters.size(); ++k) {
    EXPECT_EQ(with.parameters[k].error, without.parameters[k].error);
  }
}

// The square of a sum couples all its terms.
TEST(LargeFits, DoWithoutAHessianThatIsTooLargeAndSaySo) {
  const ParameterArray u("u", 40'000);
  const Quantity total = derived_array({u}, [](const Value& all) { return sum(all); });
  const Loss loss = gaussian_constraint(total, 40'001, 1.0) + gaussian_constraint(u, 0, 1.0);
  EXPECT_THROW(minimize(loss, {.errors = ErrorMethod::kHesse}), ModelError);
  const FitResult result = minimize(loss);
  ASSERT_TRUE(result.converged());
  EXPECT_NEAR(result.parameters[7].value, 1, 1e-4);
  EXPECT_EQ(result.error_method, ErrorMethod::kNone);
  EXPECT_THAT(result.warnings, ElementsAre(testing::HasSubstr("has used L-BFGS")));
}

TEST(LargeFits, DoWithoutAHessianThatWouldTakeManyGigabytesUnasked) {
  const ParameterArray u("u", 8200);
  const Quantity total = derived_array({u}, [](const Value& all) { return sum(all); });
  const FitResult result =
      minimize(gaussian_constraint(total, 8201, 1.0) + gaussian_constraint(u, 0, 1.0));
  ASSERT_TRUE(result.converged());
  EXPECT_NEAR(result.parameters[7].value, 1, 1e-4);
  EXPECT_EQ(result.error_method, ErrorMethod::kNone);
}

// Independent bins with a parameter each change no likelihood ratio, but make the model large. The
// systematic is one-sided, and its lower minimum changes sides as the signal grows.
TEST(LargeFits, FindTheLimitsOfASmallModelWithinThem) {
  std::vector<UpperLimit> limits;
  for (const std::size_t idle_bins : {1, 300}) {
    const HistFactory model;
    const auto region = model.channel("signal region", {118, 113});
    region.sample("signal", {10, 0}).normfactor("mu");
    region.sample("background", {100, 100}).histosys("shape", {104, 112}, {96, 108});
    model.channel("idle", tabulated(idle_bins, [](std::size_t i) { return 20 + i % 9; }))
        .sample("flat", std::vector(idle_bins, 25.0))
        .shapefactor("f");
    limits.push_back(
        upper_limit(model.loss(), model.parameter("mu"), {.test = {.asymptotic = true}}));
    EXPECT_TRUE(limits.back().converged);
  }
  EXPECT_NEAR(limits[1].observed, limits[0].observed, 1e-4);
  EXPECT_THAT(limits[1].expected, Pointwise(DoubleNear(1e-4), limits[0].expected));
}

}  // namespace
}  // namespace stitch::fit
