#include "fit/src/solve/newton.h"

#include <gmock/gmock.h>

#include <random>

#include "fit/src/solve/curvature.h"
#include "tests/fit/solve/closed_form.h"
#include "tests/fit/solve/springs.h"

namespace stitch::fit::numeric::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;

struct Found {
  Outcome outcome;
  Iterate point;
  Curvature curvature;
  std::int64_t evaluations = 0;
};

Found run(Objective&& objective, std::vector<double> start, Box box = {}, StopRule rule = {}) {
  if (box.lower.empty()) box = unlimited(start.size());
  Found found{.point = {.x = std::move(start)}};
  objective.allow(rule.max_evaluations);
  evaluate_start(objective, box, found.point);
  found.outcome = Newton().minimize(objective, box, rule, found.point);
  found.evaluations = objective.evaluations();
  if (found.outcome.stop == Stop::kConverged) {
    found.curvature = analyse_curvature(objective, found.point, box, rule);
  }
  return found;
}

TEST(Newton, FollowsACurvedValley) {
  for (const std::size_t size : {2, 3, 30}) {
    const Found found = run(ClosedForm(rosenbrock), std::vector(size, 3.0));
    EXPECT_EQ(found.outcome.stop, Stop::kConverged);
    EXPECT_THAT(found.point.x, Each(DoubleNear(1, 1e-6)));
    EXPECT_LT(found.evaluations, 50);
  }
}

TEST(Newton, TakesTheSameStepsInAnyUnits) {
  const Found plain = run(ClosedForm(rosenbrock), {-1.2, 1});
  const auto stretched = [](const Jets& x) { return rosenbrock({x[0] * 0x1p-30, x[1] * 0x1p20}); };
  const Found found = run(ClosedForm(stretched), {-1.2 * 0x1p30, 0x1p-20});
  EXPECT_EQ(found.evaluations, plain.evaluations);
  EXPECT_THAT(found.point.x, ElementsAre(plain.point.x[0] * 0x1p30, plain.point.x[1] * 0x1p-20));
}

TEST(Newton, SolvesALargeQuadraticInOneStep) {
  std::vector<double> scales;
  scales.reserve(200);
  for (int i = 0; i < 200; ++i) scales.push_back(std::pow(10, i % 13 - 6));
  const Found found = run(Bowl(std::vector(200, 2.0), scales, 0.3), std::vector(200, 1.0));
  EXPECT_LE(found.evaluations, 3);
  for (std::size_t i = 0; i < 200; ++i) EXPECT_NEAR(found.point.x[i], 2, 1e-7 / scales[i]);
  // The inverse of (1 - c) I + c 1 1'.
  const double variance = (1 - 0.3 / (0.7 + 200 * 0.3)) / 0.7;
  EXPECT_NEAR(found.curvature.variance(0) * scales[0] * scales[0], variance, 1e-12);
}

TEST(Newton, MeetsTheConditionsOfAMinimumWithinRandomLimits) {
  std::mt19937 bits(7);
  std::normal_distribution<double> normal;
  for (const std::size_t size : {2, 3, 5, 8, 20, 60}) {
    for (const double coupling : {0.9, 0.3, -0.9 / size, -2.0}) {
      std::vector<double> centre(size);
      std::vector<double> scales(size);
      for (double& c : centre) c = 2 * normal(bits);
      for (double& s : scales) s = std::exp(normal(bits));
      const Box box{std::vector(size, -1.0), std::vector(size, 1.0)};
      const Found found = run(Bowl(centre, scales, coupling), std::vector(size, 0.0), box);
      ASSERT_EQ(found.outcome.stop, Stop::kConverged) << size << " " << coupling;
      EXPECT_LT(found.evaluations, 25);
      EXPECT_TRUE(found.curvature.saddle_direction.empty());
      for (std::size_t i = 0; i < size; ++i) {
        EXPECT_LE(std::abs(found.point.x[i]), 1);
        EXPECT_TRUE(box.blocks(i, found.point) || std::abs(found.point.gradient[i]) < 1e-8);
      }
    }
  }
}

TEST(Newton, RetreatsFromOutsideTheDomain) {
  const auto poisson = [](const Jets& x) { return x[0] - 3 * ln(x[0]); };
  for (const double start : {1e-6, 7.0, 1e6}) {
    const Found found = run(ClosedForm(poisson), {start});
    EXPECT_EQ(found.outcome.stop, Stop::kConverged);
    EXPECT_NEAR(found.point.x[0], 3, 1e-7);
  }
}

TEST(Newton, StepsOffALimitWhereTheValueIsInfinite) {
  const auto poisson = [](const Jets& x) { return x[0] - 3 * ln(x[0]); };
  EXPECT_NEAR(run(ClosedForm(poisson), {0}, {{0}, {100}}).point.x[0], 3, 1e-7);
  EXPECT_EQ(run(ClosedForm(poisson), {-1}).outcome.stop, Stop::kNotFinite);
}

TEST(Newton, LeavesAPoleInFewSteps) {
  for (const double tiny : {1e-12, 1e-40, 1e-140}) {
    for (const double lower : {0.0, -HUGE_VAL}) {
      const auto yield = [&](const Jets& x) { return x[0] - 3000 * ln(x[0] + tiny); };
      const Found found = run(ClosedForm(yield), {0}, {{lower}, {HUGE_VAL}});
      EXPECT_EQ(found.outcome.stop, Stop::kConverged);
      EXPECT_NEAR(found.point.x[0], 3000, 1e-4);
      EXPECT_LT(found.evaluations, 25);
    }
  }
}

TEST(Newton, LeavesAPoleWhereItsStepsAreLostInRounding) {
  const auto fraction = [](const Jets& x) {
    return square(x[1] - 50) - 300 * ln(x[0]) - 700 * ln(1 - x[0] + 1e-60);
  };
  for (const double upper : {1.0, 2.0}) {
    const Found found = run(ClosedForm(fraction), {1, 0}, {{0, -99}, {upper, 99}});
    EXPECT_EQ(found.outcome.stop, Stop::kConverged);
    EXPECT_THAT(found.point.x, ElementsAre(DoubleNear(0.3, 1e-7), DoubleNear(50, 1e-7)));
  }
}

TEST(Newton, DoesNotLetOneHugeCurvatureExcuseTheOthers) {
  const auto stiff = [](const Jets& x) { return 1e40 * square(x[0] - 1) + square(x[1] - 50); };
  const Found found = run(ClosedForm(stiff), {1, 0});
  EXPECT_EQ(found.outcome.stop, Stop::kConverged);
  EXPECT_LT(found.outcome.distance, 0.01);
  EXPECT_NEAR(found.point.x[1], 50, 1e-7);
}

// The shape of a component whose yield is almost 0 has almost no curvature of its own.
TEST(Newton, SeesAGradientThatTheScalesHide) {
  const auto faint = [](const Jets& x) { return square(x[0] - 5) + x[0] * square(x[1] - 1); };
  const Found found = run(ClosedForm(faint), {1e-100, 0}, {{0, -9}, {9, 9}});
  EXPECT_EQ(found.outcome.stop, Stop::kConverged);
  EXPECT_THAT(found.point.x, ElementsAre(DoubleNear(5, 1e-6), DoubleNear(1, 1e-6)));
}

TEST(Newton, LeavesASaddle) {
  const auto wells = [](const Jets& x) { return square(square(x[0]) - 1) + square(x[1]); };
  for (const double b : {0.0, 1.0}) {
    EXPECT_NEAR(std::abs(run(ClosedForm(wells), {0, b}).point.x[0]), 1, 1e-8);
    EXPECT_NEAR(run(ClosedForm(wells), {0, b}, {{0, -5}, {5, 5}}).point.x[0], 1, 1e-8);
    EXPECT_NEAR(run(ClosedForm(wells), {0, b}, {{-5, -5}, {0, 5}}).point.x[0], -1, 1e-8);
  }
}

TEST(Newton, LeavesASaddleWithNoDiagonal) {
  const auto twisted = [](const Jets& x) {
    return x[0] * x[1] + (square(square(x[0])) + square(square(x[1]))) / 4;
  };
  EXPECT_NEAR(run(ClosedForm(twisted), {0, 0}).point.value, -0.5, 1e-12);
}

TEST(Newton, ConvergesWhereTheHessianJumps) {
  const auto lopsided = [](const Jets& x) {
    Jet sum;
    for (int i = 0; i < 9; ++i) {
      const Jet r = x[0] + x[1] * (i - 4) - 1 - 2 * (i - 4);
      sum = sum + (r.v > 0 ? 1000 : 1) * square(r);
    }
    return sum;
  };
  const Found found = run(ClosedForm(lopsided), {-30, 11});
  EXPECT_THAT(found.point.x, ElementsAre(DoubleNear(1, 1e-6), DoubleNear(2, 1e-6)));
}

TEST(Newton, SeesPastTheRoundingOfAHugeSum) {
  const auto huge = [](const Jets& x) { return x[0] - 1e13 * ln(x[0]) + rosenbrock({x[1], x[2]}); };
  const Found found = run(ClosedForm(huge), {5e12, 0, 0});
  EXPECT_EQ(found.outcome.stop, Stop::kConverged);
  EXPECT_THAT(found.point.x,
              ElementsAre(DoubleNear(1e13, 1), DoubleNear(1, 1e-6), DoubleNear(1, 1e-6)));
}

TEST(Newton, RunsDownASlopeToALimit) {
  const auto slope = [](const Jets& x) { return 5 * x[0]; };
  const Found found = run(ClosedForm(slope), {1e4}, {{0}, {HUGE_VAL}});
  EXPECT_EQ(found.point.x[0], 0);
  EXPECT_THAT(found.curvature.is_at_limit, ElementsAre(true));
}

TEST(Newton, DoesNotClaimAMinimumWhereThereIsNone) {
  EXPECT_NE(run(ClosedForm([](const Jets& x) { return x[0]; }), {0}).outcome.stop,
            Stop::kConverged);
  EXPECT_NE(run(ClosedForm([](const Jets& x) { return 0 - square(x[0]); }), {0}).outcome.stop,
            Stop::kConverged);
  EXPECT_NE(run(ClosedForm([](const Jets& x) { return ln(x[0]); }), {1}).outcome.stop,
            Stop::kConverged);
  const auto cliff = [](const Jets& x) { return x[0].v > 1 ? Jet(NAN) : square(x[0] - 3); };
  EXPECT_EQ(run(ClosedForm(cliff), {0}).outcome.stop, Stop::kStalled);
  const Found short_run = run(ClosedForm(rosenbrock), {-1.2, 1}, {}, {.max_evaluations = 5});
  EXPECT_EQ(short_run.outcome.stop, Stop::kOutOfEvaluations);
  EXPECT_EQ(short_run.evaluations, 5);
}

TEST(Curvature, FindsTheFlatDirectionOfACurvedValley) {
  const auto product = [](const Jets& x) {
    return x[0] * x[1] - 100 * ln(x[0] * x[1]) + square(x[2] - 1) / 8;
  };
  for (const double start : {0.3, 2.0, 9.0, 11.0, 70.0}) {
    const Found found = run(ClosedForm(product), {start, 7, 0});
    const std::vector<double>& x = found.point.x;
    EXPECT_NEAR(x[0] * x[1], 100, 1e-6);
    EXPECT_LT(found.evaluations, 30);
    EXPECT_TRUE(found.curvature.saddle_direction.empty());
    ASSERT_EQ(found.curvature.flat_directions.size(), 1) << start;
    const std::vector<double>& flat = found.curvature.flat_directions[0];
    EXPECT_NEAR(flat[0] / flat[1], -x[0] / x[1], 1e-6);
    EXPECT_EQ(flat[2], 0);
    EXPECT_NEAR(found.curvature.variance(2), 4, 1e-9);
  }
}

TEST(Curvature, CallsAParameterThatCancelsFlat) {
  const auto cancelling = [](const Jets& x) {
    return square(x[0] - 1) + 1000 * (ln(x[1] * 0.37) - ln(x[1] * 1.9));
  };
  for (const double start : {0.3, 0.7, 1.1, 1.7, 2.3, 4.9}) {
    const Found found = run(ClosedForm(cancelling), {0, start});
    EXPECT_EQ(found.outcome.stop, Stop::kConverged);
    EXPECT_THAT(found.curvature.flat_directions, ElementsAre(ElementsAre(0, 1))) << start;
  }
}

TEST(Curvature, TellsAHugeErrorFromAFlatDirection) {
  const Found found = run(ClosedForm([](const Jets& x) { return square(x[0] / 1e9) / 2; }), {0});
  EXPECT_TRUE(found.curvature.flat_directions.empty());
  EXPECT_NEAR(found.curvature.variance(0), 1e18, 1e6);
}

TEST(Curvature, NamesTheDescentDirectionOfASaddle) {
  for (const double diagonal : {0.0, 0.1}) {
    ClosedForm saddle(
        [&](const Jets& x) { return x[0] * x[1] + diagonal * (square(x[0]) + square(x[1])); });
    Iterate point{.x = {0, 0}};
    saddle.evaluate(point);
    const Curvature curvature = analyse_curvature(saddle, point, unlimited(2), {});
    ASSERT_EQ(curvature.saddle_direction.size(), 2);
    EXPECT_LT(saddle.value(curvature.saddle_direction), 0);
  }
}

// With one end anchored, the variance of each point of a chain is one more than the last.
TEST(Curvature, GivesTheErrorsOfALongChain) {
  constexpr Index kSize = 100'000;
  std::vector<double> anchors(kSize);
  anchors[0] = 1;
  const Found found = run(Springs(grid(kSize, 1), anchors), std::vector(kSize, 0.0));
  ASSERT_EQ(found.outcome.stop, Stop::kConverged);
  ASSERT_TRUE(found.curvature.flat_directions.empty());
  for (Index i = 0; i < kSize; i += 997) {
    EXPECT_NEAR(found.point.x[i], i, 1e-4 * std::sqrt(i + 1));
    EXPECT_NEAR(found.curvature.variance(i) / (i + 1), 1, 1e-5);
  }
}

TEST(Curvature, FindsAFlatDirectionThatMovesAWholeGrid) {
  constexpr Index kSide = 150;
  for (const Index width : {kSide, kSide * kSide}) {
    std::vector<double> anchors(kSide * kSide + 1);
    anchors.back() = 4;
    const Found found =
        run(Springs(grid(width, kSide * kSide / width), anchors), std::vector(anchors.size(), 0.0));
    ASSERT_EQ(found.outcome.stop, Stop::kConverged);
    ASSERT_EQ(found.curvature.flat_directions.size(), 1);
    std::vector<double> flat = found.curvature.flat_directions[0];
    EXPECT_EQ(flat.back(), 0);
    flat.pop_back();
    EXPECT_NEAR(std::ranges::min(flat), 1, 1e-5);
    EXPECT_DOUBLE_EQ(found.curvature.variance(anchors.size() - 1), 0.25);
  }
}

TEST(Curvature, MarksAllFlatParametersWhenItListsOnlySomeDirections) {
  constexpr Index kSize = 30'000;
  std::vector<Entry> pairs;
  std::vector<double> anchors(kSize);
  for (Index i = 0; i < kSize; i += 3) {
    pairs.push_back({i, i + 1});
    anchors[i + 2] = 1;
  }
  const Found found = run(Springs(pairs, anchors), std::vector(kSize, 0.0));
  ASSERT_EQ(found.outcome.stop, Stop::kConverged);
  EXPECT_LT(found.curvature.flat_directions.size(), 50);
  for (Index i = 0; i < kSize; ++i) ASSERT_EQ(found.curvature.is_flat[i], i % 3 != 2) << i;
}

TEST(Curvature, NamesASaddleAmongManyParameters) {
  std::vector<double> anchors(10'000, 1.0);
  anchors[4321] = -4;
  Springs springs(grid(100, 100), anchors);
  Iterate point{.x = std::vector(anchors.size(), 0.0)};
  springs.evaluate(point);
  const Curvature curvature = analyse_curvature(springs, point, unlimited(point.size()), {});
  const std::vector<double>& down = curvature.saddle_direction;
  ASSERT_EQ(down.size(), point.size());
  std::vector<double> product(down.size());
  point.hessian.multiply(down, product);
  EXPECT_LT(dot(down, product), 0);
  EXPECT_EQ(down[4321], 1);
}

}  // namespace
}  // namespace stitch::fit::numeric::test
