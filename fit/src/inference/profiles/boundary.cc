#include "fit/src/inference/profiles/boundary.h"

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
// A step whose first guess has a larger excess is shortened, as it might end on the edge of another
// part of the region.
constexpr double kWorstGuess = 0.3;
constexpr int kMostSteps = 20000;
// After so many of the shortest steps in a row, the gradients are taken to be wrong and are
// ignored.
constexpr int kMostShortestSteps = 8;

// The precision of a step, and of a point that is given out.
constexpr double kCoarseAngle = 1e-3;
constexpr double kFineAngle = 1e-5;
// The distance at which a search without gradients ends.
constexpr double kNarrowestGap = 1e-8;
// The angles by which the search around a corner goes on.
constexpr double kFirstStride = 0.005;
constexpr double kLongestStride = 0.1;
constexpr int kMostSamples = 150;

// The heading is perpendicular to the gradient, with the whole turns of `guessed_heading`. If the
// sample is not smooth, it is `guessed_heading` itself.
Vertex vertex_at(RegionSample sample, double guessed_heading, bool is_smooth) {
  Vertex vertex{.place = sample.place,
                .heading = guessed_heading,
                .is_smooth = is_smooth,
                .converged = sample.is_certain};
  if (is_smooth) {
    vertex.heading += turn_between(guessed_heading, sample.excess().gradient.angle() + pi / 2);
  }
  vertex.at_limit = sample.is_near_limit() && sample.over_limit.value > -Region::kTolerance;
  const double derivative_along = dot(sample.over_level.gradient, Vector2::unit(vertex.heading));
  if (vertex.at_limit && derivative_along > 0)
    vertex.clearance = -sample.over_level.value / derivative_along;
  vertex.point = std::move(sample.point);
  return vertex;
}

// The end of a walk to the edge, which goes to the right of `guessed_heading`.
Vertex walk_to_edge(Region& region, const RegionSample& inside, double guessed_heading,
                    double step) {
  RegionSample end = region.leave(inside, step * Vector2::unit(guessed_heading - pi / 2));
  const bool is_smooth =
      end.excess().value > -Region::kTolerance && end.excess().gradient.length() > 0;
  return vertex_at(std::move(end), guessed_heading, is_smooth);
}

// Whether `again`, another fit at the place of `vertex`, has found a lower minimum.
bool is_lower(const RegionSample& again, const Vertex& vertex) {
  constexpr double kClearly = 4 * Region::kTolerance;
  return again.point.converged && again.point.rise < (1 - kClearly) * vertex.point.rise &&
         again.over_level.value < -kClearly / 2;
}

/// The angles of a circle that are searched. Rising angles cross the edge from outside to inside.
struct Arc {
  double middle = 0;
  double half_width = 0;
  double guess = 0;
  /// The search ends within this angle of the edge if the gradients lead the rest of the way.
  double precision = kCoarseAngle;
  /// The search is given up if the excess at the guess is larger in size.
  double worst_guess = HUGE_VAL;

  [[nodiscard]] bool is_whole() const { return half_width >= pi; }
};

// Where an arc around `from` enters the region. Without a gradient, the heading is that of the
// step.
std::optional<Vertex> enter(Region& region, const Vertex& from, double radius, const Arc& arc) {
  double lower = arc.middle - arc.half_width;
  double upper = arc.middle + arc.half_width;
  bool is_lower_known = false;
  bool is_upper_known = false;
  std::optional<RegionSample> outside;
  std::optional<RegionSample> inside;
  double angle = std::clamp(arc.guess, lower, upper);
  double excess_to_beat = HUGE_VAL;
  for (int count = 0; count < kMostSamples; ++count) {
    RegionSample sample = region.sample(from.place + radius * Vector2::unit(angle), from.point);
    const auto [excess, gradient] = sample.excess();
    if (count == 0 && std::abs(excess) > arc.worst_guess) return std::nullopt;
    const double rate = radius * dot(gradient, Vector2::unit(angle + pi / 2));
    if (std::abs(excess) < Region::kTolerance && std::abs(excess) < -arc.precision * rate) {
      sample.place = sample.place - excess / dot(gradient, gradient) * gradient;
      return vertex_at(std::move(sample), angle, true);
    }
    // A rising excess belongs to another edge: the far wall of a thin valley, or the one that has
    // led to a sharp corner. The valley's floor has an excess of -1.
    const bool is_past =
        rate > 0 && from.is_smooth && (!arc.is_whole() || std::abs(angle - arc.middle) > 0.75 * pi);
    const bool is_too_low = is_past ? angle < arc.middle - pi / 2 : excess > 0;
    const double newton = angle - (is_past ? excess + 2 : excess) / rate;
    (is_too_low ? lower : upper) = angle;
    (is_too_low ? is_lower_known : is_upper_known) = true;
    if (is_too_low == (excess > 0)) {
      (is_too_low ? outside : inside) = std::move(sample);
    } else {
      (is_too_low ? outside : inside).reset();
    }
    if (radius * (upper - lower) < kNarrowestGap * std::min(radius / kShortestStep, 1.0)) break;

    // A whole circle may cross the edge several times. Short strides find the crossing that is
    // next.
    const bool is_sweeping = arc.is_whole() && !(is_lower_known && is_upper_known);
    const double stride =
        is_sweeping ? std::clamp(std::abs(angle - arc.guess) / 2, kFirstStride, kLongestStride)
                    : HUGE_VAL;
    const bool takes_newton = newton > lower && newton < upper &&
                              std::abs(newton - angle) < stride &&
                              std::abs(excess) < excess_to_beat;
    excess_to_beat = takes_newton ? std::abs(excess) / 2 : HUGE_VAL;
    if (takes_newton) {
      angle = newton;
    } else if (is_sweeping || (is_lower_known && is_upper_known)) {
      angle = std::clamp((lower + upper) / 2, angle - stride, angle + stride);
    } else {
      angle = is_lower_known ? upper : lower;
    }
  }
  if (!inside || (!outside && !arc.is_whole())) return std::nullopt;
  // A jump is real if it stays when the fit starts right beside it.
  const bool is_jump =
      outside && region.sample(outside->place, inside->point).excess().value > -Region::kTolerance;
  if (is_jump) inside->is_certain = outside->is_certain;
  Vertex vertex = vertex_at(std::move(*inside), is_jump ? upper : arc.middle, false);
  vertex.is_stray = !is_jump;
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
  Follower(Region& region, Vertex start) : region_(region), boundary_{std::move(start)} {}

  Boundary follow() {
    for (int count = 0; count < kMostSteps; ++count) {
      const Vertex& last = boundary_.back();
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
      if (shortest_steps_ > kMostShortestSteps) trusts_gradients_ = false;
      const bool is_corner = !next;
      if (is_corner) next = step_around_corner();
      if (next->is_stray) {
        start_again(std::move(next->point));
      } else if (is_corner) {
        mark_corner(boundary_.back(), *next);
        curvature_ = 0;
        boundary_.push_back(std::move(*next));
      } else if (close()) {
        return std::move(boundary_);
      } else {
        advance(std::move(*next));
        try_best_fit();
      }
    }
    region_.fail("the outline does not close, as it is too thin or too ragged. It was followed to",
                 boundary_.back().place);
  }

 private:
  std::optional<Vertex> search(const Arc& arc) {
    std::optional<Vertex> next = enter(region_, boundary_.back(), step_, arc);
    if (next && !trusts_gradients_) {
      next->heading += turn_between(next->heading, (next->place - boundary_.back().place).angle());
      next->is_smooth = false;
    }
    return next;
  }

  std::optional<Vertex> smooth_step() {
    const Vertex& last = boundary_.back();
    std::optional<Vertex> next = search({.middle = last.heading,
                                         .half_width = kLargestAngle,
                                         .guess = last.heading + curvature_ * step_ / 2,
                                         .worst_guess = last.is_smooth ? kWorstGuess : HUGE_VAL});
    if (!next || next->is_stray) return next;
    if (next->at_limit != last.at_limit) return std::nullopt;
    const double angle = turn_between((next->place - last.place).angle(), next->heading);
    return std::abs(angle) <= kLargestAngle ? next : std::nullopt;
  }

  void advance(Vertex next) {
    const double turn = turn_between(boundary_.back().heading, next.heading);
    curvature_ = turn / step_;
    step_ *= std::min(kWantedTurn / std::abs(turn), std::exchange(may_grow_, true) ? 2.0 : 1.0);
    boundary_.push_back(std::move(next));
  }

  Vertex step_around_corner() {
    Vertex& last = boundary_.back();
    const Arc circle = {last.heading, pi + kLargestAngle, last.heading};
    std::optional<Vertex> next = search(circle);
    // Gradients say nothing of an edge at which the profile jumps.
    if ((!next || next->is_stray) && std::exchange(last.is_smooth, false)) next = search(circle);
    if (!next) region_.fail("the outline cannot be followed beyond", last.place);
    return std::move(*next);
  }

  // The minimum that is being followed may stop being the lowest with no trace in its own fits, so
  // each vertex is also fitted from the best fit.
  void try_best_fit() {
    Vertex& last = boundary_.back();
    RegionSample again = region_.sample(last.place, region_.origin());
    if (!is_lower(again, last)) return;
    if (!last.at_limit) return start_again(std::move(again.point));
    last = vertex_at(std::move(again), last.heading, last.is_smooth);
  }

  // Follows a lower minimum back to where it began to matter, and starts a new boundary there.
  void start_again(ProfilePoint lower) {
    for (;; boundary_.pop_back()) {
      Vertex& last = boundary_.back();
      RegionSample again = region_.sample(last.place, lower);
      if (!is_lower(again, last)) break;
      lower = again.point;
      if (last.at_limit || boundary_.size() == 1) {
        last = last.at_limit ? vertex_at(std::move(again), last.heading, last.is_smooth)
                             : walk_to_edge(region_, again, last.heading, kShortestStep);
        break;
      }
    }
    region_.add_minimum(std::move(lower), boundary_.back().place);
    boundary_.erase(boundary_.begin(), boundary_.end() - 1);
    curvature_ = 0;
  }

  // Whether the step just found passes an earlier vertex. The boundary then starts at that one.
  bool close() {
    const Vertex& last = boundary_.back();
    const auto is_passed = [&](const Vertex& earlier) {
      const Vector2 way = earlier.place - last.place;
      if (dot(way, way) > step_ * step_ || &earlier == &last) return false;
      if (std::abs(turn_between(last.heading, way.angle())) > kLargestAngle ||
          std::abs(turn_between(last.heading, earlier.heading)) > 3 * kLargestAngle) {
        return false;
      }
      // The neighbouring turn of a spiral is near and parallel too, but not on this piece of edge.
      const Arc arc = {last.heading, kLargestAngle, last.heading + curvature_ * way.length() / 2};
      const std::optional<Vertex> there = enter(region_, last, way.length(), arc);
      return there && (there->place - earlier.place).length() < kCoarseAngle * step_;
    };
    const auto first = std::ranges::find_if(boundary_, is_passed);
    if (first == boundary_.end()) return false;
    boundary_.erase(boundary_.begin(), first);
    return true;
  }

  Region& region_;
  Boundary boundary_;
  double step_ = kFirstStep;
  double curvature_ = 0;
  bool may_grow_ = true;
  bool trusts_gradients_ = true;
  int shortest_steps_ = 0;
};

}  // namespace

double turn_between(double from, double to) { return std::remainder(to - from, 2 * pi); }

Boundary follow_edge(Region& region, const RegionSample& inside, Vector2 step) {
  return Follower(region, walk_to_edge(region, inside, step.angle() + pi / 2, step.length()))
      .follow();
}

Vertex edge_between(Region& region, const Vertex& from, const Vertex& to, double fraction) {
  const Vector2 chord = to.place - from.place;
  // The guess is on the cubic that has both headings.
  const double bulge = (1 - fraction) * turn_between(chord.angle(), from.heading) -
                       fraction * turn_between(chord.angle(), to.heading);
  const Arc arc = {chord.angle(), 2 * kLargestAngle, chord.angle() + (1 - fraction) * bulge,
                   kFineAngle};
  const bool is_inner = fraction > kNarrowestGap && fraction < 1 - kNarrowestGap;
  std::optional<Vertex> found =
      is_inner ? enter(region, from, fraction * chord.length(), arc) : std::nullopt;
  if (found && !found->is_stray) return std::move(*found);
  return fraction < 0.5 ? from : to;
}

}  // namespace stitch::fit
