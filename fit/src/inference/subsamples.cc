#include <algorithm>

#include "fit/src/inference/fitter.h"
#include "fit/src/solve/search/components.h"

namespace stitch::fit {
namespace {

// Each stage has this many times the events of the one before. It is prime, so that data which
// repeat with a short period are still sampled evenly.
constexpr std::size_t kGrowth = 17;
constexpr std::size_t kFewestEvents = 3000;
constexpr int kEvaluationsPerStage = 60;

// Moves `x` to the minimum of a subsample, whose loss is scaled up by `stride`.
void improve(numeric::Problem problem, const numeric::Box& box, std::size_t stride,
             const std::vector<double>& start, std::vector<double>& x) {
  problem.rule = problem.rule.loosened(0.1);
  problem.rule.unit *= static_cast<double>(stride);
  problem.rule.max_evaluations = kEvaluationsPerStage;
  numeric::Solution found;
  found.point.x = x;
  numeric::descend(problem, box, found);
  // By chance alone, the loss of a subsample decreases by half a unit per parameter.
  const double chance = problem.rule.unit * static_cast<double>(x.size() + 4);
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

bool subsample(Evaluator& evaluator, std::size_t stride) {
  // A GPU passes over all events sooner than the host can pick some and copy them there.
  return evaluator.options().device == Device::kCpu &&
         evaluator.substitute([&](const StitchedTerm& term, Session&, const TermData& data) {
           return term.subsample(data, stride);
         });
}

std::vector<double> start_from_subsamples(const numeric::Problem& problem, const numeric::Box& box,
                                          Evaluator& evaluator, const std::vector<double>& start) {
  std::size_t events = 0;
  for (const TermData& term : evaluator.data()) events = std::max(events, term.rows().total);
  std::size_t stride = 1;
  while (events / (stride * kGrowth) >= kFewestEvents) stride *= kGrowth;
  std::vector<double> x = start;
  for (; stride > 1 && subsample(evaluator, stride); stride /= kGrowth) {
    improve(problem, box, stride, start, x);
  }
  evaluator.substitute(nullptr);
  return x;
}

}  // namespace stitch::fit
