#include "fit/src/inference/staged_search.h"

#include <algorithm>

namespace stitch::fit {
namespace {

// Each stage has this many times the events of the one before. It is prime, so that data which
// repeat with a short period are still sampled evenly.
constexpr std::size_t kGrowth = 17;
constexpr std::size_t kFewestEvents = 3000;
constexpr int kEvaluationsPerStage = 60;

std::size_t longest_column(const LossData& data) {
  std::size_t longest = 0;
  for (const TermData& term : data) {
    if (term.share) longest = std::max(longest, term.share->rows.total);
    for (const Array& array : term.arrays) longest = std::max(longest, array.size());
  }
  return longest;
}

// Moves `x` to the minimum of a subsample, whose loss is scaled up by `stride`.
void improve(numeric::Search& search, numeric::Problem problem, const numeric::Box& box,
             std::size_t stride, const std::vector<double>& start, std::vector<double>& x) {
  problem.rule = problem.rule.roughened(0.1);
  problem.rule.unit *= static_cast<double>(stride);
  problem.rule.max_evaluations = kEvaluationsPerStage;
  numeric::Solution found;
  found.point.x = x;
  search.descend(problem, box, found);
  // By chance alone, the loss of a subsample decreases by half a unit per parameter.
  const double chance = problem.rule.unit * static_cast<double>(x.size() + 4);
  if (!found.converged() || !(found.initial_value - found.point.value > chance)) return;

  // A small sample may show a peak that is only noise, and hide the real one.
  x = found.point.x;
  const numeric::Curvature& curvature = curvature_of(problem, box, found);
  for (const auto& [off, shapes] :
       doubtful_components(problem, box, found.point, &curvature, start)) {
    if (off && !is_weak(problem, found.point, curvature, *off, start)) {
      for (const std::size_t i : shapes) x[i] = curvature.is_at_limit[i] ? start[i] : x[i];
      continue;
    }
    for (const std::size_t i : shapes) x[i] = start[i];
    if (off) x[off->parameter] = start[off->parameter];
  }
}

}  // namespace

std::vector<double> start_from_subsamples(numeric::Search& search, const numeric::Problem& problem,
                                          const numeric::Box& box, Evaluator& evaluator,
                                          const std::vector<double>& start) {
  const std::size_t events = longest_column(evaluator.data());
  std::size_t stride = 1;
  while (events / (stride * kGrowth) >= kFewestEvents) stride *= kGrowth;
  std::vector<double> x = start;
  if (stride == 1) return x;
  for (; stride > 1 && evaluator.subsample(stride); stride /= kGrowth) {
    improve(search, problem, box, stride, start, x);
  }
  evaluator.subsample(1);
  return x;
}

}  // namespace stitch::fit
