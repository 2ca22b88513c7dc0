#include "fit/src/solve/inverse.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/lists.h"
#include "fit/src/solve/linear_algebra.h"

namespace stitch::fit::numeric {
namespace {

// A smaller pivot marks a flat direction. The rounding of a scaled Hessian is about 1e-15.
constexpr double kFlatPivot = 1e-12;
// A flat direction that moves n parameters has a last pivot of n times that rounding. It shows in
// the trace of the inverse, which is about one over the smallest eigenvalue.
constexpr double kLargestTrace = 1e14;
constexpr std::size_t kColumnsAtOnce = 128;

}  // namespace

double unit_factor(double diagonal) {
  return std::abs(diagonal) > 0 ? 1 / std::sqrt(std::abs(diagonal)) : 1;
}

Inverse::Inverse(const SymmetricMatrix& hessian, std::vector<std::size_t> indices)
    : size_(hessian.size()), indices_(std::move(indices)) {
  const auto is_small = [](double variance) { return variance * kFlatPivot < 1; };
  bool is_regular = invert(scaled(hessian)) && std::ranges::all_of(diagonal_, is_small);
  double threshold = kFlatPivot;
  while (!is_regular || std::reduce(diagonal_.begin(), diagonal_.end()) > kLargestTrace) {
    std::vector<std::size_t> kept(indices_.size());
    if (is_regular) {
      std::iota(kept.begin(), kept.end(), std::size_t{0});
      kept.erase(kept.begin() + (std::ranges::max_element(diagonal_) - diagonal_.begin()));
    } else {
      kept = factor_.independent_rows(scaled(hessian), threshold);
      // Without pivoting, the rows that are left may still fail by rounding.
      threshold *= 10;
    }
    keep(kept);
    is_regular = invert(scaled(hessian));
  }
  std::ranges::sort(dependent_);
  diagonal_ = unscaled(diagonal_);
}

SymmetricMatrix Inverse::scaled(const SymmetricMatrix& hessian) {
  factors_ = transformed(indices_, [&](std::size_t i) { return unit_factor(hessian.diagonal(i)); });
  SymmetricMatrix matrix;
  matrix.assign_part(hessian, indices_, factors_);
  return matrix;
}

// Leaves the diagonal of the scaled inverse in `diagonal_`.
bool Inverse::invert(const SymmetricMatrix& matrix) {
  if (!factor_.factor(matrix)) return false;
  whole_ = factor_.inverse_if_dense();
  if (whole_.empty()) {
    diagonal_ = factor_.inverse_diagonal();
    return true;
  }
  diagonal_.resize(matrix.size());
  for (std::size_t k = 0; k < matrix.size(); ++k) diagonal_[k] = whole_[k * matrix.size() + k];
  return true;
}

// `kept` has rising places in `indices_`.
void Inverse::keep(std::span<const std::size_t> kept) {
  std::vector<std::size_t> rows = transformed(kept, [&](std::size_t k) { return indices_[k]; });
  std::ranges::set_difference(indices_, rows, std::back_inserter(dependent_));
  indices_ = std::move(rows);
}

std::vector<double> Inverse::unscaled(std::span<const double> diagonal) const {
  std::vector<double> result(size_);
  for (std::size_t k = 0; k < indices_.size(); ++k) {
    result[indices_[k]] = diagonal[k] * (factors_[k] * factors_[k]);
  }
  return result;
}

std::vector<double> Inverse::times(std::span<const double> vector) const {
  std::vector<double> own(indices_.size());
  for (std::size_t k = 0; k < own.size(); ++k) own[k] = vector[indices_[k]] * factors_[k];
  factor_.solve(own);
  std::vector<double> result(size_);
  for (std::size_t k = 0; k < own.size(); ++k) result[indices_[k]] = own[k] * factors_[k];
  return result;
}

// Multiplies a square matrix from the left. It skips the rows that are 0 in the inverse.
void Inverse::multiply_columns(std::vector<double>& matrix) const {
  std::vector<double> chunk;
  for (std::size_t first = 0; first < size_; first += kColumnsAtOnce) {
    const std::size_t count = std::min(kColumnsAtOnce, size_ - first);
    chunk.resize(indices_.size() * count);
    const auto copy_scaled = [&](std::size_t k, const double* from, double* to) {
      std::transform(from, from + count, to, [f = factors_[k]](double x) { return f * x; });
    };
    for (std::size_t k = 0; k < indices_.size(); ++k) {
      copy_scaled(k, &matrix[indices_[k] * size_ + first], &chunk[k * count]);
    }
    factor_.solve_columns(chunk, count);
    for (std::size_t k = 0; k < indices_.size(); ++k) {
      copy_scaled(k, &chunk[k * count], &matrix[indices_[k] * size_ + first]);
    }
  }
}

std::vector<double> Inverse::dense() const {
  std::vector<double> result(size_ * size_);
  if (whole_.empty()) {
    for (const std::size_t i : indices_) result[i * size_ + i] = 1;
    multiply_columns(result);
    mirror_lower_triangle(result, size_);
    return result;
  }
  auto next = whole_.begin();
  for (std::size_t k = 0; k < indices_.size(); ++k) {
    for (std::size_t l = 0; l < indices_.size(); ++l) {
      result[indices_[k] * size_ + indices_[l]] = *next++ * (factors_[k] * factors_[l]);
    }
  }
  return result;
}

std::vector<double> Inverse::sandwich_diagonal(const SymmetricMatrix& hessian,
                                               const SymmetricMatrix& middle) const {
  SymmetricMatrix outer;
  SymmetricMatrix inner;
  outer.assign_part(hessian, indices_, factors_);
  inner.assign_part(middle, indices_, factors_);
  share_pattern(outer, inner);
  Cholesky factor;
  if (!factor.factor(outer)) return unscaled(std::vector<double>(indices_.size(), NAN));
  return unscaled(factor.sandwich_diagonal(inner));
}

std::vector<double> Inverse::sandwich(const SymmetricMatrix& middle) const {
  std::vector<double> result(size_ * size_);
  middle.for_each_entry([&](std::size_t i, std::size_t j, double value) {
    if (diagonal_[i] == 0 || diagonal_[j] == 0) return;
    result[i * size_ + j] = result[j * size_ + i] = value;
  });
  multiply_columns(result);
  for (std::size_t i = 0; i < size_; ++i) {
    for (std::size_t j = 0; j < i; ++j) std::swap(result[i * size_ + j], result[j * size_ + i]);
  }
  multiply_columns(result);
  mirror_lower_triangle(result, size_);
  return result;
}

}  // namespace stitch::fit::numeric
