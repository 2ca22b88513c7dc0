#include "fit/src/limits/profiler.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace stitch::fit::limits {
namespace {

std::size_t index_of_signal(const Evaluator& evaluator, const Parameter& signal) {
  const std::vector<Parameter>& parameters = evaluator.parameters();
  const auto found = std::ranges::find_if(
      parameters, [&](const Parameter& parameter) { return parameter.is(signal); });
  if (found == parameters.end()) {
    throw ModelError(fmt::format("the loss does not depend on the signal '{}'", signal.name()));
  }
  if (signal.is_fixed()) {
    throw ModelError(
        fmt::format("the signal '{}' is fixed, but a test has to fit it; free it", signal.name()));
  }
  if (signal.upper() <= 0) {
    throw ModelError(fmt::format("the signal '{}' cannot be positive, as its upper limit is {}",
                                 signal.name(), signal.upper()));
  }
  if (signal.lower() > 0) {
    throw ModelError(fmt::format(
        "a test compares with no signal, but '{}' cannot be 0, as its lower limit is {}; set that "
        "limit to 0, or choose a yield or a signal strength as the signal",
        signal.name(), signal.lower()));
  }
  return found - parameters.begin();
}

}  // namespace

Ratios::Ratios(Fitter& fitter, std::size_t signal, Range range, std::span<const double> start)
    : fitter_(fitter),
      signal_(signal),
      lowest_signal_(range.lower),
      start_(start.begin(), start.end()) {
  fitter_.set_limits(signal_, range);
  best_ = fitter_.minimize(start_);
  if (best_.converged()) return;
  std::string failure = fmt::format("ended as {} with the signal free", to_string(best_.status));
  if (best_.status == FitStatus::kNotFinite) {
    const std::string cause = fitter_.evaluator().explain_non_finite(best_.values);
    if (!cause.empty()) failure += ": " + cause;
  }
  failures_.push_back(std::move(failure));
}

const Minimum& Ratios::held_at(double value) {
  const auto known = std::ranges::find_if(
      held_, [&](const Minimum& minimum) { return minimum.values[signal_] == value; });
  if (known != held_.end()) return *known;

  const auto fit_from = [&](std::vector<double> start) {
    start[signal_] = value;
    return fitter_.minimize(start, std::array{signal_});
  };
  Minimum minimum = fit_from(best_.values);
  if (!minimum.converged() && start_ != best_.values) {
    Minimum retried = fit_from(start_);
    if (retried.converged() || !std::isfinite(minimum.nll)) minimum = std::move(retried);
  }
  // Data that are impossible under the hypothesis reject it; that is an answer, not a failure.
  if (!minimum.converged() && minimum.nll != kInfinity) {
    failures_.push_back(
        fmt::format("ended as {} with the signal at {:g}", to_string(minimum.status), value));
  }
  if (value >= lowest_signal_ && best_.converged()) refit_if_below_best(minimum);
  return held_.emplace_back(std::move(minimum));
}

// A held fit can only be lower than the free one if that has ended in a local minimum.
void Ratios::refit_if_below_best(const Minimum& held) {
  constexpr double kNegligibleFall = 1e-3;
  const numeric::StopRule rule = fitter_.stop_rule();
  const double slack = kNegligibleFall + rule.tolerance + rule.rounding_at(best_.nll);
  const double fall = best_.nll - held.nll;
  if (!(fall > slack)) return;
  const Minimum& refitted = fitter_.minimize(held.values);
  const bool is_mended = refitted.converged() && refitted.nll <= held.nll + slack;
  if (is_mended) best_ = refitted;
  if (is_mended && !has_given_ratio_) return;
  failures_.push_back(fmt::format(
      "ended in a local minimum with the signal free: the loss is lower by {:.3g} with the signal "
      "at {:g}; start from there",
      fall, held.values[signal_]));
}

double Ratios::exclusion(double value) {
  // The held fit comes first, as it may move the best one.
  if (best_.values[signal_] < value) held_at(value);
  has_given_ratio_ = true;
  return best_.values[signal_] >= value ? 0 : twice_the_rise(value);
}

double Ratios::discovery() {
  if (best_.values[signal_] > 0) held_at(0);
  has_given_ratio_ = true;
  return best_.values[signal_] <= 0 ? 0 : twice_the_rise(0);
}

double Ratios::twice_the_rise(double value) {
  return std::max(2 * (held_at(value).nll - best_.nll), 0.0);
}

Profiler::Profiler(const Loss& loss, const Parameter& signal, double lowest, double asimov_signal,
                   const FitOptions& options)
    : loss_(loss),
      evaluator_(loss, options.session),
      signal_(index_of_signal(evaluator_, signal)),
      range_{std::max(signal.lower(), lowest), signal.upper()},
      asimov_signal_(asimov_signal),
      fitter_(evaluator_, options),
      observed_(fitter_, signal_, range_, evaluator_.current_values()) {}

Ratios& Profiler::observed() {
  if (has_asimov_data_) evaluator_.set_data(evaluator_.observed());
  has_asimov_data_ = false;
  return observed_;
}

Ratios& Profiler::asimov() {
  if (asimov_) {
    if (!has_asimov_data_) evaluator_.set_data(asimov_data_);
  } else {
    const std::vector<double> truth = observed().held_at(asimov_signal_).values;
    asimov_data_ = evaluator_.asimov(truth);
    evaluator_.set_data(asimov_data_);
    asimov_.emplace(fitter_, signal_, range_, truth);
  }
  has_asimov_data_ = true;
  return *asimov_;
}

bool Profiler::report(std::vector<std::string>& warnings) const {
  const std::size_t before = warnings.size();
  const auto add = [&](const Ratios& ratios, std::string_view data) {
    for (const std::string& failure : ratios.failures()) {
      warnings.push_back(fmt::format("The fit to the {} {}.", data, failure));
    }
  };
  add(observed_, "data");
  if (asimov_) add(*asimov_, "Asimov data");
  return warnings.size() == before;
}

}  // namespace stitch::fit::limits
