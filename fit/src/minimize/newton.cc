#include "fit/src/minimize/newton.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "fit/src/minimize/lone_steps.h"

namespace stitch::fit::numeric {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// Of the predicted fall: the share at which a step is taken, and the radius shrinks or grows.
constexpr double kAcceptable = 0.01;
constexpr double kPoor = 0.25;
constexpr double kGood = 0.75;
// A search that can go no further has still converged if it is within 1.4 % of an error.
constexpr double kLooseTolerance = 1e-4;
// A curvature that is not this many times the slope may be an effect of missing the minimum.
constexpr double kCurvatureOverSlope = 100;
constexpr double kLongestLeap = 2;
constexpr int kMaxCuts = 3;
// A parameter in tiny units may look as if it were beside a pole, at step after step.
constexpr int kMaxFalsePoles = 3;
constexpr double kLoneGrowth = 4;
// The coarseness of floating-point positions excuses no greater distance of a likelihood.
constexpr double kCoarsestTolerance = 1e-2;
constexpr int kMaxPolishingSteps = 6;
constexpr double kSaddleCurvature = 1e-9;
constexpr double kTrustedCurvature = 1e-11;

bool is_usable(const Point& point, const Box& box) {
  if (!std::isfinite(point.value)) return false;
  const std::size_t size = point.size();
  for (std::size_t i = 0; i < size; ++i) {
    if (box.blocks(i, point)) continue;
    if (!std::isfinite(point.gradient[i])) return false;
    for (std::size_t j = 0; j < size; ++j) {
      if (!std::isfinite(point.curvature(i, j)) && !box.blocks(j, point)) return false;
    }
  }
  return true;
}

// A start on a limit, such as a yield of zero, is often just outside the objective's domain.
bool step_off_limits(std::vector<double>& x, const Box& box) {
  bool has_moved = false;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (box.holds(i) || (x[i] > box.lower[i] && x[i] < box.upper[i])) continue;
    const double step = modest_step(i, x[i], box);
    x[i] += x[i] == box.lower[i] ? step : -step;
    has_moved = true;
  }
  return has_moved;
}

}  // namespace

double rounding_of(double value, const StopRule& rule) {
  return 16 * kEpsilon * (std::abs(value) + (rule.is_least_squares ? 0 : rule.terms));
}

double unit_of(double value, const StopRule& rule) {
  if (!rule.is_least_squares) return 1;
  return std::clamp(2 * value / rule.terms, 1e-200, 1.0);
}

class Newton::Search {
 public:
  Search(Newton& memory, Objective& objective, const Box& box, const StopRule& rule, Point& point)
      : objective_(objective),
        box_(box),
        rule_(rule),
        point_(point),
        trial_(memory.trial_),
        corrected_(memory.corrected_),
        model_(memory.model_),
        trial_model_(memory.trial_model_) {}

  Outcome run() {
    if (!start()) return {Stop::kNotFinite, initial_value_, HUGE_VAL, evaluations_};
    std::optional<Stop> stop;
    while (!stop) stop = iterate();
    return {*stop, initial_value_, model_.distance(), evaluations_};
  }

 private:
  bool start() {
    const bool is_finite = evaluate(point_);
    initial_value_ = point_.value;
    if (!is_finite) {
      trial_.x = point_.x;
      if (!step_off_limits(trial_.x, box_) || !evaluate(trial_)) return false;
      std::swap(point_, trial_);
    }
    start_afresh();
    return true;
  }

  void start_afresh() {
    model_.reset();
    build_model();
    radius_ = rule_.is_least_squares ? model_.extent() : std::max(2 * model_.slope(), 10.0);
    if (radius_ == 0) radius_ = std::max(model_.slope(), 1.0);
    is_radius_tested_ = is_trusted_ = false;
    refusals_ = polishing_steps_ = 0;
  }

  std::optional<Stop> iterate() {
    if (leave_pole()) return std::nullopt;
    const bool is_near = model_.distance() <= tolerance();
    const bool is_exhausted = evaluations_ >= rule_.max_evaluations;
    if (is_near && (is_exhausted || !needs_polishing())) return conclude();
    if (is_exhausted) return Stop::kOutOfEvaluations;

    const Proposal proposal = propose(is_near ? std::min(radius_, 10 * model_.slope()) : radius_);
    if (proposal.fall > 0 && trial_.x != point_.x && (is_near || !is_stuck(proposal))) {
      polishing_steps_ += is_near ? 1 : 0;
      attempt(proposal, radius_);
      return std::nullopt;
    }
    if (model_.distance() <= loose_tolerance()) return conclude();
    return Stop::kStalled;
  }

  bool leave_pole() {
    if (rule_.is_least_squares || false_poles_ == kMaxFalsePoles) return false;
    const std::optional<LoneStep> step = step_from_pole(point_, box_, loose_tolerance());
    if (!step) return false;
    const bool has_left = search_along(*step);
    false_poles_ += has_left ? 0 : 1;
    return has_left;
  }

  // Shortens the step until the objective falls, then lengthens it while it does. The right length
  // may be many orders of magnitude away. Returns whether the point has moved.
  bool search_along(const LoneStep& step) {
    const std::size_t i = step.parameter;
    const double origin = point_.x[i];
    const auto moves_down = [&](double length) {
      if (evaluations_ >= rule_.max_evaluations) return false;
      trial_.x = point_.x;
      trial_.x[i] = box_.clamp(i, origin + step.direction * length);
      if (trial_.x == point_.x || !evaluate(trial_) || !(trial_.value < point_.value)) return false;
      std::swap(point_, trial_);
      return true;
    };
    double length = step.length;
    while (!moves_down(length)) {
      length = std::min(length / kLoneGrowth, std::sqrt(length * step.shortest));
      if (!(length > step.shortest)) return false;
    }
    length *= kLoneGrowth;
    while (length < step.room && moves_down(length)) length *= kLoneGrowth;
    start_afresh();
    return true;
  }

  // A model is rarely good all the way to a distant limit, and a fit that lands on one, such as a
  // yield of zero, may not find its way back. So that takes a model which has just proved right.
  Proposal propose(double radius) {
    Proposal proposal = model_.descend(radius, trial_.x);
    for (int cut = 0; cut < kMaxCuts && !is_trusted_ && proposal.leap > kLongestLeap; ++cut) {
      proposal = model_.descend(0.5 * proposal.length, trial_.x);
    }
    return proposal;
  }

  // Where the model is stationary: leaves if a slope says otherwise or it is a saddle, and else
  // takes the last small step.
  std::optional<Stop> conclude() {
    const double least_fall = 2 * std::max(tolerance(), loose_tolerance());
    if (const std::optional<LoneStep> step = best_lone_step(point_, box_, least_fall)) {
      if (search_along(*step)) return std::nullopt;
      return evaluations_ < rule_.max_evaluations ? Stop::kStalled : Stop::kOutOfEvaluations;
    }
    if (model_.negative_curvature() > kSaddleCurvature) {
      const Proposal proposal = model_.leave_saddle(escape_radius_, trial_.x);
      if (proposal.fall <= std::max(tolerance(), noise())) return Stop::kConverged;
      if (evaluations_ >= rule_.max_evaluations) return Stop::kOutOfEvaluations;
      if (attempt(proposal, escape_radius_)) {
        radius_ = std::max(radius_, escape_radius_);
        polishing_steps_ = 0;
      }
      return std::nullopt;
    }
    if (model_.weakest_curvature() > kTrustedCurvature && model_.distance() <= tolerance()) {
      take_last_step();
    }
    return Stop::kConverged;
  }

  void take_last_step() {
    point_.value -= model_.descend(HUGE_VAL, trial_.x).fall;
    for (std::size_t i = 0; i < point_.size(); ++i) {
      const double move = trial_.x[i] - point_.x[i];
      if (move == 0) continue;
      for (std::size_t j = 0; j < point_.size(); ++j) {
        if (std::isfinite(point_.curvature(i, j))) {
          point_.gradient[j] += move * point_.curvature(i, j);
        }
      }
    }
    point_.x = trial_.x;
  }

  // Beside a bent flat valley the Hessian looks regular, or like a saddle. Only on the valley's
  // floor, which short steps reach, does it show what it is.
  [[nodiscard]] bool needs_polishing() const {
    if (rule_.is_rough) return false;
    const double slope = model_.slope() / std::sqrt(unit());
    const double curvature = std::max(model_.weakest_curvature(), model_.negative_curvature());
    return polishing_steps_ < kMaxPolishingSteps && slope > 1e-13 &&
           model_.slope() > resolution() && curvature < kCurvatureOverSlope * slope;
  }

  [[nodiscard]] bool is_stuck(const Proposal& proposal) const {
    return refusals_ >= 3 && proposal.fall < 1e-3 * std::min(tolerance(), noise());
  }

  // Evaluates `trial_`, moves there if it is better, and adapts `radius`.
  bool attempt(const Proposal& proposal, double& radius) {
    if (!evaluate(trial_)) {
      ++refusals_;
      is_radius_tested_ = true;
      radius = 0.25 * proposal.length;
      return false;
    }
    double fall = measured_fall(proposal);
    const double shrunk_length = proposal.length * shrinkage(fall);
    if (fall < kAcceptable * proposal.fall && correct(proposal)) fall = point_.value - trial_.value;
    const double agreement = fall / proposal.fall;
    is_trusted_ = std::abs(agreement - 1) < 0.01;
    if (!(agreement >= kPoor)) {
      radius = shrunk_length;
      is_radius_tested_ = true;
    } else if (agreement > kGood) {
      radius = std::max(radius, (is_radius_tested_ ? 2 : 4) * proposal.length);
    }
    if (!(agreement > kAcceptable)) {
      ++refusals_;
      return false;
    }
    refusals_ = 0;
    std::swap(point_, trial_);
    build_model();
    return true;
  }

  // A straight step along a bent valley ends high on its side. The derivatives there are already
  // paid for: if they promise a short way down, `trial_` takes it. Returns whether it did.
  bool correct(const Proposal& proposal) {
    const double excess = trial_.value - (point_.value - proposal.fall);
    if (excess < 100 * noise() || evaluations_ >= rule_.max_evaluations) return false;
    trial_model_.reset();
    trial_model_.build(trial_, box_, 0);
    const double radius = std::min(0.5 * proposal.length, 2 * std::sqrt(2 * excess));
    const double promised = trial_.value - trial_model_.descend(radius, corrected_.x).fall;
    if (!(promised < point_.value - kPoor * proposal.fall) || !evaluate(corrected_)) return false;
    std::swap(trial_, corrected_);
    is_radius_tested_ = true;
    return true;
  }

  // A fall that is lost in the rounding of the values still shows in the slopes.
  [[nodiscard]] double measured_fall(const Proposal& proposal) const {
    const double fall = point_.value - trial_.value;
    if (std::max(std::abs(fall), proposal.fall) > 10 * noise()) return fall;
    return -0.5 * (slope_along_step(point_) + slope_along_step(trial_));
  }

  // Where the parabola through both values and the first slope has its minimum.
  [[nodiscard]] double shrinkage(double fall) const {
    const double slope = slope_along_step(point_);
    const double fraction = 0.5 * slope / (slope + fall);
    return fraction > 0 ? std::clamp(fraction, 0.2, 0.5) : 0.25;
  }

  [[nodiscard]] double slope_along_step(const Point& at) const {
    double slope = 0;
    for (std::size_t i = 0; i < point_.size(); ++i) {
      if (trial_.x[i] != point_.x[i]) slope += at.gradient[i] * (trial_.x[i] - point_.x[i]);
    }
    return slope;
  }

  bool evaluate(Point& point) {
    ++evaluations_;
    point.evaluate(objective_);
    return is_usable(point, box_);
  }

  // Least squares keeps the largest scale seen, so that a parameter whose effect fades cannot run
  // away. A likelihood's curvature falls by many orders as a small yield grows, and must follow.
  void build_model() { model_.build(point_, box_, rule_.is_least_squares ? 1 : 0.5); }

  [[nodiscard]] double unit() const { return unit_of(point_.value, rule_); }

  // The scaled distance between neighbouring floating-point positions.
  [[nodiscard]] double resolution() const { return 2 * kEpsilon * model_.extent(); }

  // Residuals are rounded as coarsely as the position is. But a likelihood may have one enormous
  // curvature, which says nothing of how well the other parameters can be found.
  [[nodiscard]] double tolerance() const {
    const double coarsest = rule_.is_least_squares ? HUGE_VAL : kCoarsestTolerance;
    return std::max(rule_.tolerance * unit(), std::min(resolution() * resolution(), coarsest));
  }

  [[nodiscard]] double loose_tolerance() const {
    return std::max(kLooseTolerance * unit(), noise());
  }

  [[nodiscard]] double noise() const {
    const double of_sum = rounding_of(point_.value, rule_);
    if (!rule_.is_least_squares) return of_sum;
    return of_sum + resolution() * std::sqrt(2 * std::abs(point_.value));
  }

  Objective& objective_;
  const Box& box_;
  const StopRule& rule_;
  Point& point_;
  Point& trial_;
  Point& corrected_;
  LocalModel& model_;
  LocalModel& trial_model_;
  double initial_value_ = 0;
  double radius_ = 0;
  double escape_radius_ = 1;
  int evaluations_ = 0;
  bool is_radius_tested_ = false;
  bool is_trusted_ = false;
  int refusals_ = 0;
  int polishing_steps_ = 0;
  int false_poles_ = 0;
};

Outcome Newton::minimize(Objective& objective, const Box& box, const StopRule& rule, Point& point) {
  return Search(*this, objective, box, rule, point).run();
}

}  // namespace stitch::fit::numeric
