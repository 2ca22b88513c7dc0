#include "fit/src/inference/limits/confidence_curve.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "fit/src/inference/toys/toy_loop.h"
#include "fit/src/likelihood/blinded.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/likelihood/split_loss.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::limits {
namespace {

// For progress: the two ends take all toys at about three values each, and the rest take few.
constexpr std::uint64_t kRoundsOfToys = 8;

Ratios::Settings two_sided_settings(const Evaluator& evaluator, const Parameter& parameter) {
  const std::vector<Parameter>& all = evaluator.parameters();
  const auto found = std::ranges::find_if(all, [&](const auto& one) { return one.is(parameter); });
  require(found != all.end(), "feldman_cousins: the loss does not depend on '{}'",
          parameter.name());
  const Range limits = node_of(parameter).hard_limits;
  require(!parameter.is_fixed() && limits.lower < limits.upper,
          "feldman_cousins: '{}' is fixed, but has to be fitted; free it", parameter.name());
  require(!std::ranges::all_of(terms_of(evaluator.loss()), is_custom),
          "feldman_cousins: a custom_loss has no data to simulate; use profile_interval");
  refuse_blinded(evaluator.loss(), parameter, "this interval rests on its physical limits");
  return {.signal = static_cast<std::size_t>(found - all.begin()),
          .lower = limits.lower,
          .upper = limits.upper,
          .wants_warnings = true,
          .may_be_undefined = true};
}

/// Toys of a few counts are mostly alike, and need one fit for each kind. Threads share it.
class KnownToys {
 public:
  template <class Fit>
  double statistic_of(const LossData& toy, Fit fit) {
    constexpr std::size_t kMostCounts = 16;
    std::vector<double> counts;
    for (const TermData& term : toy) {
      for (const Array& array : term.arrays) {
        if (counts.size() + array.size() > kMostCounts || array.dtype() != DType::kFloat64) {
          return fit();
        }
        counts.push_back(static_cast<double>(array.size()));
        std::ranges::copy(array.values<double>(), std::back_inserter(counts));
      }
    }
    std::unique_lock lock(mutex_);
    if (const auto found = known_.find(counts); found != known_.end()) return found->second;
    lock.unlock();
    const double statistic = fit();
    lock.lock();
    return known_[std::move(counts)] = statistic;
  }

 private:
  std::mutex mutex_;
  std::map<std::vector<double>, double> known_;
};

}  // namespace

double ConfidenceCurve::Test::share(std::uint64_t count) const {
  if (toys == 0) return statistic <= kTie ? 1 : 0;
  return static_cast<double>(count) / static_cast<double>(toys);
}

ConfidenceCurve::ConfidenceCurve(const Loss& loss, const Parameter& parameter,
                                 const FeldmanCousinsOptions& options)
    : options_(options),
      evaluator_(testable(loss, {.toys = options.toys}), options.fit.session),
      settings_(two_sided_settings(evaluator_, parameter)),
      fitter_(evaluator_, options.fit),
      inside_(stated_values(evaluator_)),
      observed_(fitter_, inside_, settings_, evaluator_.current_values()),
      whole_loss_(unsplit(loss, options.fit.session).value_or(loss)) {
  observed_.set_searching(true);
  count_.total = kRoundsOfToys * options.toys;
}

std::vector<double> ConfidenceCurve::find_minima(const std::vector<double>& values,
                                                 double highest) {
  const std::size_t index = settings_.signal;
  std::vector<Minimum> found = {observed_.best().minimum};
  const std::vector<Minimum> profile = transformed(values, [&](double value) {
    std::vector<double> start = found[0].values;
    start[index] = value;
    Minimum held = fitter_.descend(start, std::array{index});
    if (!held.converged()) held.nll = kInfinity;
    return held;
  });
  for (std::size_t i = 0; i < profile.size(); ++i) {
    const bool is_dip = (i == 0 || profile[i].nll < profile[i - 1].nll) &&
                        (i + 1 == profile.size() || profile[i].nll <= profile[i + 1].nll);
    if (!is_dip || !profile[i].converged()) continue;
    const Minimum minimum = fitter_.descend(profile[i].values);
    // Fits that end in one minimum differ by far less than the spacing of the values.
    const auto is_same = [&](const Minimum& known) {
      return std::abs(known.values[index] - minimum.values[index]) <
             1e-3 * (values.back() - values.front());
    };
    if (!minimum.converged() || std::ranges::any_of(found, is_same)) continue;
    found.push_back(minimum);
    observed_.try_start(minimum.values);
  }
  const double lowest = observed_.best().minimum.nll;
  std::erase_if(found, [&](const Minimum& one) { return 2 * (one.nll - lowest) > highest; });
  if (found.size() > 1) minima_ = transformed(found, &Minimum::values);
  return transformed(found, [&](const Minimum& one) { return one.values[index]; });
}

double ConfidenceCurve::statistic(double value) {
  const double held = observed_.held_at(value).nll;
  if (!std::isnan(held)) return std::max(2 * (held - observed_.best().minimum.nll), 0.0);
  return kInfinity;
}

const ConfidenceCurve::Test& ConfidenceCurve::test(double value, double reach) {
  const auto [place, is_new] = tests_.try_emplace(value);
  Test& test = place->second;
  if (!is_new) return test;
  const Minimum& held = observed_.held_at(value);
  if (std::isnan(held.nll) && !undefined_at_) undefined_at_ = value;
  test = {.statistic = std::isnan(held.nll) ? kInfinity : observed_.two_sided(value),
          .truth = held.values,
          .reach = reach};
  if (test.statistic <= kTie || std::isinf(test.statistic)) return test;
  add_toys(value, test, std::min(options_.min_toys, options_.toys));
  decide(value, test);
  return test;
}

void ConfidenceCurve::decide(double value, Test& test) {
  while (!is_decided(test)) add_toys(value, test, std::min(2 * test.toys, options_.toys));
}

void ConfidenceCurve::allow_toys(std::uint64_t toys) {
  options_.toys = toys;
  count_.total = count_.done + kRoundsOfToys * toys;
  for (auto& [value, test] : tests_) {
    if (test.toys > 0) decide(value, test);
  }
}

bool ConfidenceCurve::complete(double value) {
  Test& test = tests_.at(value);
  if (test.toys == 0 || test.toys == options_.toys) return false;
  add_toys(value, test, options_.toys);
  return true;
}

// By Chernoff's bound, a p-value on the other side of the level gives such a share of extreme toys
// with a probability below exp(-evidence).
bool ConfidenceCurve::is_decided(const Test& test) const {
  constexpr double kEvidence = 8;
  const auto term = [](double seen, double expected) {
    return seen > 0 ? seen * std::log(seen / expected) : 0;
  };
  const double p = test.p_value();
  const double divergence = term(p, 1 - options_.confidence) + term(1 - p, options_.confidence);
  return test.toys == options_.toys || static_cast<double>(test.toys) * divergence > kEvidence;
}

void ConfidenceCurve::add_toys(double value, Test& test, std::uint64_t total) {
  const Communicator& ranks = options_.communicator;
  ToyOptions toys{
      .count = total - test.toys,
      .seed = options_.seed,
      .first = test.toys,
      .fit = options_.fit,
      .communicator = ranks.size() > 1 ? ranks : communicator_of(terms_of(evaluator_.loss()))};
  count_.total = std::max(count_.total, count_.done + toys.count);
  toys.progress = count_.reporting_to(options_.progress);
  Ratios::Settings settings = settings_;
  settings.wants_warnings = settings.may_be_undefined = false;

  const auto fit = [&](Fitter& fitter) -> double {
    Ratios ratios(fitter, inside_, settings, test.truth);
    for (const std::vector<double>& start : minima_) ratios.try_start(start);
    // The held fit could only lower this bound, so most toys need none.
    double statistic = 2 * (fitter.evaluator().evaluate(test.truth) - ratios.best().minimum.nll);
    if (!(statistic < test.statistic - kTie)) statistic = ratios.two_sided(value);
    return ratios.failures().empty() ? statistic : NAN;
  };
  KnownToys known;
  const auto work = [&](Fitter& fitter, std::span<double> statistic) {
    const auto fit_it = [&] { return fit(fitter); };
    statistic[0] = test.has_ties ? known.statistic_of(fitter.evaluator().data(), fit_it) : fit_it();
  };
  for (const double statistic : map_toys(whole_loss_, test.truth, toys, 1, work)) {
    if (std::isnan(statistic)) {
      ++test.failed;
      ++count_.failed;
    }
    if (statistic >= test.statistic - kTie) ++test.extreme;
    // In continuous data, chance alone brings a toy within kTie now and then.
    test.has_ties |= std::abs(statistic - test.statistic) <= 1e-3 * kTie;
  }
  test.toys = total;
  count_.done += toys.count;
}

}  // namespace stitch::fit::limits
