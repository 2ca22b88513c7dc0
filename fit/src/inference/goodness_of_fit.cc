#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/goodness_of_fit.h>

#include <algorithm>
#include <bit>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <numeric>

#include "fit/src/inference/fitter.h"
#include "fit/src/inference/result_values.h"
#include "fit/src/inference/toys/toy_loop.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/solve/curvature.h"

// The deviance of a bin is like a squared Gaussian only if the bin expects many events. Its mean is
// 15 % too high at one event, and falls to zero below that. Over many bins this adds up, and the
// chi-squared distribution then rejects a true model, or accepts any. Toys take its place there.

namespace stitch::fit {
namespace {

// With this many, a p-value of 0.05 has a statistical error of 0.005.
constexpr std::uint64_t kToys = 2000;
// A larger model gets fewer toys, in proportion, as each takes longer to fit.
constexpr std::uint64_t kMostParametersForAllToys = 1000;
constexpr std::uint64_t kFewestDevianceToys = 20;
// Toys are needed if the deviance's mean is off by this many standard deviations, or its variance
// by this fraction. Either would change a p-value of 0.05 by about half.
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
  evaluator.for_each_term(
      values, [&](const StitchedTerm& term, Session& session, const TermData& data) {
        const auto [counts, rates, total] = term.event_rates(session, data);
        const double scale = total ? 1 : std::accumulate(counts.begin(), counts.end(), 0.0);
        for (const double rate : rates) {
          if (std::isnan(rate)) continue;
          const Moments moments = deviance_moments(std::max(scale * rate, 0.0));
          excess.mean += moments.mean - 1;
          excess.variance += moments.variance - 2;
          ++excess.bins;
        }
      });
  return excess;
}

/// Whether a deviance with that many `degrees` of freedom does not follow chi-squared.
bool has_sparse_bins(const Excess& excess, double degrees) {
  return std::abs(excess.mean) > kLargestShift * std::sqrt(2 * degrees) ||
         std::abs(excess.variance) > kLargestStretch * 2 * std::max(degrees, excess.bins);
}

/// The terms that constrain all elements of an array about one centre, as random effects are.
std::vector<std::size_t> possible_random_effects(const Terms& terms) {
  std::vector<std::size_t> found;
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const TermDescription& term = terms[t]->description();
    if (term.type == TermType::kConstraint && term.covariance.empty() && term.measured.size() > 1 &&
        std::ranges::min(term.measured) == std::ranges::max(term.measured)) {
      found.push_back(t);
    }
  }
  return found;
}

/// The deviances of fits to toys, each less the change of its expected value from the data's fit to
/// its own. They are the same on every call.
struct ToyDeviances {
  /// Constraints are measurements, which scatter about the fitted values.
  std::vector<double> as_measurements;
  /// Those that may be random effects keep their centres, and their values scatter. Empty if there
  /// are none.
  std::vector<double> as_effects;
};

/// `excess` is that of the mean at `best`.
ToyDeviances toy_deviances(const Loss& loss, const MatchedValues& best, double excess,
                           std::uint64_t count) {
  std::vector<std::size_t> held;
  for (std::size_t i = 0; i < best.fitted.size(); ++i) {
    if (!best.fitted[i]) held.push_back(i);
  }
  const auto fit = [&](Fitter& fitter, double& deviance) {
    // A fit to few events may not converge, but its deviance is then close to the lowest too.
    std::vector<double> values = fitter.descend(best.values, held).values;
    fitter.evaluator().for_each_term(
        values, [&](const StitchedTerm& term, Session& session, const TermData& data) {
          deviance += term.deviance(session, data).value_or(Deviance()).chi_squared;
        });
    // Much of the scatter only follows the fitted yields, and says nothing of the fit's quality.
    deviance += excess - excess_at(fitter.evaluator(), values).mean;
    return values;
  };
  const std::vector<std::size_t> effects = possible_random_effects(terms_of(loss));
  const auto work = [&](Fitter& fitter, std::span<double> deviances) {
    const std::vector<double> values = fit(fitter, deviances[0]);
    deviances[1] = NAN;
    if (effects.empty() || !std::isfinite(deviances[0])) return;
    // The toy's fit is off by about the uncertainty of each effect, so it serves as a draw of them.
    // Its deviance numbers the second toy, whichever thread draws that.
    Evaluator& evaluator = fitter.evaluator();
    LossData toy = evaluator.toy(values, 1, std::bit_cast<std::uint64_t>(deviances[0]));
    for (const std::size_t t : effects) toy[t] = evaluator.observed()[t];
    evaluator.set_data(std::move(toy));
    fit(fitter, deviances[1] = 0);
  };
  const std::vector<double> pairs = map_toys(loss, best.values, {.count = count}, 2, work);
  ToyDeviances toys;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (!std::isfinite(pairs[i])) continue;
    (i % 2 == 0 ? toys.as_measurements : toys.as_effects).push_back(pairs[i]);
  }
  return toys;
}

Moments moments_of(const std::vector<double>& toys) {
  const auto size = static_cast<double>(toys.size());
  Moments moments;
  for (const double toy : toys) moments.mean += toy / size;
  for (const double toy : toys) moments.variance += std::pow(toy - moments.mean, 2) / size;
  return moments;
}

/// Whether it matters, beyond the noise of the toys, what the constraints mean.
bool is_ambiguous(const ToyDeviances& toys) {
  constexpr double kLargestDisagreement = 0.5;  // In standard deviations.
  constexpr double kNoiseErrors = 3;
  if (toys.as_effects.empty()) return false;
  const Moments first = moments_of(toys.as_measurements);
  const Moments second = moments_of(toys.as_effects);
  const double noise =
      std::sqrt((first.variance + second.variance) / static_cast<double>(toys.as_effects.size()));
  const double spread = std::sqrt(std::min(first.variance, second.variance));
  return std::abs(first.mean - second.mean) >
         std::max(kLargestDisagreement * spread, kNoiseErrors * noise);
}

/// The number of flat directions, from the Hessian in the parameters that those of `best` move.
std::int64_t recount_flat(Evaluator& evaluator, const FitResult& best,
                          const MatchedValues& matched) {
  std::vector<std::size_t> held;
  for (std::size_t i = 0; i < matched.fitted.size(); ++i) {
    const std::optional<std::size_t> k = matched.fitted[i];
    const auto moves = [&](const std::vector<double>& direction) { return direction.at(*k) != 0; };
    if (!k || std::ranges::none_of(best.flat_directions, moves)) {
      held.push_back(i);
      continue;
    }
    require(!evaluator.parameters()[i].is_fixed(),
            "goodness_of_fit: the fit's flat directions must be counted again, but '{}' has been "
            "fixed since; release it, or fit again",
            evaluator.parameters()[i].name());
  }
  if (held.size() == matched.fitted.size()) return 0;
  Fitter fitter(evaluator);
  fitter.descend(matched.values, held);
  require(fitter.solution().converged() && fitter.point().has_hessian() &&
              fitter.curvature().saddle_direction.empty(),
          "goodness_of_fit: the fit has too many flat directions to list, and this loss has no "
          "minimum there to count them at; fix the parameters that they move, and fit again");
  return static_cast<std::int64_t>(fitter.curvature().flat_count);
}

std::int64_t count_determined(Evaluator& evaluator, const FitResult& best,
                              const MatchedValues& matched) {
  std::vector<bool> is_used(best.parameters.size());
  for (const std::optional<std::size_t>& k : matched.fitted) {
    if (k) is_used[*k] = true;
  }
  const std::int64_t used = std::count(is_used.begin(), is_used.end(), true);
  if (numeric::may_lack_directions(best.flat_directions.size(), best.parameters.size())) {
    return used - recount_flat(evaluator, best, matched);
  }
  const auto lies_within = [&](const std::vector<double>& direction) {
    for (std::size_t k = 0; k < is_used.size(); ++k) {
      if (direction.at(k) != 0 && !is_used[k]) return false;
    }
    return true;
  };
  return used - std::ranges::count_if(best.flat_directions, lies_within);
}

double chi_squared_tail(double chi_squared, double degrees) {
  if (degrees <= 0 || std::isnan(chi_squared)) return NAN;
  if (std::isinf(chi_squared)) return 0;
  if (chi_squared < 1e-40) return 1;
  // Boost overflows on the way to a tail of 1 for very many degrees.
  namespace policies = boost::math::policies;
  return boost::math::gamma_q(
      degrees / 2, chi_squared / 2,
      policies::make_policy(policies::overflow_error<policies::ignore_error>()));
}

/// The fraction of `toys` that reach `deviance`, ties included.
double toy_tail(double deviance, const std::vector<double>& toys) {
  constexpr double kTie = 1e-6;
  const auto size = static_cast<double>(toys.size());
  const auto reaching =
      std::ranges::count_if(toys, [&](double toy) { return toy >= deviance - kTie; });
  if (reaching > 0 || toys.empty()) return static_cast<double>(reaching) / size;
  // Beyond all toys, a scaled chi-squared with their mean and variance gives the order of
  // magnitude.
  const auto [mean, variance] = moments_of(toys);
  const double scale = variance / (2 * mean);
  return scale > kTie ? std::min(chi_squared_tail(deviance / scale, mean / scale), 1 / size) : 0;
}

/// The same probability from few toys. The cube root of a scaled chi-squared is close to Gaussian
/// (Wilson and Hilferty), so its distance from the toys' mean follows Student's t.
double student_tail(double deviance, const std::vector<double>& toys) {
  const auto size = static_cast<double>(toys.size());
  double mean = 0;
  double squares = 0;
  for (const double toy : toys) mean += std::cbrt(toy) / size;
  for (const double toy : toys) squares += std::pow(std::cbrt(toy) - mean, 2);
  const double t = (std::cbrt(deviance) - mean) / std::sqrt(squares / (size - 1) * (1 + 1 / size));
  if (!std::isfinite(t) || squares < 1e-12) return toy_tail(deviance, toys);
  const double beyond =
      boost::math::ibeta((size - 1) / 2, 0.5, (size - 1) / (size - 1 + t * t)) / 2;
  return t > 0 ? beyond : 1 - beyond;
}

}  // namespace

GoodnessOfFit goodness_of_fit(const Loss& loss, const FitResult& best) {
  require(best.converged(), "goodness_of_fit: it needs a converged fit, but the status is '{}'",
          to_string(best.status));
  Evaluator evaluator(loss);
  const MatchedValues matched = match_values(best, evaluator.parameters());
  const std::int64_t determined = count_determined(evaluator, best, matched);
  GoodnessOfFit result{.degrees_of_freedom = -determined};
  auto recipe = terms_of(loss).begin();
  evaluator.predict(matched.values, [&](const StitchedTerm& term, Session& session,
                                        const TermData& data) {
    const std::optional<Deviance> own = term.deviance(session, data);
    require(own.has_value(),
            "goodness_of_fit: the value of '{}' says nothing of the quality of a fit; pass a loss "
            "without it, with binned_nll of a histogram in the place of unbinned events",
            (*recipe)->description().kind);
    ++recipe;
    std::array sums = {own->chi_squared, static_cast<double>(own->measurements)};
    data.reducer.sum(sums, {.purpose = "the goodness of fit"});
    result.chi_squared += sums[0];
    result.degrees_of_freedom += std::llround(sums[1]);
  });
  const auto degrees = static_cast<double>(result.degrees_of_freedom);
  result.p_value = chi_squared_tail(result.chi_squared, degrees);
  // Toys have no weights, so they cannot stand for weighted bins.
  if (std::isnan(result.p_value) || is_weighted(evaluator.data())) return result;
  if (const Excess excess = excess_at(evaluator, matched.values);
      has_sparse_bins(excess, degrees)) {
    const std::uint64_t count = std::clamp<std::uint64_t>(
        kToys * kMostParametersForAllToys / std::max<std::int64_t>(determined, 1),
        kFewestDevianceToys, kToys);
    const ToyDeviances toys = toy_deviances(loss, matched, excess.mean, count);
    const auto tail = count == kToys ? toy_tail : student_tail;
    result.p_value = tail(result.chi_squared, toys.as_measurements);
    if (is_ambiguous(toys)) {
      throw ModelError(fmt::format(
          "goodness_of_fit: with so few events in each bin, the p-value depends on what the "
          "constraint of an array about one centre means: it is {:.4g} if each element was "
          "measured to be there, and about {:.2g} if the elements are random effects; take the "
          "one that you mean, or merge bins",
          result.p_value, tail(result.chi_squared, toys.as_effects)));
    }
  }
  return result;
}

}  // namespace stitch::fit
