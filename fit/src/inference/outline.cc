#include "fit/src/inference/outline.h"

#include <algorithm>
#include <numbers>
#include <utility>

namespace stitch::fit {
namespace {

using std::numbers::pi;

// The largest angle between a step and the edge at either of its ends, and the turn of the edge
// that a step aims at. A circle takes 21 steps.
constexpr double kLargestAngle = 0.2;
constexpr double kWantedTurn = 0.3;
// Relative to the size of the region, or to the distance from its origin if that is larger.
constexpr double kFirstStep = 0.1;
constexpr double kLongestStep = 0.3;
constexpr double kShortestStep = 1e-4;
constexpr int kMostSteps = 20000;
// After so many of the shortest steps in a row, it is the slopes that are wrong.
constexpr int kMostShortestSteps = 8;

// The search on one circle ends within this angle of the edge if the slopes lead the rest of the
// way, and else at this distance.
constexpr double kNewtonAngle = 1e-3;
constexpr double kNarrowestBracket = 1e-8;
constexpr int kMostSamples = 80;

double heading_of(const Excess& excess) { return excess.gradient.angle() + pi / 2; }

Vertex vertex_at(RegionSample sample, double heading) {
  Vertex vertex{.place = sample.place, .heading = heading};
  vertex.at_limit = sample.is_near_limit() && sample.over_limit.value > -Region::kTolerance;
  const double climb = dot(sample.over_level.gradient, Vector2::unit(heading));
  if (vertex.at_limit && climb > 0) vertex.clearance = -sample.over_level.value / climb;
  vertex.point = std::move(sample.point);
  return vertex;
}

/// The angles of a circle that are searched. Rising angles cross the edge from outside to inside.
struct Arc {
  double middle = 0;
  double half_width = 0;
  double guess = 0;

  /// A whole circle has both sides of the edge for certain, so its ends need no test.
  [[nodiscard]] bool is_whole() const { return half_width >= pi; }
};

// Where an arc around `from` enters the region. Without a gradient, the heading is that of the
// step.
std::optional<Vertex> enter(Region& region, const Vertex& from, double radius, const Arc& arc) {
  double lower = arc.middle - arc.half_width;
  double upper = arc.middle + arc.half_width;
  std::optional<RegionSample> outside;
  std::optional<RegionSample> inside;
  double angle = std::clamp(arc.guess, lower, upper);
  double excess_to_beat = HUGE_VAL;
  for (int count = 0; count < kMostSamples; ++count) {
    RegionSample sample = region.sample(from.place + radius * Vector2::unit(angle), from.point);
    const auto [excess, gradient] = sample.excess();
    const double rate = radius * dot(gradient, Vector2::unit(angle + pi / 2));
    if (std::abs(excess) < Region::kTolerance && std::abs(excess) < -kNewtonAngle * rate) {
      sample.place = sample.place - excess / dot(gradient, gradient) * gradient;
      const double heading = heading_of(sample.excess());
      return vertex_at(std::move(sample), heading);
    }
    // Behind a sharp corner, the edge that led to it is close, and is crossed the other way.
    const bool is_behind = rate > 0 && std::abs(angle - arc.middle) > 0.75 * pi;
    const bool is_too_low = is_behind ? angle < arc.middle : excess > 0;
    (is_too_low ? lower : upper) = angle;
    if (is_too_low == (excess > 0)) (is_too_low ? outside : inside) = std::move(sample);
    if (radius * (upper - lower) < kNarrowestBracket * std::min(radius / kShortestStep, 1.0)) break;

    const double newton = angle - excess / rate;
    const bool takes_newton =
        rate < 0 && newton > lower && newton < upper && std::abs(excess) < excess_to_beat;
    excess_to_beat = takes_newton ? std::abs(excess) / 2 : HUGE_VAL;
    if (takes_newton) {
      angle = newton;
    } else if (arc.is_whole() || (inside && outside)) {
      angle = (lower + upper) / 2;
    } else {
      angle = inside ? lower : upper;
    }
  }
  if (!inside || !outside) return std::nullopt;
  const double heading = (inside->place - from.place).angle();
  Vertex vertex = vertex_at(std::move(*inside), heading);
  vertex.converged = outside->is_certain;
  return vertex;
}

// `next` is the shortest step beyond `last`. If a limit makes the corner, it is where their
// tangents meet. Otherwise `last` stands for it.
void mark_corner(Vertex& last, const Vertex& next) {
  last.is_corner = true;
  const Vector2 step = next.place - last.place;
  const Vector2 before = Vector2::unit(last.heading);
  const Vector2 after = Vector2::unit(next.heading);
  const double distance = cross(step, after) / cross(before, after);
  if ((last.at_limit || next.at_limit) && std::abs(distance) <= 2 * step.length()) {
    last.place = last.place + distance * before;
    last.at_limit = true;
  }
}

class Follower {
 public:
  Follower(Region& region, const RegionSample& start) : region_(region) {
    const bool is_smooth =
        std::abs(start.excess().value) < Region::kTolerance && start.excess().gradient.length() > 0;
    outline_.push_back(
        vertex_at(start, is_smooth ? heading_of(start.excess()) : start.place.angle() + pi / 2));
  }

  Outline follow() {
    for (int count = 0; count < kMostSteps; ++count) {
      const Vertex& last = outline_.back();
      region_.refuse_if_open(last.place);
      const double size = std::max(last.place.length(), 1.0);
      const double shortest = std::max(kShortestStep * size, 100 * region_.granularity());
      // A step along a limit must not pass over a gap between two arms of the region.
      step_ = std::max(std::min({step_, kLongestStep * size, 1.1 * last.clearance}), shortest);

      std::optional<Vertex> next = smooth_step();
      if (!next && step_ > shortest) {
        step_ /= 3;
        may_grow_ = false;
        continue;
      }
      shortest_steps_ = step_ > shortest ? 0 : shortest_steps_ + 1;
      if (shortest_steps_ > kMostShortestSteps) trusts_slopes_ = false;
      if (!next) {
        turn_corner();
      } else if (close()) {
        return std::move(outline_);
      } else {
        advance(std::move(*next));
      }
    }
    region_.fail("the outline does not close, as it is too thin or too ragged. It was followed to",
                 outline_.back().place);
  }

 private:
  std::optional<Vertex> search(const Arc& arc) {
    std::optional<Vertex> next = enter(region_, outline_.back(), step_, arc);
    if (next && !trusts_slopes_) next->heading = (next->place - outline_.back().place).angle();
    return next;
  }

  std::optional<Vertex> smooth_step() {
    const Vertex& last = outline_.back();
    std::optional<Vertex> next =
        search({last.heading, kLargestAngle, last.heading + curvature_ * step_ / 2});
    if (!next || next->at_limit != last.at_limit) return std::nullopt;
    const double angle = turn_between((next->place - last.place).angle(), next->heading);
    return std::abs(angle) <= kLargestAngle ? next : std::nullopt;
  }

  void advance(Vertex next) {
    const double turn = turn_between(outline_.back().heading, next.heading);
    curvature_ = turn / step_;
    step_ *= std::min(kWantedTurn / std::abs(turn), std::exchange(may_grow_, true) ? 2.0 : 1.0);
    outline_.push_back(std::move(next));
  }

  void turn_corner() {
    Vertex& last = outline_.back();
    std::optional<Vertex> next = search({last.heading, pi + kLargestAngle, last.heading});
    if (!next) region_.fail("the outline cannot be followed beyond", last.place);
    mark_corner(last, *next);
    curvature_ = 0;
    outline_.push_back(std::move(*next));
  }

  // Whether the step just found passes an earlier vertex. The outline then starts at that one,
  // which need not be the first: the fits of other parameters may have found a lower branch since.
  bool close() {
    const Vertex& last = outline_.back();
    const auto is_passed = [&](const Vertex& earlier) {
      const Vector2 way = earlier.place - last.place;
      if (dot(way, way) > step_ * step_ || &earlier == &last) return false;
      if (std::abs(turn_between(last.heading, way.angle())) > kLargestAngle ||
          std::abs(turn_between(last.heading, earlier.heading)) > 3 * kLargestAngle) {
        return false;
      }
      // The neighbouring turn of a spiral is near and parallel too, but not on this piece of edge.
      const auto there = edge_towards(last, way);
      return there && (there->place - earlier.place).length() < kNewtonAngle * step_;
    };
    const auto first = std::ranges::find_if(outline_, is_passed);
    if (first == outline_.end()) return false;
    outline_.erase(outline_.begin(), first);
    return true;
  }

  std::optional<Vertex> edge_towards(const Vertex& from, Vector2 way) {
    const double turn = curvature_ * way.length() / 2;
    return enter(region_, from, way.length(), {from.heading, kLargestAngle, from.heading + turn});
  }

  Region& region_;
  Outline outline_;
  double step_ = kFirstStep;
  double curvature_ = 0;
  bool may_grow_ = true;
  bool trusts_slopes_ = true;
  int shortest_steps_ = 0;
};

}  // namespace

double turn_between(double from, double to) { return std::remainder(to - from, 2 * pi); }

Outline follow_edge(Region& region, const RegionSample& start) {
  return Follower(region, start).follow();
}

Vertex edge_between(Region& region, const Vertex& from, const Vertex& to, double fraction) {
  const Vector2 chord = to.place - from.place;
  // The guess is on the cubic that has both headings.
  const double bulge = (1 - fraction) * turn_between(chord.angle(), from.heading) -
                       fraction * turn_between(chord.angle(), to.heading);
  const Arc arc = {chord.angle(), 2 * kLargestAngle, chord.angle() + (1 - fraction) * bulge};
  const bool is_inner = fraction > kNarrowestBracket && fraction < 1 - kNarrowestBracket;
  std::optional<Vertex> found =
      is_inner ? enter(region, from, fraction * chord.length(), arc) : std::nullopt;
  if (found) return std::move(*found);
  return fraction < 0.5 ? from : to;
}

}  // namespace stitch::fit
