#include <fmt/core.h>
#include <stitch/fit/feldman_cousins.h>

#include "cli/src/commands.h"
#include "cli/src/output.h"

namespace stitch::cli {
namespace {

fit::FeldmanCousinsInterval find_interval(const Arguments& arguments) {
  const fit::Model model = load_model_with_data(arguments);
  const fit::Parameter parameter = chosen_parameter(arguments, model);
  support::ProgressBar bar("toys");
  fit::FeldmanCousinsOptions options{.toys = arguments.toys,
                                     .seed = arguments.seed,
                                     .fit = arguments.fit,
                                     .progress = reporting_to(bar),
                                     .communicator = arguments.model.communicator};
  options.confidence = arguments.confidence.value_or(options.confidence);
  options.min_toys = arguments.min_toys.value_or(options.min_toys);
  return feldman_cousins(model.loss, parameter, options);
}

std::string interval_table(const fit::FeldmanCousinsInterval& interval) {
  const auto end = [](double value, double error, bool at_limit) {
    return fmt::format("{:.5g}{}{}", value, error > 0 ? fmt::format(" +- {:.2g}", error) : "",
                       at_limit ? " (its limit)" : "");
  };
  return fmt::format(
      "Interval of {} at {:.4g} % CL (Feldman-Cousins, from {} toys)\n"
      "  best fit  {:.5g}\n  lower     {}\n  upper     {}\n",
      interval.parameter, 100 * interval.confidence, interval.toys, interval.best,
      end(interval.lower, interval.lower_error, interval.lower_at_limit),
      end(interval.upper, interval.upper_error, interval.upper_at_limit));
}

std::string interval_json(const fit::FeldmanCousinsInterval& interval) {
  Json json = {{"parameter", interval.parameter},
               {"confidence", interval.confidence},
               {"best", interval.best},
               {"lower", interval.lower},
               {"upper", interval.upper},
               {"lower_error", interval.lower_error},
               {"upper_error", interval.upper_error},
               {"lower_at_limit", interval.lower_at_limit},
               {"upper_at_limit", interval.upper_at_limit},
               {"converged", interval.converged},
               {"warnings", interval.warnings},
               {"toys", interval.toys},
               {"pieces", Json::array()},
               {"curve", Json::array()}};
  for (const auto& [lower, upper] : interval.pieces) {
    json["pieces"].push_back({{"lower", lower}, {"upper", upper}});
  }
  for (const fit::ConfidencePoint& point : interval.curve) {
    json["curve"].push_back({{"value", point.value},
                             {"p_value", point.p_value},
                             {"p_value_error", point.p_value_error},
                             {"test_statistic", point.test_statistic},
                             {"toys", point.toys},
                             {"failed_toys", point.failed_toys}});
  }
  return text_of(json);
}

}  // namespace

ExitStatus interval_command(const Arguments& arguments) {
  const fit::FeldmanCousinsInterval interval = find_interval(arguments);
  warn(interval.warnings);
  print(arguments.json ? interval_json(interval) : interval_table(interval));
  return status_of(interval.converged);
}

}  // namespace stitch::cli
