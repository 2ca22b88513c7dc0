#include "support/lapack/blas.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <vector>

#include "support/lapack/narrow_product.h"
#include "support/lapack/vector_product.h"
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
void multiply_plainly(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, Update how,
                      T* result, std::int64_t result_stride) {
  for (std::int64_t row = 0; row < size.rows; ++row) {
    for (std::int64_t column = 0; column < size.columns; ++column) {
      T total = 0;
      for (std::int64_t i = 0; i < size.depth; ++i) total += *a.at(row, i) * *b.at(i, column);
      T& place = result[row * result_stride + column];
      place = how == Update::kSet ? total : how == Update::kAdd ? place + total : place - total;
    }
  }
}

template <class T>
std::int64_t factor_plainly(T* matrix, std::int64_t size, std::int64_t stride) {
  for (std::int64_t j = 0; j < size; ++j) {
    T* pivot_row = matrix + j * stride;
    const auto remainder = [&](const T* row) {
      return row[j] - std::inner_product(row, row + j, pivot_row, T{0});
    };
    const T pivot = remainder(pivot_row);
    if (!(pivot > 0)) return j;
    pivot_row[j] = std::sqrt(pivot);
    for (std::int64_t i = j + 1; i < size; ++i) {
      matrix[i * stride + j] = remainder(matrix + i * stride) / pivot_row[j];
    }
  }
  return size;
}

template <class T>
void multiply_column(const Factor<T>& a, const Factor<T>& column, std::int64_t rows,
                     std::int64_t depth, Update how, T* result, std::int64_t result_step) {
  const bool are_contiguous = result_step == 1 && (column.is_transposed || column.stride == 1);
  if (are_contiguous && multiply_vector_wide(a, column.data, rows, depth, how, result)) return;
  // Some versions scale the result by 0, which would keep a NaN that is there.
  for (std::int64_t row = 0; how == Update::kSet && row < rows; ++row)
    result[row * result_step] = 0;
  const T sign = how == Update::kSubtract ? -1 : 1;
  call<T>(dgemv_, sgemv_, letter(!a.is_transposed), Int(a.is_transposed ? rows : depth),
          Int(a.is_transposed ? depth : rows), &sign, a.data, Int(a.stride), column.data,
          Int(column.is_transposed ? 1 : column.stride), &kOne<T>, result, Int(result_step));
}

template <class T>
void solve_by_blas(const Triangular<T>& triangle, const RightSide<T>& b) {
  const Factor<T>& matrix = triangle.matrix;
  call<T>(dtrsm_, strsm_, b.is_transposed ? "L" : "R",
          triangle.is_lower != matrix.is_transposed ? "U" : "L",
          letter(matrix.is_transposed != b.is_transposed), triangle.has_unit_diagonal ? "U" : "N",
          Int(b.is_transposed ? triangle.size : b.count),
          Int(b.is_transposed ? b.count : triangle.size), &kOne<T>, matrix.data, Int(matrix.stride),
          b.data, Int(b.stride));
}

}  // namespace

template <class T>
void update(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, Update how, T* result,
            std::int64_t result_stride) {
  const std::int64_t elements = size.rows * size.columns;
  if (elements == 0 || size.depth == 0 ||
      (elements <= kMaxPlainProduct && elements * size.depth <= kMaxPlainProduct)) {
    return multiply_plainly(a, b, size, how, result, result_stride);
  }
  if (how == Update::kSet && multiply_narrow(a, b, size, result, result_stride)) return;
  if (size.columns == 1) {
    multiply_column(a, b, size.rows, size.depth, how, result, result_stride);
  } else if (size.rows == 1) {
    multiply_column(b.transposed(), a.transposed(), size.columns, size.depth, how, result, 1);
  } else if (!multiply_wide(a, b, size, how, result, result_stride)) {
    const T sign = how == Update::kSubtract ? -1 : 1;
    const T kept = how == Update::kSet ? 0 : 1;
    call<T>(dgemm_, sgemm_, letter(b.is_transposed), letter(a.is_transposed), Int(size.columns),
            Int(size.rows), Int(size.depth), &sign, b.data, Int(b.stride), a.data, Int(a.stride),
            &kept, result, Int(result_stride));
  }
}

template <class T>
void transpose(const T* from, std::int64_t from_stride, std::int64_t rows, std::int64_t columns,
               T* to, std::int64_t to_stride) {
  if (transpose_wide(from, from_stride, rows, columns, to, to_stride)) return;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

void add_gram(const double* a, std::int64_t rows, std::int64_t columns, double* result) {
  dsyrk_("U", "N", Int(columns), Int(rows), &kOne<double>, a, Int(columns), &kOne<double>, result,
         Int(columns));
}

template <class T>
std::int64_t factor_cholesky(T* matrix, std::int64_t size, std::int64_t stride) {
  if (size <= kMaxPlainFactor) return factor_plainly(matrix, size, stride);
  int failed_at = 0;
  call<T>(dpotrf_, spotrf_, "U", Int(size), matrix, Int(stride), &failed_at);
  // LAPACK counts from 1, and lets a NaN pass.
  const std::int64_t factored = failed_at == 0 ? size : failed_at - 1;
  std::int64_t row = 0;
  while (row < factored && matrix[row * stride + row] > 0) ++row;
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
void factor_lu_panel(T* matrix, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                     std::int64_t* swaps) {
  std::vector<int> from_one(rows);
  int singular_at = 0;
  call<T>(dgetrf_, sgetrf_, Int(columns), Int(rows), matrix, Int(stride), from_one.data(),
          &singular_at);
  std::ranges::transform(from_one, swaps, [](int column) { return column - 1; });
}

template <class T>
void solve_block(const Triangular<T>& triangle, const RightSide<T>& b) {
  if (!solve_wide(triangle, b)) solve_by_blas(triangle, b);
}

template <class T>
void solve_triangle(const T* triangle, std::int64_t size, TriangleForm form, T* b,
                    std::int64_t columns, std::int64_t b_stride) {
  solve_by_blas<T>({{triangle, size, form.is_transposed},
                    size,
                    form.is_lower != form.is_transposed,
                    form.has_unit_diagonal},
                   {b, b_stride, columns});
}

template void update(const Factor<double>&, const Factor<double>&, const ProductSize&, Update,
                     double*, std::int64_t);
template void transpose(const double*, std::int64_t, std::int64_t, std::int64_t, double*,
                        std::int64_t);
template std::int64_t factor_cholesky(double*, std::int64_t, std::int64_t);
template void factor_lu_panel(double*, std::int64_t, std::int64_t, std::int64_t, std::int64_t*);
template void solve_block(const Triangular<double>&, const RightSide<double>&);
template void solve_triangle(const double*, std::int64_t, TriangleForm, double*, std::int64_t,
                             std::int64_t);
template void update(const Factor<float>&, const Factor<float>&, const ProductSize&, Update, float*,
                     std::int64_t);
template void transpose(const float*, std::int64_t, std::int64_t, std::int64_t, float*,
                        std::int64_t);
template std::int64_t factor_cholesky(float*, std::int64_t, std::int64_t);
template void factor_lu_panel(float*, std::int64_t, std::int64_t, std::int64_t, std::int64_t*);
template void solve_block(const Triangular<float>&, const RightSide<float>&);

}  // namespace stitch::blas
