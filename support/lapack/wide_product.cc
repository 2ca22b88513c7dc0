#include "support/lapack/wide_product.h"

#include <algorithm>
#include <array>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace stitch::blas {

#ifdef __x86_64__

namespace {

constexpr std::int64_t kLanes = 16;
// A tile of the result stays in 24 registers.
constexpr std::int64_t kTileRows = 6;
constexpr std::int64_t kTileVectors = 4;
constexpr std::int64_t kPanelWidth = kTileVectors * kLanes;
// A panel of the right factor stays in the first-level cache, and a block of the left in the
// second.
constexpr std::int64_t kPanelDepth = 128;
constexpr std::int64_t kBlockRows = 86 * kTileRows;

__mmask16 first_lanes(std::int64_t count) {
  return (1U << std::clamp<std::int64_t>(count, 0, kLanes)) - 1;
}

// Four rounds of interleaving the two halves transpose 16 by 16 elements.
[[gnu::target("avx512f")]] void transpose_square(const float* from, std::int64_t stride,
                                                 std::int64_t rows, std::int64_t columns,
                                                 float* to) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(kLanes / 2));
  __m512 rounds[5][kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    rounds[0][i] = _mm512_maskz_loadu_ps(first_lanes(columns),
                                         from + std::min<std::int64_t>(i, rows - 1) * stride);
  }
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      rounds[round + 1][i] = _mm512_permutex2var_ps(rounds[round][i / 2], i % 2 == 0 ? low : high,
                                                    rounds[round][i / 2 + kLanes / 2]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) _mm512_store_ps(to + i * kPanelWidth, rounds[4][i]);
}

[[gnu::target("avx512f")]] void fill_panel(const Factor<float>& b, std::int64_t depth,
                                           std::int64_t width, float* panel) {
  for (std::int64_t column = 0; b.is_transposed && column < width; column += kLanes) {
    for (std::int64_t k = 0; k < depth; k += kLanes) {
      transpose_square(b.at(k, column), b.stride, width - column, depth - k,
                       panel + k * kPanelWidth + column);
    }
  }
  for (std::int64_t k = 0; !b.is_transposed && k < depth; ++k) {
    for (std::int64_t column = 0; column < width; column += kLanes) {
      _mm512_store_ps(
          panel + k * kPanelWidth + column,
          _mm512_maskz_loadu_ps(first_lanes(width - column), b.data + k * b.stride + column));
    }
  }
}

// A tile that lacks rows computes its last one again in their place.
template <int kVectors>
[[gnu::target("avx512f")]] void multiply_tile(const Factor<float>& a, const float* panel,
                                              const ProductSize& size, bool adds, float* result,
                                              std::int64_t result_stride) {
  const float* rows[kTileRows];
  __m512 sums[kTileRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
    rows[r] = a.at(std::min<std::int64_t>(r, size.rows - 1), 0);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = _mm512_setzero_ps();
      __builtin_prefetch(
          result + std::min<std::int64_t>(r, size.rows - 1) * result_stride + v * kLanes, 1);
    }
  }
  const std::int64_t step = a.is_transposed ? a.stride : 1;
  for (std::int64_t at = 0, end = size.depth * step; at != end; at += step, panel += kPanelWidth) {
#pragma GCC unroll 6
    for (int r = 0; r < kTileRows; ++r) {
      const __m512 element = _mm512_set1_ps(rows[r][at]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = _mm512_fmadd_ps(element, _mm512_load_ps(panel + v * kLanes), sums[r][v]);
      }
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      if (r >= size.rows) continue;
      float* to = result + r * result_stride + v * kLanes;
      const __mmask16 lanes = first_lanes(size.columns - v * kLanes);
      _mm512_mask_storeu_ps(to, lanes,
                            adds ? sums[r][v] + _mm512_maskz_loadu_ps(lanes, to) : sums[r][v]);
    }
  }
}

// Asks for some of the cache lines that the panel at `b` will be filled from. It may pass the edge.
void prefetch_panel(const Factor<float>& b, std::int64_t first_line, std::int64_t end_line) {
  const std::int64_t lines_per_run = b.is_transposed ? kPanelDepth / kLanes : kTileVectors;
  for (std::int64_t line = first_line; line < std::min(end_line, kPanelDepth * kTileVectors);
       ++line) {
    __builtin_prefetch(b.data + line / lines_per_run * b.stride + line % lines_per_run * kLanes, 0,
                       2);
  }
}

void multiply_panel(const Factor<float>& a, const Factor<float>& b, const Factor<float>& next_b,
                    const ProductSize& size, bool adds, float* result, std::int64_t result_stride) {
  constexpr std::array kTiles = {multiply_tile<1>, multiply_tile<2>, multiply_tile<3>,
                                 multiply_tile<4>};
  constexpr std::int64_t kLinesPerRow = 4;
  alignas(64) std::array<float, kPanelDepth * kPanelWidth> panel;
  fill_panel(b, size.depth, size.columns, panel.data());
  for (std::int64_t row = 0; row < size.rows; row += kTileRows) {
    if (next_b.data != nullptr)
      prefetch_panel(next_b, row * kLinesPerRow, (row + kTileRows) * kLinesPerRow);
    kTiles[(size.columns - 1) / kLanes](a.from(row, 0), panel.data(),
                                        {size.rows - row, size.columns, size.depth}, adds,
                                        result + row * result_stride, result_stride);
  }
}

}  // namespace

bool multiply_wide(const Factor<float>& a, const Factor<float>& b, const ProductSize& size,
                   bool adds, float* result, std::int64_t result_stride) {
  if (size.depth == 0 || !__builtin_cpu_supports("avx512f")) return false;
  const auto panel_after = [&](std::int64_t k, std::int64_t column) {
    if (column + kPanelWidth < size.columns) return b.from(k, column + kPanelWidth);
    return k + kPanelDepth < size.depth ? b.from(k + kPanelDepth, 0) : Factor<float>{};
  };
  for (std::int64_t row = 0; row < size.rows; row += kBlockRows) {
    for (std::int64_t k = 0; k < size.depth; k += kPanelDepth) {
      for (std::int64_t column = 0; column < size.columns; column += kPanelWidth) {
        const ProductSize part{std::min(kBlockRows, size.rows - row),
                               std::min(kPanelWidth, size.columns - column),
                               std::min(kPanelDepth, size.depth - k)};
        multiply_panel(a.from(row, k), b.from(k, column), panel_after(k, column), part,
                       adds || k > 0, result + row * result_stride + column, result_stride);
      }
    }
  }
  return true;
}

#else

bool multiply_wide(const Factor<float>& /*a*/, const Factor<float>& /*b*/,
                   const ProductSize& /*size*/, bool /*adds*/, float* /*result*/,
                   std::int64_t /*result_stride*/) {
  return false;
}

#endif

}  // namespace stitch::blas
