#pragma once

#include <stitch/graph/array.h>

#include <cstdint>
#include <span>
#include <vector>

namespace stitch::fit {

/// An integral may have rows: one for each event, bin or node of an outer integral. They share a
/// rule. This says what their errors are measured against.
enum class Rows : std::uint8_t {
  kEach,      ///< Each against itself.
  kSummed,    ///< Only their sum matters.
  kTogether,  ///< They are parts of a whole, and small ones need fewer digits.
};

/// The integrand at some nodes, times the lengths of their pieces.
struct Samples {
  /// Row by row. Each row is divided by the exponential of its scale.
  Array values;
  std::vector<double> scales;
  /// How many times as many nodes the limit on memory would allow.
  double room = 0;

  [[nodiscard]] std::size_t row_count() const { return scales.size(); }
  [[nodiscard]] std::span<const double> row(std::size_t index) const {
    const std::size_t size = values.size() / row_count();
    return values.values<double>().subspan(index * size, size);
  }
};

/// Measures errors, given each row's integral of the magnitude. All are in the rows' own scales.
class ErrorScale {
 public:
  ErrorScale(std::vector<double> magnitudes, const std::vector<double>& scales, Rows rows);

  /// The factor that makes an error relative. 0 for a row that is zero or undefined.
  [[nodiscard]] double weight(std::size_t row) const { return weights_[row]; }
  /// The relative error of the whole, from those of the rows.
  [[nodiscard]] double total(const std::vector<double>& errors) const;

 private:
  Rows rows_;
  std::vector<double> magnitudes_;
  std::vector<double> sizes_;  // Relative to the largest row.
  std::vector<double> weights_;
};

}  // namespace stitch::fit
