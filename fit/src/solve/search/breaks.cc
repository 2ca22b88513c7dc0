#include "fit/src/solve/search/breaks.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace stitch::fit::numeric {
namespace {

// In units of the objective, over one standard error. One event in ten million leaves such a kink.
constexpr double kSmallestBreak = 1e-3;
// A jump of the second derivative, as in a Crystal Ball, fades as 2^-halvings and is no break.
constexpr int kHalvings = 16;
// In standard errors. Where events are sparse, the nearest break may be several of them away.
constexpr double kReach = 8;

// By how much the ends of a segment disagree with a smooth function, in units.
struct Mismatch {
  double value = 0;
  std::vector<double> gradient;  // One per suspect.
  double largest = 0;
};

/// A segment through a point, along which all suspects move at once.
class Segment {
 public:
  /// It reaches that many standard errors to each side.
  Segment(Objective& objective, const Box& box, const StopRule& rule, const Iterate& point,
          std::span<const std::size_t> suspects, double reach)
      : objective_(objective),
        suspects_(suspects),
        unit_(rule.unit_at(point.value)),
        threshold_(kSmallestBreak + 10 * rule.rounding_at(point.value) / unit_),
        first_{.x = point.x},
        last_{.x = point.x} {
    for (const std::size_t i : suspects) {
      errors_.push_back(standard_step(point, box, rule, i));
      // Unequal lengths keep the segment from running along a kink such as that of |a - b|.
      const double fraction = 1 - std::fmod(0.618 * static_cast<double>(errors_.size() - 1), 1) / 2;
      const double step = fraction * std::max(reach * errors_.back(), 1e-14 * std::abs(point.x[i]));
      first_.x[i] = box.clamp(i, point.x[i] - step);
      last_.x[i] = box.clamp(i, point.x[i] + step);
    }
    objective.evaluate(first_);
    objective.evaluate(last_);
    mismatch_ = compare(first_, last_);
  }

  [[nodiscard]] bool is_smooth() const { return mismatch_.largest <= threshold_; }
  [[nodiscard]] bool leaves_domain() const { return !std::isfinite(first_.value + last_.value); }

  /// Keeps the less smooth half.
  void halve() {
    Iterate middle{.x = first_.x};
    for (const std::size_t i : suspects_) middle.x[i] = std::midpoint(first_.x[i], last_.x[i]);
    objective_.evaluate(middle);
    cut_at(std::move(middle));
  }

  /// Keeps the part on the less smooth side of `middle`.
  void cut_at(Iterate middle) {
    Mismatch before = compare(first_, middle);
    Mismatch after = compare(middle, last_);
    const bool keeps_first = std::isfinite(first_.value) || std::isfinite(middle.value);
    if (keeps_first && before.largest >= after.largest) {
      last_ = std::move(middle);
      mismatch_ = std::move(before);
    } else {
      first_ = std::move(middle);
      mismatch_ = std::move(after);
    }
  }

  /// The suspects to blame for the mismatch of a short segment.
  [[nodiscard]] std::vector<Break> breaks() const {
    std::vector<Break> found;
    const bool is_jump = mismatch_.value > threshold_;
    for (std::size_t k = 0; k < suspects_.size() && !objective_.is_exhausted(); ++k) {
      // Where the value jumps, so does the gradient in parameters that have no part in it.
      if (is_jump ? moves_jump(suspects_[k]) : mismatch_.gradient[k] > threshold_) {
        found.push_back({suspects_[k], is_jump});
      }
    }
    return found;
  }

 private:
  // Whether parameter `i` alone can cross the jump. The suspects have crossed it together, so one
  // alone may have to go their number of segment lengths; it goes twice that.
  [[nodiscard]] bool moves_jump(std::size_t i) const {
    if (suspects_.size() == 1) return true;
    const bool is_forward = std::isfinite(first_.value);
    const Iterate& from = is_forward ? first_ : last_;
    const double step = (is_forward ? last_ : first_).x[i] - from.x[i];
    const auto jumps = [&](double direction) {
      std::vector<double> x = from.x;
      const double move = direction * static_cast<double>(2 * suspects_.size()) * step;
      x[i] += move;
      const double miss = objective_.value(x) - from.value - move * from.gradient[i];
      return !(std::abs(miss) <= threshold_ * unit_);
    };
    return jumps(1) || jumps(-1);
  }

  // The trapezoid rule for the gradient, and for the value with its end correction.
  [[nodiscard]] Mismatch compare(const Iterate& a, const Iterate& b) const {
    std::vector<double> step(a.size());
    std::vector<double> change_a(a.size());
    std::vector<double> change_b(a.size());
    std::ranges::transform(b.x, a.x, step.begin(), std::minus());
    a.hessian.multiply(step, change_a);
    b.hessian.multiply(step, change_b);
    const auto size_of = [&](double miss) {
      return std::isnan(miss) ? HUGE_VAL : std::abs(miss) / unit_;
    };
    Mismatch mismatch;
    double miss = b.value - a.value;
    for (std::size_t k = 0; k < suspects_.size(); ++k) {
      const std::size_t i = suspects_[k];
      miss -= step[i] * ((a.gradient[i] + b.gradient[i]) / 2 + (change_a[i] - change_b[i]) / 12);
      mismatch.gradient.push_back(
          size_of(errors_[k] * (b.gradient[i] - a.gradient[i] - (change_a[i] + change_b[i]) / 2)));
    }
    mismatch.value = size_of(miss);
    mismatch.largest = std::max(mismatch.value, std::ranges::max(mismatch.gradient));
    return mismatch;
  }

  Objective& objective_;
  std::span<const std::size_t> suspects_;
  double unit_;
  double threshold_;
  std::vector<double> errors_;
  Iterate first_;
  Iterate last_;
  Mismatch mismatch_;
};

}  // namespace

double standard_step(const Iterate& point, const Box& box, const StopRule& rule, std::size_t i) {
  const double error = std::sqrt(rule.unit_at(point.value) / std::abs(point.hessian.diagonal(i)));
  const double guess = box.magnitude(i, point.x[i]) / 10;
  return error > 0 && error < guess ? error : guess;
}

std::vector<Break> breaks_near(Objective& objective, const Box& box, const StopRule& rule,
                               const Iterate& point, std::vector<std::size_t> suspects) {
  std::vector<Break> all;
  // One segment closes in on one break, which may hide those of other suspects.
  while (!suspects.empty() && objective.evaluations_left() >= 2) {
    // Any parameter may leave the domain far enough out, which makes no break near the minimum.
    std::optional<Segment> tried(std::in_place, objective, box, rule, point, suspects, kReach);
    if (tried->leaves_domain() && objective.evaluations_left() >= 2) {
      tried.emplace(objective, box, rule, point, suspects, 2);
    }
    Segment& segment = *tried;
    // Two jumps may cancel between the ends, so the middle is always looked at.
    segment.cut_at(point);
    for (int i = 0; i < kHalvings && !segment.is_smooth() && !objective.is_exhausted(); ++i) {
      segment.halve();
    }
    const std::vector<Break> found = segment.is_smooth() ? std::vector<Break>() : segment.breaks();
    if (found.empty()) break;
    for (const Break& one : found) std::erase(suspects, one.parameter);
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

std::vector<Break> breaks_at(Objective& objective, const Box& box, const StopRule& rule,
                             const Iterate& point, double reach) {
  std::vector<std::size_t> suspects;
  for (std::size_t i = 0; i < point.size(); ++i) {
    const bool is_inside = point.x[i] > box.lower[i] && point.x[i] < box.upper[i];
    if (is_inside) suspects.push_back(i);
  }
  if (suspects.empty() || objective.evaluations_left() < 2) return {};
  const Segment segment(objective, box, rule, point, suspects, reach);
  return segment.leaves_domain() ? std::vector<Break>() : segment.breaks();
}

}  // namespace stitch::fit::numeric
