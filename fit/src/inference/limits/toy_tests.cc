#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

#include "fit/src/inference/limits/calculators.h"
#include "fit/src/inference/toys/toy_loop.h"
#include "fit/src/model/lists.h"

namespace stitch::fit::limits {
namespace {

// The jackknife's errors are good to 1 / sqrt(2 * groups), an eighth.
constexpr std::uint64_t kGroups = 32;

struct Toy {
  double statistic = 0;
  /// The log of how much more likely the toy is with the signal than without it.
  double log_ratio = 0;
  std::uint64_t group = 0;
};

// The best fits to the real data without the signal, and with the one that is tested. A test for a
// discovery has none of the latter.
struct Hypotheses {
  std::vector<double> background;
  std::vector<double> signal;
};

double log_ratio_of(Evaluator& evaluator, const Hypotheses& hypotheses) {
  // Minus the log of the probability that a toy is drawn as these data, up to a constant.
  const auto nll_at = [&](const std::vector<double>& values) {
    evaluator.refine(values);
    double nll = evaluator.evaluate(values);
    Session& session = evaluator.session();
    for (const auto& term : evaluator.stitched().terms()) {
      // A term without data, such as a penalty, plays no part in drawing toys.
      if (term->inputs.empty()) nll -= session.evaluate(term->nll).item();
      if (!term->toy_correction.empty()) nll += session.evaluate(term->toy_correction).item();
    }
    // Events where a negative number is expected are impossible.
    return std::isnan(nll) ? kInfinity : nll;
  };
  return nll_at(hypotheses.background) - nll_at(hypotheses.signal);
}

// The toys of one of the hypotheses, but for those whose fits fail.
std::vector<Toy> simulate(TestFits& fits, const Hypotheses& hypotheses, bool with_signal,
                          const HypothesisOptions& options) {
  const std::vector<double>& truth = with_signal ? hypotheses.signal : hypotheses.background;
  const bool is_discovery = hypotheses.signal.empty();
  Ratios::Settings settings = fits.settings();
  const double tested = is_discovery ? 0 : hypotheses.signal[settings.signal];
  settings.upper = std::max(settings.upper, tested);
  settings.wants_warnings = false;

  // The two hypotheses take different toy numbers, and so independent random numbers.
  ToyOptions toys{.count = options.toys,
                  .seed = options.seed,
                  .first = with_signal ? options.toys : 0,
                  .fit = options.fit,
                  .communicator = options.communicator};
  ToyCount& count = fits.toys;
  toys.progress = count.reporting_to(options.progress);
  const auto fit = [&](Fitter& fitter, std::span<double> own) {
    Ratios ratios(fitter, fits.inside(), settings, truth);
    const double q = is_discovery ? ratios.discovery() : ratios.exclusion(tested);
    own[0] = ratios.failures().empty() ? q : NAN;
    if (!is_discovery) own[1] = log_ratio_of(fitter.evaluator(), hypotheses);
  };
  const std::vector<double> numbers = map_toys(fits.evaluator().loss(), truth, toys, 2, fit);

  std::vector<Toy> fitted;
  for (std::uint64_t i = 0; i < options.toys; ++i) {
    const Toy toy{numbers[2 * i], numbers[(2 * i) + 1], i % kGroups};
    if (!std::isnan(toy.statistic) && !std::isnan(toy.log_ratio)) fitted.push_back(toy);
  }
  count.done += options.toys;
  count.failed += options.toys - fitted.size();
  return fitted;
}

// The distribution of the statistic under each hypothesis, from the toys of both.
//
// The pooled toys are a sample of the mixture of the two, so a toy counts for each hypothesis with
// that one's share of its probability (multiple importance sampling with the balance heuristic).
// The toys without signal thus fill the far tail of the distribution with it, where a limit lies
// and which few of its own toys reach.
class Tails {
 public:
  /// `toys` are sorted by falling statistic.
  Tails(const std::vector<Toy>& toys, std::optional<std::uint64_t> left_out_group) : toys_(toys) {
    for (const Toy& toy : toys) {
      const double weight = toy.group == left_out_group ? 0 : 1;
      with_signal_.push_back(with_signal_.back() + (weight / (1 + std::exp(-toy.log_ratio))));
      without_signal_.push_back(without_signal_.back() + (weight / (1 + std::exp(toy.log_ratio))));
    }
  }

  /// The probabilities of `q` or more.
  [[nodiscard]] double with_signal(double q) const { return tail(with_signal_, q); }
  [[nodiscard]] double without_signal(double q) const { return tail(without_signal_, q); }

  /// The statistic that this fraction exceeds without a signal.
  [[nodiscard]] double quantile(double fraction) const {
    const auto past = std::ranges::upper_bound(without_signal_, fraction * without_signal_.back());
    return past == without_signal_.end() ? NAN
                                         : toys_[past - without_signal_.begin() - 1].statistic;
  }

 private:
  [[nodiscard]] double tail(const std::vector<double>& sums, double q) const {
    if (std::isnan(q)) return NAN;
    const auto end = std::ranges::partition_point(
        toys_, [q](const Toy& toy) { return toy.statistic >= q - kTie; });
    return sums[end - toys_.begin()] / sums.back();
  }

  const std::vector<Toy>& toys_;
  // The weight of the first 0, 1, 2... toys.
  std::vector<double> with_signal_{0};
  std::vector<double> without_signal_{0};
};

// CLs is the mean likelihood ratio of the data that are at least as extreme as the observed ones.
// If no toy is, the observed data are the only such sample, and give `observed_ratio`.
ClsResult cls_from(const Tails& tails, double q, double observed_ratio) {
  ClsResult result{
      .cl_sb = tails.with_signal(q), .cl_b = tails.without_signal(q), .test_statistic = q};
  result.observed = std::min(result.cl_b == 0 ? observed_ratio : result.cl_sb / result.cl_b, 1.0);
  result.cl_sb = result.observed * result.cl_b;
  for (std::size_t i = 0; i < kBandSigmas.size(); ++i) {
    const double edge = tails.quantile(upper_tail(-kBandSigmas[i]));
    result.expected[i] = std::min(tails.with_signal(edge) / tails.without_signal(edge), 1.0);
  }
  // The band holds quantiles of CLs, which chance may not order quite as it does the statistic.
  if (!std::isnan(std::reduce(result.expected.begin(), result.expected.end()))) {
    std::ranges::sort(result.expected);
  }
  return result;
}

void set_errors(const std::vector<ClsResult>& replicas, ClsResult& result) {
  const auto error_of = [&](auto number) { return jackknife_error(transformed(replicas, number)); };
  result.observed_error = error_of(&ClsResult::observed);
  result.cl_sb_error = error_of(&ClsResult::cl_sb);
  result.cl_b_error = error_of(&ClsResult::cl_b);
  for (std::size_t i = 0; i < kBandSigmas.size(); ++i) {
    result.expected_errors[i] = error_of([i](const ClsResult& r) { return r.expected[i]; });
  }
}

// The inverse of `upper_tail`.
double sigmas_of(double probability) {
  if (std::isnan(probability)) return probability;
  if (probability <= 0) return kInfinity;
  if (probability >= 1) return -kInfinity;
  return std::numbers::sqrt2 * boost::math::erfc_inv(2 * probability);
}

}  // namespace

double jackknife_error(std::vector<double> replicas) {
  std::erase_if(replicas, [](double value) { return std::isnan(value); });
  if (replicas.size() < 2) return NAN;
  const auto count = static_cast<double>(replicas.size());
  const double mean = std::accumulate(replicas.begin(), replicas.end(), 0.0) / count;
  double squares = 0;
  for (const double value : replicas) squares += (value - mean) * (value - mean);
  return std::sqrt(squares * (count - 1) / count);
}

ToyCls toy_cls(TestFits& fits, double value, const HypothesisOptions& options) {
  Ratios& observed = fits.observed();
  const Hypotheses hypotheses{observed.held_at(0).values, observed.held_at(value).values};
  const double q = observed.exclusion(value);
  const double observed_ratio = std::exp(observed.held_at(0).nll - observed.held_at(value).nll);

  fits.toys.total = std::max(fits.toys.total, fits.toys.done + (2 * options.toys));
  std::vector<Toy> toys = simulate(fits, hypotheses, true, options);
  std::ranges::copy(simulate(fits, hypotheses, false, options), std::back_inserter(toys));
  std::ranges::stable_sort(toys, std::ranges::greater(), &Toy::statistic);

  ToyCls test{.result = cls_from(Tails(toys, std::nullopt), q, observed_ratio)};
  for (std::uint64_t group = 0; group < std::min(kGroups, options.toys); ++group) {
    test.replicas.push_back(cls_from(Tails(toys, group), q, observed_ratio));
  }
  ClsResult& result = test.result;
  result.value = value;
  result.toys = options.toys;
  set_errors(test.replicas, result);
  enforce_bound(fits, result);
  if (result.cl_b == 0) {
    result.warnings.emplace_back(
        "No toy has as large a deficit as the data. The observed CLs is their likelihood ratio, "
        "which CLs approaches from below as a deficit grows; it has no Monte Carlo error.");
  }
  return test;
}

void toy_significance(TestFits& fits, const HypothesisOptions& options, Significance& result) {
  const double q = fits.observed().discovery();
  fits.toys.total = options.toys;
  const std::vector<Toy> toys =
      simulate(fits, {fits.observed().held_at(0).values, {}}, false, options);
  const auto size = static_cast<double>(toys.size());
  const auto is_as_extreme = [q](const Toy& toy) { return toy.statistic >= q - kTie; };
  const double p =
      std::isnan(q) ? NAN : static_cast<double>(std::ranges::count_if(toys, is_as_extreme)) / size;
  result.toys = options.toys;
  result.p_value = p;
  result.p_value_error = std::sqrt(p * (1 - p) / size);
  result.observed = std::max(sigmas_of(p), 0.0);
  const double normal_density = std::exp(-result.observed * result.observed / 2) *
                                std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  result.observed_error = result.p_value_error / normal_density;
  if (p == 0) {
    result.warnings.push_back(fmt::format(
        "No toy is as extreme as the data, so the p-value is only known to be below about {:.1g}.",
        3 / size));
  }
}

}  // namespace stitch::fit::limits
