#include "fit/src/inference/limits/calculators.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

// If a signal only adds s expected events, any data are at least exp(-s) times as likely with it as
// without it. CLs is a ratio of such probabilities, so it is at least exp(-s) too. The asymptotic
// formulas know nothing of this, and break the bound when events are few.

namespace stitch::fit::limits {
namespace {

// What the signal does to the events of one term.
struct Change {
  /// Minus the log of the lowest likelihood ratio that data can give.
  double signal_events = 0;
  /// The rise of the term's loss on Asimov data.
  double rise = 0;
};

Change change_of(const EventRates& without, const EventRates& with) {
  const double net = with.total.value_or(0) - without.total.value_or(0);
  double rise = net;
  double count = 0;
  double removed = 0;
  double lowest_ratio = 1;
  for (std::size_t i = 0; i < without.counts.size(); ++i) {
    if (without.counts[i] <= 0 || without.rates[i] <= 0) continue;
    const double ratio = with.rates[i] / without.rates[i];
    if (!(ratio > 0)) return {kInfinity, 0};
    rise -= without.counts[i] * std::log(ratio);
    count += without.counts[i];
    removed += without.counts[i] * std::max(1 - ratio, 0.0);
    lowest_ratio = std::min(lowest_ratio, ratio);
  }
  // Simulated signals often have a few slightly negative bins.
  constexpr double kNegligibleFraction = 0.05;
  const double added = net + removed;
  if (with.total && removed <= kNegligibleFraction * added) return {added, rise};
  if (std::abs(net) > kNegligibleFraction * added) return {kInfinity, rise};
  // The signal is a fraction of the events. The least likely data have all of them where it is
  // scarcest, and as many as chance allows.
  const double most_events = with.total ? count + (3 * std::sqrt(count)) : count;
  return {-most_events * std::log(lowest_ratio), rise};
}

}  // namespace

std::optional<double> bound_above(TestFits& fits, double value, double cls) {
  const std::vector<double> background = fits.observed().held_at(0).values;
  std::vector<double> with_signal = background;
  with_signal[fits.settings().signal] = value;
  fits.asimov();
  Evaluator& evaluator = fits.evaluator();
  std::vector<EventRates> rates;  // Of each term without the signal, then of each with it.
  const auto add_rates = [&](const StitchedTerm& term, Session& session, const TermData& data) {
    rates.push_back(term.event_rates(session, data));
  };
  evaluator.for_each_term(background, add_rates);
  evaluator.for_each_term(with_signal, add_rates);
  Change total;
  for (std::size_t t = 0; t < rates.size() / 2; ++t) {
    const Change change = change_of(rates[t], rates[rates.size() / 2 + t]);
    total.signal_events += change.signal_events;
    total.rise += change.rise;
  }
  const double bound = std::exp(-total.signal_events);
  if (!(bound > cls)) return std::nullopt;

  // If the events do not explain the rise of the loss, something else measures the signal too.
  constexpr double kNegligibleFraction = 1e-3;
  constexpr double kRounding = 1e-13;
  const double lowest = evaluator.evaluate(background);
  const double rise = evaluator.evaluate(with_signal) - lowest;
  const double slack = (kNegligibleFraction * std::abs(rise)) +
                       (kRounding * (std::abs(lowest) + event_count_of(evaluator.data())));
  return std::abs(rise - total.rise) <= slack ? std::optional(bound) : std::nullopt;
}

std::optional<double> enforce_bound(TestFits& fits, ClsResult& result) {
  const std::optional<double> bound =
      bound_above(fits, result.value, std::fmin(result.observed, result.expected.front()));
  if (!bound) return bound;
  for (double& cls : result.expected) cls = std::max(cls, *bound);
  if (result.observed < *bound) {
    result.observed = *bound;
    result.cl_sb = *bound * result.cl_b;
  }
  return bound;
}

std::optional<std::string> few_events_warning(std::optional<double> bound, double cls) {
  constexpr double kTolerance = 1e-3;
  if (!bound || !(cls < (1 - kTolerance) * *bound)) return std::nullopt;
  return fmt::format(
      "There are too few events for the asymptotic formulas: they give a CLs of {:.3g} to {:.3g} "
      "expected signal events, for which it is at least {:.3g}. The result is from {} toys "
      "instead; the option 'asymptotic' gives that of the formulas.",
      cls, std::abs(std::log(*bound)), *bound, kToysForFewEvents);
}

}  // namespace stitch::fit::limits
