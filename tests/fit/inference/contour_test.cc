#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/fit/inference/peak_model.h"

namespace stitch::fit::test {
namespace {

using std::numbers::pi;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Points = std::vector<ContourPoint>;

// The coverage at which the profile has risen by r^2 / 2.
double coverage_of(double radius) { return -std::expm1(-radius * radius / 2); }

// It is positive if the points go anticlockwise, and right only if they are in order.
double area_of(const Points& points) {
  double area = 0;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const ContourPoint& next = points[(i + 1) % points.size()];
    area += (points[i].x * next.y - points[i].y * next.x) / 2;
  }
  return area;
}

Range extent_of(const Points& points, double ContourPoint::* coordinate) {
  const auto [lowest, highest] = std::ranges::minmax(points, {}, coordinate);
  return {lowest.*coordinate, highest.*coordinate};
}

auto is_at(double x, double y) {
  return testing::AllOf(testing::Field(&ContourPoint::x, testing::DoubleNear(x, 1e-7)),
                        testing::Field(&ContourPoint::y, testing::DoubleNear(y, 1e-7)));
}

class Contour : public testing::Test {
 protected:
  [[nodiscard]] Points around(const Loss& loss, double radius, std::size_t count = 48) const {
    Points points =
        contour(loss, minimize(loss), a, b, {.coverage = coverage_of(radius), .count = count});
    EXPECT_EQ(points.size(), count);
    EXPECT_THAT(points, testing::Each(testing::Field(&ContourPoint::converged, true)));
    return points;
  }
  /// A shear of an ellipse, so its area is pi r^2 `width`.
  [[nodiscard]] Loss banana(double width) const {
    return gaussian_constraint(a, 0, 1) + gaussian_constraint(b - a * a, 0, width);
  }
  [[nodiscard]] Loss bowl() const {
    return gaussian_constraint(a, 0, 1) + gaussian_constraint(b, 0, 1);
  }

  Parameter a{"a", 0.1};
  Parameter b{"b", 0.1};
};

TEST_F(Contour, LiesOnTheLevelOfTheProfileAndGoesRoundOnce) {
  a.set_limits(0, kInfinity);
  const Parameter c("c", 0);
  const Points points = around(poisson_constraint(a, 4) + gaussian_constraint(b - 50.0 * a, 0, 10) +
                                   gaussian_constraint(c - a * b, 0, 1),
                               2.5, 24);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const ContourPoint& p = points[i];
    const ContourPoint& next = points[(i + 1) % points.size()];
    EXPECT_FALSE(p.at_limit);
    EXPECT_NEAR(p.x - 4 - 4 * std::log(p.x / 4) + std::pow((p.y - 50 * p.x) / 10, 2) / 2,
                2.5 * 2.5 / 2, 1e-6);
    EXPECT_GT((p.x - 4) * (next.y - 200) - (p.y - 200) * (next.x - 4), 0);
  }
}

TEST_F(Contour, GoesAroundAWholeBanana) {
  for (const double width : {0.1, 0.01, 1e-4}) {
    const double radius = 1.516;
    const Points points = around(banana(width), radius);
    for (const ContourPoint& p : points) {
      EXPECT_NEAR(std::hypot(p.x, (p.y - p.x * p.x) / width), radius, 1e-4) << width;
    }
    EXPECT_NEAR(extent_of(points, &ContourPoint::x).lower, -radius, 1e-3) << width;
    EXPECT_NEAR(extent_of(points, &ContourPoint::x).upper, radius, 1e-3) << width;
    EXPECT_NEAR(extent_of(points, &ContourPoint::y).upper, radius * radius + width * width / 4,
                1e-3);
    EXPECT_NEAR(area_of(points) / (pi * radius * radius * width), 1, 0.03) << width;
  }
}

TEST_F(Contour, IsCutOffByALimitWithExactCorners) {
  a.set_limits(-1, kInfinity);
  const Points points = around(bowl(), 2);
  for (const ContourPoint& p : points) {
    EXPECT_NEAR(p.at_limit ? p.x : std::hypot(p.x, p.y), p.at_limit ? -1 : 2, 1e-8);
  }
  EXPECT_THAT(points, testing::Contains(is_at(-1, std::sqrt(3))));
  EXPECT_THAT(points, testing::Contains(is_at(-1, -std::sqrt(3))));
  EXPECT_NEAR(area_of(points), 8 * pi / 3 + std::sqrt(3), 0.03);
}

TEST_F(Contour, KeepsTheGapBetweenArmsThatOneLimitCuts) {
  b.set_limits(-1, 0.16);
  const Points points = around(banana(0.1), 1.5);
  // The upper wall has its lowest point at a = 0, b = 0.15.
  const auto is_in_gap = [](const ContourPoint& p) { return std::abs(p.x) < 0.1 && p.y > 0; };
  EXPECT_GT(std::ranges::count_if(points, is_in_gap), 0);
  for (const ContourPoint& p : points) EXPECT_FALSE(is_in_gap(p) && p.at_limit);
}

TEST_F(Contour, StartsFromABestFitInACorner) {
  a.set_limits(0, 9);
  b.set_limits(0, 9);
  const Points points = around(bowl(), 1);
  EXPECT_THAT(points, testing::Contains(is_at(0, 0)));
  EXPECT_NEAR(area_of(points), pi / 4, 1e-3);
}

TEST_F(Contour, IsTheBoxOfNarrowLimits) {
  a.set_limits(-0.1, 0.2);
  b.set_limits(-0.3, 0.4);
  EXPECT_THAT(around(bowl(), 1, 4),
              testing::UnorderedElementsAre(is_at(-0.1, -0.3), is_at(0.2, -0.3), is_at(0.2, 0.4),
                                            is_at(-0.1, 0.4)));
}

TEST_F(Contour, FollowsTheEndOfTheDomainAndAJump) {
  for (const double jump : {kInfinity, 3.0}) {
    const Loss loss =
        bowl() + loss_of({a}, [=](const Value& v) { return select(v < 1.0, 0.0, jump); });
    const Points points = around(loss, 2);
    EXPECT_NEAR(extent_of(points, &ContourPoint::x).upper, 1, 1e-7);
    EXPECT_NEAR(area_of(points), 8 * pi / 3 + std::sqrt(3), 0.03);
  }
}

TEST_F(Contour, FollowsTheStairsOfALossWithManyJumps) {
  // In the strip of the k-th step of 0.1 in a, the loss is (k^2 / 100 + b^2) / 2.
  const Loss loss = gaussian_constraint(b, 0, 1) + loss_of({a}, [](const Value& v) {
                      return square(floor(10.0 * v + 0.5)) / 200 + 1e-9 * v * v;
                    });
  a.set_value(0);
  double area = 0;
  for (int k = -10; k <= 10; ++k) area += 0.2 * std::sqrt(1.05 * 1.05 - k * k / 100.0);
  EXPECT_NEAR(area_of(around(loss, 1.05, 400)), area, 1e-3);
}

TEST_F(Contour, LeavesOutTheHoleOfARing) {
  // The weak pull on b only makes the minimum distinct.
  const Loss loss = gaussian_constraint(a * a + b * b, 1, 0.1) + gaussian_constraint(b, 0, 1e3);
  EXPECT_NEAR(area_of(around(loss, 1, 200)), pi * (1.1 - 0.9), 0.005);
}

TEST_F(Contour, JoinsTheRegionsOfTwoMinimaOfAnotherParameter) {
  // The pull of a on c ends the minimum near c = 1 at a = -0.385, and the fit falls to near c = -1.
  const Parameter c("c", 1);
  const auto rise = [](const auto& u, const auto& w) {
    return (w * w - 1.0) * (w * w - 1.0) / 4.0 - u * w + 2.0 * u * u;
  };
  const Loss loss = loss_of({a, c}, [&](const Value& u, const Value& w) { return rise(u, w); }) +
                    gaussian_constraint(b, 0, 1);
  const double lowest = rise(std::sqrt(1.25) / 4, std::sqrt(1.25));
  for (const ContourPoint& p : around(loss, 2)) {
    double profile = kInfinity;
    for (int step = -3000; step <= 3000; ++step)
      profile = std::min(profile, rise(p.x, step * 1e-3));
    EXPECT_NEAR(profile - lowest + p.y * p.y / 2, 2, 1e-5) << p.x << " " << p.y;
  }
}

TEST_F(Contour, RefusesARegionThatNothingBounds) {
  const Loss loss = gaussian_constraint(a + b, 0, 1);
  EXPECT_THAT([&] { (void)around(loss, 1); }, ThrowsMessage<ModelError>(HasSubstr("is open")));
  a.set_limits(-50, 50);
  EXPECT_NEAR(area_of(around(loss, 1)), 200, 1e-4);
}

TEST_F(Contour, OfEqualWeightsIsThatOfNone) {
  const Observable x("x", -9, 9);
  const Dataset events = gaussian(x, 0, 1).sample(5000, 1);
  b.set_limits(0.05, 5);
  b.set_value(1);
  const Loss loss =
      unbinned_nll(gaussian(x, a, b), events.with_weights(std::vector(events.size(), 10.0)));
  const Range extent = extent_of(around(loss, 1.516), &ContourPoint::x);
  EXPECT_NEAR((extent.upper - extent.lower) / 2 * std::sqrt(5000), 1.516, 0.05 * 1.516);
}

TEST_F(Contour, IsTheEllipseOfTheSandwichCovariance) {
  const Observable x("x");
  const Observable t("t");
  const Dataset events({{x, {1, -2, 0.5, 4, 2}}, {t, {0, 1, 2, 3, 4}}});
  const Loss loss = unbinned_nll(gaussian(x, a + b * t, 1), events.with_weights({50, 3, 1, 7, 2}));
  const FitResult best = minimize(loss);
  const std::vector<double>& v = best.covariance;
  for (const ContourPoint& p : around(loss, 2)) {
    const double da = p.x - best[a].value;
    const double db = p.y - best[b].value;
    EXPECT_NEAR(
        (v[3] * da * da - 2 * v[1] * da * db + v[0] * db * db) / (v[0] * v[3] - v[1] * v[2]), 4,
        1e-6);
  }
}

TEST_F(Contour, AlongAFlatDirectionIsScaledByTheTypicalWeight) {
  const Observable x("x", -20, 20);
  const Density model = gaussian(x, a + b, 1);
  const Dataset events = Dataset(x, {-1.05, -1.05, 1.05, 1.05}).with_weights({10, 10, 10, 10});
  const Histogram bins({Axis(x, 400)}, events);
  a.set_limits(-1, 1);
  for (const Loss& loss :
       {unbinned_nll(model, events), binned_nll(model, bins, BinRule::kCentre)}) {
    // Four events give a + b an error of 1/2.
    EXPECT_NEAR(area_of(around(loss, 1)), 2, 1e-4);
  }
}

}  // namespace
}  // namespace stitch::fit::test
