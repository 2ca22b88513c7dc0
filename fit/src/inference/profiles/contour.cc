#include <stitch/fit/profile.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "fit/src/inference/profiles/boundary.h"
#include "fit/src/likelihood/require.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kMostContourPoints = 100000;

const Vertex& after(const Boundary& boundary, std::size_t i) {
  return boundary[(i + 1) % boundary.size()];
}

Vector2 centroid_of(const Boundary& boundary) {
  double area = 0;
  Vector2 moment;
  for (std::size_t i = 0; i < boundary.size(); ++i) {
    const Vector2 a = boundary[i].place;
    const Vector2 b = after(boundary, i).place;
    area += cross(a, b) / 2;
    moment = moment + cross(a, b) / 6 * (a + b);
  }
  return 1 / area * moment;
}

// A place beside a chord counts too, since the edge bulges by up to a twentieth of its length.
bool may_enclose(const Boundary& boundary, Vector2 place) {
  bool is_enclosed = false;
  for (std::size_t i = 0; i < boundary.size(); ++i) {
    const Vector2 a = boundary[i].place - place;
    const Vector2 b = after(boundary, i).place - place;
    if (a.length() + b.length() <= 1.01 * (b - a).length() + 1e-3) return true;
    if ((a.v > 0) != (b.v > 0) && (cross(a, b) > 0) == (b.v > 0)) is_enclosed = !is_enclosed;
  }
  return is_enclosed;
}

struct Boundaries {
  Boundary outer;
  Boundary hole;  // Empty unless the region is a ring.
};

Boundaries boundaries_of(Region& region) {
  Boundaries found;
  const RegionSample best = region.sample({}, region.origin());
  const auto follow_from = [&](Vector2 step) {
    Boundary boundary = follow_edge(region, best, step);
    const double turns =
        std::round((boundary.back().heading - boundary.front().heading) / (2 * std::numbers::pi));
    if (found.outer.empty() && turns == 1 && may_enclose(boundary, {})) {
      found.outer = std::move(boundary);
    } else if (found.hole.empty() && turns == -1) {
      found.hole = std::move(boundary);
    }
  };
  // A walk from the best fit may come to a hole, or pass over a gap into a separate region.
  for (const double length : {0.1, 0.001}) {
    const auto [u, v] = length * region.open_direction();
    for (const Vector2 step : {Vector2{u, v}, Vector2{-u, -v}, Vector2{-v, u}, Vector2{v, -u}}) {
      if (found.outer.empty()) follow_from(step);
    }
  }
  if (found.outer.empty()) region.fail("the region is too ragged to find its outline around", {});
  const Vector2 centroid = centroid_of(found.outer);
  if (found.hole.empty() && may_enclose(found.outer, centroid) &&
      region.sample(centroid, best.point).excess().value > 0) {
    follow_from(centroid);
  }
  return found;
}

/// Chooses points on a boundary. A mark is a distance along it in affine arc length, the integral
/// of curvature^(1/3). Even steps in that are even on an ellipse of any tilt, and lose the least
/// area on any smooth shape. A fraction of the plain length gives some points to straight edges
/// too.
class PointChooser {
 public:
  PointChooser(Region& region, const Boundary& boundary) : region_(region), boundary_(boundary) {
    constexpr double kPlainFraction = 0.25;
    std::vector<double> affine = {0};
    std::vector<double> plain = {0};
    for (std::size_t i = 0; i < boundary.size(); ++i) {
      const Vector2 chord = after(boundary, i).place - boundary[i].place;
      const double length = chord.length();
      const double turn = std::abs(turn_between(boundary[i].heading, chord.angle())) +
                          std::abs(turn_between(chord.angle(), after(boundary, i).heading));
      affine.push_back(affine.back() +
                       (boundary[i].is_corner ? 0 : std::cbrt(turn * length * length)));
      plain.push_back(plain.back() + length);
    }
    // Rounding gives the edges of a polygon a little affine length, which must not count for much.
    const double rate = kPlainFraction * std::max(affine.back(), 1.0) / plain.back();
    for (std::size_t i = 0; i < plain.size(); ++i) marks_.push_back(affine[i] + rate * plain[i]);
  }

  [[nodiscard]] double length() const { return marks_.back(); }

  /// They start at the corner or extreme with the largest x.
  std::vector<ContourPoint> points(std::size_t count) {
    const std::vector<double> anchors = anchor_marks(count);
    const auto gap = [&](std::size_t a) {
      return (a + 1 < anchors.size() ? anchors[a + 1] : anchors[0] + length()) - anchors[a];
    };
    // Each further point divides the gap whose parts are longest.
    std::vector<double> parts(anchors.size(), 1);
    const auto part_length = [&](std::size_t a) { return gap(a) / parts[a]; };
    for (std::size_t placed = anchors.size(); placed < count; ++placed) {
      ++parts[std::ranges::max(std::views::iota(std::size_t{0}, anchors.size()), {}, part_length)];
    }
    std::vector<ContourPoint> points;
    std::size_t first = 0;
    for (std::size_t a = 0; a < anchors.size(); ++a) {
      points.push_back(point_at(anchors[a]));
      if (points.back().x > points[first].x) first = points.size() - 1;
      for (int part = 1; part < parts[a]; ++part) {
        points.push_back(point_at(std::fmod(anchors[a] + gap(a) * part / parts[a], length())));
      }
    }
    std::ranges::rotate(points, points.begin() + static_cast<std::ptrdiff_t>(first));
    return points;
  }

 private:
  // The rising marks of at most `count` corners and extremes.
  [[nodiscard]] std::vector<double> anchor_marks(std::size_t count) const {
    std::vector<double> marks;
    const auto add = [&](double mark) {
      const auto is_same = [&](double other) {
        return std::abs(std::remainder(mark - other, length())) <
               0.02 * length() / static_cast<double>(count);
      };
      if (std::ranges::none_of(marks, is_same)) marks.push_back(std::fmod(mark, length()));
    };
    for (std::size_t i = 0; i < boundary_.size(); ++i) {
      if (boundary_[i].is_corner) add(marks_[i]);
    }
    // The corners of a ragged boundary would use up the points.
    if (marks.size() > std::max<std::size_t>(count / 2, 4)) marks.clear();
    for (const double side : {1.0, -1.0}) {
      for (const std::size_t axis : {0, 1}) {
        const std::optional<double> mark = extreme(side * region_.axis(axis));
        if (mark) add(*mark);
      }
    }
    if (marks.empty()) marks.push_back(0);
    marks.resize(std::min(marks.size(), count));
    std::ranges::sort(marks);
    return marks;
  }

  // Empty if a whole edge, on a limit, is the farthest.
  [[nodiscard]] std::optional<double> extreme(Vector2 direction) const {
    const auto projection = [&](const Vertex& vertex) { return dot(direction, vertex.place); };
    const auto derivative_along = [&](const Vertex& vertex) {
      return dot(direction, Vector2::unit(vertex.heading));
    };
    std::size_t i = std::ranges::max_element(boundary_, {}, projection) - boundary_.begin();
    if (boundary_[i].is_corner) return marks_[i];
    if (boundary_[i].at_limit) return std::nullopt;
    const double highest = marks_[i];
    if (derivative_along(boundary_[i]) < 0) i = (i + boundary_.size() - 1) % boundary_.size();
    const double fraction =
        derivative_along(boundary_[i]) /
        (derivative_along(boundary_[i]) - derivative_along(after(boundary_, i)));
    return fraction >= 0 && fraction <= 1 ? std::lerp(marks_[i], marks_[i + 1], fraction) : highest;
  }

  ContourPoint point_at(double mark) {
    const std::size_t i = std::ranges::upper_bound(marks_, mark) - marks_.begin() - 1;
    const double fraction = (mark - marks_[i]) / (marks_[i + 1] - marks_[i]);
    const Vertex vertex = edge_between(region_, boundary_[i], after(boundary_, i), fraction);
    const auto [x, y] = region_.parameters(vertex.place, vertex.at_limit);
    return {x, y, vertex.at_limit, vertex.converged};
  }

  Region& region_;
  const Boundary& boundary_;
  std::vector<double> marks_;  // Of each vertex, and of the first one again.
};

std::vector<ContourPoint> points_around(Region& region, std::size_t count) {
  constexpr std::size_t kTriangle = 3;
  const Boundaries boundaries = boundaries_of(region);
  PointChooser outer(region, boundaries.outer);
  if (boundaries.hole.empty()) return outer.points(count);

  // A ring is one polygon: the outer line closed, then the hole closed. The two edges between them
  // coincide, and enclose no area.
  require(count >= 2 * (kTriangle + 1),
          "contour: the region is a ring, which takes at least 8 points");
  PointChooser hole(region, boundaries.hole);
  const std::size_t spare = count - 2 * (kTriangle + 1);
  const auto for_hole = static_cast<std::size_t>(static_cast<double>(spare) * hole.length() /
                                                 (hole.length() + outer.length()));
  std::vector<ContourPoint> points = outer.points(kTriangle + spare - for_hole);
  points.push_back(points.front());
  const std::vector<ContourPoint> inner = hole.points(kTriangle + for_hole);
  points.insert(points.end(), inner.begin(), inner.end());
  points.push_back(inner.front());
  return points;
}

}  // namespace

std::vector<ContourPoint> contour(const Loss& loss, const FitResult& best, const Parameter& x,
                                  const Parameter& y, const ContourOptions& options) {
  const support::StandardFloatMode float_mode;
  const double coverage = options.coverage;
  const std::size_t count = options.count;
  require(coverage > 0 && coverage < 1,
          "contour: the coverage is {}, but must lie between 0 and 1, such as 0.95", coverage);
  require(count >= 3 && count <= kMostContourPoints, "contour: it takes 3 to {} points, not {}",
          kMostContourPoints, count);
  require(x.name() != y.name(), "contour: it needs two parameters, but both are '{}'", x.name());
  // The shortest steps along the boundary would be lost in the noise of looser fits.
  constexpr double kLoosestTolerance = 1e-8;
  FitOptions fit = options.fit;
  if (std::isfinite(fit.tolerance)) fit.tolerance = std::min(fit.tolerance, kLoosestTolerance);
  Refit refit("contour", loss, best, fit);
  const std::array positions = {refit.position_of(x), refit.position_of(y)};
  const ProfileCentre& centre = refit.centre();
  const Calibration calibration(centre, best.error_method);
  Region region(centre, positions, -std::log1p(-coverage),
                calibration.scale(refit.index_of(x), refit.index_of(y)));
  return points_around(region, count);
}

}  // namespace stitch::fit
