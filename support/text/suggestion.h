#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stitch::support {

/// The letters to add, drop or change, whatever their case.
inline std::size_t edits_between(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t changed = diagonal + (lower(letter) == lower(b[j - 1]) ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

/// For the end of a message about `unknown`: "did you mean 'x'?" if a choice is close, and else a
/// list of the choices.
inline std::string suggestion(std::string_view unknown, std::span<const std::string_view> choices) {
  const auto edits = [&](std::string_view choice) { return edits_between(unknown, choice); };
  const auto nearest = std::ranges::min_element(choices, {}, edits);
  if (nearest != choices.end() &&
      edits(*nearest) <= std::max<std::size_t>(2, nearest->size() / 3)) {
    return fmt::format("did you mean '{}'?", *nearest);
  }
  return fmt::format("choose from {}", fmt::join(choices, ", "));
}

}  // namespace stitch::support
