#pragma once

#include <cmath>
#include <random>

#include "ops/src/sparse/entries.h"

// Seeded random entries of sparse matrices.

namespace stitch::test {

using detail::column_of;
using detail::key_of;
using detail::row_of;
using KeyList = std::vector<std::int64_t>;

struct Part {
  KeyList keys;
  std::vector<double> values;
};

class PartMaker {
 public:
  explicit PartMaker(std::uint64_t seed) : random_(seed) {}

  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(random_() % count); }
  double number() { return static_cast<double>(below(2001) - 1000) / 1024 + 0x1p-12; }

  // The values of negative keys are NaN, since nothing may read them.
  Part with_values(KeyList keys) {
    Part part{std::move(keys)};
    for (const std::int64_t key : part.keys) part.values.push_back(key < 0 ? NAN : number());
    return part;
  }

  // In any order, with repeated and negative keys.
  Part scattered(std::int64_t count, std::int64_t first_row, std::int64_t end_row,
                 std::int64_t columns) {
    KeyList keys;
    for (std::int64_t k = 0; k < count && first_row < end_row && columns > 0; ++k) {
      const std::int64_t row = first_row + below(end_row - first_row);
      keys.push_back(below(8) == 0 ? -1 - below(3) * key_of(1, 1) : key_of(row, below(columns)));
    }
    return with_values(keys);
  }

  // Runs of rows that share most or all of their columns.
  Part blocked(std::int64_t first_row, std::int64_t end_row, std::int64_t columns,
               std::int64_t most_rows, std::int64_t most_columns) {
    KeyList keys;
    for (std::int64_t row = first_row; row < end_row;) {
      KeyList shared;
      const std::int64_t width = below(most_columns + 1);
      for (std::int64_t j = 0; j < columns; ++j) {
        if (below(columns) < width) shared.push_back(j);
      }
      const bool has_own = below(2) == 0 && columns > 0;
      for (std::int64_t left = 1 + below(most_rows); left > 0 && row < end_row; --left, ++row) {
        for (const std::int64_t column : shared) keys.push_back(key_of(row, column));
        if (has_own) keys.push_back(key_of(row, below(columns)));
      }
    }
    return with_values(keys);
  }

  Part diagonal(std::int64_t first_row, std::int64_t end_row) {
    KeyList keys;
    for (std::int64_t row = first_row; row < end_row; ++row) keys.push_back(key_of(row, row));
    return with_values(keys);
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace stitch::test
