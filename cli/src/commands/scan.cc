#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/profile.h>

#include <algorithm>
#include <cmath>

#include "cli/src/commands.h"
#include "cli/src/output.h"

namespace stitch::cli {
namespace {

constexpr std::size_t kDefaultPoints = 41;
constexpr double kDefaultSigmas = 3;

struct Scan {
  std::string parameter;
  double best = 0;
  double nll = 0;
  // Of one standard deviation. A fixed parameter has none.
  std::optional<fit::Interval> interval;
  std::vector<fit::ScanPoint> points;
  bool converged = false;
};

fit::Range scan_range(const Arguments& arguments, const fit::Loss& loss, const fit::FitResult& best,
                      const fit::Parameter& parameter) {
  fit::Range range{parameter.lower(), parameter.upper()};
  if (!(arguments.from && arguments.to) && !parameter.is_fixed()) {
    const fit::Interval wide =
        profile_interval(loss, best, parameter, {.sigmas = kDefaultSigmas, .fit = arguments.fit});
    const double reach = kDefaultSigmas * best[parameter].error;
    const double value = best[parameter].value;
    range = {std::isfinite(wide.lower) ? wide.lower : std::fmax(range.lower, value - reach),
             std::isfinite(wide.upper) ? wide.upper : std::fmin(range.upper, value + reach)};
  }
  range = {arguments.from.value_or(range.lower), arguments.to.value_or(range.upper)};
  if (!std::isfinite(range.upper - range.lower)) {
    throw Error(fmt::format("nothing bounds '{}'; give --from and --to", parameter.name()));
  }
  return range;
}

Scan run_scan(const Arguments& arguments, const fit::Loss& loss, const fit::FitResult& best,
              const fit::Parameter& parameter) {
  const support::ProgressBar bar("scanning");
  const fit::Range range = scan_range(arguments, loss, best, parameter);
  std::vector<double> values(arguments.points > 0 ? arguments.points : kDefaultPoints);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double fraction = static_cast<double>(i) / static_cast<double>(values.size() - 1);
    values[i] = std::lerp(range.lower, range.upper, fraction);
  }
  Scan result{.parameter = parameter.name(),
              .best = parameter.value(),
              .nll = best.nll,
              .points = scan(loss, best, parameter, values, arguments.fit)};
  if (!parameter.is_fixed()) {
    result.interval = profile_interval(loss, best, parameter, {.fit = arguments.fit});
  }
  // Where the likelihood is zero, an infinite profile is the right answer.
  result.converged = std::ranges::all_of(result.points, [](const fit::ScanPoint& point) {
    return point.converged || std::isinf(point.delta_nll);
  });
  return result;
}

std::string scan_table(const Scan& scan) {
  std::string text = fmt::format("{} = {:.7g}", scan.parameter, scan.best);
  if (const auto& interval = scan.interval) {
    const auto end = [](double value, bool at_limit) {
      return fmt::format("{:.7g}{}", value, at_limit ? " (its limit)" : "");
    };
    text += fmt::format(", and from {} to {} within one standard deviation",
                        end(interval->lower, interval->lower_at_limit),
                        end(interval->upper, interval->upper_at_limit));
  }
  text += fmt::format("\n\n{:>14}  {:>12}\n", scan.parameter, "delta NLL");
  for (const fit::ScanPoint& point : scan.points) {
    text += fmt::format("{:>14.7g}  {:>12.5f}{}\n", point.value, point.delta_nll,
                        point.converged ? "" : "  not converged");
  }
  return text;
}

std::string scan_json(const Scan& scan) {
  Json json = {{"parameter", scan.parameter}, {"converged", scan.converged},
               {"best", scan.best},           {"nll", scan.nll},
               {"interval", nullptr},         {"points", Json::array()}};
  if (const auto& interval = scan.interval) {
    json["interval"] = {{"lower", interval->lower},
                        {"upper", interval->upper},
                        {"lower_at_limit", interval->lower_at_limit},
                        {"upper_at_limit", interval->upper_at_limit}};
  }
  for (const fit::ScanPoint& point : scan.points) {
    json["points"].push_back(
        {{"value", point.value}, {"delta_nll", point.delta_nll}, {"converged", point.converged}});
  }
  return text_of(json);
}

}  // namespace

ExitStatus scan_command(const Arguments& arguments) {
  const fit::Model model = load_model_with_data(arguments);
  const fit::Parameter parameter = chosen_parameter(arguments, model);
  const auto best = first_fit(arguments, model.loss, "there is no minimum to scan around");
  if (!best) return ExitStatus::kFailed;

  const Scan scan = run_scan(arguments, model.loss, *best, parameter);
  print(arguments.json ? scan_json(scan) : scan_table(scan));
  const fit::ScanPoint lowest = std::ranges::min(scan.points, {}, &fit::ScanPoint::delta_nll);
  if (!parameter.is_fixed() && lowest.delta_nll < -1e-3) {
    tell("warning",
         fmt::format("the scan has found a lower minimum; fit again with --set {}={:.7g}",
                     scan.parameter, lowest.value));
  }
  if (!scan.converged) tell("warning", "the fits at some values have failed");
  if (!arguments.plot_file.empty()) {
    save(plot_scan(scan.parameter, scan.points, scan.interval), arguments.plot_file);
  }
  return status_of(scan.converged);
}

}  // namespace stitch::cli
