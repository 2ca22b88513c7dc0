#include "fit/src/inference/limits/test_fits.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "fit/src/likelihood/blinded.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/lists.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::limits {
namespace {

// Weights of 0 and 1 only select events, and bins whose variances equal their counts are Poisson,
// so neither counts as weighted.
bool has_weights(const std::shared_ptr<Term>& term) {
  const TermDescription& description = term->description();
  if (description.dataset) {
    const auto is_weight = [](double weight) { return weight != 0 && weight != 1; };
    return Reducer(description.dataset->communicator())
        .any(std::ranges::any_of(description.dataset->weights(), is_weight));
  }
  if (!description.histogram) return false;
  const auto is_poisson = [](double variance, double count) {
    constexpr double kRounding = 1e-4;
    return std::abs(variance - count) <= kRounding * count;
  };
  const Histogram& bins = *description.histogram;
  return !bins.variances().empty() &&
         !std::ranges::equal(bins.variances(), bins.counts(), is_poisson);
}

std::size_t index_of_signal(const Evaluator& evaluator, const Parameter& signal) {
  const std::vector<Parameter>& parameters = evaluator.parameters();
  const auto found = std::ranges::find_if(
      parameters, [&](const Parameter& parameter) { return parameter.is(signal); });
  require(found != parameters.end(), "the loss does not depend on the signal '{}'", signal.name());
  refuse_blinded(evaluator.loss(), signal, "a test compares it with 0");
  require(!signal.is_fixed(), "the signal '{}' is fixed, but a test has to fit it; free it",
          signal.name());
  require(signal.upper() > 0, "the signal '{}' cannot be positive, as its upper limit is {}",
          signal.name(), signal.upper());
  require(
      signal.lower() <= 0,
      "a test compares with no signal, but '{}' cannot be 0, as its lower limit is {}; set that "
      "limit to 0, or choose a yield or a signal strength as the signal",
      signal.name(), signal.lower());
  return found - parameters.begin();
}

std::vector<double> values_inside(const Evaluator& evaluator, std::size_t signal) {
  std::vector<double> values = stated_values(evaluator);
  if (values[signal] <= 0)
    values[signal] = std::min(1.0, evaluator.parameters()[signal].upper() / 2);
  return values;
}

}  // namespace

ToyCount::Progress ToyCount::reporting_to(const Progress& progress) const {
  if (!progress) return nullptr;
  return [&](std::uint64_t own, std::uint64_t /*total*/) { return progress(done + own, total); };
}

Loss testable(const Loss& loss, const HypothesisOptions& options) {
  constexpr std::uint64_t kMostToys = 100'000'000;
  require(options.toys <= kMostToys, "a test takes at most {} toys, not {}", kMostToys,
          options.toys);
  require(!options.asymptotic || options.toys == 0,
          "a test is either asymptotic or uses toys; give only one of these options");
  if (std::ranges::none_of(terms_of(loss), has_weights)) return loss;
  throw ModelError(
      "the data have event weights, for which CLs, limits, significances and Feldman-Cousins "
      "intervals are not valid; test "
      "unweighted data, or use the errors and profile intervals of a fit, which are corrected for "
      "weights");
}

std::vector<double> stated_values(const Evaluator& evaluator) {
  return transformed(evaluator.parameters(), [](const Parameter& p) {
    return p.is_fixed() ? p.value() : std::clamp(node_of(p).stated_value, p.lower(), p.upper());
  });
}

TestFits::TestFits(const Loss& loss, const Parameter& signal, TestStatistic statistic,
                   double asimov_signal, const HypothesisOptions& options)
    : signal_(signal),
      evaluator_(testable(loss, options), options.fit.session),
      settings_{.signal = index_of_signal(evaluator_, signal),
                .upper = signal.upper(),
                .allows_negative = statistic == TestStatistic::kQ,
                .wants_warnings = true},
      asimov_signal_(asimov_signal),
      fitter_(evaluator_, options.fit),
      inside_(values_inside(evaluator_, settings_.signal)),
      observed_(fitter_, inside_, settings_, evaluator_.current_values()) {}

Ratios& TestFits::observed() {
  if (has_asimov_data_) evaluator_.set_data(evaluator_.observed());
  has_asimov_data_ = false;
  return observed_;
}

Ratios& TestFits::asimov() {
  if (asimov_) {
    if (!has_asimov_data_) evaluator_.set_data(asimov_data_);
  } else {
    const std::vector<double> truth = observed().held_at(asimov_signal_).values;
    asimov_data_ = evaluator_.asimov(truth);
    evaluator_.set_data(asimov_data_);
    // The free fit starts at its minimum, so the signal needs no room on either side.
    asimov_.emplace(fitter_, inside_,
                    Ratios::Settings{.signal = settings_.signal, .wants_warnings = true}, truth);
  }
  has_asimov_data_ = true;
  return *asimov_;
}

bool TestFits::has_failed() const {
  return !observed_.failures().empty() || (asimov_ && !asimov_->failures().empty());
}

bool TestFits::report(std::span<const double> values, std::vector<std::string>& warnings) const {
  constexpr std::uint64_t kToysPerFailure = 10;
  if (toys.failed > 0) {
    warnings.push_back(fmt::format("{} of {} toys are left out, because a fit to them failed.",
                                   toys.failed, toys.done));
  }
  std::set<std::pair<Warning::Kind, std::string>> said;
  const auto pass_on = [&](const Fit& fit, const std::string& which) {
    for (const auto& [kind, subject, text] : fit.warnings) {
      // The test itself puts the signal on a limit, by holding it or by keeping it above 0.
      const bool is_at_limit = kind == Warning::kAtLowerLimit || kind == Warning::kAtUpperLimit;
      if (is_at_limit && subject == signal_.name()) continue;
      // It needs no errors either, so a fit may end wherever the yields stop it.
      if (kind == Warning::kOnBoundary) continue;
      // Without a signal, its shape is bound to be flat. Other flat directions show in other fits.
      if (kind == Warning::kFlat && fit.minimum.values[settings_.signal] == 0) continue;
      if (said.emplace(kind, subject).second) {
        warnings.push_back(fmt::format("In the fit to the {}: {}", which, text));
      }
    }
  };
  std::vector<double> held(values.begin(), values.end());
  held.push_back(asimov_signal_);
  const auto add = [&](const Ratios& ratios, const std::string& data) {
    for (const std::string& failure : ratios.failures()) {
      warnings.push_back(fmt::format("The fit to the {} {}.", data, failure));
    }
    pass_on(ratios.best(), data);
    for (const double value : held) {
      if (const Fit* fit = ratios.find_held(value)) {
        pass_on(*fit, fmt::format("{} with the signal at {:.4g}", data, value));
      }
    }
  };
  add(observed_, "data");
  if (asimov_) add(*asimov_, "Asimov data");

  held.push_back(observed_.best_signal());
  // A fit that the yields stop at the limit may pass it by a rounding error.
  constexpr double kRounding = 1e-6;
  if (std::ranges::any_of(held, [&](double x) { return x > signal_.upper() * (1 + kRounding); })) {
    warnings.push_back(fmt::format("The test has gone past {:g}, the upper limit of '{}'.",
                                   signal_.upper(), signal_.name()));
  }
  return !has_failed() && toys.failed * kToysPerFailure <= toys.done;
}

}  // namespace stitch::fit::limits
