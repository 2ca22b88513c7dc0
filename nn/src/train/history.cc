#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/nn/train.h>

#include <algorithm>

#include "support/host/float_mode.h"
#include "support/text/suggestion.h"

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

}  // namespace

std::vector<double> History::column(std::string_view name) const {
  const auto found = std::ranges::find(columns, name);
  if (found == columns.end()) {
    const std::vector<std::string_view> names(columns.begin(), columns.end());
    throw Error(
        fmt::format("the history has no column '{}'; {}", name, support::suggestion(name, names)));
  }
  std::vector<double> values;
  values.reserve(rows.size());
  for (const std::vector<double>& row : rows) {
    if (row.size() != columns.size()) {
      throw ShapeError(fmt::format("the history has {} columns, but a row has {} numbers",
                                   columns.size(), row.size()));
    }
    values.push_back(row[found - columns.begin()]);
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

}  // namespace stitch::nn
