#include <fmt/core.h>

#include "cli/src/commands.h"
#include "cli/src/output.h"

namespace stitch::cli {
namespace {

constexpr std::size_t kPlotPoints = 61;

// Reads the model, and returns the signal's name with `test(loss, signal, options)`.
template <class Test>
auto run_test(const Arguments& arguments, Test test) {
  const fit::Model model = load_model_with_data(arguments);
  const fit::Parameter signal = chosen_parameter(arguments, model);
  support::ProgressBar bar(arguments.toys > 0 ? "toys" : "fitting");
  const fit::HypothesisOptions options{.statistic = arguments.statistic,
                                       .toys = arguments.toys,
                                       .seed = arguments.seed,
                                       .fit = arguments.fit,
                                       .progress = reporting_to(bar),
                                       .communicator = arguments.model.communicator,
                                       .asymptotic = arguments.asymptotic};
  return std::pair(signal.name(), test(model.loss, signal, options));
}

std::string method_of(std::uint64_t toys) {
  return toys > 0 ? fmt::format("from {} toys", toys) : "asymptotic";
}

std::string error_text(double error) { return error > 0 ? fmt::format(" +- {:.2g}", error) : ""; }

// For a ClsResult or an UpperLimit.
template <class Result>
std::string band_table(const Result& result) {
  constexpr std::array kLabels = {"-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"};
  std::string text = fmt::format("  observed           {:.5g}{}\n", result.observed,
                                 error_text(result.observed_error));
  for (std::size_t i = 0; i < kLabels.size(); ++i) {
    text += fmt::format("  expected {:<8}  {:.5g}{}\n", kLabels[i], result.expected[i],
                        error_text(result.expected_errors[i]));
  }
  return text;
}

std::string limit_table(const Arguments& arguments, const fit::UpperLimit& limit) {
  std::string text = fmt::format("Upper limit on {} at {:.4g} % CL (CLs, {})\n{}", limit.parameter,
                                 100 * limit.confidence, method_of(limit.toys), band_table(limit));
  if (arguments.points == 0) return text;
  text += fmt::format("\n{:>12}  {:>12}  {:>12}\n", limit.parameter, "observed CLs", "median CLs");
  for (const fit::ClsResult& test : limit.scan) {
    text += fmt::format("{:>12.5g}  {:>12.5g}  {:>12.5g}\n", test.value, test.observed,
                        test.expected[2]);
  }
  return text;
}

Json cls_fields(const fit::ClsResult& test) {
  return {{"mu", test.value},
          {"observed", test.observed},
          {"expected", test.expected},
          {"cl_sb", test.cl_sb},
          {"cl_b", test.cl_b},
          {"test_statistic", test.test_statistic},
          {"converged", test.converged},
          {"toys", test.toys},
          {"observed_error", test.observed_error},
          {"expected_errors", test.expected_errors},
          {"cl_sb_error", test.cl_sb_error},
          {"cl_b_error", test.cl_b_error}};
}

std::string test_json(const std::string& parameter, const fit::ClsResult& test) {
  Json json = {{"parameter", parameter}};
  json.update(cls_fields(test));
  json["warnings"] = test.warnings;
  return text_of(json);
}

std::string test_json(const fit::UpperLimit& limit) {
  Json json = {{"parameter", limit.parameter},
               {"confidence", limit.confidence},
               {"observed", limit.observed},
               {"expected", limit.expected},
               {"converged", limit.converged},
               {"warnings", limit.warnings},
               {"toys", limit.toys},
               {"observed_error", limit.observed_error},
               {"expected_errors", limit.expected_errors},
               {"scan", Json::array()}};
  for (const fit::ClsResult& test : limit.scan) json["scan"].push_back(cls_fields(test));
  return text_of(json);
}

std::string test_json(const std::string& parameter, const fit::Significance& significance) {
  return text_of({{"parameter", parameter},
                  {"observed", significance.observed},
                  {"p_value", significance.p_value},
                  {"expected", significance.expected},
                  {"converged", significance.converged},
                  {"warnings", significance.warnings},
                  {"toys", significance.toys},
                  {"observed_error", significance.observed_error},
                  {"p_value_error", significance.p_value_error},
                  {"mu", significance.expected_signal}});
}

}  // namespace

ExitStatus cls_command(const Arguments& arguments) {
  const auto [name, test] = run_test(arguments, [&](auto& loss, auto& signal, auto& options) {
    return cls(loss, signal, arguments.mu.value_or(1), options);
  });
  warn(test.warnings);
  print(arguments.json ? test_json(name, test)
                       : fmt::format("CLs of {} = {} ({})\n{}", name, test.value,
                                     method_of(test.toys), band_table(test)));
  return status_of(test.converged);
}

ExitStatus limit_command(const Arguments& arguments) {
  const bool wants_plot = !arguments.plot_file.empty();
  const bool needs_points = wants_plot && arguments.points == 0 && arguments.toys == 0;
  const auto [name, limit] = run_test(arguments, [&](auto& loss, auto& signal, auto& options) {
    return upper_limit(loss, signal,
                       {.confidence = arguments.confidence.value_or(fit::LimitOptions().confidence),
                        .scan_points = needs_points ? kPlotPoints : arguments.points,
                        .test = options});
  });
  warn(limit.warnings);
  print(arguments.json ? test_json(limit) : limit_table(arguments, limit));
  if (wants_plot && limit.scan.empty()) {
    tell("warning", "there is no plot, as no limit was found");
  } else if (wants_plot) {
    save(plot_limit(limit), arguments.plot_file);
  }
  return status_of(limit.converged);
}

ExitStatus significance_command(const Arguments& arguments) {
  const auto [name, result] = run_test(arguments, [&](auto& loss, auto& signal, auto options) {
    options.expected_signal = arguments.mu;
    return significance(loss, signal, options);
  });
  warn(result.warnings);
  print(arguments.json ? test_json(name, result)
                       : fmt::format("Significance of {0} > 0 ({1})\n"
                                     "  observed  {2:.3f}{3} sigma, p = {4:.4g}{5}\n"
                                     "  expected  {6:.3f} sigma if {0} = {7}\n",
                                     name, method_of(result.toys), result.observed,
                                     error_text(result.observed_error), result.p_value,
                                     error_text(result.p_value_error), result.expected,
                                     result.expected_signal));
  // If no toy is as extreme as the data, the toys have not found the significance.
  return status_of(result.converged && (result.toys == 0 || result.p_value > 0));
}

}  // namespace stitch::cli
