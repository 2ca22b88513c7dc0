#include "fit/src/solve/lbfgs.h"

#include <gmock/gmock.h>

#include <stdexcept>

#include "tests/fit/solve/closed_form.h"

namespace stitch::fit::numeric::test {
namespace {

Outcome run_lbfgs(Objective& objective, const Box& box, Iterate& point) {
  objective.evaluate_gradient(point);
  return minimize_lbfgs(objective, box, {.max_evaluations = 20000}, point);
}

TEST(Lbfgs, FollowsABentValley) {
  ClosedForm valley(rosenbrock);
  Iterate point{.x = std::vector(10, 3.0)};
  EXPECT_EQ(run_lbfgs(valley, unlimited(10), point).stop, Stop::kConverged);
  EXPECT_THAT(point.x, testing::Each(testing::DoubleNear(1, 1e-4)));
}

TEST(Lbfgs, CopesWithManyParametersInUnlikeUnits) {
  constexpr std::size_t kSize = 5000;
  std::vector<double> scales;
  std::vector<double> centre;
  for (std::size_t i = 0; i < kSize; ++i) {
    scales.push_back(std::pow(10, static_cast<double>(i % 7) - 3));
    centre.push_back(5 * std::sin(i) / scales.back());
  }
  Bowl bowl(centre, scales, 0.001);
  Iterate point{.x = std::vector(kSize, 0.0)};
  const Outcome outcome = run_lbfgs(bowl, unlimited(kSize), point);
  EXPECT_EQ(outcome.stop, Stop::kConverged);
  EXPECT_LT(bowl.evaluations(), 500);
  EXPECT_LT(point.value, 1e-8);
}

// The start and all gradients on the way are symmetric in x and y, and the minima are not.
TEST(Lbfgs, LeavesASaddle) {
  ClosedForm wells(
      [](const Jets& x) { return square(x[0] + x[1] - 2) + square(square(x[0] - x[1]) - 1); });
  for (const double start : {1.0, 3.0}) {
    Iterate point{.x = {start, start}};
    EXPECT_EQ(run_lbfgs(wells, unlimited(2), point).stop, Stop::kConverged);
    EXPECT_NEAR(std::abs(point.x[0] - point.x[1]), 1, 1e-4);
  }
}

TEST(Lbfgs, KeepsToLimitsAndToTheDomain) {
  ClosedForm counts(
      [](const Jets& x) { return x[0] - 3 * ln(x[0]) + square(x[1] + 2) + square(x[2] - x[0]); });
  const Box box{{-HUGE_VAL, 0, 3}, {HUGE_VAL, 9, 3}};
  Iterate point{.x = {500, 5, 3}};
  EXPECT_EQ(run_lbfgs(counts, box, point).stop, Stop::kConverged);
  EXPECT_THAT(point.x, testing::ElementsAre(testing::DoubleNear(3, 1e-4), 0, 3));

  ClosedForm alone([](const Jets& x) { return x[0] - 3 * ln(x[0]); });
  point = {.x = {500}};
  EXPECT_EQ(run_lbfgs(alone, unlimited(1), point).stop, Stop::kConverged);
  EXPECT_NEAR(point.x[0], 3, 1e-4);
}

TEST(Lbfgs, DoesNotClaimAMinimumAtACliff) {
  ClosedForm cliff([](const Jets& x) { return x[0].v > 1 ? Jet(NAN) : square(x[0] - 3); });
  Iterate point{.x = {0}};
  EXPECT_NE(run_lbfgs(cliff, unlimited(1), point).stop, Stop::kConverged);
}

TEST(Lbfgs, PassesAnExceptionOn) {
  ClosedForm failing([](const Jets& x) {
    if (x[0].v > 1) throw std::range_error("too far");
    return square(x[0] - 3);
  });
  Iterate point{.x = {0}};
  EXPECT_THROW(run_lbfgs(failing, unlimited(1), point), std::range_error);
}

}  // namespace
}  // namespace stitch::fit::numeric::test
