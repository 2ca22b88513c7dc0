#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/nn/train.h>

#include <algorithm>
#include <cmath>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"
#include "support/svg/frame.h"

namespace stitch::nn {
namespace {

// A spreadsheet takes a field that starts with one of these for a formula, even in quotes.
std::string csv_field(std::string_view name) {
  const std::string guard = name.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  if (name.find_first_of(",;\"\t\r\n") == std::string_view::npos) return guard + std::string(name);
  std::string field = '"' + guard;
  for (const char letter : name) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

// Logarithmic for positive values that span two decades.
support::Scale scale_for(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !(std::abs(value) < 1e300); });
  if (values.empty()) return {0, 1};
  const auto [least, most] = std::ranges::minmax(values);
  if (least > 0 && most > 100 * least) return {least / 1.3, most * 1.3, true};
  const double margin = std::max(0.04 * (most - least), 1e-3 * std::abs(most));
  return {least - margin, most + margin};
}

void draw_column(support::Frame& frame, const std::vector<double>& steps,
                 const std::vector<double>& values, const support::Style& line) {
  constexpr std::size_t kMostPoints = 2000;
  constexpr std::size_t kMostMarkers = 50;
  const std::size_t stride = steps.size() / kMostPoints + 1;
  std::vector<support::Point> points;
  for (std::size_t i = (steps.size() - 1) % stride; i < steps.size(); i += stride) {
    points.push_back({steps[i], values[i]});
    if (steps.size() <= kMostMarkers) frame.marker(points.back(), {.fill = line.stroke});
  }
  frame.curve(points, line);
}

support::Panel draw_measure(const History& history, const std::string& name) {
  const support::Style training{.stroke = support::colour(0), .width = 1.6};
  const support::Style evaluation{.stroke = support::colour(6), .width = 1.6};
  const bool has_eval = std::ranges::count(history.columns, "eval_" + name) > 0;
  support::Panel panel;
  support::Legend legend(panel);
  legend.add_text(name);
  legend.add("training", training);
  if (has_eval) legend.add("evaluation", evaluation);

  const std::vector<double> steps = history.column("step");
  const std::vector<double> trained = history.column("train_" + name);
  const std::vector<double> evaluated = has_eval ? history.column("eval_" + name) : trained;
  std::vector<double> both = trained;
  both.insert(both.end(), evaluated.begin(), evaluated.end());
  // An axis of at least 10 steps has only whole numbers as labels.
  const double last_step = std::max(10.0, steps.empty() ? 0 : steps.back());
  support::Frame frame(panel, 190, {0, 1.02 * last_step}, scale_for(both));
  draw_column(frame, steps, trained, training);
  if (has_eval) draw_column(frame, steps, evaluated, evaluation);
  frame.draw_x_axis("step");
  frame.draw_y_axis("");
  return panel;
}

}  // namespace

std::vector<double> History::column(std::string_view name) const {
  const std::vector<std::string_view> names(columns.begin(), columns.end());
  const std::size_t position = detail::position_of(name, names, "the history has no column");
  std::vector<double> values;
  values.reserve(rows.size());
  for (const std::vector<double>& row : rows) {
    if (row.size() != columns.size()) {
      throw ShapeError(fmt::format("the history has {} columns, but a row has {} numbers",
                                   columns.size(), row.size()));
    }
    values.push_back(row[position]);
  }
  return values;
}

std::string History::to_csv() const {
  const support::StandardFloatMode float_mode;
  std::vector<std::string> fields(columns.size());
  std::ranges::transform(columns, fields.begin(), csv_field);
  std::string text = fmt::format("{}\n", fmt::join(fields, ","));
  for (const std::vector<double>& row : rows) text += fmt::format("{}\n", fmt::join(row, ","));
  return text;
}

std::string History::to_svg() const {
  const support::StandardFloatMode float_mode;
  constexpr std::string_view kPrefix = "train_";
  std::vector<support::Panel> panels;
  for (const std::string& name : columns) {
    if (name.starts_with(kPrefix))
      panels.push_back(draw_measure(*this, name.substr(kPrefix.size())));
  }
  return svg_document(panels, 1);
}

}  // namespace stitch::nn
