#include "support/lapack/narrow_product.h"

#include <array>

#include "support/lapack/wide_vectors.h"

namespace stitch::blas {

#ifdef __x86_64__

namespace {

constexpr std::int64_t kMaxNarrow = 4;

// How rows of `kWidth` elements line up with rows of `columns` elements in one vector.
template <int kWidth, class T>
struct PackedRows {
  explicit PackedRows(std::int64_t columns)
      : count(kLanes<T> / std::max<std::int64_t>(kWidth, columns)) {
    for (int i = 0; i < kWidth; ++i) {
      for (std::int64_t row = 0; row < count; ++row) {
        std::fill_n(&sources[i][row * columns], columns, row * kWidth + i);
      }
    }
  }

  std::int64_t count;
  // For each element of a row, the lanes that spread it over that row's columns.
  std::array<std::array<typename Wide<T>::Index, kLanes<T>>, kWidth> sources{};
};

// [many, kDepth] times [kDepth, few].
template <int kDepth, class T>
[[gnu::target("avx512f")]] void multiply_many_rows(const Factor<T> a, const Factor<T> b,
                                                   const ProductSize size, T* result,
                                                   std::int64_t /*result_stride*/) {
  using W = Wide<T>;
  const PackedRows<kDepth, T> packed(size.columns);
  alignas(64) std::array<std::array<T, kLanes<T>>, kDepth> repeated{};
  for (int k = 0; k < kDepth; ++k) {
    for (std::int64_t row = 0; row < packed.count; ++row) {
      for (std::int64_t j = 0; j < size.columns; ++j)
        repeated[k][row * size.columns + j] = *b.at(k, j);
    }
  }
  auto read = W::first(packed.count * kDepth);
  auto written = W::first(packed.count * size.columns);
  for (std::int64_t row = 0; row < size.rows; row += packed.count) {
    if (const std::int64_t left = size.rows - row; left < packed.count) [[unlikely]] {
      read = W::first(left * kDepth);
      written = W::first(left * size.columns);
    }
    const auto rows = W::load(a.data + row * kDepth, read);
    auto total = W::all(0);
#pragma GCC unroll 4
    for (int k = 0; k < kDepth; ++k) {
      total = W::plus_product(total, W::picked(rows, packed.sources[k].data()),
                              W::load(repeated[k].data()));
    }
    W::store(result + row * size.columns, total, written);
  }
}

// The transpose of [many, kRows], times [many, few].
template <int kRows, class T>
[[gnu::target("avx512f")]] void multiply_over_many_rows(const Factor<T> a, const Factor<T> b,
                                                        const ProductSize size, T* result,
                                                        std::int64_t result_stride) {
  using W = Wide<T>;
  const PackedRows<kRows, T> packed(size.columns);
  typename W::Vector totals[kRows] = {};
  auto of_a = W::first(packed.count * kRows);
  auto of_b = W::first(packed.count * size.columns);
  for (std::int64_t k = 0; k < size.depth; k += packed.count) {
    if (const std::int64_t left = size.depth - k; left < packed.count) [[unlikely]] {
      of_a = W::first(left * kRows);
      of_b = W::first(left * size.columns);
    }
    const auto left = W::load(a.data + k * kRows, of_a);
    const auto right = W::load(b.data + k * size.columns, of_b);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      totals[i] = W::plus_product(totals[i], W::picked(left, packed.sources[i].data()), right);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    alignas(64) std::array<T, kLanes<T>> lanes;
    W::store(lanes.data(), totals[i]);
    for (std::int64_t j = 0; j < size.columns; ++j) {
      T total = 0;
      for (std::int64_t row = 0; row < packed.count; ++row) total += lanes[row * size.columns + j];
      result[i * result_stride + j] = total;
    }
  }
}

}  // namespace

template <class T>
bool multiply_narrow(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, T* result,
                     std::int64_t result_stride) {
  if (size.columns > kMaxNarrow || !has_wide_vectors()) return false;
  if (size.depth <= kMaxNarrow && !a.is_transposed && a.stride == size.depth &&
      result_stride == size.columns) {
    static constexpr std::array kByDepth = {multiply_many_rows<1, T>, multiply_many_rows<2, T>,
                                            multiply_many_rows<3, T>, multiply_many_rows<4, T>};
    kByDepth[size.depth - 1](a, b, size, result, result_stride);
    return true;
  }
  // With one column, a product with a vector is faster.
  if (size.rows <= kMaxNarrow && size.columns > 1 && a.is_transposed && a.stride == size.rows &&
      !b.is_transposed && b.stride == size.columns) {
    static constexpr std::array kByRows = {
        multiply_over_many_rows<1, T>, multiply_over_many_rows<2, T>, multiply_over_many_rows<3, T>,
        multiply_over_many_rows<4, T>};
    kByRows[size.rows - 1](a, b, size, result, result_stride);
    return true;
  }
  return false;
}

#else

template <class T>
bool multiply_narrow(const Factor<T>& /*a*/, const Factor<T>& /*b*/, const ProductSize& /*size*/,
                     T* /*result*/, std::int64_t /*result_stride*/) {
  return false;
}

#endif

template bool multiply_narrow(const Factor<double>&, const Factor<double>&, const ProductSize&,
                              double*, std::int64_t);
template bool multiply_narrow(const Factor<float>&, const Factor<float>&, const ProductSize&,
                              float*, std::int64_t);

}  // namespace stitch::blas
