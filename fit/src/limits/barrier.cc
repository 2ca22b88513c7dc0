#include "fit/src/limits/barrier.h"

#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

namespace stitch::fit::limits {
namespace {

// A stage misses the minimum in proportion to its weight, so by a hundredth of what it has gained.
constexpr double kFirstWeight = 1e-2;
constexpr double kShrinkage = 1e-2;
constexpr int kMostStages = 6;
constexpr double kSettledGain = 1e-5;
// A stage that fails spoils nothing if the one before it has gained no more than this.
constexpr double kTolerableGain = 1e-2;

double accurate_value(Evaluator& evaluator, std::span<const double> values) {
  evaluator.refine(values);
  return evaluator.value(values);
}

}  // namespace

void Barrier::prepare(Evaluator& evaluator) {
  if (is_prepared_) return;
  is_prepared_ = true;
  try {
    events_ = evaluator.asimov(inside_);
  } catch (const ModelError&) {
    events_.reset();
  }
}

std::optional<Fit> Barrier::minimize(Evaluator& evaluator, std::span<const double> start,
                                     const Stage& stage) {
  prepare(evaluator);
  if (!events_) return std::nullopt;
  const LossData data = evaluator.data();
  const auto run = [&](double weight, std::span<const double> from, std::span<const double> other) {
    const bool is_first = weight == kFirstWeight;
    evaluator.set_data(evaluator.with_events(*events_, weight));
    Fit fit = stage(from, is_first);
    if (!fit.minimum.converged() && !std::ranges::equal(from, other)) fit = stage(other, is_first);
    evaluator.set_data(data);
    fit.minimum.nll = accurate_value(evaluator, fit.minimum.values);
    // This close to the edge, rounding may put a minimum beyond it.
    if (!std::isfinite(fit.minimum.nll)) fit.minimum.status = FitStatus::kNotFinite;
    return fit;
  };

  double weight = kFirstWeight;
  Fit fit = run(weight, start, inside_);
  std::vector<double> predicted = fit.minimum.values;
  double gain = kInfinity;
  for (int i = 1; i < kMostStages && fit.minimum.converged() && gain >= kSettledGain; ++i) {
    weight *= kShrinkage;
    Minimum next = run(weight, predicted, fit.minimum.values).minimum;
    if (!next.converged() && gain < kTolerableGain) break;
    gain = std::abs(fit.minimum.nll - next.nll);
    // The minimum moves nearly linearly with the weight, which predicts the next one.
    for (std::size_t k = 0; k < predicted.size(); ++k) {
      predicted[k] = next.values[k] + (kShrinkage * (next.values[k] - fit.minimum.values[k]));
    }
    fit.minimum = std::move(next);
  }
  return fit;
}

}  // namespace stitch::fit::limits
