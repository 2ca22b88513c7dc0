#include "fit/src/inference/fitter.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/report.h"
#include "fit/src/inference/staged_search.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// A Hessian of this size takes 128 MB, and the minimiser keeps several.
constexpr std::size_t kLargestHessian = 4000;
constexpr std::int64_t kEvaluationsPerStart = 30000;
constexpr int kMostStarts = 10000;

void check(const FitOptions& options, const Evaluator& evaluator) {
  if (!(options.tolerance > 0) || !std::isfinite(options.tolerance)) {
    throw ModelError(fmt::format("minimize: the tolerance is {}, but must be positive and finite",
                                 options.tolerance));
  }
  if (options.max_evaluations < 0) {
    throw ModelError(
        fmt::format("minimize: max_evaluations is {}; give a positive number, or 0 for the default",
                    options.max_evaluations));
  }
  if (options.starts < 1 || options.starts > kMostStarts) {
    throw ModelError(fmt::format("minimize: starts is {}, but must be from 1 to {}", options.starts,
                                 kMostStarts));
  }
  if (options.errors == ErrorMethod::kSandwich && evaluator.has_custom_term() &&
      !evaluator.is_weighted()) {
    throw ModelError(
        "minimize: sandwich errors are taken from weighted events, and those of a custom_loss "
        "cannot be seen; fit a density with unbinned_nll and weights, or ask for Hesse errors");
  }
  if (evaluator.is_least_squares()) return;
  if (options.method == Method::kLevenbergMarquardt) {
    throw ModelError(
        "minimize: Levenberg-Marquardt needs a loss that is a sum of squares; use Method::kNewton");
  }
  if (options.errors == ErrorMethod::kScatter) {
    throw ModelError(
        "minimize: errors from the scatter need a loss that is a sum of squares; use "
        "ErrorMethod::kHesse");
  }
}

FitStatus status_of(numeric::Stop stop) {
  switch (stop) {
    case numeric::Stop::kConverged:
      return FitStatus::kConverged;
    case numeric::Stop::kStalled:
    case numeric::Stop::kUnsettled:
    case numeric::Stop::kInvalid:
      return FitStatus::kStalled;
    case numeric::Stop::kOutOfEvaluations:
      return FitStatus::kOutOfEvaluations;
    case numeric::Stop::kNotFinite:
      break;
  }
  return FitStatus::kNotFinite;
}

numeric::Approach approach_of(const FitOptions& options) {
  if (options.method == Method::kNewton) return numeric::Approach::kNewton;
  if (options.method == Method::kLevenbergMarquardt) return numeric::Approach::kGaussNewton;
  return options.errors == ErrorMethod::kNone ? numeric::Approach::kLbfgsAlone
                                              : numeric::Approach::kLbfgs;
}

}  // namespace

Fitter::Fitter(Evaluator& evaluator, const FitOptions& options)
    : options_(options), objective_(evaluator) {
  check(options, evaluator);
  for (const std::size_t i : free()) {
    const Range limits = node_of(evaluator.parameters()[i]).hard_limits;
    limits_.lower.push_back(limits.lower);
    limits_.upper.push_back(limits.upper);
    traits_.push_back(evaluator.traits()[i]);
  }
  const bool is_large = free().size() > kLargestHessian;
  if (options_.method == Method::kAuto) {
    options_.method = evaluator.is_least_squares() ? Method::kLevenbergMarquardt : Method::kNewton;
    if (is_large) options_.method = Method::kLbfgs;
  }
  skips_errors_ = is_large && options_.errors == ErrorMethod::kAuto;
  if (skips_errors_) options_.errors = ErrorMethod::kNone;
}

void Fitter::set_limits(std::size_t parameter, Range limits) {
  if (const std::optional<std::size_t> k = objective_.position_of(parameter)) {
    limits_.lower[*k] = limits.lower;
    limits_.upper[*k] = limits.upper;
  }
}

const Minimum& Fitter::minimize(std::span<const double> start, std::span<const std::size_t> held,
                                bool stays_inside) {
  begin(start, held);
  numeric::Problem task = problem();
  task.stays_inside = stays_inside;
  search_.descend(task, box_, solution_);
  restart(task);
  return finish();
}

const Minimum& Fitter::descend(std::span<const double> start, std::span<const std::size_t> held) {
  begin(start, held);
  search_.descend(problem(), box_, solution_);
  return finish();
}

FitResult Fitter::fit(std::span<const double> start) {
  minimize(start);
  return report();
}

FitResult Fitter::fit_from_afar(std::span<const double> start) {
  if (options_.method != Method::kNewton) return fit(start);
  begin(start, {});
  const numeric::Problem task = problem();
  const std::int64_t allowed = objective_.evaluations_left();
  objective_.allow(kEvaluationsPerStart);
  solution_.point.x = start_from_subsamples(search_, task, box_, evaluator(), start_);
  const bool has_moved = solution_.point.x != start_;
  // Only passes over all events count.
  objective_.allow(allowed);
  search_.descend(task, box_, solution_);
  if (has_moved && solution_.stop == numeric::Stop::kNotFinite && !objective_.is_exhausted()) {
    solution_.point.x = start_;
    search_.descend(task, box_, solution_);
  }
  restart(task);
  finish();
  if (has_moved) minimum_.initial_nll = objective_.value(start_);
  return report();
}

const numeric::Curvature& Fitter::curvature() { return curvature_of(problem(), box_, solution_); }

numeric::StopRule Fitter::stop_rule() const {
  const double unit = evaluator().unit();
  numeric::StopRule rule{.tolerance = options_.tolerance,
                         .unit = unit,
                         .terms = std::max(std::abs(evaluator().event_count()), unit),
                         .is_least_squares = evaluator().is_least_squares()};
  if (options_.max_evaluations > 0) rule.max_evaluations = options_.max_evaluations;
  return rule;
}

numeric::Problem Fitter::problem() {
  return {objective_, traits_, stop_rule(), approach_of(options_)};
}

void Fitter::begin(std::span<const double> start, std::span<const std::size_t> held) {
  objective_.set_fixed(start);
  objective_.allow(options_.max_evaluations > 0 ? options_.max_evaluations
                                                : kEvaluationsPerStart * options_.starts);
  box_ = limits_;
  for (const std::size_t i : held) {
    if (const std::optional<std::size_t> k = objective_.position_of(i)) box_.hold(*k, start[i]);
  }
  start_.resize(free().size());
  for (std::size_t k = 0; k < start_.size(); ++k) start_[k] = box_.clamp(k, start[free()[k]]);
  solution_.point.x = start_;
}

void Fitter::restart(const numeric::Problem& problem) {
  search_.restart(problem, box_, start_, options_.starts - 1, options_.start_seed, solution_);
}

const Minimum& Fitter::finish() {
  const std::span<const double> values = objective_.expand(point().x);
  minimum_.values.assign(values.begin(), values.end());
  minimum_.status = status_of(solution_.stop);
  if (minimum_.converged() && !evaluator().integration_failure().empty()) {
    minimum_.status = FitStatus::kStalled;
  }
  minimum_.nll = point().value;
  minimum_.initial_nll = solution_.initial_value;
  minimum_.distance = solution_.distance;
  minimum_.evaluations = static_cast<int>(objective_.evaluations());
  return minimum_;
}

FitResult Fitter::report() {
  FitResult result = make_report(*this, minimum_, options_.errors);
  if (!skips_errors_) return result;
  result.warnings.push_back(fmt::format(
      "With over {} free parameters, errors take long and are computed only if you ask for a kind.",
      kLargestHessian));
  return result;
}

}  // namespace stitch::fit
