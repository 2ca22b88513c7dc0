#include "fit/src/inference/fitter.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "fit/src/likelihood/domain.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/solve/corrected_subsample.h"
#include "fit/src/solve/search/components.h"
#include "fit/src/solve/search/restarts.h"

namespace stitch::fit {
namespace {

// Its 128 MB are kept without being asked for.
constexpr std::size_t kLargestCovariance = 4000;
// A fit takes up to 200 bytes for each entry of the Hessian, so more only if it was asked to.
constexpr std::size_t kMostEntriesUnasked = std::size_t{1} << 25U;
constexpr std::int64_t kEvaluationsPerStart = 30000;
constexpr int kMostStarts = 10000;
// Each subsample has this many times the events of the one before. It is prime, so that data which
// repeat with a short period are still sampled evenly.
constexpr std::size_t kSubsampleGrowth = 17;
constexpr std::size_t kFewestEvents = 3000;
constexpr int kEvaluationsPerStage = 60;
// The correction of a subsample is a dense matrix.
constexpr std::size_t kMostCorrected = 200;
constexpr std::size_t kEventsPerNode = 3;

void check(const FitOptions& options, const Evaluator& evaluator) {
  require(options.tolerance > 0 && std::isfinite(options.tolerance),
          "minimize: the tolerance is {}, but must be positive and finite", options.tolerance);
  require(options.max_evaluations >= 0,
          "minimize: max_evaluations is {}; give a positive number, or 0 for the default",
          options.max_evaluations);
  require(options.starts >= 1 && options.starts <= kMostStarts,
          "minimize: starts is {}, but must be from 1 to {}", options.starts, kMostStarts);
  if (options.errors == ErrorMethod::kSandwich &&
      std::ranges::any_of(terms_of(evaluator.loss()), is_custom) &&
      !is_weighted(evaluator.data())) {
    throw ModelError(
        "minimize: sandwich errors are taken from weighted events, and those of a custom_loss "
        "cannot be seen; fit a density with unbinned_nll and weights, or ask for Hesse errors");
  }
  if (evaluator.stitched().is_least_squares()) return;
  require(
      options.method != Method::kLevenbergMarquardt,
      "minimize: Levenberg-Marquardt needs a loss that is a sum of squares; use Method::kNewton");
  require(options.errors != ErrorMethod::kScatter,
          "minimize: errors from the scatter need a loss that is a sum of squares; use "
          "ErrorMethod::kHesse");
}

void require_room_for_covariance(std::size_t parameters) {
  if (parameters <= kLargestCovariance) return;
  const double bytes = sizeof(double) * std::pow(static_cast<double>(parameters), 2);
  const auto memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  require(bytes < memory,
          "minimize: the covariance of {} parameters takes {:.3g} GB, but this machine has {:.3g} "
          "GB; do not ask for it, and each parameter still gets its error",
          parameters, bytes / 1e9, memory / 1e9);
}

FitStatus status_of(numeric::Stop stop) {
  if (stop == numeric::Stop::kConverged) return FitStatus::kConverged;
  if (stop == numeric::Stop::kOutOfEvaluations) return FitStatus::kOutOfEvaluations;
  return stop == numeric::Stop::kNotFinite ? FitStatus::kNotFinite : FitStatus::kStalled;
}

// Moves `x` to the minimum of a subsample, whose loss is scaled up by `stride`.
void fit_subsample(numeric::Problem problem, const numeric::Box& box, std::size_t stride,
                   const std::vector<double>& start, std::vector<double>& x) {
  problem.rule = problem.rule.loosened(0.1);
  problem.rule.unit *= static_cast<double>(stride);
  problem.rule.max_evaluations = kEvaluationsPerStage;
  numeric::Solution found;
  found.point.x = x;
  // By chance alone, the loss of a subsample decreases by half a unit per parameter.
  const double chance = problem.rule.unit * static_cast<double>(x.size() + 4);
  problem.objective.evaluate(found.point);
  if (is_usable(found.point, box)) {
    numeric::LocalModel model;
    model.build(found.point, box);
    if (model.negative_curvature() == 0 && model.distance() < chance) return;
  }
  numeric::descend(problem, box, found);
  if (!found.converged() || !(found.initial_value - found.point.value > chance)) return;

  // A small sample may show a peak that is only noise, and hide the real one.
  x = found.point.x;
  const numeric::Curvature& curvature = curvature_of(problem, box, found);
  for (const auto& [off, shapes] :
       suspect_components(problem, box, found.point, &curvature, start)) {
    if (off && !is_insignificant(problem, found.point, curvature, *off, start)) {
      for (const std::size_t i : shapes) x[i] = curvature.is_at_limit[i] ? start[i] : x[i];
      continue;
    }
    for (const std::size_t i : shapes) x[i] = start[i];
    if (off) x[off->parameter] = start[off->parameter];
  }
}

}  // namespace

Fitter::Fitter(Evaluator& evaluator, const FitOptions& options)
    : evaluator_(evaluator),
      options_(options),
      may_do_without_hessian_(
          (options.method == Method::kAuto || options.method == Method::kLbfgs) &&
          (options.errors == ErrorMethod::kAuto || options.errors == ErrorMethod::kNone) &&
          options.covariance != Covariance::kFull),
      free_(evaluator.free_parameters()),
      all_{.x = evaluator.current_values()} {
  check(options, evaluator);
  all_.gradient.resize(all_.size());
  for (const std::size_t i : free_) {
    const Range limits = node_of(evaluator.parameters()[i]).hard_limits;
    limits_.lower.push_back(limits.lower);
    limits_.upper.push_back(limits.upper);
    traits_.push_back(evaluator.stitched().traits()[i]);
  }
  if (options_.method == Method::kAuto) {
    options_.method =
        evaluator.stitched().is_least_squares() ? Method::kLevenbergMarquardt : Method::kNewton;
  }
  if (options_.covariance == Covariance::kFull && options_.errors != ErrorMethod::kNone) {
    require_room_for_covariance(free_.size());
  }
}

std::optional<std::size_t> Fitter::position_of(std::size_t index) const {
  const auto found = std::ranges::lower_bound(free_, index);
  if (found == free_.end() || *found != index) return std::nullopt;
  return found - free_.begin();
}

const std::vector<double>& Fitter::expand(std::span<const double> x) {
  for (std::size_t k = 0; k < free_.size(); ++k) all_.x[free_[k]] = x[k];
  return all_.x;
}

void Fitter::compute_gradient(numeric::Iterate& point) {
  point.value =
      free_.empty() ? compute_value(point.x) : evaluator_.evaluate(expand(point.x), all_.gradient);
  for (std::size_t k = 0; k < free_.size(); ++k) point.gradient[k] = all_.gradient[free_[k]];
}

void Fitter::compute_hessian(numeric::Iterate& point, numeric::HessianKind kind) {
  if (free_.empty()) {
    point.hessian.clear();
    point.value = compute_value(point.x);
    return;
  }
  if (std::optional<numeric::Iterate> known = std::exchange(known_, {});
      known && known->x == point.x) {
    point = std::move(*known);
    return count_no_evaluation();
  }
  using Request = StitchedLoss::Request;
  point.value = evaluator_.evaluate(
      expand(point.x), all_.gradient, point.hessian,
      kind == numeric::HessianKind::kGaussNewton ? Request::kGaussNewton : Request::kHessian);
  for (std::size_t k = 0; k < free_.size(); ++k) point.gradient[k] = all_.gradient[free_[k]];
  point.hessian.keep(free_);
}

const std::optional<NegativePart>& Fitter::negative_part(std::span<const double> x) {
  if (!sign_checked_at_ || !std::ranges::equal(*sign_checked_at_, x)) {
    negative_part_ = stitch::fit::negative_part(evaluator_, expand(x));
    sign_checked_at_.emplace(x.begin(), x.end());
  }
  return negative_part_;
}

bool Fitter::is_valid(std::span<const double> x) {
  const std::optional<NegativePart>& part = negative_part(x);
  return !part || !part->matters;
}

bool Fitter::set_barrier(std::span<const double> x, double weight) {
  return stitch::fit::set_barrier(evaluator_, expand(x), weight);
}

std::vector<numeric::Alternative> Fitter::alternatives(std::span<const double> x,
                                                       std::span<const double> variances) {
  std::vector<numeric::Alternative> found;
  evaluator_.set_values(expand(x));
  const auto position = [&](const Parameter& parameter) {
    return position_of(evaluator_.stitched().place_of(parameter));
  };
  const auto variance = [&](const Parameter& parameter) {
    const std::optional<std::size_t> k = position(parameter);
    return k && !variances.empty() ? variances[*k] : 0;
  };
  for (const auto& term : evaluator_.stitched().terms()) {
    for (const auto& [parameter, other_value] :
         term->second_minima(evaluator_.session(), variance)) {
      const std::optional<std::size_t> k = position(parameter);
      if (k) found.push_back({*k, other_value});
    }
  }
  return found;
}

double Fitter::scatter(std::span<const double> x) {
  const auto [chi_squared, rows] = evaluator_.sum_of_squares(expand(x));
  const std::int64_t freedom = rows - std::ssize(free_);
  return freedom > 0 ? chi_squared / static_cast<double>(freedom) : NAN;
}

numeric::SymmetricMatrix Fitter::sandwich(std::span<const double> x) {
  numeric::SymmetricMatrix middle = evaluator_.sandwich(expand(x));
  middle.keep(free_);
  return middle;
}

void Fitter::set_limits(std::size_t index, Range limits) {
  if (const std::optional<std::size_t> k = position_of(index)) {
    limits_.lower[*k] = limits.lower;
    limits_.upper[*k] = limits.upper;
  }
}

const Minimum& Fitter::minimize(std::span<const double> start, std::span<const std::size_t> held,
                                bool stays_inside) {
  begin(start, held);
  descend_first(stays_inside);
  restart(stays_inside);
  return finish();
}

const Minimum& Fitter::descend(std::span<const double> start, std::span<const std::size_t> held) {
  begin(start, held);
  descend_first();
  return finish();
}

const Minimum& Fitter::follow(numeric::QuasiNewton& guide, std::span<const double> start,
                              std::span<const std::size_t> held) {
  begin(start, held);
  solution_ = {.point = std::move(solution_.point)};
  if (!guide.minimize(*this, box_, stop_rule(), solution_.point)) {
    solution_.stop = numeric::Stop::kStalled;
  }
  return finish();
}

FitResult Fitter::fit(std::span<const double> start) {
  minimize(start);
  return report();
}

// With few events, or if no subsample can tell a better start, it changes nothing.
std::optional<double> Fitter::approach_on_subsamples(std::span<const double> start) {
  std::size_t events = evaluator_.integrals().simulated_events();
  for (const TermData& term : evaluator_.data()) events = std::max(events, term.rows().total);
  std::size_t stride = 1;
  while (events / (stride * kSubsampleGrowth) >= kFewestEvents) stride *= kSubsampleGrowth;
  has_many_events_ = stride > 1;
  if (evaluator_.integrals().simulated_events() > 0) stride = std::min(stride, kSubsampleGrowth);
  std::vector<double>& x = solution_.point.x;
  for (; stride > 1; stride /= kSubsampleGrowth) {
    const std::unique_ptr<Evaluator> few = evaluator_.thinned(stride);
    if (few == nullptr) break;
    Fitter rough(*few, options_);
    rough.begin(start, {});
    rough.allow(kEvaluationsPerStart);
    // With all the data and fewer simulated events, the correction is accurate from the start.
    if (evaluator_.integrals().simulated_events() == 0)
      fit_subsample(rough.problem(), box_, stride, start_, x);
    // Numeric integrals take as long for a subsample as for all events.
    const bool is_cheap = kEventsPerNode * evaluator_.integrals().changing_nodes() < events;
    if (stride > kSubsampleGrowth || x.size() > kMostCorrected || x.empty() || !is_cheap) continue;
    const bool is_at_start = x == start_;
    numeric::Approach reached = approach_by_subsample(problem(), rough.problem(), box_, x, start_);
    x = reached.point.x;
    if (reached.point.has_hessian()) known_ = std::move(reached.point);
    if (is_at_start) return reached.initial_value;
  }
  return std::nullopt;
}

FitResult Fitter::fit_from_afar(std::span<const double> start) {
  if (options_.method != Method::kNewton) return fit(start);
  begin(start, {});
  std::optional<double> initial_value;
  try {
    initial_value = approach_on_subsamples(start);
  } catch (const numeric::TooManyEntries&) {  // NOLINT(bugprone-empty-catch): the fit says so.
  }
  const bool has_moved = solution_.point.x != start_;
  descend_first();
  if (has_moved && solution_.stop == numeric::Stop::kNotFinite && !is_exhausted()) {
    solution_.point.x = start_;
    descend_first();
  }
  restart();
  finish();
  FitResult result = report();
  has_many_events_ = false;
  if (has_moved) result.initial_nll = initial_value ? *initial_value : value(start_);
  return result;
}

// An error in a normalisation moves estimates by about that error times the root of the number of
// events, in standard errors.
std::string Fitter::integration_failure() const {
  const LossData& data = evaluator_.data();
  const double harmless = 0.1 / std::sqrt(std::abs(event_count_of(data)) / unit_of(data));
  const std::vector<std::string> sentences = evaluator_.integrals().shortfalls(
      std::fmax(Meshes::kSmallError, std::fmin(harmless, Meshes::kLargestError)));
  return sentences.empty() ? "" : sentences.front() + kIntegralAdvice;
}

numeric::StopRule Fitter::stop_rule() const {
  const double unit = unit_of(evaluator_.data());
  numeric::StopRule rule{.tolerance = options_.tolerance,
                         .unit = unit,
                         .terms = std::max(std::abs(event_count_of(evaluator_.data())), unit),
                         .is_least_squares = evaluator_.stitched().is_least_squares()};
  rule.foresees = has_many_events_ && std::ranges::none_of(traits_, &numeric::Trait::moves_edge);
  if (options_.max_evaluations > 0) rule.max_evaluations = options_.max_evaluations;
  return rule;
}

numeric::Problem Fitter::problem(bool stays_inside) {
  const bool has_hessian =
      options_.method != Method::kLbfgs || options_.errors != ErrorMethod::kNone;
  return {*this, traits_, stop_rule(), newton_, options_.method, has_hessian, stays_inside};
}

void Fitter::begin(std::span<const double> start, std::span<const std::size_t> held) {
  all_.x.assign(start.begin(), start.end());
  sign_checked_at_.reset();
  has_tried_all_starts_ = true;
  allow(options_.max_evaluations > 0 ? options_.max_evaluations
                                     : kEvaluationsPerStart * options_.starts);
  box_ = limits_;
  for (const std::size_t i : held) {
    if (const std::optional<std::size_t> k = position_of(i)) box_.hold(*k, start[i]);
  }
  start_.resize(free_.size());
  for (std::size_t k = 0; k < start_.size(); ++k) start_[k] = box_.clamp(k, start[free_[k]]);
  solution_.point.x = start_;
}

// Only the first Hessian shows whether its factor fits in memory.
void Fitter::descend_first(bool stays_inside) {
  try {
    const bool may_be_too_large = may_do_without_hessian_ && problem(stays_inside).has_hessian &&
                                  all_.size() * all_.size() > 2 * kMostEntriesUnasked &&
                                  evaluator_.reducer().parts() == 1;
    if (may_be_too_large && evaluator_.fixed_hessian_entries() > kMostEntriesUnasked)
      throw numeric::TooManyEntries("the Hessian", all_.size(), kMostEntriesUnasked);
    numeric::descend(problem(stays_inside), box_, solution_);
  } catch (const numeric::TooManyEntries& error) {
    if (!may_do_without_hessian_ || why_without_hessian_) throw;
    why_without_hessian_ = error.cause();
    options_.method = Method::kLbfgs;
    options_.errors = ErrorMethod::kNone;
    numeric::descend(problem(stays_inside), box_, solution_);
  }
}

void Fitter::restart(bool stays_inside) {
  has_tried_all_starts_ = numeric::restart(problem(stays_inside), box_, start_, options_.starts - 1,
                                           options_.start_seed, solution_);
}

const Minimum& Fitter::finish() {
  minimum_.values = expand(point().x);
  minimum_.status = status_of(solution_.stop);
  if (minimum_.converged() && !integration_failure().empty()) {
    minimum_.status = FitStatus::kStalled;
  }
  minimum_.nll = point().value;
  return minimum_;
}

FitResult Fitter::report() {
  const bool keeps_covariance = options_.covariance == Covariance::kAuto
                                    ? free_.size() <= kLargestCovariance
                                    : options_.covariance == Covariance::kFull;
  auto [result, warnings] = make_report(*this, options_.errors, keeps_covariance);
  for (Warning& warning : warnings) result.warnings.push_back(std::move(warning.text));
  if (why_without_hessian_) {
    result.warnings.push_back(
        fmt::format("The fit has used L-BFGS and gives no errors, as {}.", *why_without_hessian_));
  }
  return std::move(result);
}

}  // namespace stitch::fit
