#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace stitch::detail {

/// Some rows of a sparse matrix, each with its rising columns.
struct RowLists {
  std::vector<std::int64_t> starts = {0};
  std::vector<std::int64_t> columns;

  [[nodiscard]] std::int64_t size() const { return std::ssize(starts) - 1; }
  [[nodiscard]] std::span<const std::int64_t> operator[](std::int64_t row) const {
    return std::span(columns).subspan(starts[row], starts[row + 1] - starts[row]);
  }
  void end_row() { starts.push_back(std::ssize(columns)); }
};

inline constexpr std::int64_t kNoColour = -1;

struct Colours {
  std::vector<std::int64_t> of_column;  ///< kNoColour for a column that is in no row.
  std::int64_t count = 0;
};

/// Few colours, such that no row has two columns of one colour.
Colours colour_columns(const RowLists& rows, std::int64_t column_count);

}  // namespace stitch::detail
