#pragma once

#include <cstdint>
#include <vector>

// LAPACK's orthogonal decompositions, for finite row-major matrices of double or float with at
// least one element. They all compute in double. An object holds the workspace for one shape, so
// that a batch of small matrices allocates once. `compute` returns false if LAPACK did not
// converge.

namespace stitch::blas {

/// Whether the matrix and LAPACK's workspace for it can be indexed by an int.
bool fits_decomposition(std::int64_t rows, std::int64_t columns);

class SymmetricEigensolver {
 public:
  SymmetricEigensolver(std::int64_t size, bool wants_vectors);
  /// Reads the lower triangle. The values ascend, and the vectors are columns.
  template <class T>
  bool compute(const T* matrix, T* values, T* vectors);

 private:
  int run(int work_size, int integer_work_size);

  int size_;
  bool wants_vectors_;
  std::vector<double> matrix_, values_, work_;
  std::vector<int> integer_work_;
};

/// The thin form, with k = min(rows, columns).
class SingularValueSolver {
 public:
  SingularValueSolver(std::int64_t rows, std::int64_t columns, bool wants_vectors);
  /// The k values descend. `u` is [rows, k] and `vt` is [k, columns].
  template <class Input, class T>
  bool compute(const Input* matrix, T* values, T* u, T* vt);

 private:
  int run(int work_size);

  int rows_, columns_, count_;
  bool wants_vectors_;
  std::vector<double> matrix_, values_, u_, vt_, work_;
  std::vector<int> integer_work_;
};

class QrSolver {
 public:
  QrSolver(std::int64_t rows, std::int64_t columns);
  /// `q` is [rows, k] and `r` is [k, columns], with zeros below its diagonal.
  template <class T>
  void compute(const T* matrix, T* q, T* r);

 private:
  void factor(int work_size);
  void form_q(int work_size);

  int rows_, columns_, count_;
  std::vector<double> matrix_, scales_, work_;
};

/// The shortest solutions. Singular values up to `cutoff` times the largest count as zero.
class LeastSquaresSolver {
 public:
  LeastSquaresSolver(std::int64_t rows, std::int64_t columns, std::int64_t sides, double cutoff);
  /// `b` is [rows, sides] and `x` is [columns, sides].
  template <class T>
  bool compute(const T* matrix, const T* b, T* x);

 private:
  int run(int work_size);

  int rows_, columns_, sides_, stride_;
  double cutoff_;
  std::vector<double> matrix_, sides_and_solutions_, values_, work_;
  std::vector<int> integer_work_;
};

}  // namespace stitch::blas
