#include "fit/src/minimize/linear_algebra.h"

#include <algorithm>
#include <limits>

// Fortran stores by columns, so its "upper" triangle is our lower one.
extern "C" {
void dpotrf_(const char* triangle, const int* size, double* matrix, const int* stride, int* info);
void dpotri_(const char* triangle, const int* size, double* matrix, const int* stride, int* info);
void dpstrf_(const char* triangle, const int* size, double* matrix, const int* stride, int* order,
             int* rank, const double* threshold, double* work, int* info, std::size_t letters);
void dtrsv_(const char* triangle, const char* transpose, const char* diagonal, const int* size,
            const double* matrix, const int* stride, double* x, const int* step);
void dsymm_(const char* side, const char* triangle, const int* rows, const int* columns,
            const double* factor, const double* symmetric, const int* symmetric_stride,
            const double* other, const int* other_stride, const double* kept, double* result,
            const int* result_stride);
void dsyrk_(const char* triangle, const char* transpose, const int* size, const int* depth,
            const double* factor, const double* matrix, const int* stride, const double* kept,
            double* result, const int* result_stride);
}

namespace stitch::fit::numeric {
namespace {

// Up to here a call into LAPACK costs more than the arithmetic.
constexpr std::size_t kInlineSize = 24;

void solve_triangle(const std::vector<double>& lower, const char* transpose, std::span<double> x) {
  const int size = static_cast<int>(x.size());
  const int step = 1;
  dtrsv_("U", transpose, "N", &size, lower.data(), &size, x.data(), &step);
}

void mirror_lower_triangle(std::span<double> matrix, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < i; ++j) matrix[j * size + i] = matrix[i * size + j];
  }
}

}  // namespace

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

void take_submatrix(std::span<const double> matrix, std::size_t size,
                    std::span<const std::size_t> indices, std::vector<double>& result) {
  result.resize(indices.size() * indices.size());
  auto out = result.begin();
  for (const std::size_t i : indices) {
    for (const std::size_t j : indices) *out++ = matrix[i * size + j];
  }
}

std::vector<std::size_t> independent_rows(std::span<const double> matrix, std::size_t size,
                                          double threshold) {
  if (size == 0) return {};
  std::vector<double> copy(matrix.begin(), matrix.end());
  std::vector<double> work(2 * size);
  std::vector<int> order(size);
  const int n = static_cast<int>(size);
  int rank = 0;
  int info = 0;
  dpstrf_("U", &n, copy.data(), &n, order.data(), &rank, &threshold, work.data(), &info, 1);
  std::vector<std::size_t> rows(rank);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = order[i] - 1;
  std::ranges::sort(rows);
  return rows;
}

bool Cholesky::factor(std::span<const double> matrix, std::size_t size, double shift) {
  size_ = size;
  lower_.assign(matrix.begin(), matrix.end());
  for (std::size_t i = 0; i < size; ++i) lower_[i * size + i] += shift;
  if (size <= kInlineSize) return factor_inline();

  const int n = static_cast<int>(size);
  int info = 0;
  dpotrf_("U", &n, lower_.data(), &n, &info);
  return info == 0 && !std::isnan(lower_.back());
}

bool Cholesky::factor_inline() {
  for (std::size_t j = 0; j < size_; ++j) {
    double* pivot_row = &lower_[j * size_];
    const std::span<const double> done(pivot_row, j);
    const double pivot = pivot_row[j] - dot(done, done);
    if (!(pivot > 0)) return false;
    pivot_row[j] = std::sqrt(pivot);
    for (std::size_t i = j + 1; i < size_; ++i) {
      double* row = &lower_[i * size_];
      row[j] = (row[j] - dot(done, {row, j})) / pivot_row[j];
    }
  }
  return true;
}

double Cholesky::smallest_pivot() const {
  double smallest = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < size_; ++i) smallest = std::min(smallest, lower_[i * size_ + i]);
  return smallest * smallest;
}

void Cholesky::forward(std::span<double> x) const {
  if (size_ > kInlineSize) return solve_triangle(lower_, "T", x);
  for (std::size_t i = 0; i < size_; ++i) {
    const double* row = &lower_[i * size_];
    x[i] = (x[i] - dot({row, i}, x)) / row[i];
  }
}

void Cholesky::backward(std::span<double> x) const {
  if (size_ > kInlineSize) return solve_triangle(lower_, "N", x);
  for (std::size_t i = size_; i-- > 0;) {
    const double* row = &lower_[i * size_];
    x[i] /= row[i];
    for (std::size_t j = 0; j < i; ++j) x[j] -= row[j] * x[i];
  }
}

std::vector<double> Cholesky::inverse() const {
  std::vector<double> result;
  if (size_ <= kInlineSize) {
    result.resize(size_ * size_);
    for (std::size_t i = 0; i < size_; ++i) {
      result[i * size_ + i] = 1;
      solve(std::span(result).subspan(i * size_, size_));
    }
  } else {
    const int n = static_cast<int>(size_);
    int info = 0;
    result = lower_;
    dpotri_("U", &n, result.data(), &n, &info);
  }
  mirror_lower_triangle(result, size_);
  return result;
}

}  // namespace stitch::fit::numeric
