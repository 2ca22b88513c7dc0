#include "fit/src/inference/limits/profiler.h"

#include <fmt/format.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "fit/src/inference/report.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::limits {
namespace {

std::size_t index_of_signal(const Evaluator& evaluator, const Parameter& signal) {
  const std::vector<Parameter>& parameters = evaluator.parameters();
  const auto found = std::ranges::find_if(
      parameters, [&](const Parameter& parameter) { return parameter.is(signal); });
  if (found == parameters.end()) {
    throw ModelError(fmt::format("the loss does not depend on the signal '{}'", signal.name()));
  }
  if (signal.is_fixed()) {
    throw ModelError(
        fmt::format("the signal '{}' is fixed, but a test has to fit it; free it", signal.name()));
  }
  if (signal.upper() <= 0) {
    throw ModelError(fmt::format("the signal '{}' cannot be positive, as its upper limit is {}",
                                 signal.name(), signal.upper()));
  }
  if (signal.lower() > 0) {
    throw ModelError(fmt::format(
        "a test compares with no signal, but '{}' cannot be 0, as its lower limit is {}; set that "
        "limit to 0, or choose a yield or a signal strength as the signal",
        signal.name(), signal.lower()));
  }
  return found - parameters.begin();
}

// An earlier fit may have left the parameters on an edge, but the stated values are rarely near
// one.
std::vector<double> values_inside(const Evaluator& evaluator, std::size_t signal) {
  std::vector<double> values;
  for (const Parameter& p : evaluator.parameters()) {
    values.push_back(p.is_fixed() ? p.value()
                                  : std::clamp(node_of(p).stated_value, p.lower(), p.upper()));
  }
  if (values[signal] <= 0)
    values[signal] = std::min(1.0, evaluator.parameters()[signal].upper() / 2);
  return values;
}

// Two fits word one warning alike but for its numbers. Those within names, as in g[1], stay.
std::string without_numbers(std::string_view sentence) {
  const auto is_digit = [](char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; };
  std::string words;
  for (std::size_t i = 0; i < sentence.size();) {
    const std::size_t end = std::min(sentence.find(' ', i), sentence.size());
    const std::string_view word = sentence.substr(i, end - i);
    const std::size_t first = word.find_first_not_of("(-+");
    if (first == std::string_view::npos || !is_digit(word[first])) words += word;
    i = end + 1;
  }
  return words;
}

}  // namespace

Profiler::Profiler(const Loss& loss, const Parameter& signal, TestStatistic statistic,
                   double asimov_signal, const FitOptions& options)
    : loss_(loss),
      signal_(signal),
      evaluator_(loss, options.session),
      settings_{.signal = index_of_signal(evaluator_, signal),
                .upper = signal.upper(),
                .allows_negative = statistic == TestStatistic::kQ,
                .wants_warnings = true},
      asimov_signal_(asimov_signal),
      fitter_(evaluator_, options),
      inside_(values_inside(evaluator_, settings_.signal)),
      observed_(fitter_, inside_, settings_, evaluator_.current_values()) {}

Ratios& Profiler::observed() {
  if (has_asimov_data_) evaluator_.set_data(evaluator_.observed());
  has_asimov_data_ = false;
  return observed_;
}

Ratios& Profiler::asimov() {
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

bool Profiler::has_failed() const {
  return !observed_.failures().empty() || (asimov_ && !asimov_->failures().empty());
}

bool Profiler::report(std::span<const double> values, std::vector<std::string>& warnings) const {
  const std::string name = "'" + signal_.name() + "'";
  std::set<std::string> said;
  const auto pass_on = [&](const Fit& fit, const std::string& which) {
    for (const std::string& warning : fit.warnings) {
      // The test itself puts the signal on a limit, by holding it or by keeping it above 0.
      if (warning.starts_with(name + " is at its limit")) continue;
      // It needs no errors either, so a fit may end wherever the yields stop it.
      if (warning.starts_with(kOnBoundary)) continue;
      // Without a signal its shape is flat, of course. Any other flat direction shows in other
      // fits.
      const bool has_no_signal = fit.minimum.values[settings_.signal] == 0;
      if (has_no_signal && warning.starts_with(kSingular)) continue;
      if (said.insert(without_numbers(warning)).second) {
        warnings.push_back(fmt::format("In the fit to the {}: {}", which, warning));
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
    warnings.push_back(
        fmt::format("The test has gone past {:g}, the upper limit of {}.", signal_.upper(), name));
  }
  return !has_failed();
}

}  // namespace stitch::fit::limits
