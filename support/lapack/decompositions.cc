#include "support/lapack/decompositions.h"

#include <algorithm>
#include <cstddef>
#include <limits>

// These are compiled from Fortran, and so take the lengths of their strings as well. Given a
// workspace of size -1, each only writes the size that it wants to the workspace's first element.
extern "C" {
void dsyevd_(const char*, const char*, const int*, double*, const int*, double*, double*,
             const int*, int*, const int*, int*, std::size_t, std::size_t);
void dgesdd_(const char*, const int*, const int*, double*, const int*, double*, double*, const int*,
             double*, const int*, double*, const int*, int*, int*, std::size_t);
void dgeqrf_(const int*, const int*, double*, const int*, double*, double*, const int*, int*);
void dorgqr_(const int*, const int*, const int*, double*, const int*, const double*, double*,
             const int*, int*);
void dgelsd_(const int*, const int*, const int*, double*, const int*, double*, const int*, double*,
             const double*, int*, double*, const int*, int*, int*);
}

namespace stitch::blas {
namespace {

constexpr int kAskForSize = -1;

template <class T>
int length_of(const std::vector<T>& work) {
  return static_cast<int>(work.size());
}

template <class T>
void grow_as_asked(std::vector<T>& work) {
  work.resize(std::max(work.size(), static_cast<std::size_t>(work[0])));
}

// Fortran stores by columns. `from` has `lines` lines of `length` elements, and each becomes a
// column of `to`. Tiles keep both sides in the cache.
template <class From, class To>
void copy_transposed(const From* from, std::int64_t from_stride, std::int64_t lines,
                     std::int64_t length, To* to, std::int64_t to_stride) {
  constexpr std::int64_t kTile = 16;
  for (std::int64_t first = 0; first < lines; first += kTile) {
    const std::int64_t end = std::min(first + kTile, lines);
    for (std::int64_t j = 0; j < length; ++j) {
      for (std::int64_t i = first; i < end; ++i)
        to[j * to_stride + i] = static_cast<To>(from[i * from_stride + j]);
    }
  }
}

}  // namespace

bool fits_decomposition(std::int64_t rows, std::int64_t columns) {
  // The largest workspace is 4 k^2, for the shorter side k, and a block of lines of either side.
  constexpr double kBlock = 64;
  const auto shorter = static_cast<double>(std::min(rows, columns));
  const auto longer = static_cast<double>(std::max(rows, columns));
  return std::max(shorter * longer,
                  4 * shorter * shorter + (shorter + longer) * std::min(kBlock, 8 * shorter)) <
         std::numeric_limits<int>::max();
}

SymmetricEigensolver::SymmetricEigensolver(std::int64_t size, bool wants_vectors)
    : size_(static_cast<int>(size)),
      wants_vectors_(wants_vectors),
      matrix_(size * size),
      values_(size),
      work_(1),
      integer_work_(1) {
  run(kAskForSize, kAskForSize);
  grow_as_asked(work_);
  grow_as_asked(integer_work_);
  // What it asks for leaves no room to apply the reflections in blocks, which is much quicker.
  constexpr std::int64_t kBlock = 64;
  if (wants_vectors && size > kBlock) work_.resize(work_.size() + kBlock * (size + kBlock + 1));
}

int SymmetricEigensolver::run(int work_size, int integer_work_size) {
  int status = 0;
  dsyevd_(wants_vectors_ ? "V" : "N", "L", &size_, matrix_.data(), &size_, values_.data(),
          work_.data(), &work_size, integer_work_.data(), &integer_work_size, &status, 1, 1);
  return status;
}

template <class T>
bool SymmetricEigensolver::compute(const T* matrix, T* values, T* vectors) {
  copy_transposed(matrix, size_, size_, size_, matrix_.data(), size_);
  if (run(length_of(work_), length_of(integer_work_)) != 0) return false;
  std::ranges::copy(values_, values);
  if (wants_vectors_) copy_transposed(matrix_.data(), size_, size_, size_, vectors, size_);
  return true;
}

SingularValueSolver::SingularValueSolver(std::int64_t rows, std::int64_t columns,
                                         bool wants_vectors)
    : rows_(static_cast<int>(rows)),
      columns_(static_cast<int>(columns)),
      count_(std::min(rows_, columns_)),
      wants_vectors_(wants_vectors),
      matrix_(rows * columns),
      values_(count_),
      u_(wants_vectors ? rows * count_ : 1),
      vt_(wants_vectors ? count_ * columns : 1),
      work_(1),
      integer_work_(std::size_t{8} * count_) {
  run(kAskForSize);
  grow_as_asked(work_);
}

int SingularValueSolver::run(int work_size) {
  int status = 0;
  dgesdd_(wants_vectors_ ? "S" : "N", &rows_, &columns_, matrix_.data(), &rows_, values_.data(),
          u_.data(), &rows_, vt_.data(), &count_, work_.data(), &work_size, integer_work_.data(),
          &status, 1);
  return status;
}

template <class Input, class T>
bool SingularValueSolver::compute(const Input* matrix, T* values, T* u, T* vt) {
  copy_transposed(matrix, columns_, rows_, columns_, matrix_.data(), rows_);
  if (run(length_of(work_)) != 0) return false;
  std::ranges::copy(values_, values);
  if (wants_vectors_) {
    copy_transposed(u_.data(), rows_, count_, rows_, u, count_);
    copy_transposed(vt_.data(), count_, columns_, count_, vt, columns_);
  }
  return true;
}

QrSolver::QrSolver(std::int64_t rows, std::int64_t columns)
    : rows_(static_cast<int>(rows)),
      columns_(static_cast<int>(columns)),
      count_(std::min(rows_, columns_)),
      matrix_(rows * columns),
      scales_(count_),
      work_(1) {
  factor(kAskForSize);
  grow_as_asked(work_);
  form_q(kAskForSize);
  grow_as_asked(work_);
}

void QrSolver::factor(int work_size) {
  int status = 0;
  dgeqrf_(&rows_, &columns_, matrix_.data(), &rows_, scales_.data(), work_.data(), &work_size,
          &status);
}

void QrSolver::form_q(int work_size) {
  int status = 0;
  dorgqr_(&rows_, &count_, &count_, matrix_.data(), &rows_, scales_.data(), work_.data(),
          &work_size, &status);
}

template <class T>
void QrSolver::compute(const T* matrix, T* q, T* r) {
  copy_transposed(matrix, columns_, rows_, columns_, matrix_.data(), rows_);
  factor(length_of(work_));
  copy_transposed(matrix_.data(), rows_, columns_, count_, r, columns_);
  for (std::int64_t row = 0; row < count_; ++row) std::fill_n(r + row * columns_, row, T{0});
  form_q(length_of(work_));
  copy_transposed(matrix_.data(), rows_, count_, rows_, q, count_);
}

LeastSquaresSolver::LeastSquaresSolver(std::int64_t rows, std::int64_t columns, std::int64_t sides,
                                       double cutoff)
    : rows_(static_cast<int>(rows)),
      columns_(static_cast<int>(columns)),
      sides_(static_cast<int>(sides)),
      stride_(std::max(rows_, columns_)),
      cutoff_(cutoff),
      matrix_(rows * columns),
      sides_and_solutions_(stride_ * sides),
      values_(std::min(rows, columns)),
      work_(1),
      integer_work_(1) {
  run(kAskForSize);
  grow_as_asked(work_);
  grow_as_asked(integer_work_);
}

int LeastSquaresSolver::run(int work_size) {
  int rank = 0;
  int status = 0;
  dgelsd_(&rows_, &columns_, &sides_, matrix_.data(), &rows_, sides_and_solutions_.data(), &stride_,
          values_.data(), &cutoff_, &rank, work_.data(), &work_size, integer_work_.data(), &status);
  return status;
}

template <class T>
bool LeastSquaresSolver::compute(const T* matrix, const T* b, T* x) {
  copy_transposed(matrix, columns_, rows_, columns_, matrix_.data(), rows_);
  copy_transposed(b, sides_, rows_, sides_, sides_and_solutions_.data(), stride_);
  if (run(length_of(work_)) != 0) return false;
  copy_transposed(sides_and_solutions_.data(), stride_, sides_, columns_, x, sides_);
  return true;
}

template bool SymmetricEigensolver::compute(const double*, double*, double*);
template bool SymmetricEigensolver::compute(const float*, float*, float*);
template bool SingularValueSolver::compute(const double*, double*, double*, double*);
template bool SingularValueSolver::compute(const float*, float*, float*, float*);
template bool SingularValueSolver::compute(const float*, double*, double*, double*);
template void QrSolver::compute(const double*, double*, double*);
template void QrSolver::compute(const float*, float*, float*);
template bool LeastSquaresSolver::compute(const double*, const double*, double*);
template bool LeastSquaresSolver::compute(const float*, const float*, float*);

}  // namespace stitch::blas
