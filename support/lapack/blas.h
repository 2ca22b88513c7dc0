#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// The one way to BLAS and LAPACK, for row-major matrices of double or float. Each call stays on its
// own thread, so its bits do not depend on the machine's cores. Sizes and strides must fit an int.

namespace stitch::blas {

inline constexpr std::int64_t kMaxSize = 0x7fffffff;

/// A factor of a product, which is stored as it is or as its transpose.
template <class T>
struct Factor {
  const T* data;
  std::int64_t stride;
  bool is_transposed = false;

  [[nodiscard]] const T* at(std::int64_t row, std::int64_t column) const {
    return data + (is_transposed ? column * stride + row : row * stride + column);
  }
  [[nodiscard]] Factor from(std::int64_t row, std::int64_t column) const {
    return {at(row, column), stride, is_transposed};
  }
  [[nodiscard]] Factor transposed() const { return {data, stride, !is_transposed}; }
};

/// [rows, depth] times [depth, columns].
struct ProductSize {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

/// What becomes of the old result of a product.
enum class Update : std::uint8_t { kSet, kAdd, kSubtract };

template <class T>
void update(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, Update how, T* result,
            std::int64_t result_stride);

template <class T>
void multiply(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T* result,
              std::int64_t result_stride) {
  update(a, b, size, Update::kSet, result, result_stride);
}

/// Adds the product to the result.
template <class T>
void multiply_add(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T* result,
                  std::int64_t result_stride) {
  update(a, b, size, Update::kAdd, result, result_stride);
}

/// Writes the transpose of a matrix of `rows` and `columns`. The two must not overlap.
template <class T>
void transpose(const T* from, std::int64_t from_stride, std::int64_t rows, std::int64_t columns,
               T* to, std::int64_t to_stride);

/// Adds A'A to the lower triangle of `result`, which has as many rows as A has columns.
void add_gram(const double* a, std::int64_t rows, std::int64_t columns, double* result);

/// Replaces the lower triangle by the L with L L' = matrix. Returns the number of leading rows that
/// are positive definite, which is `size` if all went well.
template <class T>
std::int64_t factor_cholesky(T* matrix, std::int64_t size, std::int64_t stride);
template <class T>
std::int64_t factor_cholesky(T* matrix, std::int64_t size) {
  return factor_cholesky(matrix, size, size);
}
/// Replaces x by L^-1 x, or by L'^-1 x, for such a factor.
void solve_with_factor(const double* lower, bool is_transposed, std::span<double> x);
/// The inverse of L L', of which only the lower triangle is certain to be filled in.
std::vector<double> inverse_from_factor(std::span<const double> lower, std::int64_t size);
/// Cholesky with pivoting: the rows that it takes before no pivot exceeds `threshold`.
std::vector<std::size_t> independent_rows(std::vector<double> matrix, std::int64_t size,
                                          double threshold);

/// Replaces a matrix with no more rows than columns by L and U with matrix = L U P, where U has a
/// diagonal of ones and P swaps each column i in turn with column swaps[i].
template <class T>
void factor_lu_panel(T* matrix, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                     std::int64_t* swaps);

struct TriangleForm {
  bool is_lower;
  bool is_transposed;
  bool has_unit_diagonal = false;
};

/// Replaces `columns` columns of b by the x with triangle x = b.
template <class T>
void solve_triangle(const T* triangle, std::int64_t size, TriangleForm form, T* b,
                    std::int64_t columns, std::int64_t b_stride);

/// A square matrix, of which only one triangle is read.
template <class T>
struct Triangular {
  [[nodiscard]] Triangular transposed() const {
    return {matrix.transposed(), size, !is_lower, has_unit_diagonal};
  }
  /// A block on its diagonal.
  [[nodiscard]] Triangular part(std::int64_t first, std::int64_t count) const {
    return {matrix.from(first, first), count, is_lower, has_unit_diagonal};
  }

  Factor<T> matrix;
  std::int64_t size;
  bool is_lower;  ///< As the matrix is read, not as it is stored.
  bool has_unit_diagonal = false;
};

/// `count` right-hand sides, which are the columns of a matrix, or if transposed its rows.
template <class T>
struct RightSide {
  /// Up to `most` of them.
  [[nodiscard]] RightSide part(std::int64_t first, std::int64_t most) const {
    return {data + first * (is_transposed ? stride : 1), stride, std::min(most, count - first),
            is_transposed};
  }

  T* data;
  std::int64_t stride;
  std::int64_t count;
  bool is_transposed = false;
};

inline constexpr std::int64_t kMaxTriangle = 128;

/// Replaces b by the x with triangle x = b, for 1 to kMaxTriangle rows. blocked.h takes any size.
template <class T>
void solve_block(const Triangular<T>& triangle, const RightSide<T>& b);

}  // namespace stitch::blas
