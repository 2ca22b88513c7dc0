#include "fit/src/inference/limits/ratios.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fit/src/likelihood/domain.h"

namespace stitch::fit::limits {
namespace {

// Which of two failed fits to report: a finite loss comes before an infinite one, and that before
// NaN.
bool is_more_informative(const Minimum& minimum, const Minimum& other) {
  return minimum.nll < other.nll || (std::isnan(other.nll) && !std::isnan(minimum.nll));
}

}  // namespace

Ratios::Ratios(Fitter& fitter, std::span<const double> inside, const Settings& settings,
               std::span<const double> start)
    : fitter_(fitter), inside_(inside), settings_(settings), start_(start.begin(), start.end()) {
  best_ = fit(start_, {settings_.lower, settings_.upper});
  if (!best_.minimum.converged()) {
    note_failure(best_.minimum, "free");
  } else if (settings_.allows_negative && best_signal() <= 0) {
    continue_best_in({-kInfinity, settings_.upper});
  }
}

Fit Ratios::fit_once(std::span<const double> start, Range range, bool stays_inside) {
  Fit fit;
  if (range.lower == range.upper) {
    std::vector<double> values(start.begin(), start.end());
    values[settings_.signal] = range.lower;
    fit.minimum = fitter_.minimize(values, std::array{settings_.signal});
  } else {
    fitter_.set_limits(settings_.signal, range);
    fit.minimum = fitter_.minimize(start, {}, stays_inside);
  }
  const numeric::SymmetricMatrix& hessian = fitter_.point().hessian;
  if (fit.minimum.converged() && hessian.size() >= numeric::QuasiNewton::kFewestParameters) {
    hessian_ = hessian;
    guide_.use(hessian_);
  }
  const bool is_muted = is_searching_ && range.lower == range.upper;
  if (settings_.wants_warnings && !is_muted && fit.minimum.converged()) {
    fit.warnings = make_report(fitter_, ErrorMethod::kNone, false).warnings;
  }
  return fit;
}

// The values that suit one signal may give a negative yield with another, so other starts follow
// a failure.
Fit Ratios::fit(std::span<const double> start, Range range, bool stays_inside) {
  const std::array<std::span<const double>, 3> starts{start, stays_inside ? start : start_,
                                                      inside_};
  Fit result;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (i > 0 && std::ranges::equal(starts[i], starts[i - 1])) continue;
    Fit attempt = fit_once(starts[i], range, stays_inside);
    if (attempt.minimum.converged()) return attempt;
    if (i == 0 || is_more_informative(attempt.minimum, result.minimum)) result = std::move(attempt);
  }
  return result;
}

// On the line through the nearest fit and the one that is next nearest, as far as that can be
// trusted.
std::vector<double> Ratios::predicted_at(double value) const {
  constexpr double kFarthestExtrapolation = 4;
  const std::size_t signal = settings_.signal;
  std::vector<const std::vector<double>*> known = {&best_.minimum.values};
  for (const Fit& fit : held_) {
    if (fit.minimum.converged()) known.push_back(&fit.minimum.values);
  }
  std::ranges::stable_sort(known, {},
                           [&](const auto* x) { return std::abs((*x)[signal] - value); });
  std::vector<double> start = *known[0];
  for (const std::vector<double>* other : known) {
    const double fraction = (value - start[signal]) / ((*other)[signal] - start[signal]);
    if (!(std::abs(fraction) <= kFarthestExtrapolation)) continue;
    for (std::size_t i = 0; i < start.size(); ++i) start[i] += fraction * ((*other)[i] - start[i]);
    break;
  }
  start[signal] = value;
  return start;
}

Fit Ratios::fit_held(double value) {
  if (!can_follow()) return fit(best_.minimum.values, {value, value});
  const Minimum near = fitter_.follow(guide_, predicted_at(value), std::array{settings_.signal});
  if (is_following_ && near.converged()) return {.minimum = near, .is_rough = true};
  return fit(near.converged() ? near.values : best_.minimum.values, {value, value});
}

// Beyond the signal's own limits only the yields bound it. The fit starts with some signal, so that
// it also guards the bins that hold nothing else.
void Ratios::continue_best_in(Range range) {
  std::vector<double> start = best_.minimum.values;
  if (best_signal() <= 0) start[settings_.signal] = inside_[settings_.signal];
  Fit further = fit(start, range, true);
  if (!further.minimum.converged()) {
    note_failure(further.minimum, fmt::format("free to pass {:g}", best_signal()));
  } else if (further.minimum.nll < best_.minimum.nll) {
    best_ = std::move(further);
  }
}

void Ratios::lift_upper_limit() {
  if (!best_.minimum.converged() || best_signal() < settings_.upper) return;
  settings_.upper = kInfinity;
  continue_best_in({0, kInfinity});
}

void Ratios::note_failure(const Minimum& minimum, const std::string& signal_state) {
  std::string failure =
      fmt::format("ended as {} with the signal {}", to_string(minimum.status), signal_state);
  if (minimum.status == FitStatus::kNotFinite) {
    const std::string cause = explain_non_finite(fitter_.evaluator(), minimum.values);
    if (!cause.empty()) failure += ": " + cause;
  }
  failures_.push_back(std::move(failure));
}

const Minimum& Ratios::held_at(double value) {
  if (const Fit* known = find_held(value)) return known->minimum;
  const Minimum& minimum = held_.emplace_back(fit_held(value)).minimum;
  // Data that are impossible under the hypothesis reject it; that is an answer, not a failure.
  const bool is_answer =
      minimum.nll == kInfinity || (settings_.may_be_undefined && std::isnan(minimum.nll));
  if (!minimum.converged() && !is_answer) {
    note_failure(minimum, fmt::format("at {:g}", value));
  }
  if (value > settings_.upper) lift_upper_limit();
  if (best_.minimum.converged()) refit_if_below_best(minimum);
  return minimum;
}

const Fit* Ratios::find_held(double value) const {
  const auto found = std::ranges::find_if(held_, [&](const Fit& fit) {
    return fit.minimum.values[settings_.signal] == value && (is_following_ || !fit.is_rough);
  });
  return found == held_.end() ? nullptr : &*found;
}

// A held fit can only be lower than the free one if that has ended in a local minimum.
void Ratios::refit_if_below_best(const Minimum& held) {
  constexpr double kNegligibleDecrease = 1e-3;
  const numeric::StopRule rule = fitter_.stop_rule();
  const double lowest = best_.minimum.nll;
  const double slack = kNegligibleDecrease + rule.tolerance + rule.rounding_at(lowest);
  const double decrease = lowest - held.nll;
  if (!(decrease > slack)) return;
  const double value = held.values[settings_.signal];
  settings_.upper = std::max(settings_.upper, value);
  Fit refitted = fit(held.values, {settings_.lower, settings_.upper});
  const bool is_mended = refitted.minimum.converged() && refitted.minimum.nll <= held.nll + slack;
  if (is_mended) best_ = std::move(refitted);
  if (is_mended && !has_given_ratio_) return;
  failures_.push_back(fmt::format(
      "ended in a local minimum with the signal free: the loss is lower by {:.3g} with the signal "
      "at {:g}; start from there",
      decrease, value));
}

double Ratios::exclusion(double value) {
  // The held fit comes first, as it may move the best one.
  if (best_signal() < value) held_at(value);
  has_given_ratio_ = true;
  return best_signal() >= value ? 0 : twice_the_rise(value);
}

double Ratios::discovery() {
  lift_upper_limit();
  if (best_signal() > 0) held_at(0);
  has_given_ratio_ = true;
  return best_signal() <= 0 ? 0 : twice_the_rise(0);
}

double Ratios::two_sided(double value) {
  held_at(value);
  has_given_ratio_ = true;
  return twice_the_rise(value);
}

void Ratios::try_start(std::span<const double> start) {
  Fit other = fit_once(start, {settings_.lower, settings_.upper}, false);
  // Of equal minima, the first stays.
  const bool is_lower = other.minimum.nll < best_.minimum.nll - kTie / 10;
  if (other.minimum.converged() && is_lower) best_ = std::move(other);
}

double Ratios::twice_the_rise(double value) {
  const double held = held_at(value).nll;
  return std::max(2 * (held - best_.minimum.nll), 0.0);
}

}  // namespace stitch::fit::limits
