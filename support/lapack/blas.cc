#include "support/lapack/blas.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <vector>

#include "support/lapack/wide_product.h"

// Fortran stores by columns, so it sees the transpose of each of our matrices.

namespace {

template <class T>
using Gemm = void(const char*, const char*, const int*, const int*, const int*, const T*, const T*,
                  const int*, const T*, const int*, const T*, T*, const int*);
template <class T>
using Gemv = void(const char*, const int*, const int*, const T*, const T*, const int*, const T*,
                  const int*, const T*, T*, const int*);
template <class T>
using Trsm = void(const char*, const char*, const char*, const char*, const int*, const int*,
                  const T*, const T*, const int*, T*, const int*);
template <class T>
using Potrf = void(const char*, const int*, T*, const int*, int*);
template <class T>
using Getrf = void(const int*, const int*, T*, const int*, int*, int*);

}  // namespace

extern "C" {
Gemm<double> dgemm_;
Gemm<float> sgemm_;
Gemv<double> dgemv_;
Gemv<float> sgemv_;
Trsm<double> dtrsm_;
Trsm<float> strsm_;
Potrf<double> dpotrf_;
Potrf<float> spotrf_;
Getrf<double> dgetrf_;
Getrf<float> sgetrf_;
Potrf<double> dpotri_;
void dsyrk_(const char*, const char*, const int*, const int*, const double*, const double*,
            const int*, const double*, double*, const int*);
void dtrsv_(const char*, const char*, const char*, const int*, const double*, const int*, double*,
            const int*);
// It is compiled from Fortran, and so takes the length of its string as well.
void dpstrf_(const char*, const int*, double*, const int*, int*, int*, const double*, double*, int*,
             std::size_t);
}

namespace stitch::blas {
namespace {

// Up to this many multiplications, or rows of a factor, a call costs more than the arithmetic.
constexpr std::int64_t kMaxPlainProduct = 128;
constexpr std::int64_t kMaxPlainFactor = 24;

// A size, passed by address.
class Int {
 public:
  explicit Int(std::int64_t size) : size_(static_cast<int>(size)) {}
  operator const int*() const { return &size_; }

 private:
  int size_;
};

template <class T>
constexpr T kOne = 1;
template <class T>
constexpr T kNone = 0;

template <class T, class ForDouble, class ForFloat, class... Arguments>
void call(ForDouble* for_double, ForFloat* for_float, const Arguments&... arguments) {
  if constexpr (std::is_same_v<T, double>) {
    for_double(arguments...);
  } else {
    for_float(arguments...);
  }
}

const char* letter(bool is_transposed) { return is_transposed ? "T" : "N"; }

template <class T>
void multiply_plainly(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T* result,
                      std::int64_t result_stride) {
  for (std::int64_t row = 0; row < size.rows; ++row) {
    for (std::int64_t column = 0; column < size.columns; ++column) {
      T total = 0;
      for (std::int64_t i = 0; i < size.depth; ++i) total += *a.at(row, i) * *b.at(i, column);
      result[row * result_stride + column] = total;
    }
  }
}

template <class T>
std::int64_t factor_plainly(T* matrix, std::int64_t size) {
  for (std::int64_t j = 0; j < size; ++j) {
    T* pivot_row = matrix + j * size;
    const auto remainder = [&](const T* row) {
      return row[j] - std::inner_product(row, row + j, pivot_row, T{0});
    };
    const T pivot = remainder(pivot_row);
    if (!(pivot > 0)) return j;
    pivot_row[j] = std::sqrt(pivot);
    for (std::int64_t i = j + 1; i < size; ++i) {
      matrix[i * size + j] = remainder(matrix + i * size) / pivot_row[j];
    }
  }
  return size;
}

template <class T>
void multiply_column(const Factor<T>& a, const Factor<T>& column, std::int64_t rows,
                     std::int64_t depth, T* result, std::int64_t result_step) {
  // Some versions scale the result by 0, which would keep a NaN that is there.
  for (std::int64_t row = 0; row < rows; ++row) result[row * result_step] = 0;
  call<T>(dgemv_, sgemv_, letter(!a.is_transposed), Int(a.is_transposed ? rows : depth),
          Int(a.is_transposed ? depth : rows), &kOne<T>, a.data, Int(a.stride), column.data,
          Int(column.is_transposed ? 1 : column.stride), &kOne<T>, result, Int(result_step));
}

// result = a b + kept result.
template <class T>
void multiply_matrices(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T kept,
                       T* result, std::int64_t result_stride) {
  if constexpr (std::is_same_v<T, float>) {
    if (multiply_wide(a, b, size, kept != 0, result, result_stride)) return;
  }
  call<T>(dgemm_, sgemm_, letter(b.is_transposed), letter(a.is_transposed), Int(size.columns),
          Int(size.rows), Int(size.depth), &kOne<T>, b.data, Int(b.stride), a.data, Int(a.stride),
          &kept, result, Int(result_stride));
}

}  // namespace

template <class T>
void multiply(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T* result,
              std::int64_t result_stride) {
  if (size.depth == 0 || size.rows * size.columns <= kMaxPlainProduct / size.depth) {
    multiply_plainly(a, b, size, result, result_stride);
  } else if (size.columns == 1) {
    multiply_column(a, b, size.rows, size.depth, result, result_stride);
  } else if (size.rows == 1) {
    multiply_column(b.transposed(), a.transposed(), size.columns, size.depth, result, 1);
  } else {
    multiply_matrices(a, b, size, kNone<T>, result, result_stride);
  }
}

template <class T>
void multiply_add(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T* result,
                  std::int64_t result_stride) {
  multiply_matrices(a, b, size, kOne<T>, result, result_stride);
}

void add_gram(const double* a, std::int64_t rows, std::int64_t columns, double* result) {
  dsyrk_("U", "N", Int(columns), Int(rows), &kOne<double>, a, Int(columns), &kOne<double>, result,
         Int(columns));
}

template <class T>
std::int64_t factor_cholesky(T* matrix, std::int64_t size) {
  if (size <= kMaxPlainFactor) return factor_plainly(matrix, size);
  int failed_at = 0;
  call<T>(dpotrf_, spotrf_, "U", Int(size), matrix, Int(size), &failed_at);
  // LAPACK counts from 1, and lets a NaN pass.
  const std::int64_t factored = failed_at == 0 ? size : failed_at - 1;
  std::int64_t row = 0;
  while (row < factored && matrix[row * size + row] > 0) ++row;
  return row;
}

void solve_with_factor(const double* lower, bool is_transposed, std::span<double> x) {
  const std::int64_t size = std::ssize(x);
  if (size > kMaxPlainFactor) {
    dtrsv_("U", letter(!is_transposed), "N", Int(size), lower, Int(size), x.data(), Int(1));
  } else if (is_transposed) {
    for (std::int64_t i = size; i-- > 0;) {
      x[i] /= lower[i * size + i];
      for (std::int64_t j = 0; j < i; ++j) x[j] -= lower[i * size + j] * x[i];
    }
  } else {
    for (std::int64_t i = 0; i < size; ++i) {
      const double* row = lower + i * size;
      x[i] = (x[i] - std::inner_product(row, row + i, x.begin(), 0.0)) / row[i];
    }
  }
}

std::vector<double> inverse_from_factor(std::span<const double> lower, std::int64_t size) {
  if (size > kMaxPlainFactor) {
    std::vector<double> inverse(lower.begin(), lower.end());
    int singular_at = 0;
    dpotri_("U", Int(size), inverse.data(), Int(size), &singular_at);
    return inverse;
  }
  std::vector<double> inverse(size * size);
  for (std::int64_t i = 0; i < size; ++i) {
    const std::span row = std::span(inverse).subspan(i * size, size);
    row[i] = 1;
    solve_with_factor(lower.data(), false, row);
    solve_with_factor(lower.data(), true, row);
  }
  return inverse;
}

std::vector<std::size_t> independent_rows(std::vector<double> matrix, std::int64_t size,
                                          double threshold) {
  if (size == 0) return {};
  std::vector<double> work(2 * size);
  std::vector<int> from_one(size);
  int rank = 0;
  int status = 0;
  dpstrf_("U", Int(size), matrix.data(), Int(size), from_one.data(), &rank, &threshold, work.data(),
          &status, 1);
  std::vector<std::size_t> rows(rank);
  for (int i = 0; i < rank; ++i) rows[i] = from_one[i] - 1;
  return rows;
}

template <class T>
void factor_lu(T* matrix, std::int64_t size, std::int64_t* swaps) {
  std::vector<int> from_one(size);
  int singular_at = 0;
  call<T>(dgetrf_, sgetrf_, Int(size), Int(size), matrix, Int(size), from_one.data(), &singular_at);
  std::ranges::transform(from_one, swaps, [](int column) { return column - 1; });
}

template <class T>
void solve_triangle(const T* triangle, std::int64_t size, TriangleForm form, T* b,
                    std::int64_t columns, std::int64_t b_stride) {
  call<T>(dtrsm_, strsm_, "R", form.is_lower ? "U" : "L", letter(form.is_transposed),
          form.has_unit_diagonal ? "U" : "N", Int(columns), Int(size), &kOne<T>, triangle,
          Int(size), b, Int(b_stride));
}

template void multiply(const Factor<double>&, const Factor<double>&, const ProductSize&, double*,
                       std::int64_t);
template void multiply(const Factor<float>&, const Factor<float>&, const ProductSize&, float*,
                       std::int64_t);
template void multiply_add(const Factor<double>&, const Factor<double>&, const ProductSize&,
                           double*, std::int64_t);
template void multiply_add(const Factor<float>&, const Factor<float>&, const ProductSize&, float*,
                           std::int64_t);
template std::int64_t factor_cholesky(double*, std::int64_t);
template std::int64_t factor_cholesky(float*, std::int64_t);
template void factor_lu(double*, std::int64_t, std::int64_t*);
template void factor_lu(float*, std::int64_t, std::int64_t*);
template void solve_triangle(const double*, std::int64_t, TriangleForm, double*, std::int64_t,
                             std::int64_t);
template void solve_triangle(const float*, std::int64_t, TriangleForm, float*, std::int64_t,
                             std::int64_t);

}  // namespace stitch::blas
