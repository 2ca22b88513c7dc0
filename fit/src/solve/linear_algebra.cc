#include "fit/src/solve/linear_algebra.h"

#include <algorithm>

#include "support/lapack/blas.h"

namespace stitch::fit::numeric {

void mirror_lower_triangle(std::span<double> matrix, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < i; ++j) matrix[j * size + i] = matrix[i * size + j];
  }
}

void multiply(std::span<const double> matrix, std::span<const double> vector,
              std::span<double> result) {
  const std::size_t size = vector.size();
  std::ranges::fill(result, 0.0);
  for (std::size_t i = 0; i < size; ++i) {
    const double factor = vector[i];
    if (factor == 0) continue;
    for (std::size_t j = 0; j < size; ++j) result[j] += factor * matrix[i * size + j];
  }
}

std::vector<double> sandwich(std::span<const double> outer, std::span<const double> inner,
                             std::size_t size) {
  std::vector<double> half(size * size);
  std::vector<double> result(size * size);
  const auto n = static_cast<std::int64_t>(size);
  blas::multiply<double>({outer.data(), n}, {inner.data(), n}, {n, n, n}, half.data(), n);
  blas::multiply<double>({half.data(), n}, {outer.data(), n}, {n, n, n}, result.data(), n);
  mirror_lower_triangle(result, size);
  return result;
}

void gram(std::span<const double> matrix, std::size_t columns, std::span<double> result) {
  std::ranges::fill(result, 0.0);
  if (matrix.empty()) return;
  blas::add_gram(matrix.data(), matrix.size() / columns, columns, result.data());
  mirror_lower_triangle(result, columns);
}

}  // namespace stitch::fit::numeric
