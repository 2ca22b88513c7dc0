#include <fmt/format.h>
#include <stitch/fit/result.h>
#include <stitch/fit/toys.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "support/host/float_mode.h"
#include "support/text/text.h"

namespace stitch::fit {
namespace {

using Row = std::vector<std::string>;

std::size_t width_of(std::string_view text) {
  return text.size() - std::ranges::count_if(text, support::continues_character);
}

// The first and the last column are text, and align left; the others are numbers.
std::string lay_out(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], width_of(row[c]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      if (widths[c] == 0) continue;
      const std::string padding(widths[c] - width_of(row[c]), ' ');
      text += c == 0 || c + 1 == row.size() ? row[c] + padding : padding + row[c];
      text += "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

// To the place of the third digit of `error`.
std::string rounded(double number, double error) {
  if (!(error > 0) || !std::isfinite(error) || !std::isfinite(number)) {
    return fmt::format("{:.6g}", number);
  }
  const int place = static_cast<int>(std::floor(std::log10(error))) - 2;
  if (place >= -8 && place <= 5) return fmt::format("{:.{}f}", number, std::max(-place, 0));
  const int first = static_cast<int>(std::floor(std::log10(std::max(std::abs(number), error))));
  return fmt::format("{:.{}e}", number, std::min(first - place, 16));
}

std::string offset(const FittedParameter& parameter, double end, char sign) {
  if (std::isnan(end)) return "failed";
  const double distance = std::abs(end - parameter.value);
  return sign + rounded(distance, std::isfinite(parameter.error) ? parameter.error : distance);
}

Row row_of(const FittedParameter& parameter) {
  Row row = {parameter.name, rounded(parameter.value, parameter.error), "-", "", "", ""};
  if (std::isfinite(parameter.error)) row[2] = rounded(parameter.error, parameter.error);
  if (const std::optional<Interval>& interval = parameter.interval) {
    row[3] = offset(parameter, interval->lower, '-');
    row[4] = offset(parameter, interval->upper, '+');
    if (interval->lower_at_limit || interval->upper_at_limit) row[5] = "interval reaches a limit";
  }
  if (std::isinf(parameter.error)) row[5] = "not determined";
  if (parameter.at_limit) row[5] = "at its limit";
  return row;
}

std::string_view error_heading(ErrorMethod errors) {
  if (errors == ErrorMethod::kSandwich) return "sandwich error";
  return errors == ErrorMethod::kScatter ? "scatter error" : "error";
}

}  // namespace

std::string FitResult::table() const {
  const support::StandardFloatMode float_mode;
  std::string text = converged() ? "Converged" : fmt::format("FAILED ({})", to_string(status));
  text += fmt::format(" after {} evaluation{}: NLL {:.12g}", evaluations,
                      evaluations == 1 ? "" : "s", nll);
  if (std::isfinite(initial_nll - nll)) text += fmt::format(", down by {:.6g}", initial_nll - nll);
  if (events != 0) text += fmt::format(", {:.10g} events", events);

  const bool has_intervals = std::ranges::any_of(
      parameters, [](const FittedParameter& parameter) { return parameter.interval.has_value(); });
  std::vector<Row> rows = {{"parameter", "value", std::string(error_heading(error_method)),
                            has_intervals ? "lower" : "", has_intervals ? "upper" : "", ""}};
  for (const FittedParameter& parameter : parameters) rows.push_back(row_of(parameter));
  for (const FixedParameter& parameter : fixed) {
    rows.push_back({parameter.name, rounded(parameter.value, NAN), "", "", "", "fixed"});
  }
  text += "\n\n" + lay_out(rows);
  if (!warnings.empty()) text += fmt::format("\n{}\n", fmt::join(warnings, "\n"));
  return text;
}

std::ostream& operator<<(std::ostream& stream, const FitResult& result) {
  return stream << result.table();
}

std::string ToyStudy::table() const {
  const support::StandardFloatMode float_mode;
  const auto with_error = [](double value, double error) {
    return std::isnan(error) ? "-" : fmt::format("{:.3f} +- {:.3f}", value, error);
  };
  std::vector<Row> rows = {{"parameter", "generated", "pull mean", "pull width", "toys", ""}};
  for (std::size_t k = 0; k < names.size(); ++k) {
    const Pulls of = pulls(names[k]);
    rows.push_back({names[k], rounded(truth.at(k), NAN), with_error(of.mean, of.mean_error),
                    with_error(of.width, of.width_error), std::to_string(of.values.size()), ""});
  }
  return fmt::format("{} of {} toys converged (seed {})\n\n{}", converged_count(), toys.size(),
                     seed, lay_out(rows));
}

}  // namespace stitch::fit
