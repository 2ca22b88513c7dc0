#include "fit/src/solve/matrix.h"

#include <algorithm>
#include <limits>

#include "fit/src/solve/linear_algebra.h"

// Fortran stores by columns, so its "upper" triangle is our lower one.
extern "C" {
void dpotrf_(const char* triangle, const int* size, double* matrix, const int* stride, int* info);
void dpotri_(const char* triangle, const int* size, double* matrix, const int* stride, int* info);
void dpstrf_(const char* triangle, const int* size, double* matrix, const int* stride, int* order,
             int* rank, const double* threshold, double* work, int* info, std::size_t letters);
void dtrsv_(const char* triangle, const char* transpose, const char* diagonal, const int* size,
            const double* matrix, const int* stride, double* x, const int* step);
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

}  // namespace

void SymmetricMatrix::row(std::size_t i, std::span<double> result) const {
  std::ranges::copy(std::span(elements_).subspan(i * size_, size_), result.begin());
}

double SymmetricMatrix::largest_in_row(std::size_t i) const {
  double largest = 0;
  for (std::size_t j = 0; j < size_; ++j) {
    largest = std::max(largest, std::abs(elements_[i * size_ + j]));
  }
  return largest;
}

bool SymmetricMatrix::is_finite(std::span<const std::size_t> indices) const {
  for (const std::size_t i : indices) {
    for (const std::size_t j : indices) {
      if (j > i) break;
      if (!std::isfinite(elements_[i * size_ + j])) return false;
    }
  }
  return true;
}

void SymmetricMatrix::multiply(std::span<const double> vector, std::span<double> result) const {
  numeric::multiply(elements_, vector, result);
}

void SymmetricMatrix::assign_part(const SymmetricMatrix& whole,
                                  std::span<const std::size_t> indices,
                                  std::span<const double> factors) {
  auto out = dense(indices.size()).begin();
  for (std::size_t k = 0; k < size_; ++k) {
    const double* source = &whole.elements_[indices[k] * whole.size_];
    for (std::size_t l = 0; l < size_; ++l) {
      *out++ = factors.empty() ? source[indices[l]] : source[indices[l]] * factors[k] * factors[l];
    }
  }
}

std::span<double> SymmetricMatrix::dense(std::size_t size) {
  size_ = size;
  elements_.resize(size * size);
  return elements_;
}

std::vector<std::size_t> SymmetricMatrix::independent_rows(double threshold) const {
  if (empty()) return {};
  std::vector<double> copy = elements_;
  std::vector<double> work(2 * size_);
  std::vector<int> order(size_);
  const int n = static_cast<int>(size_);
  int rank = 0;
  int info = 0;
  dpstrf_("U", &n, copy.data(), &n, order.data(), &rank, &threshold, work.data(), &info, 1);
  std::vector<std::size_t> rows(rank);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = order[i] - 1;
  std::ranges::sort(rows);
  return rows;
}

bool Cholesky::factor(const SymmetricMatrix& matrix, double shift) {
  size_ = matrix.size();
  lower_ = matrix.elements_;
  for (std::size_t i = 0; i < size_; ++i) lower_[i * size_ + i] += shift;
  if (size_ <= kInlineSize) return factor_inline();

  const int n = static_cast<int>(size_);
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

void Cholesky::solve(std::span<double> x) const {
  forward(x);
  backward(x);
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
