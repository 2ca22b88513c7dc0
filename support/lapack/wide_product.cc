#include "support/lapack/wide_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "support/lapack/wide_vectors.h"

namespace stitch::blas {

#ifdef __x86_64__

namespace {

// A tile of the result stays in up to 24 registers.
constexpr std::int64_t kTileVectors = 4;
template <int kVectors>
constexpr std::int64_t kTileRows = kVectors == kTileVectors ? 6 : 8;
template <class T>
constexpr std::int64_t kPanelWidth = kTileVectors * kLanes<T>;
// A panel of the right factor stays in the first-level cache, and a block of the left in the
// second.
constexpr std::int64_t kPanelDepth = kMaxTriangle;
template <class T>
constexpr std::int64_t kBlockRows = 33 * kLanes<T>;
template <class T>
using Panel = std::array<T, kPanelDepth * kPanelWidth<T>>;

// Rounds of interleaving the two halves transpose a square of vectors. A panel has room for all of
// it, and repeats the last row in its spare lanes.
template <bool kIsPanel, class T>
[[gnu::target("avx512f")]] void transpose_square(const T* from, std::int64_t from_stride,
                                                 std::int64_t rows, std::int64_t columns, T* to,
                                                 std::int64_t to_stride) {
  using W = Wide<T>;
  constexpr int kCount = kLanes<T>;
  constexpr int kRounds = std::countr_zero(unsigned{kCount});
  typename W::Vector rounds[kRounds + 1][kCount];
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) {
    rounds[0][i] =
        W::load(from + std::min<std::int64_t>(i, rows - 1) * from_stride, W::first(columns));
  }
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) {
      rounds[round + 1][i] =
          W::interleaved(rounds[round][i / 2], rounds[round][i / 2 + kCount / 2], i % 2);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kIsPanel) {
      W::store(to + i * kPanelWidth<T>, rounds[kRounds][i]);
    } else if (i < columns) {
      W::store(to + i * to_stride, rounds[kRounds][i], W::first(rows));
    }
  }
}

template <bool kIsPanel, class T>
void transpose_squares(const T* from, std::int64_t from_stride, std::int64_t rows,
                       std::int64_t columns, T* to, std::int64_t to_stride) {
  for (std::int64_t row = 0; row < rows; row += kLanes<T>) {
    for (std::int64_t column = 0; column < columns; column += kLanes<T>) {
      transpose_square<kIsPanel>(from + row * from_stride + column, from_stride, rows - row,
                                 columns - column, to + column * to_stride + row, to_stride);
    }
  }
}

template <int kVectors, class T>
[[gnu::target("avx512f")]] void fill_panel(const Factor<T>& b, std::int64_t depth,
                                           std::int64_t width, T* panel) {
  using W = Wide<T>;
  if (b.is_transposed) {
    return transpose_squares<true>(b.data, b.stride, width, depth, panel, kPanelWidth<T>);
  }
  const T* from = b.data;
  const std::int64_t stride = b.stride;
  for (std::int64_t k = 0; k < depth; ++k, from += stride, panel += kPanelWidth<T>) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      W::store(panel + v * kLanes<T>,
               W::load(from + v * kLanes<T>, W::first(width - v * kLanes<T>)));
    }
  }
}

// A tile that lacks rows computes its last one again in their place. Each step also asks for one
// cache line, from `upcoming` on.
template <int kVectors, int kRows, class T>
[[gnu::target("avx512f")]] void multiply_tile(const Factor<T> a, const T* panel,
                                              const ProductSize size, Update how, T* result,
                                              std::int64_t result_stride, const T* upcoming) {
  using W = Wide<T>;
  const T* rows[kRows];
  typename W::Vector sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    const std::int64_t row = std::min<std::int64_t>(r, size.rows - 1);
    rows[r] = a.at(row, 0);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = W::all(0);
      __builtin_prefetch(result + row * result_stride + v * kLanes<T>, 1);
    }
  }
  const std::int64_t step = a.is_transposed ? a.stride : 1;
  for (std::int64_t at = 0, end = size.depth * step; at != end;
       at += step, panel += kPanelWidth<T>, upcoming += kLanes<T>) {
    __builtin_prefetch(upcoming, 0, 2);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto element = W::all(rows[r][at]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = W::plus_product(sums[r][v], element, W::load(panel + v * kLanes<T>));
      }
    }
  }
  // All of the old result is read before any is written. A load that follows a masked store to the
  // same cache line, as in a narrow matrix, would wait for it.
  const auto last = W::first(size.columns - (kVectors - 1) * kLanes<T>);
  const auto whole = W::first(kLanes<T>);
  if (how != Update::kSet) {
    const auto sign = W::all(how == Update::kAdd ? 1 : -1);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const T* old = result + std::min<std::int64_t>(r, size.rows - 1) * result_stride;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = W::plus_product(W::load(old + v * kLanes<T>, v == kVectors - 1 ? last : whole),
                                     sign, sums[r][v]);
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    if (r >= size.rows) break;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      W::store(result + r * result_stride + v * kLanes<T>, sums[r][v],
               v == kVectors - 1 ? last : whole);
    }
  }
}

// Asks for some of the cache lines that the panel at `b` will be filled from. It may pass the edge.
template <class T>
void prefetch_panel(const Factor<T>& b, std::int64_t first_line, std::int64_t end_line) {
  constexpr std::int64_t kLinesPerColumn = kPanelDepth / kLanes<T>;
  for (std::int64_t line = first_line; line < std::min(end_line, kPanelDepth * kTileVectors);
       ++line) {
    const std::int64_t run = b.is_transposed ? line / kLinesPerColumn : line / kTileVectors;
    const std::int64_t place = b.is_transposed ? line % kLinesPerColumn : line % kTileVectors;
    __builtin_prefetch(b.data + run * b.stride + place * kLanes<T>, 0, 2);
  }
}

// What a product reads next. In a deep one with few rows and columns, such as X'X, that is one run
// of memory for each factor, which the tiles fetch while they compute.
template <class T>
struct Upcoming {
  // The start of the next `lines` cache lines, or null.
  const T* take(std::int64_t lines) {
    std::span<const T>& run = runs[runs[0].empty() ? 1 : 0];
    if (run.empty()) return nullptr;
    return std::exchange(run, run.subspan(std::min<std::size_t>(lines * kLanes<T>, run.size())))
        .data();
  }

  std::array<std::span<const T>, 2> runs;
  Factor<T> panel{};
};

template <int kVectors, class T>
void multiply_panel(const Factor<T>& a, const Factor<T>& b, Upcoming<T>& upcoming,
                    const ProductSize& size, Update how, T* result, std::int64_t result_stride) {
  constexpr std::int64_t kRows = kTileRows<kVectors>;
  constexpr std::int64_t kLinesPerRow = 4;
  // The tiles of a tall and narrow product are too short to hide the wait for their own rows.
  constexpr std::int64_t kRowsAhead = 32;
  const bool is_tall = size.rows > 4 * kRowsAhead && result_stride == size.columns &&
                       !a.is_transposed && a.stride == size.depth;
  alignas(64) Panel<T> panel;
  fill_panel<kVectors>(b, size.depth, size.columns, panel.data());
  for (std::int64_t row = 0; row < size.rows; row += kRows) {
    const T* lines = upcoming.take(size.depth);
    if (lines == nullptr && is_tall) lines = a.at(row + kRowsAhead, 0);
    for (std::int64_t at = 0; is_tall && at < kRows * result_stride; at += kLanes<T>)
      __builtin_prefetch(result + (row + kRowsAhead) * result_stride + at, 1);
    if (upcoming.panel.data != nullptr)
      prefetch_panel(upcoming.panel, row * kLinesPerRow, (row + kRows) * kLinesPerRow);
    const auto tile = size.rows - row > 4   ? multiply_tile<kVectors, kRows, T>
                      : size.rows - row > 2 ? multiply_tile<kVectors, 4, T>
                                            : multiply_tile<kVectors, 2, T>;
    tile(a.from(row, 0), panel.data(), {size.rows - row, size.columns, size.depth}, how,
         result + row * result_stride, result_stride, lines != nullptr ? lines : panel.data());
  }
}

// A lower triangle. Negative steps make one of an upper triangle, read from its last element.
template <class T>
struct Substitution {
  const T* data;
  std::int64_t row_step;
  std::int64_t column_step;
  std::int64_t size;
  std::int64_t panel_step;
  std::array<T, kPanelDepth> reciprocals;
};

// Replaces some rows of the panel, from `first` on, by those of the solution.
template <int kVectors, class T>
[[gnu::target("avx512f")]] void substitute_tile(const Substitution<T>& system, std::int64_t first,
                                                T* panel) {
  using W = Wide<T>;
  constexpr int kRows = kTileRows<kVectors>;
  const std::int64_t count = system.size - first;
  const std::int64_t column_step = system.column_step;
  const std::int64_t panel_step = system.panel_step;
  const T* rows[kRows];
  typename W::Vector x[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    const std::int64_t row = first + std::min<std::int64_t>(r, count - 1);
    rows[r] = system.data + row * system.row_step;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) x[r][v] = W::load(panel + row * panel_step + v * kLanes<T>);
  }
  std::int64_t at = 0;
  for (std::int64_t k = 0; k < first; ++k, at += column_step, panel += panel_step) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto element = W::all(rows[r][at]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        x[r][v] = W::minus_product(x[r][v], element, W::load(panel + v * kLanes<T>));
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    if (r >= count) break;
    const auto reciprocal = W::all(system.reciprocals[first + r]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      x[r][v] *= reciprocal;
      W::store(panel + r * panel_step + v * kLanes<T>, x[r][v]);
    }
#pragma GCC unroll 8
    for (int below = r + 1; below < kRows; ++below) {
      const auto element = W::all(rows[below][at + r * column_step]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        x[below][v] = W::minus_product(x[below][v], element, x[r][v]);
    }
  }
}

template <int kVectors, class T>
[[gnu::target("avx512f")]] void substitute_panel(const Substitution<T>& system,
                                                 const RightSide<T> b) {
  using W = Wide<T>;
  const std::int64_t size = system.size;
  alignas(64) Panel<T> panel;
  fill_panel<kVectors>(Factor<T>{b.data, b.stride, b.is_transposed}, size, b.count, panel.data());
  T* start = panel.data() + (system.panel_step < 0 ? (size - 1) * kPanelWidth<T> : 0);
  for (std::int64_t row = 0; row < size; row += kTileRows<kVectors>) {
    substitute_tile<kVectors>(system, row, start);
  }
  if (b.is_transposed) {
    return transpose_squares<false>(panel.data(), kPanelWidth<T>, size, b.count, b.data, b.stride);
  }
  for (std::int64_t row = 0; row < size; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      W::store(b.data + row * b.stride + v * kLanes<T>,
               W::load(&panel[row * kPanelWidth<T> + v * kLanes<T>]),
               W::first(b.count - v * kLanes<T>));
    }
  }
}

}  // namespace

template <class T>
bool multiply_wide(const Factor<T>& a, const Factor<T>& b, const ProductSize& size, Update how,
                   T* result, std::int64_t result_stride) {
  if (size.depth == 0 || !has_wide_vectors()) return false;
  static constexpr std::array kPanels = {multiply_panel<1, T>, multiply_panel<2, T>,
                                         multiply_panel<3, T>, multiply_panel<4, T>};
  // A small factor is in the cache already.
  const bool prefetches = size.depth * size.columns > 4 * kPanelDepth * kPanelWidth<T>;
  const auto run_after = [&](const Factor<T>& right, std::int64_t width, std::int64_t k) {
    const std::int64_t depth = std::min(kPanelDepth, size.depth - k - kPanelDepth);
    if (!prefetches || right.is_transposed || right.stride != width || width > kPanelDepth ||
        depth <= 0) {
      return std::span<const T>();
    }
    return std::span<const T>(right.at(k + kPanelDepth, 0), depth * width);
  };
  const auto panel_after = [&](std::int64_t k, std::int64_t column) {
    if (!prefetches || !run_after(b, size.columns, 0).empty()) return Factor<T>{};
    if (column + kPanelWidth<T> < size.columns) return b.from(k, column + kPanelWidth<T>);
    return k + kPanelDepth < size.depth ? b.from(k + kPanelDepth, 0) : Factor<T>{};
  };
  // A shallow product is bound by writing its result, which is fastest along a few rows at a time.
  const std::int64_t block_rows = size.depth <= 4 ? 24 : kBlockRows<T>;
  for (std::int64_t row = 0; row < size.rows; row += block_rows) {
    for (std::int64_t k = 0; k < size.depth; k += kPanelDepth) {
      Upcoming<T> upcoming{
          {run_after(b, size.columns, k), run_after(a.transposed(), size.rows, k)}};
      for (std::int64_t column = 0; column < size.columns; column += kPanelWidth<T>) {
        upcoming.panel = panel_after(k, column);
        const ProductSize part{std::min(block_rows, size.rows - row),
                               std::min(kPanelWidth<T>, size.columns - column),
                               std::min(kPanelDepth, size.depth - k)};
        kPanels[(part.columns - 1) / kLanes<T>](a.from(row, k), b.from(k, column), upcoming, part,
                                                how == Update::kSet && k > 0 ? Update::kAdd : how,
                                                result + row * result_stride + column,
                                                result_stride);
      }
    }
  }
  return true;
}

template <class T>
bool solve_wide(const Triangular<T>& triangle, const RightSide<T>& b) {
  if (!has_wide_vectors()) return false;
  static constexpr std::array kPanels = {substitute_panel<1, T>, substitute_panel<2, T>,
                                         substitute_panel<3, T>, substitute_panel<4, T>};
  const Factor<T>& matrix = triangle.matrix;
  const std::int64_t sign = triangle.is_lower ? 1 : -1;
  Substitution<T> system;
  system.data = triangle.is_lower ? matrix.data : matrix.at(triangle.size - 1, triangle.size - 1);
  system.row_step = sign * (matrix.is_transposed ? 1 : matrix.stride);
  system.column_step = sign * (matrix.is_transposed ? matrix.stride : 1);
  system.size = triangle.size;
  system.panel_step = sign * kPanelWidth<T>;
  for (std::int64_t i = 0; i < triangle.size; ++i) {
    system.reciprocals[i] =
        triangle.has_unit_diagonal ? 1 : 1 / system.data[i * sign * (matrix.stride + 1)];
  }
  for (std::int64_t column = 0; column < b.count; column += kPanelWidth<T>) {
    const RightSide<T> part = b.part(column, kPanelWidth<T>);
    kPanels[(part.count - 1) / kLanes<T>](system, part);
  }
  return true;
}

template <class T>
bool transpose_wide(const T* from, std::int64_t from_stride, std::int64_t rows,
                    std::int64_t columns, T* to, std::int64_t to_stride) {
  if (!has_wide_vectors()) return false;
  transpose_squares<false>(from, from_stride, rows, columns, to, to_stride);
  return true;
}

#else

template <class T>
bool multiply_wide(const Factor<T>& /*a*/, const Factor<T>& /*b*/, const ProductSize& /*size*/,
                   Update /*how*/, T* /*result*/, std::int64_t /*result_stride*/) {
  return false;
}

template <class T>
bool solve_wide(const Triangular<T>& /*triangle*/, const RightSide<T>& /*b*/) {
  return false;
}

template <class T>
bool transpose_wide(const T* /*from*/, std::int64_t /*from_stride*/, std::int64_t /*rows*/,
                    std::int64_t /*columns*/, T* /*to*/, std::int64_t /*to_stride*/) {
  return false;
}

#endif

template bool multiply_wide(const Factor<double>&, const Factor<double>&, const ProductSize&,
                            Update, double*, std::int64_t);
template bool multiply_wide(const Factor<float>&, const Factor<float>&, const ProductSize&, Update,
                            float*, std::int64_t);
template bool solve_wide(const Triangular<double>&, const RightSide<double>&);
template bool solve_wide(const Triangular<float>&, const RightSide<float>&);
template bool transpose_wide(const double*, std::int64_t, std::int64_t, std::int64_t, double*,
                             std::int64_t);
template bool transpose_wide(const float*, std::int64_t, std::int64_t, std::int64_t, float*,
                             std::int64_t);

}  // namespace stitch::blas
