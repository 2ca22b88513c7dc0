#include "fit/src/solve/matrix.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "fit/src/solve/linear_algebra.h"
#include "support/lapack/blas.h"

namespace stitch::fit::numeric {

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
  std::vector<std::size_t> rows = blas::independent_rows(elements_, size_, threshold);
  std::ranges::sort(rows);
  return rows;
}

bool Cholesky::factor(const SymmetricMatrix& matrix, double shift) {
  size_ = matrix.size();
  lower_ = matrix.elements_;
  for (std::size_t i = 0; i < size_; ++i) lower_[i * size_ + i] += shift;
  return std::cmp_equal(blas::factor_cholesky(lower_.data(), size_), size_);
}

double Cholesky::smallest_pivot() const {
  double smallest = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < size_; ++i) smallest = std::min(smallest, lower_[i * size_ + i]);
  return smallest * smallest;
}

void Cholesky::forward(std::span<double> x) const {
  blas::solve_with_factor(lower_.data(), false, x.first(size_));
}

void Cholesky::solve(std::span<double> x) const {
  forward(x);
  blas::solve_with_factor(lower_.data(), true, x.first(size_));
}

std::vector<double> Cholesky::inverse() const {
  std::vector<double> result = blas::inverse_from_factor(lower_, size_);
  mirror_lower_triangle(result, size_);
  return result;
}

}  // namespace stitch::fit::numeric
