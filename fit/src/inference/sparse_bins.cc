#include "fit/src/inference/sparse_bins.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/inference/toys/toy_loop.h"
#include "fit/src/likelihood/loss_state.h"
#include "fit/src/model/access.h"

namespace stitch::fit {
namespace {

// They give a p-value of 0.05 to a tenth of itself.
constexpr std::uint64_t kToys = 2000;
// Each changes a p-value of 0.05 by about half: a shift of the deviance in standard deviations, and
// a relative change of its variance.
constexpr double kLargestShift = 0.2;
constexpr double kLargestStretch = 0.25;

struct Moments {
  double mean = 0;
  double variance = 0;
};

/// Of the deviance of a Poisson count.
Moments deviance_moments(double mean) {
  constexpr double kManyEvents = 30;
  if (mean == 0) return {};
  if (mean > kManyEvents) return {1 + 1 / (6 * mean), 2 + 2 / (3 * mean)};
  static const std::vector<double> saturated = [] {  // n log n - n
    std::vector<double> all = {0};
    for (int n = 1; n <= 15 + 3 * kManyEvents; ++n) all.push_back(n * std::log(n) - n);
    return all;
  }();
  Moments moments;
  const double log_mean = std::log(mean);
  double probability = std::exp(-mean);
  for (int n = 0; n < 15 + 3 * mean; ++n) {
    const double deviance = 2 * (mean - n * log_mean + saturated[n]);
    moments.mean += probability * deviance;
    moments.variance += probability * deviance * deviance;
    probability *= mean / (n + 1);
  }
  moments.variance -= moments.mean * moments.mean;
  return moments;
}

/// By how much the moments of the deviance of all bins exceed those of chi-squared.
struct Excess : Moments {
  double bins = 0;
};

Excess excess_at(Evaluator& evaluator, std::span<const double> values) {
  Excess excess;
  for (const auto& [counts, rates, total] : evaluator.event_rates(values)) {
    const double scale = total ? 1 : std::accumulate(counts.begin(), counts.end(), 0.0);
    for (const double rate : rates) {
      if (std::isnan(rate)) continue;
      const Moments moments = deviance_moments(std::max(scale * rate, 0.0));
      excess.mean += moments.mean - 1;
      excess.variance += moments.variance - 2;
      ++excess.bins;
    }
  }
  return excess;
}

double deviance_of(const Loss& loss, const LossData& data, std::span<const double> values) {
  const auto& state = detail::Access::state(loss);
  std::unique_ptr<Workspace> workspace = state->borrow({.threads = 1});
  workspace->set_data(std::make_shared<const LossData>(data));
  workspace->set_values(values);
  double total = 0;
  for (std::size_t t = 0; t < data.size(); ++t) {
    const auto part = workspace->stitched->terms()[t]->deviance(workspace->session, data[t]);
    if (part) total += part->chi_squared;
  }
  state->give_back(std::move(workspace));
  return total;
}

}  // namespace

bool has_sparse_bins(Evaluator& evaluator, std::span<const double> values, std::int64_t degrees) {
  const Excess excess = excess_at(evaluator, values);
  const auto count = static_cast<double>(degrees);
  return std::abs(excess.mean) > kLargestShift * std::sqrt(2 * count) ||
         std::abs(excess.variance) > kLargestStretch * 2 * std::max(count, excess.bins);
}

std::vector<double> toy_deviances(const Loss& loss, const MatchedValues& best) {
  Evaluator observed(loss);
  const double excess = excess_at(observed, best.values).mean;
  std::vector<std::size_t> held;
  const std::vector<Parameter> parameters = loss.parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!best.fitted[i] && !parameters[i].is_fixed()) held.push_back(i);
  }
  const ToyOptions options{.count = kToys};
  const Communicator ranks = toy_ranks(loss, options);
  std::vector<double> deviances(kToys);
  ranks.together([&] {
    const Loss simulator = prepare_toys(loss, best.values, options);
    // A fit to few events may not converge, but its deviance is then close to the lowest too.
    const auto fit = [&](Fitter& fitter, std::uint64_t number) {
      const Minimum& minimum = fitter.descend(best.values, held);
      // Much of the scatter only follows the fitted yields, and says nothing of the fit's quality.
      const double shift = excess - excess_at(fitter.evaluator(), minimum.values).mean;
      deviances[number] = deviance_of(simulator, fitter.evaluator().data(), minimum.values) + shift;
    };
    for_own_toys(simulator, best.values, options, {ranks}, fit);
  });
  ranks.sum(deviances, {.purpose = "collecting toys"});
  std::erase_if(deviances, [](double deviance) { return !std::isfinite(deviance); });
  return deviances;
}

}  // namespace stitch::fit
