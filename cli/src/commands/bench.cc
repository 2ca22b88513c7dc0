#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <functional>

#include "cli/src/commands.h"
#include "cli/src/output.h"

namespace stitch::cli {
namespace {

using Work = std::function<void()>;
using NamedNumbers = std::vector<std::pair<std::string, double>>;

// As for the covariance of a fit. The matrix then takes 128 MB.
constexpr std::size_t kLargestDenseHessian = 4000;

double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

// After one call that may compile, it repeats for half a second, and 5 times unless that takes over
// ten seconds. `prepare` gets the number of each call before it, and is not timed.
double median_time(const Work& work, const std::function<void(std::size_t)>& prepare,
                   const Communicator& ranks) {
  prepare(0);
  work();
  std::vector<double> times;
  for (double total = 0; times.size() < 5 ? total < 10'000 : total < 500 && times.size() < 2000;) {
    prepare(times.size() + 1);
    // All ranks must stop together, so they go by their mean time.
    double time = milliseconds_of(work) / ranks.size();
    ranks.sum({&time, 1});
    total += times.emplace_back(time);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

NamedNumbers measure(const fit::Loss& loss, const Arguments& arguments, fit::FitResult& result) {
  const support::ProgressBar bar("timing");
  std::vector<std::pair<fit::Parameter, double>> starts;
  for (const fit::Parameter& parameter : loss.parameters()) {
    if (!parameter.is_fixed()) starts.emplace_back(parameter, parameter.value());
  }
  // With a `shift`, every free parameter changes before each call, so that no term comes from a
  // cache.
  const auto time = [&](const Work& work, double shift = 1e-6) {
    const auto move_parameters = [&](std::size_t call) {
      const double fraction = shift * static_cast<double>(call % 16 + 1);
      for (const auto& [parameter, start] : starts) {
        const double step = fraction * (start == 0 ? 1 : std::abs(start));
        const double moved = start + step <= parameter.upper() ? start + step : start - step;
        parameter.set_value(std::max(moved, parameter.lower()));
      }
    };
    return median_time(work, move_parameters, arguments.model.communicator);
  };
  const fit::FitOptions& options = arguments.fit;
  const Work gradient = [&] { static_cast<void>(loss.gradient(options.session)); };
  const double first_gradient = milliseconds_of(gradient);
  const Work hessian = [&] {
    if (starts.size() <= kLargestDenseHessian)
      return static_cast<void>(loss.hessian(options.session));
    static_cast<void>(loss.sparse_hessian(Triangles::kLower, options.session));
  };
  return {{"value", time([&] { static_cast<void>(loss.value(options.session)); })},
          {"gradient", time(gradient)},
          {"hessian", time(hessian)},
          {"fit", time([&] { result = minimize(loss, options); }, 0)},
          {"first_gradient", first_gradient}};
}

std::string timings_table(const NamedNumbers& timings, const fit::FitResult& result) {
  std::string text = fmt::format("{:.10g} events, {} free parameters, {} evaluations per fit\n",
                                 result.events, result.parameters.size(), result.evaluations);
  for (auto [name, milliseconds] : timings) {
    std::ranges::replace(name, '_', ' ');
    text += fmt::format("  {:<14} {:>11.4f} ms\n", name, milliseconds);
  }
  return text;
}

std::string timings_json(const NamedNumbers& timings, const fit::FitResult& result) {
  Json json;
  for (const auto& [name, milliseconds] : timings) json[name + "_ms"] = milliseconds;
  json.update({{"converged", result.converged()},
               {"evaluations", result.evaluations},
               {"events", result.events},
               {"free_parameters", result.parameters.size()}});
  return text_of(json);
}

}  // namespace

ExitStatus bench_command(const Arguments& arguments) {
  // Machine code from an earlier run would hide the cost of compiling.
  setenv("STITCH_CODE_CACHE", "off", 1);
  const fit::Model model = load_model_with_data(arguments);
  fit::FitResult result;
  const NamedNumbers timings = measure(model.loss, arguments, result);
  if (!result.converged()) warn(result.warnings);
  print(arguments.json ? timings_json(timings, result) : timings_table(timings, result));
  return status_of(result.converged());
}

}  // namespace stitch::cli
