#include "fit/src/solve/descent.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "fit/src/model/lists.h"
#include "fit/src/solve/lbfgs.h"
#include "fit/src/solve/quasi_newton.h"
#include "fit/src/solve/search/breaks.h"

namespace stitch::fit::numeric {
namespace {

// Where a first method hands over to Newton's.
constexpr double kHandOverTolerance = 1e-7;
// The methods without an exact Hessian take more steps, which are cheaper.
constexpr std::int64_t kFirstOrderAllowance = 10;
// Amplitudes have settled when Newton's step would change none by more than this fraction.
constexpr double kSettled = 0.5;
// The Hessians that lead steps by gradients, before Newton's method takes over.
constexpr int kMostApproaches = 5;
// In standard errors: how far from a kink a search may have stalled.
constexpr std::array kStallReaches = {1e-6, 1e-4, 1e-2};
// Of refining integrals, or of searching among breaks.
constexpr std::size_t kMostRounds = 20;
// Enough evaluations for Newton's method on nearly any smooth objective.
constexpr std::int64_t kBriefRun = 50;
// The barrier's weight starts at one unit and shrinks by this factor. A stage misses the minimum in
// proportion to its weight, so what remains after it is this fraction of its own decrease.
constexpr double kBarrierShrinkage = 0.01;
constexpr int kMostBarrierStages = 7;

StopRule first_order(StopRule rule) {
  rule.max_evaluations *= kFirstOrderAllowance;
  return rule;
}

// A parameter that moves an edge keeps its break once that is found. Any other has one only while
// it stands on its kink, which shows when Newton's method stalls.
std::vector<Break> find_breaks(const Problem& problem, const Box& box, const Solution& end) {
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

// The derivatives in an edge may be zero, and Newton's method would then send it anywhere, so it is
// held. Below a threshold such as sqrt(max(x - c, 0)) they are NaN, which proves a break.
std::optional<Box> hold_flat_edges(const Problem& problem, const Box& box, Solution& end) {
  const Iterate& point = end.point;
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

// The curvature in a peak's place and width is proportional to its amplitude, so while that is far
// off, the quadratic model is wrong for them, and one step can throw the peak away. With them held
// the problem is convex, or nearly so.
void settle_amplitudes(const Problem& problem, const Box& box, Iterate& point) {
  bool has_peak = false;
  bool is_settled = true;
  const double unit = problem.rule.unit_at(point.value);
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (problem.traits[i].moves_peak && !box.holds(i)) {
      has_peak = true;
    } else if (problem.traits[i].role == Role::kAmplitude && !box.blocks(i, point)) {
      const double step = std::abs(point.gradient[i] / point.hessian.diagonal(i));
      const bool matters = step * std::abs(point.gradient[i]) > unit;
      is_settled = is_settled && (!matters || step <= kSettled * std::abs(point.x[i]));
    }
  }
  if (is_settled || !has_peak) return;
  Box narrowed = box;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (problem.traits[i].moves_peak) narrowed.hold(i, point.x[i]);
  }
  problem.newton.minimize(problem.objective, narrowed, problem.rule.loosened(0.5), point);
}

// With many parameters, a Hessian and its factor cost dozens of gradients, so each serves for many
// steps. Shapes are held, as only a trust region keeps them safe.
void approach_by_gradients(const Problem& problem, const Box& box, Iterate& point) {
  if (point.size() < QuasiNewton::kFewestParameters) return;
  Box narrowed = box;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (problem.traits[i].role == Role::kShape) narrowed.hold(i, point.x[i]);
  }
  QuasiNewton steps;
  Iterate next;
  for (int round = 0; round < kMostApproaches && is_usable(point, box); ++round) {
    std::size_t movable = 0;
    double promised = 0;
    for (std::size_t i = 0; i < point.size(); ++i) {
      if (narrowed.blocks(i, point)) continue;
      ++movable;
      promised += std::pow(point.gradient[i] * unit_factor(point.hessian.diagonal(i)), 2) / 2;
    }
    if (movable < QuasiNewton::kFewestParameters) return;
    if (promised <= problem.rule.negligible_at(point.value)) return;
    next.x = point.x;
    steps.use(point.hessian);
    steps.minimize(problem.objective, narrowed, problem.rule, next);
    if (problem.objective.is_exhausted() || !(next.value < point.value)) return;
    problem.objective.evaluate(next);
    if (!is_usable(next, box)) return;
    std::swap(point, next);
  }
}

// Minimises and refines the integrals in turn, until refining no longer moves the minimum.
Outcome converge(const Problem& problem, const Box& box, Iterate& point) {
  Objective& objective = problem.objective;
  const StopRule& rule = problem.rule;
  for (std::size_t round = 0; round < kMostRounds; ++round) {
    if (objective.is_exhausted()) return {Stop::kOutOfEvaluations, HUGE_VAL};
    const bool has_hessian = problem.has_hessian;
    has_hessian ? objective.evaluate(point) : objective.evaluate_gradient(point);
    const double before = point.value;
    Outcome outcome = has_hessian ? problem.newton.minimize(objective, box, rule, point)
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
void search_among_breaks(const Problem& problem, const Box& box, Solution& end) {
  Objective& objective = problem.objective;
  const StopRule& rule = problem.rule;
  // Numeric integrals over an edge are a little noisy, so only a new lowest value is progress.
  double lowest_yet = HUGE_VAL;
  int idle_rounds = 0;
  // Each round may find only one more kink.
  for (std::size_t round = 0; round < kMostRounds + problem.traits.size(); ++round) {
    std::vector<Break> breaks = find_breaks(problem, box, end);
    const std::vector<std::size_t> nonsmooth = transformed(breaks, &Break::parameter);
    if (objective.is_exhausted()) break;
    if (nonsmooth.empty() && end.breaks.empty()) return;

    const std::vector<double> before = end.point.x;
    const double lowest = direct_search(objective, problem.traits, box, rule, nonsmooth, end.point);
    if (objective.is_exhausted()) break;
    const bool is_idle =
        std::min(lowest_yet, end.point.value) - lowest <= rule.negligible_at(lowest);
    idle_rounds =
        is_idle && !(lowest < lowest_yet - rule.negligible_at(lowest)) ? idle_rounds + 1 : 0;
    lowest_yet = std::min(lowest_yet, lowest);
    // The set of breaks may keep changing without any progress, so idle rounds are limited.
    const bool is_done =
        is_idle && (std::ranges::equal(nonsmooth, end.breaks, {}, {}, &Break::parameter) ||
                    idle_rounds > (end.converged() ? 2 : 4));
    if (is_done) end.point.x = before;
    objective.refine(end.point.x);
    if (is_done) return;

    end.breaks = std::move(breaks);
    static_cast<Outcome&>(end) = converge(problem, end.smooth_part(box), end.point);
    if (end.stop == Stop::kUnsettled) return;
  }
  end.stop = Stop::kOutOfEvaluations;
}

// Minimises without refining integrals or looking for breaks. Returns whether it has held an edge.
bool descend_smoothly(const Problem& problem, const Box& whole, Solution& end) {
  Objective& objective = problem.objective;
  const StopRule& rule = problem.rule;
  Outcome& outcome = end;
  Iterate& point = end.point;
  const Method method = problem.method;
  const StopRule loose = first_order(rule.loosened(kHandOverTolerance));
  std::optional<Box> without_edges;
  if (method != Method::kLbfgs) {
    const HessianKind kind =
        method == Method::kNewton ? HessianKind::kExact : HessianKind::kGaussNewton;
    end.initial_value = evaluate_start(objective, whole, point, kind);
    without_edges = hold_flat_edges(problem, whole, end);
  } else {
    objective.evaluate_gradient(point);
    end.initial_value = point.value;
  }
  const Box& box = without_edges ? *without_edges : whole;
  if (method == Method::kNewton) {
    approach_by_gradients(problem, box, point);
    settle_amplitudes(problem, box, point);
    outcome = problem.newton.minimize(objective, box, rule, point);
    return without_edges.has_value();
  }
  outcome =
      method == Method::kLbfgs
          ? minimize_lbfgs(objective, box, problem.has_hessian ? loose : first_order(rule), point)
          : problem.newton.minimize(objective, box, loose, point, HessianKind::kGaussNewton);
  if (!problem.has_hessian || outcome.stop == Stop::kNotFinite) return false;
  if (outcome.stop == Stop::kOutOfEvaluations || objective.is_exhausted()) {
    outcome.stop = Stop::kOutOfEvaluations;
  } else {
    objective.evaluate(point);
    outcome = problem.newton.minimize(objective, box, rule, point);
  }
  return without_edges.has_value();
}

// All of a descent but the barrier.
void find_local_minimum(const Problem& problem, const Box& box, Solution& end) {
  Outcome& outcome = end;
  end.breaks.clear();
  const bool has_edges = std::ranges::any_of(problem.traits, &Trait::moves_edge);
  // Among many kinks Newton's method may crawl on for long, so it is interrupted to look for them.
  Problem first = problem;
  if (has_edges) first.rule.max_evaluations = std::min(problem.rule.max_evaluations, kBriefRun);
  const bool has_held_edges = descend_smoothly(first, box, end);
  if (end.stop == Stop::kNotFinite || problem.rule.is_approximate) return;

  // A negative density may have an integral near 0, which no refinement makes accurate.
  if (!problem.objective.is_valid(end.point.x)) return;
  if (problem.has_hessian && (has_edges || !end.converged()))
    search_among_breaks(problem, box, end);
  if (!end.breaks.empty() || problem.objective.is_exhausted()) return;
  const bool is_unfinished = end.stop == Stop::kOutOfEvaluations;
  if (is_unfinished ? has_edges : problem.objective.refine(end.point.x) || has_held_edges) {
    outcome = converge(problem, box, end.point);
    if (problem.has_hessian && !end.converged()) search_among_breaks(problem, box, end);
  }
}

// The interior-point method: from the start again, behind a barrier that gets ever weaker.
std::optional<Solution> follow_barrier(const Problem& problem, const Box& box,
                                       const std::vector<double>& start) {
  Objective& objective = problem.objective;
  const auto stage = [&](std::vector<double> x, double weight) -> std::optional<Solution> {
    objective.refine(start);
    if (objective.is_exhausted() || !objective.set_barrier(start, weight)) return std::nullopt;
    Solution found;
    found.point.x = std::move(x);
    find_local_minimum(problem, box, found);
    objective.set_barrier(start, 0);
    if (!found.converged() || objective.is_exhausted()) return std::nullopt;
    found.point.value = objective.value(found.point.x);
    return std::isfinite(found.point.value) ? std::optional(std::move(found)) : std::nullopt;
  };

  double weight = 1;
  std::optional<Solution> inside = stage(start, weight);
  if (!inside) return std::nullopt;
  const SymmetricMatrix first_hessian = inside->point.hessian;
  const double negligible = problem.rule.negligible_at(inside->point.value);
  std::vector<double> predicted = inside->point.x;
  double decrease = HUGE_VAL;
  for (int i = 1; i < kMostBarrierStages && decrease > negligible / 10; ++i) {
    weight *= kBarrierShrinkage;
    std::optional<Solution> next = stage(predicted, weight);
    if (!next && predicted != inside->point.x) next = stage(inside->point.x, weight);
    if (!next) break;
    decrease = std::abs(inside->point.value - next->point.value);
    // The minimum moves nearly linearly with the weight, which predicts the next one.
    for (std::size_t k = 0; k < predicted.size(); ++k) {
      const double move = next->point.x[k] - inside->point.x[k];
      predicted[k] = box.clamp(k, next->point.x[k] + kBarrierShrinkage * move);
    }
    inside = std::move(next);
  }
  if (decrease * kBarrierShrinkage > negligible || objective.is_exhausted() ||
      !objective.is_valid(inside->point.x)) {
    return std::nullopt;
  }

  // The minimum may be an ordinary one, which the first descent missed by leaving the valid region.
  // Then it stays where it is without the barrier.
  Solution released = *inside;
  Problem brief = problem;
  brief.rule.max_evaluations = std::min(problem.rule.max_evaluations, kBriefRun);
  find_local_minimum(brief, box, released);
  const bool has_left = released.point.value < inside->point.value - negligible;
  if (released.converged() && !(problem.stays_inside && has_left) &&
      objective.is_valid(released.point.x)) {
    return released;
  }
  inside->point.hessian = first_hessian;
  inside->is_on_boundary = true;
  return inside;
}

}  // namespace

void descend(const Problem& problem, const Box& box, Solution& end) {
  const std::vector<double> start = end.point.x;
  end.is_on_boundary = false;
  end.curvature.reset();
  find_local_minimum(problem, box, end);
  if (end.stop == Stop::kNotFinite || problem.rule.is_approximate) return;
  if (!problem.objective.is_valid(end.point.x)) end.stop = Stop::kInvalid;
  const bool must_return = problem.stays_inside || end.stop == Stop::kInvalid;
  if (!must_return && end.stop != Stop::kStalled) return;

  std::optional<Solution> inside = follow_barrier(problem, box, start);
  const double margin = problem.rule.negligible_at(end.point.value);
  const double excess = inside ? inside->point.value - end.point.value : HUGE_VAL;
  const bool is_same = end.converged() && std::abs(excess) <= margin;
  if (inside && !is_same && (must_return || excess <= margin)) {
    inside->initial_value = end.initial_value;
    end = std::move(*inside);
  }
  problem.objective.refine(end.point.x);
}

const Curvature& curvature_of(const Problem& problem, const Box& box, Solution& solution) {
  if (solution.curvature) return *solution.curvature;
  solution.curvature =
      analyse_curvature(problem.objective, solution.point, solution.smooth_part(box), problem.rule);
  for (const auto& [i, is_jump] : solution.breaks) {
    const double x = solution.point.x[i];
    solution.curvature->is_at_limit[i] = x == box.lower[i] || x == box.upper[i];
  }
  return *solution.curvature;
}

}  // namespace stitch::fit::numeric
