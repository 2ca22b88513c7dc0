#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

// Vectors, and the dense matrices of results, which are stored row by row.

namespace stitch::fit::numeric {

inline double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline double norm(std::span<const double> a) { return std::sqrt(dot(a, a)); }

/// Copies the lower triangle of a matrix of `size` rows to its upper one.
void mirror_lower_triangle(std::span<double> matrix, std::size_t size);

}  // namespace stitch::fit::numeric
