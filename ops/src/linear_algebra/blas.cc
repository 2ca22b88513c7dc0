#include "ops/src/linear_algebra/blas.h"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "ops/src/linear_algebra/wide_product.h"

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
}

namespace stitch::detail::blas {
namespace {

// Up to this many multiplications a call into BLAS costs more than the arithmetic.
constexpr std::int64_t kMaxPlainProduct = 128;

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

template <class T>
bool factor_cholesky(T* matrix, std::int64_t size) {
  int failed_at = 0;
  call<T>(dpotrf_, spotrf_, "U", Int(size), matrix, Int(size), &failed_at);
  return failed_at == 0;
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
template bool factor_cholesky(double*, std::int64_t);
template bool factor_cholesky(float*, std::int64_t);
template void factor_lu(double*, std::int64_t, std::int64_t*);
template void factor_lu(float*, std::int64_t, std::int64_t*);
template void solve_triangle(const double*, std::int64_t, TriangleForm, double*, std::int64_t,
                             std::int64_t);
template void solve_triangle(const float*, std::int64_t, TriangleForm, float*, std::int64_t,
                             std::int64_t);

}  // namespace stitch::detail::blas
