#include "fit/src/solve/lbfgs.h"

#include <cmath>
#include <random>

#include "fit/src/model/lists.h"
#include "fit/src/solve/nlopt_run.h"

namespace stitch::fit::numeric {
namespace {

constexpr int kScaleProbes = 8;
constexpr double kProbeStep = 1e-4;
// The estimate of the distance ignores correlations, so it is a lower bound.
constexpr double kLooseTolerance = 1e-5;
// Of a modest step: a parameter this close to a limit counts as on it.
constexpr double kOnLimit = 1e-6;
// In standard errors. Leaving a saddle from this far gains much more than the tolerance.
constexpr double kSideStep = 1e-2;

/// Runs NLopt in rounds, each in coordinates scaled to about one error and centred on its start,
/// until a round gains nothing.
class LbfgsRun {
 public:
  LbfgsRun(Objective& objective, const Box& box, const StopRule& rule, Iterate& best)
      : objective_(objective),
        box_(box),
        rule_(rule),
        best_(best),
        size_(best.size()),
        allowed_(std::min(rule.max_evaluations, objective.evaluations_left())) {
    best_.hessian.clear();
    trial_ = best_;
    guess_scales();
  }

  Outcome run() {
    if (!is_usable(best_)) return {Stop::kNotFinite, HUGE_VAL};
    Outcome outcome = descend();
    // Gradients cannot tell a saddle from a minimum, and a symmetric start leads straight to one.
    // From a little to the side, the search comes back only to a minimum.
    while (outcome.stop == Stop::kConverged && !rule_.is_approximate && allowed_ > 0) {
      Iterate end = best_;
      if (!step_aside()) break;
      const Outcome again = descend();
      if (best_.value >= end.value - rule_.negligible_at(end.value)) {
        best_ = std::move(end);
        break;
      }
      outcome = again;
    }
    return outcome;
  }

 private:
  Outcome descend() {
    Outcome outcome{Stop::kStalled, HUGE_VAL};
    leave_limits();
    for (double decrease = HUGE_VAL; decrease > tolerance() && allowed_ > 0;) {
      const double before = best_.value;
      estimate_scales();
      run_round();
      leave_limits();
      decrease = before - best_.value;
      outcome.distance = std::max(decrease, distance());
    }
    if (outcome.distance <= std::max(kLooseTolerance * rule_.unit_at(best_.value), tolerance())) {
      outcome.stop = Stop::kConverged;
    } else {
      outcome.stop = allowed_ > 0 ? Stop::kStalled : Stop::kOutOfEvaluations;
    }
    return outcome;
  }

  /// Returns whether it has found a place where the objective is finite.
  bool step_aside() {
    std::mt19937 bits;
    for (const double size : {kSideStep, kSideStep / 10}) {
      for (std::size_t i = 0; i < size_; ++i) {
        const double uniform = 2 * std::ldexp(static_cast<double>(bits()), -32) - 1;
        const double step = box_.blocks(i, best_) ? 0 : size * uniform * stride(i);
        trial_.x[i] = box_.clamp(i, best_.x[i] + step);
        if (trial_.x[i] == best_.x[i]) trial_.x[i] = box_.clamp(i, best_.x[i] - step);
      }
      if (!evaluate(trial_)) continue;
      best_ = trial_;
      return true;
    }
    return false;
  }

  bool evaluate(Iterate& point) {
    --allowed_;
    objective_.evaluate_gradient(point);
    return is_usable(point);
  }

  bool is_usable(Iterate& point) const {
    for (std::size_t i = 0; i < size_; ++i) {
      if (std::isfinite(point.gradient[i])) continue;
      if (!box_.blocks(i, point)) return false;
      point.gradient[i] = 0;
    }
    return std::isfinite(point.value);
  }

  [[nodiscard]] double tolerance() const {
    return std::max(rule_.tolerance * rule_.unit_at(best_.value), rule_.rounding_at(best_.value));
  }

  [[nodiscard]] double distance() const {
    double sum = 0;
    for (std::size_t i = 0; i < size_; ++i) {
      if (!box_.blocks(i, best_)) sum += std::pow(best_.gradient[i] / scales_[i], 2);
    }
    return sum / 2;
  }

  void guess_scales() {
    scales_ = transformed(best_.x, [](double x) { return 1 / std::max(std::abs(x), 1.0); });
  }

  // Beside a yield of zero the curvature is so large that scaled steps get nowhere. So parameters
  // on a limit whose gradient leads away from it try a step that ignores the scales.
  void leave_limits() {
    for (const double fraction : {1.0, 1e-2, 1e-4}) {
      double promised = 0;
      trial_.x = best_.x;
      for (std::size_t i = 0; i < size_; ++i) {
        const double x = best_.x[i];
        const double derivative = best_.gradient[i];
        const double step = box_.modest_step(i, x);
        const double behind = derivative < 0 ? x - box_.lower[i] : box_.upper[i] - x;
        if (derivative == 0 || behind >= kOnLimit * step) continue;
        trial_.x[i] -= std::copysign(fraction * step, derivative);
        promised += fraction * step * std::abs(derivative);
      }
      if (promised <= tolerance() || allowed_ <= 0) return;
      if (evaluate(trial_) && trial_.value < best_.value) {
        best_ = trial_;
        guess_scales();
        return;
      }
    }
  }

  // Equilibrates the Hessian from its products with random signs, taken by finite differences.
  void estimate_scales() {
    std::mt19937 bits;
    for (int probe = 0; probe < kScaleProbes && allowed_ > 0; ++probe) {
      for (std::size_t i = 0; i < size_; ++i) {
        const double step = ((bits() & 1U) != 0 ? kProbeStep : -kProbeStep) / scales_[i];
        trial_.x[i] = box_.clamp(i, best_.x[i] + step);
        if (trial_.x[i] == best_.x[i]) trial_.x[i] = box_.clamp(i, best_.x[i] - step);
      }
      if (!evaluate(trial_)) continue;
      for (std::size_t i = 0; i < size_; ++i) {
        const double row =
            std::abs(trial_.gradient[i] - best_.gradient[i]) / scales_[i] / kProbeStep;
        // The first probes find the order of magnitude, and the later ones average.
        if (row > 0) scales_[i] *= std::pow(row, 0.5 / std::max(probe - 2, 1));
      }
    }
  }

  void run_round() {
    const Iterate origin = best_;
    round_unit_ = rule_.unit_at(origin.value);
    NloptRun run{.method = NLOPT_LD_LBFGS,
                 .value_tolerance = 1e-3 * tolerance() / round_unit_,
                 .max_evaluations = allowed_};
    for (std::size_t i = 0; i < size_; ++i) {
      run.lower.push_back((box_.lower[i] - origin.x[i]) / stride(i));
      run.upper.push_back((box_.upper[i] - origin.x[i]) / stride(i));
    }
    run([&](std::span<const double> position, std::span<double> gradient) {
      for (std::size_t i = 0; i < size_; ++i) {
        trial_.x[i] = box_.clamp(i, origin.x[i] + position[i] * stride(i));
        if (position[i] <= run.lower[i]) trial_.x[i] = box_.lower[i];
        if (position[i] >= run.upper[i]) trial_.x[i] = box_.upper[i];
      }
      if (allowed_ <= 0 || !evaluate(trial_)) return penalty(origin, position, gradient);
      for (std::size_t i = 0; i < gradient.size(); ++i) {
        gradient[i] = trial_.gradient[i] * stride(i) / round_unit_;
      }
      if (trial_.value < best_.value) best_ = trial_;
      return (trial_.value - origin.value) / round_unit_;
    });
  }

  [[nodiscard]] double stride(std::size_t i) const { return std::sqrt(round_unit_) / scales_[i]; }

  // NLopt's line search needs finite numbers. Outside the domain it gets a bowl about the best
  // point, above the round's start, which turns it back.
  double penalty(const Iterate& origin, std::span<const double> position,
                 std::span<double> gradient) const {
    double value = 1;
    for (std::size_t i = 0; i < size_; ++i) {
      const double offset = position[i] - (best_.x[i] - origin.x[i]) / stride(i);
      if (!gradient.empty()) gradient[i] = offset;
      value += offset * offset / 2;
    }
    return value;
  }

  Objective& objective_;
  const Box& box_;
  const StopRule& rule_;
  Iterate& best_;
  std::size_t size_;
  std::int64_t allowed_;
  Iterate trial_;
  std::vector<double> scales_;
  double round_unit_ = 1;  // At the start of the last round.
};

}  // namespace

Outcome minimize_lbfgs(Objective& objective, const Box& box, const StopRule& rule, Iterate& point) {
  return LbfgsRun(objective, box, rule, point).run();
}

}  // namespace stitch::fit::numeric
