#pragma once

#include <cstdint>
#include <span>

// Weighted dot products between the columns of a panel. BLAS has no weighted syrk, spends as long
// on packing a few dozen columns as on their products, and may not know a new CPU.

namespace stitch::blas {

/// Columns that each lie in one piece, at the given distances from `panel`.
struct WeightedDots {
  /// The length and the distances are multiples of this, and `panel` is aligned to as many doubles.
  static constexpr std::int64_t kAlignment = 8;
  /// How many left columns one call takes.
  static constexpr std::int64_t kStrip = 24;

  const double* panel;
  std::int64_t length;
  std::int64_t weights;
  std::span<const std::int64_t> left;  ///< It is faster for these to be the fewer.
  std::span<const std::int64_t> right;
  /// Whether only the products of each left column i with the right ones up to i are needed.
  bool is_triangular;
  /// The product of i and j is added to totals[i * left_stride + j * right_stride].
  double* totals;
  std::int64_t left_stride;
  std::int64_t right_stride;
};

/// For the left columns from `strip` times kStrip on. Threads may take different strips at once.
void add_weighted_dots(const WeightedDots& dots, std::int64_t strip);

}  // namespace stitch::blas
