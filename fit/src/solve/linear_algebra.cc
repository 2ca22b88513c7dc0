#include "fit/src/solve/linear_algebra.h"

#include <algorithm>

// Fortran stores by columns, so its "upper" triangle is our lower one.
extern "C" {
void dsymm_(const char* side, const char* triangle, const int* rows, const int* columns,
            const double* factor, const double* symmetric, const int* symmetric_stride,
            const double* other, const int* other_stride, const double* kept, double* result,
            const int* result_stride);
void dsyrk_(const char* triangle, const char* transpose, const int* size, const int* depth,
            const double* factor, const double* matrix, const int* stride, const double* kept,
            double* result, const int* result_stride);
}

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
  if (size == 0) return result;
  const int n = static_cast<int>(size);
  const double one = 1;
  const double zero = 0;
  dsymm_("L", "U", &n, &n, &one, outer.data(), &n, inner.data(), &n, &zero, half.data(), &n);
  dsymm_("R", "U", &n, &n, &one, outer.data(), &n, half.data(), &n, &zero, result.data(), &n);
  mirror_lower_triangle(result, size);
  return result;
}

void gram(std::span<const double> matrix, std::size_t columns, std::span<double> result) {
  std::ranges::fill(result, 0.0);
  if (matrix.empty()) return;
  const int n = static_cast<int>(columns);
  const int rows = static_cast<int>(matrix.size() / columns);
  const double one = 1;
  dsyrk_("U", "N", &n, &rows, &one, matrix.data(), &n, &one, result.data(), &n);
  mirror_lower_triangle(result, columns);
}

}  // namespace stitch::fit::numeric
