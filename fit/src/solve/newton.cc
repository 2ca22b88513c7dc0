#include "fit/src/solve/newton.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace stitch::fit::numeric {
namespace {

// Ratios of the actual to the predicted decrease at which a step is accepted, and at which the
// radius shrinks or grows.
constexpr double kAcceptable = 0.01;
constexpr double kPoor = 0.25;
constexpr double kGood = 0.75;
// By this factor the radius, and the steps along one axis, grow and shrink.
constexpr double kGrowth = 4;
// A curvature that falls steeply in so many steps in a row marks a pole.
constexpr int kPatience = 3;
// In standard errors. A search has stalled when its trust region is smaller, as it is on a kink.
constexpr double kSmallestRadius = 1e-6;
// A smaller eigenvalue of the scaled Hessian is rounding.
constexpr double kNoCurvature = 1e-10;
// Near a flat valley, a small eigenvalue is proportional to the distance from the valley's floor.
// It is trusted only if it is this many times the gradient.
constexpr double kCurvatureOverGradient = 100;
// With a smaller one, there may be a flat valley, and each step is evaluated.
constexpr double kFirmCurvature = 1e-3;

// `movable` is only memory to work in.
bool is_usable(const Iterate& point, const Box& box, std::vector<std::size_t>& movable) {
  if (!std::isfinite(point.value)) return false;
  movable.clear();
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (box.blocks(i, point)) continue;
    if (!std::isfinite(point.gradient[i])) return false;
    movable.push_back(i);
  }
  return point.hessian.is_finite(movable);
}

}  // namespace

bool is_usable(const Iterate& point, const Box& box) {
  std::vector<std::size_t> movable;
  movable.reserve(point.size());
  return is_usable(point, box, movable);
}

double evaluate_start(Objective& objective, const Box& box, Iterate& point, HessianKind kind) {
  objective.evaluate(point, kind);
  const double value = point.value;
  if (is_usable(point, box) || objective.is_exhausted()) return value;
  Iterate inside{.x = point.x};
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (point.x[i] == box.lower[i]) inside.x[i] += box.modest_step(i, point.x[i]);
    if (point.x[i] == box.upper[i]) inside.x[i] -= box.modest_step(i, point.x[i]);
  }
  if (inside.x == point.x) return value;
  objective.evaluate(inside, kind);
  if (is_usable(inside, box)) point = std::move(inside);
  return value;
}

class Newton::Run {
 public:
  Run(Newton& memory, Objective& objective, const Box& box, const StopRule& rule, Iterate& point,
      HessianKind kind)
      : objective_(objective),
        box_(box),
        rule_(rule),
        hessian_kind_(kind),
        point_(point),
        trial_(memory.trial_),
        corrected_(memory.corrected_),
        model_(memory.model_),
        trial_model_(memory.trial_model_),
        movable_(memory.movable_),
        allowed_(std::min(rule.max_evaluations, objective.evaluations_left())) {}

  Outcome run() {
    if (!is_usable(point_, box_, movable_)) return {Stop::kNotFinite, HUGE_VAL};
    start_afresh();
    std::optional<Stop> stop;
    while (!stop) stop = iterate();
    return {*stop, foreseen_.value_or(model_.distance())};
  }

 private:
  void start_afresh() {
    model_.reset();
    build_model();
    const double gradient = model_.gradient_norm();
    radius_ = rule_.is_least_squares ? model_.extent() : std::max(2 * gradient, 10 * error());
    if (radius_ == 0) radius_ = std::max(gradient, error());
    escape_radius_ = error();
    has_shrunk_ = false;
    has_moved_ = true;
    polishing_steps_ = collapses_ = 0;
    last_decrease_ = 0;
  }

  // Each call that gives no verdict evaluates the objective, so the loop ends.
  std::optional<Stop> iterate() {
    const bool is_near = model_.distance() <= tolerance();
    if (is_near && (is_exhausted() || !needs_polishing())) return conclude();
    if (const std::optional<double> left = foreseen_distance()) {
      take_last_step();
      foreseen_ = left;
      return Stop::kConverged;
    }
    if (is_exhausted()) return Stop::kOutOfEvaluations;
    if (collapses_ >= kPatience) {
      collapses_ = 0;
      if (const std::optional<std::size_t> axis = most_promising_axis(unit())) search_axis(*axis);
      return std::nullopt;
    }
    if (is_beside_saddle() && leave_saddle()) return std::nullopt;

    const double radius = is_near ? std::min(radius_, 10 * model_.gradient_norm()) : radius_;
    const Proposal proposal = model_.descend(radius, trial_.x);
    const bool has_room = is_near || radius > kSmallestRadius * error();
    if (has_room && proposal.decrease > 0 && trial_.x != point_.x) {
      polishing_steps_ += is_near ? 1 : 0;
      attempt(proposal, radius_);
      return std::nullopt;
    }
    return conclude();
  }

  // Newton's method converges quadratically, and its last step has shown with what constant. So the
  // distance after a short step is known without a pass over the data.
  [[nodiscard]] std::optional<double> foreseen_distance() {
    if (!rule_.foresees || !(last_decrease_ > model_.distance())) return std::nullopt;
    const double length = std::sqrt(2 * model_.distance() / unit());
    const double defect = length / (2 * last_decrease_ / unit());
    if (!rule_.can_foresee(length, defect) || model_.negative_curvature() > 0 ||
        model_.weakest_curvature() < kFirmCurvature ||
        !is_whole_step(model_.descend(HUGE_VAL, trial_.x))) {
      return std::nullopt;
    }
    return 0.5 * unit() * std::pow(defect * length * length, 2);
  }

  /// Whether neither the radius nor a limit has cut it short.
  [[nodiscard]] bool is_whole_step(const Proposal& proposal) const {
    return proposal.decrease > (1 - 1e-6) * model_.distance() && model_.negative_curvature() == 0;
  }

  // The model offers no further step. The search goes on if one parameter's own gradient still
  // promises a decrease, or on a saddle. Otherwise it takes the last small step and ends.
  std::optional<Stop> conclude() {
    const double negligible = std::max({tolerance(), rule_.negligible_at(point_.value), noise()});
    if (const std::optional<std::size_t> axis = most_promising_axis(2 * negligible)) {
      if (search_axis(*axis)) return std::nullopt;
      return is_exhausted() ? Stop::kOutOfEvaluations : Stop::kStalled;
    }
    if (model_.distance() > negligible) return Stop::kStalled;
    if (model_.negative_curvature() > kNoCurvature) {
      if (is_exhausted()) return Stop::kOutOfEvaluations;
      return leave_saddle() ? std::nullopt : std::optional(Stop::kConverged);
    }
    if (model_.weakest_curvature() > kNoCurvature && model_.distance() <= tolerance()) {
      take_last_step();
    }
    return Stop::kConverged;
  }

  // Evaluates `trial_`, moves there if it is better, and adapts `radius`.
  bool attempt(const Proposal& proposal, double& radius) {
    has_moved_ = false;
    last_decrease_ = 0;
    if (!evaluate(trial_)) {
      has_shrunk_ = true;
      radius = proposal.length / kGrowth;
      return false;
    }
    double decrease = measured_decrease(proposal);
    const double shrunk_length = proposal.length * shrinkage(decrease);
    if (decrease < kAcceptable * proposal.decrease && correct(proposal)) {
      decrease = point_.value - trial_.value;
    }
    const double agreement = decrease / proposal.decrease;
    if (!(agreement >= kPoor)) {
      radius = shrunk_length;
      has_shrunk_ = true;
    } else if (agreement > kGood) {
      radius = std::max(radius, (has_shrunk_ ? 2 : kGrowth) * proposal.length);
    }
    if (!(agreement > kAcceptable)) {
      return false;
    }
    has_moved_ = true;
    if (std::abs(agreement - 1) < 1 - kGood && is_whole_step(proposal))
      last_decrease_ = proposal.decrease;
    collapses_ = has_curvature_collapsed() ? collapses_ + 1 : 0;
    std::swap(point_, trial_);
    build_model();
    return true;
  }

  // The second-order correction. A straight step along a curved valley ends high on its side. The
  // derivatives there are already paid for: if they promise a short way down, `trial_` takes it.
  bool correct(const Proposal& proposal) {
    const double excess = trial_.value - (point_.value - proposal.decrease);
    if (excess < 100 * noise() || is_exhausted()) return false;
    trial_model_.reset();
    trial_model_.build(trial_, box_);
    const double radius = std::min(0.5 * proposal.length, 2 * std::sqrt(2 * excess));
    const double promised = trial_.value - trial_model_.descend(radius, corrected_.x).decrease;
    if (!(promised < point_.value - kPoor * proposal.decrease)) return false;
    if (!evaluate(corrected_)) return false;
    std::swap(trial_, corrected_);
    has_shrunk_ = true;
    return true;
  }

  // A decrease that is lost in the rounding of the values still shows in the gradients.
  [[nodiscard]] double measured_decrease(const Proposal& proposal) const {
    const double decrease = point_.value - trial_.value;
    if (std::max(std::abs(decrease), proposal.decrease) > 10 * noise()) return decrease;
    return -0.5 * (derivative_along_step(point_) + derivative_along_step(trial_));
  }

  // Where the parabola through both values and the first derivative has its minimum.
  [[nodiscard]] double shrinkage(double decrease) const {
    const double derivative = derivative_along_step(point_);
    const double fraction = 0.5 * derivative / (derivative + decrease);
    return fraction > 0 ? std::clamp(fraction, 0.2, 0.5) : 1 / kGrowth;
  }

  [[nodiscard]] double derivative_along_step(const Iterate& at) const {
    double sum = 0;
    for (std::size_t i = 0; i < point_.size(); ++i) {
      if (trial_.x[i] != point_.x[i]) sum += at.gradient[i] * (trial_.x[i] - point_.x[i]);
    }
    return sum;
  }

  // A symmetric start gives no gradient across the symmetry, so Newton's steps would converge to
  // the saddle before they left it. The direction of negative curvature is tried as soon as it
  // promises more than they do.
  [[nodiscard]] bool is_beside_saddle() const {
    const double curvature = model_.negative_curvature();
    return has_moved_ && curvature > kAcceptable &&
           curvature * escape_radius_ * escape_radius_ > 2 * model_.distance() &&
           curvature * error() > model_.gradient_norm();
  }

  // Returns whether a step along the most negative curvature was worth trying.
  bool leave_saddle() {
    const Proposal proposal = model_.leave_saddle(escape_radius_, trial_.x);
    if (proposal.decrease <= std::max(tolerance(), noise())) return false;
    if (attempt(proposal, escape_radius_)) {
      radius_ = std::max(radius_, escape_radius_);
      polishing_steps_ = 0;
    }
    return true;
  }

  // Beside a curved flat valley the Hessian looks regular, or like a saddle. It is singular only on
  // the valley's floor, so a few more short steps are taken to get there.
  [[nodiscard]] bool needs_polishing() const {
    if (rule_.is_approximate || polishing_steps_ >= 2 * kPatience) return false;
    const double gradient = model_.gradient_norm() / error();
    const double curvature = std::max(model_.weakest_curvature(), model_.negative_curvature());
    return gradient > 1e-13 && model_.gradient_norm() > resolution() &&
           curvature < kCurvatureOverGradient * gradient;
  }

  void take_last_step() {
    point_.value -= model_.descend(HUGE_VAL, trial_.x).decrease;
    std::vector<double>& step = corrected_.x;
    std::vector<double>& change = corrected_.gradient;
    step.resize(point_.size());
    change.resize(point_.size());
    std::ranges::transform(trial_.x, point_.x, step.begin(), std::minus());
    point_.hessian.multiply(step, change);
    for (std::size_t i = 0; i < point_.size(); ++i) {
      if (std::isfinite(change[i])) point_.gradient[i] += change[i];
    }
    point_.x = trial_.x;
  }

  // Beside a yield of zero a likelihood is like -log(yield), where each of Newton's steps only
  // doubles the yield: the gradient halves, and the curvature falls to a quarter.
  [[nodiscard]] bool has_curvature_collapsed() const {
    for (std::size_t i = 0; i < point_.size(); ++i) {
      const double curvature = trial_.hessian.diagonal(i);
      if (curvature > 0 && 3 * curvature < point_.hessian.diagonal(i) &&
          3 * trial_.gradient[i] / point_.gradient[i] > 1 && !box_.blocks(i, trial_)) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] double room_downhill(std::size_t i) const {
    return point_.gradient[i] < 0 ? box_.upper[i] - point_.x[i] : point_.x[i] - box_.lower[i];
  }

  // The length of Newton's step if only parameter `i` moves.
  [[nodiscard]] double own_step(std::size_t i) const {
    return std::min({std::abs(point_.gradient[i] / point_.hessian.diagonal(i)), room_downhill(i),
                     std::max(std::abs(point_.x[i]), 1.0)});
  }

  // The parameter that promises the greatest decrease on its own, if that is above `least`. It uses
  // no scale of the model, as one that is remembered or borrowed may hide that decrease.
  [[nodiscard]] std::optional<std::size_t> most_promising_axis(double least) const {
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < point_.size(); ++i) {
      if (box_.blocks(i, point_) || point_.gradient[i] == 0) continue;
      const double decrease = 0.5 * std::abs(point_.gradient[i]) * own_step(i);
      if (decrease <= least) continue;
      least = decrease;
      best = i;
    }
    return best;
  }

  // Moves one parameter downhill by steps that shrink until the objective decreases, and then grow
  // while it does. The right length may be many orders of magnitude from the model's.
  bool search_axis(std::size_t i) {
    const double origin = point_.x[i];
    const double direction = point_.gradient[i] < 0 ? 1 : -1;
    const double room = room_downhill(i);
    const double shortest = rule_.negligible_at(point_.value) / std::abs(point_.gradient[i]);
    const auto descends = [&](double length) {
      trial_.x = point_.x;
      trial_.x[i] = box_.clamp(i, origin + direction * length);
      if (is_exhausted() || trial_.x == point_.x) return false;
      if (!evaluate(trial_) || !(trial_.value < point_.value)) return false;
      std::swap(point_, trial_);
      return true;
    };
    double length = std::min(std::max(own_step(i), box_.modest_step(i, origin)), room);
    while (!descends(length)) {
      length = std::min(length / kGrowth, std::sqrt(length * shortest));
      if (!(length > shortest)) return false;
    }
    length *= kGrowth;
    while (length < room && descends(length)) length *= kGrowth;
    start_afresh();
    return true;
  }

  bool evaluate(Iterate& point) {
    --allowed_;
    objective_.evaluate(point, hessian_kind_);
    return is_usable(point, box_, movable_);
  }
  [[nodiscard]] bool is_exhausted() const { return allowed_ <= 0; }

  // Least squares keeps the largest scale seen, so that a parameter whose effect fades cannot run
  // away. A likelihood's curvature falls by many orders as a small yield grows, and must follow.
  void build_model() { model_.build(point_, box_, rule_.is_least_squares ? 1 : 0.5); }

  [[nodiscard]] double unit() const { return rule_.unit_at(point_.value); }
  // The scaled length of one standard error.
  [[nodiscard]] double error() const { return std::sqrt(unit()); }

  // The scaled distance between neighbouring floating-point positions.
  [[nodiscard]] double resolution() const {
    return 2 * std::numeric_limits<double>::epsilon() * model_.extent();
  }

  // With huge parameters, neighbouring doubles are far apart and the tolerance must grow. For a
  // likelihood it is capped, so that one stiff parameter cannot make an unfinished fit look done.
  [[nodiscard]] double tolerance() const {
    const double cap = rule_.is_least_squares ? HUGE_VAL : 0.01 * unit();
    return std::max(rule_.tolerance * unit(), std::min(resolution() * resolution(), cap));
  }

  // The rounding error of the objective. In least squares, that of the position adds to the
  // residuals'.
  [[nodiscard]] double noise() const {
    const double of_sum = rule_.rounding_at(point_.value);
    if (!rule_.is_least_squares) return of_sum;
    return of_sum + resolution() * std::sqrt(2 * std::abs(point_.value));
  }

  Objective& objective_;
  const Box& box_;
  const StopRule& rule_;
  HessianKind hessian_kind_;
  Iterate& point_;
  Iterate& trial_;
  Iterate& corrected_;
  LocalModel& model_;
  LocalModel& trial_model_;
  std::vector<std::size_t>& movable_;
  std::int64_t allowed_;
  double radius_ = 0;
  double escape_radius_ = 0;
  bool has_shrunk_ = false;
  bool has_moved_ = true;     // In the last attempt.
  double last_decrease_ = 0;  // That of the last attempt, if it was Newton's whole step.
  std::optional<double> foreseen_;
  int polishing_steps_ = 0;
  int collapses_ = 0;
};

Outcome Newton::minimize(Objective& objective, const Box& box, const StopRule& rule, Iterate& point,
                         HessianKind kind) {
  return Run(*this, objective, box, rule, point, kind).run();
}

}  // namespace stitch::fit::numeric
