#include "fit/src/solve/linear_algebra.h"

#include <algorithm>

namespace stitch::fit::numeric {

void mirror_lower_triangle(std::span<double> matrix, std::size_t size) {
  // In strips, so that each line of the cache is fetched once.
  constexpr std::size_t kStrip = 16;
  for (std::size_t first = 0; first < size; first += kStrip) {
    const std::size_t end = std::min(first + kStrip, size);
    for (std::size_t j = 0; j < end; ++j) {
      for (std::size_t i = std::max(first, j + 1); i < end; ++i) {
        matrix[j * size + i] = matrix[i * size + j];
      }
    }
  }
}

}  // namespace stitch::fit::numeric
