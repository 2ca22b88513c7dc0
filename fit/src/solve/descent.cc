#include "fit/src/solve/descent.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "fit/src/solve/lbfgs.h"
#include "fit/src/solve/search/direct_search.h"

namespace stitch::fit::numeric {
namespace {

// Where a first method hands over to Newton's.
constexpr double kHandOverTolerance = 1e-7;
// The methods without an exact Hessian take more steps, which are cheaper.
constexpr std::int64_t kFirstOrderAllowance = 10;
// Amplitudes have settled when Newton's step would change none by more than this share.
constexpr double kSettled = 0.5;
// In standard errors: how far from a kink a search may have stalled.
constexpr std::array kStallReaches = {1e-6, 1e-4, 1e-2};
// Of refining integrals, or of searching among breaks.
constexpr std::size_t kMostRounds = 20;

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
    if (end.converged() && (!had_kinks || reach != kStallReaches[0])) break;
    add(breaks_at(problem.objective, others, problem.rule, end.point, reach));
  }
  std::ranges::sort(breaks, {}, &Break::parameter);
  return breaks;
}

// Derivatives may not see an edge at all, and Newton's method would then send it anywhere. Below a
// threshold such as sqrt(max(x - c, 0)) they are infinity times zero, which is a break for certain.
std::optional<Box> hold_unseen_edges(const Problem& problem, const Box& box, LocalMinimum& end) {
  const Point& point = end.point;
  std::optional<Box> held;
  for (std::size_t i = 0; i < point.size() && std::isfinite(point.value); ++i) {
    if (!problem.traits[i].moves_edge || box.holds(i)) continue;
    const double curvature = std::abs(point.hessian.diagonal(i));
    const double magnitude = box.magnitude(i, point.x[i]);
    if (!std::isfinite(point.gradient[i] + curvature)) {
      end.breaks.push_back({i});
    } else if (curvature * magnitude * magnitude > problem.rule.negligible_at(point.value)) {
      continue;
    }
    if (!held) held = box;
    held->hold(i, point.x[i]);
  }
  return held;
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

void Descent::descend(const Problem& problem, const Box& box, LocalMinimum& end) {
  Outcome& outcome = end;
  end.breaks.clear();
  const bool has_edges = std::ranges::any_of(problem.traits, &Trait::moves_edge);
  // Among many kinks Newton's method may crawl on for long, so it is interrupted to look for them.
  Problem first = problem;
  if (has_edges) first.rule.max_evaluations = std::min(problem.rule.max_evaluations, kBriefRun);
  const bool has_held_edges = approach(first, box, end);
  if (end.stop == Stop::kNotFinite || problem.rule.is_rough) return;

  // Integrals would be refined for nothing where a normalisation has cancelled.
  if (!problem.objective.is_valid(end.point.x)) return;
  const bool has_hessian = problem.approach != Approach::kLbfgsAlone;
  if (has_hessian && (has_edges || !end.converged())) pass_breaks(problem, box, end);
  if (!end.breaks.empty() || problem.objective.is_exhausted()) return;
  const bool is_unfinished = end.stop == Stop::kOutOfEvaluations;
  if (is_unfinished ? has_edges : problem.objective.refine(end.point.x) || has_held_edges) {
    outcome = converge(problem, box, end.point);
    if (has_hessian && !end.converged()) pass_breaks(problem, box, end);
  }
}

// To the minimum of the objective as it is, taking it to be smooth. Returns whether it has held an
// edge.
bool Descent::approach(const Problem& problem, const Box& whole, LocalMinimum& end) {
  const auto& [objective, traits, rule, method, stays_inside] = problem;
  Outcome& outcome = end;
  Point& point = end.point;
  const StopRule rough = first_order(rule.roughened(kHandOverTolerance));
  std::optional<Box> without_edges;
  if (method == Approach::kNewton || method == Approach::kGaussNewton) {
    const Curvatures curvatures =
        method == Approach::kNewton ? Curvatures::kExact : Curvatures::kGaussNewton;
    end.initial_value = evaluate_start(objective, whole, point, curvatures);
    without_edges = hold_unseen_edges(problem, whole, end);
  } else {
    objective.evaluate_gradient(point);
    end.initial_value = point.value;
  }
  const Box& box = without_edges ? *without_edges : whole;
  if (method == Approach::kNewton) {
    settle_amplitudes(problem, box, point);
    outcome = newton_.minimize(objective, box, rule, point);
    return without_edges.has_value();
  }
  outcome = method == Approach::kGaussNewton
                ? newton_.minimize(objective, box, rough, point, Curvatures::kGaussNewton)
                : minimize_lbfgs(objective, box,
                                 method == Approach::kLbfgs ? rough : first_order(rule), point);
  if (method == Approach::kLbfgsAlone || outcome.stop == Stop::kNotFinite) return false;
  if (outcome.stop == Stop::kOutOfEvaluations || objective.is_exhausted()) {
    outcome.stop = Stop::kOutOfEvaluations;
  } else {
    objective.evaluate(point);
    outcome = newton_.minimize(objective, box, rule, point);
  }
  return without_edges.has_value();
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
      is_settled = is_settled && (!matters || step <= kSettled * std::abs(point.x[i]));
    }
  }
  if (is_settled || !has_peak) return;
  newton_.minimize(problem.objective, narrowed_, problem.rule.roughened(0.5), point);
}

// Minimises and refines the integrals in turn, until refining no longer moves the minimum.
Outcome Descent::converge(const Problem& problem, const Box& box, Point& point) {
  const auto& [objective, traits, rule, method, stays_inside] = problem;
  for (std::size_t round = 0; round < kMostRounds; ++round) {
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
  int idle_rounds = 0;
  // Each round may find only one more kink.
  for (std::size_t round = 0; round < kMostRounds + traits.size(); ++round) {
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
