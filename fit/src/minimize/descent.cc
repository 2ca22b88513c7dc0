#include "fit/src/minimize/descent.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "fit/src/minimize/direct_search.h"
#include "fit/src/minimize/lbfgs.h"

namespace stitch::fit::numeric {
namespace {

// Where a first method hands over to Newton's.
constexpr double kHandOverTolerance = 1e-7;
// The methods without an exact Hessian take more steps, which are cheaper.
constexpr std::int64_t kFirstOrderAllowance = 10;
// Amplitudes have settled when Newton's step would change none by more than this share.
constexpr double kSettled = 0.5;
// From one unit, the barrier shrinks by this factor. A stage misses the minimum in proportion to
// its weight, and so by this share of what it has gained.
constexpr double kBarrierShrinkage = 0.01;
constexpr int kMostBarrierStages = 7;
// Enough for Newton's method on nearly any smooth objective.
constexpr std::int64_t kBriefRun = 50;
// In standard errors: how far from a kink a search may have stalled.
constexpr std::array kStallReaches = {1e-6, 1e-4, 1e-2};
constexpr int kMostRefinements = 20;

StopRule first_order(StopRule rule) {
  rule.max_evaluations *= kFirstOrderAllowance;
  return rule;
}

std::vector<std::size_t> parameters_of(const std::vector<Break>& breaks) {
  std::vector<std::size_t> parameters(breaks.size());
  std::ranges::transform(breaks, parameters.begin(), &Break::parameter);
  return parameters;
}

// A parameter that moves an edge stays rough once it is found to be. Any other is rough only while
// it stands on its kink, which shows when Newton's method stalls.
std::vector<Break> find_breaks(const Problem& problem, const Box& box, const LocalMinimum& end) {
  std::vector<Break> breaks = end.breaks;
  const bool had_kinks = std::erase_if(breaks, [&](const Break& known) {
                           return !problem.traits[known.parameter].moves_edge;
                         }) > 0;
  Box others = box;
  const auto add = [&](const std::vector<Break>& found) {
    for (const Break& one : found) others.hold(one.parameter, end.point.x[one.parameter]);
    breaks.insert(breaks.end(), found.begin(), found.end());
  };
  add(std::exchange(breaks, {}));

  std::vector<std::size_t> suspects;
  for (std::size_t i = 0; i < problem.traits.size(); ++i) {
    if (problem.traits[i].moves_edge && !others.holds(i)) suspects.push_back(i);
  }
  add(breaks_near(problem.objective, others, problem.rule, end.point, suspects));
  for (const double reach : kStallReaches) {
    if (end.converged() && !(had_kinks && reach == kStallReaches[0])) break;
    add(breaks_at(problem.objective, others, problem.rule, end.point, reach));
  }
  std::ranges::sort(breaks, {}, &Break::parameter);
  return breaks;
}

}  // namespace

void Descent::run(const Problem& problem, const Box& box, LocalMinimum& end) {
  start_ = end.point.x;
  end.is_on_boundary = false;
  descend(problem, box, end);
  if (end.stop == Stop::kNotFinite || problem.rule.is_rough) return;
  if (!problem.objective.is_valid(end.point.x)) end.stop = Stop::kInvalid;
  const bool must_return = problem.stays_inside || end.stop == Stop::kInvalid;
  if (!must_return && end.stop != Stop::kStalled) return;

  std::optional<LocalMinimum> inside = follow_barrier(problem, box);
  const double margin = problem.rule.negligible_at(end.point.value);
  const double excess = inside ? inside->point.value - end.point.value : HUGE_VAL;
  const bool is_same = end.converged() && std::abs(excess) <= margin;
  if (inside && !is_same && (must_return || excess <= margin)) {
    inside->initial_value = end.initial_value;
    end = std::move(*inside);
  }
  problem.objective.refine(end.point.x);
}

// The interior-point method: from the start again, behind a barrier that gets ever weaker.
std::optional<LocalMinimum> Descent::follow_barrier(const Problem& problem, const Box& box) {
  Objective& objective = problem.objective;
  const auto stage = [&](std::vector<double> x, double weight) -> std::optional<LocalMinimum> {
    objective.refine(start_);
    if (objective.is_exhausted() || !objective.set_barrier(start_, weight)) return std::nullopt;
    LocalMinimum found;
    found.point.x = std::move(x);
    descend(problem, box, found);
    objective.set_barrier(start_, 0);
    if (!found.converged() || objective.is_exhausted()) return std::nullopt;
    found.point.value = objective.value(found.point.x);
    return std::isfinite(found.point.value) ? std::optional(std::move(found)) : std::nullopt;
  };

  double weight = 1;
  std::optional<LocalMinimum> inside = stage(start_, weight);
  if (!inside) return std::nullopt;
  const SymmetricMatrix first_hessian = inside->point.hessian;
  const double negligible = problem.rule.negligible_at(inside->point.value);
  std::vector<double> predicted = inside->point.x;
  double gain = HUGE_VAL;
  for (int i = 1; i < kMostBarrierStages && gain > negligible / 10; ++i) {
    weight *= kBarrierShrinkage;
    std::optional<LocalMinimum> next = stage(predicted, weight);
    if (!next && predicted != inside->point.x) next = stage(inside->point.x, weight);
    if (!next) break;
    gain = std::abs(inside->point.value - next->point.value);
    // The minimum moves nearly linearly with the weight, which predicts the next one.
    for (std::size_t k = 0; k < predicted.size(); ++k) {
      const double move = next->point.x[k] - inside->point.x[k];
      predicted[k] = box.clamp(k, next->point.x[k] + kBarrierShrinkage * move);
    }
    inside = std::move(next);
  }
  if (gain * kBarrierShrinkage > negligible || objective.is_exhausted() ||
      !objective.is_valid(inside->point.x)) {
    return std::nullopt;
  }

  // The barrier may only have kept the descent from straying on its way to an ordinary minimum.
  LocalMinimum released = *inside;
  Problem brief = problem;
  brief.rule.max_evaluations = std::min(problem.rule.max_evaluations, kBriefRun);
  descend(brief, box, released);
  const bool has_left = released.point.value < inside->point.value - negligible;
  if (released.converged() && !(problem.stays_inside && has_left) &&
      objective.is_valid(released.point.x)) {
    return released;
  }
  inside->point.hessian = first_hessian;
  inside->is_on_boundary = true;
  return inside;
}

void Descent::descend(const Problem& problem, const Box& box, LocalMinimum& end) {
  Outcome& outcome = end;
  end.breaks.clear();
  const bool has_edges = std::ranges::any_of(problem.traits, &Trait::moves_edge);
  // Among many kinks Newton's method may crawl on for long, so it is interrupted to look for them.
  Problem first = problem;
  if (has_edges) first.rule.max_evaluations = std::min(problem.rule.max_evaluations, kBriefRun);
  approach(first, box, end);
  if (end.stop == Stop::kNotFinite) hold_edges_without_derivatives(problem, box, end);
  if (end.stop == Stop::kNotFinite || problem.rule.is_rough) return;

  const bool has_hessian = problem.approach != Approach::kLbfgsAlone;
  if (has_hessian && (has_edges || !end.converged())) pass_breaks(problem, box, end);
  if (!end.breaks.empty() || problem.objective.is_exhausted()) return;
  const bool is_unfinished = end.stop == Stop::kOutOfEvaluations;
  if (is_unfinished ? has_edges : problem.objective.refine(end.point.x)) {
    outcome = converge(problem, box, end.point);
    if (has_hessian && !end.converged()) pass_breaks(problem, box, end);
  }
}

// Below a threshold such as sqrt(max(x - c, 0)), the derivative in c is infinity times zero.
void Descent::hold_edges_without_derivatives(const Problem& problem, const Box& box,
                                             LocalMinimum& end) {
  const Point& point = end.point;
  for (std::size_t i = 0; i < point.hessian.size() && std::isfinite(point.value); ++i) {
    const bool is_finite = std::isfinite(point.gradient[i] + point.hessian.diagonal(i));
    if (!is_finite && problem.traits[i].moves_edge && !box.holds(i)) end.breaks.push_back({i});
  }
  if (end.breaks.empty() || !is_usable(point, end.smooth_part(box))) return;
  static_cast<Outcome&>(end) = converge(problem, end.smooth_part(box), end.point);
}

// To the minimum of the objective as it is, taking it to be smooth.
void Descent::approach(const Problem& problem, const Box& box, LocalMinimum& end) {
  const auto& [objective, traits, rule, method, stays_inside] = problem;
  Outcome& outcome = end;
  Point& point = end.point;
  const StopRule rough = first_order(rule.roughened(kHandOverTolerance));
  if (method == Approach::kNewton) {
    end.initial_value = evaluate_start(objective, box, point);
    settle_amplitudes(problem, box, point);
    outcome = newton_.minimize(objective, box, rule, point);
    return;
  }
  if (method == Approach::kGaussNewton) {
    end.initial_value = evaluate_start(objective, box, point, Curvatures::kGaussNewton);
    outcome = newton_.minimize(objective, box, rough, point, Curvatures::kGaussNewton);
  } else {
    objective.evaluate_gradient(point);
    end.initial_value = point.value;
    outcome = minimize_lbfgs(objective, box, method == Approach::kLbfgs ? rough : first_order(rule),
                             point);
  }
  if (method == Approach::kLbfgsAlone || outcome.stop == Stop::kNotFinite) return;
  if (outcome.stop == Stop::kOutOfEvaluations || objective.is_exhausted()) {
    outcome.stop = Stop::kOutOfEvaluations;
    return;
  }
  objective.evaluate(point);
  outcome = newton_.minimize(objective, box, rule, point);
}

// The curvature in a peak's place and width is proportional to its amplitude, so while that is far
// off, the quadratic model is wrong for them, and one step can throw the peak away. With them held
// the problem is convex, or nearly so.
void Descent::settle_amplitudes(const Problem& problem, const Box& box, Point& point) {
  narrowed_ = box;
  bool has_peak = false;
  bool is_settled = true;
  const double unit = problem.rule.unit_at(point.value);
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (problem.traits[i].moves_peak && !box.holds(i)) {
      narrowed_.hold(i, point.x[i]);
      has_peak = true;
    } else if (problem.traits[i].role == Role::kAmplitude && !box.blocks(i, point)) {
      const double step = std::abs(point.gradient[i] / point.hessian.diagonal(i));
      const bool matters = step * std::abs(point.gradient[i]) > unit;
      is_settled = is_settled && !(matters && step > kSettled * std::abs(point.x[i]));
    }
  }
  if (is_settled || !has_peak) return;
  newton_.minimize(problem.objective, narrowed_, problem.rule.roughened(0.5), point);
}

// Minimises and refines the integrals in turn, until refining no longer moves the minimum.
Outcome Descent::converge(const Problem& problem, const Box& box, Point& point) {
  const auto& [objective, traits, rule, method, stays_inside] = problem;
  for (int round = 0; round < kMostRefinements; ++round) {
    if (objective.is_exhausted()) return {Stop::kOutOfEvaluations, HUGE_VAL};
    const bool has_hessian = method != Approach::kLbfgsAlone;
    has_hessian ? objective.evaluate(point) : objective.evaluate_gradient(point);
    const double before = point.value;
    Outcome outcome = has_hessian ? newton_.minimize(objective, box, rule, point)
                                  : minimize_lbfgs(objective, box, first_order(rule), point);
    if (outcome.stop == Stop::kNotFinite) outcome.stop = Stop::kStalled;
    const bool has_moved = before - point.value > rule.negligible_at(point.value);
    if (outcome.stop == Stop::kOutOfEvaluations || !has_moved || !objective.refine(point.x)) {
      return outcome;
    }
  }
  return {Stop::kUnsettled, HUGE_VAL};
}

// Alternates Newton's method in the smooth parameters with a direct search in the others.
void Descent::pass_breaks(const Problem& problem, const Box& box, LocalMinimum& end) {
  const auto& [objective, traits, rule, method, stays_inside] = problem;
  // Numeric integrals over an edge are a little noisy, so only a new record counts as progress.
  double record = HUGE_VAL;
  for (int idle_rounds = 0; !objective.is_exhausted();) {
    std::vector<Break> breaks = find_breaks(problem, box, end);
    const std::vector<std::size_t> rough = parameters_of(breaks);
    if (objective.is_exhausted()) break;
    if (rough.empty() && end.breaks.empty()) return;

    const std::vector<double> before = end.point.x;
    const double lowest = direct_search(objective, traits, box, rule, rough, end.point);
    if (objective.is_exhausted()) break;
    const bool is_idle = std::min(record, end.point.value) - lowest <= rule.negligible_at(lowest);
    idle_rounds = is_idle && !(lowest < record - rule.negligible_at(lowest)) ? idle_rounds + 1 : 0;
    record = std::min(record, lowest);
    // Parameters that come and go without any progress would do so for ever.
    const bool is_done =
        is_idle && (rough == parameters_of(end.breaks) || idle_rounds > (end.converged() ? 2 : 4));
    if (is_done) end.point.x = before;
    objective.refine(end.point.x);
    if (is_done) return;

    end.breaks = std::move(breaks);
    static_cast<Outcome&>(end) = converge(problem, end.smooth_part(box), end.point);
    if (end.stop == Stop::kUnsettled) return;
  }
  end.stop = Stop::kOutOfEvaluations;
}

}  // namespace stitch::fit::numeric
