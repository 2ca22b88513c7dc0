#include "support/lapack/vector_product.h"

#include <array>
#include <bit>

#include "support/lapack/wide_vectors.h"

namespace stitch::blas {

#ifdef __x86_64__

namespace {

constexpr std::int64_t kMaxRowVectors = 8;

// Rows that are read side by side hide the sequence from the CPU's own prefetcher.
template <class T>
void prefetch_ahead(const T* place) {
  constexpr std::int64_t kLinesAhead = 64;
  __builtin_prefetch(place + kLinesAhead * kLanes<T>);
}

template <class T>
[[gnu::target("avx512f"), gnu::always_inline]] inline void store_update(
    T* result, typename Wide<T>::Vector product, std::int64_t count, Update how) {
  using W = Wide<T>;
  if (how != Update::kSet) {
    product = W::plus_product(W::load(result, W::first(count)),
                              W::all(how == Update::kAdd ? 1 : -1), product);
  }
  W::store(result, product, W::first(count));
}

// The dot products of as many rows as a vector has lanes are summed together.
template <class T>
[[gnu::target("avx512f")]] void dot_rows(const Factor<T> a, const T* vector, std::int64_t rows,
                                         std::int64_t depth, Update how, T* result) {
  using W = Wide<T>;
  constexpr int kCount = kLanes<T>;
  constexpr int kRounds = std::countr_zero(unsigned{kCount});
  for (std::int64_t next = 0; next < rows; next += kCount) {
    // The last group overlaps the one before, and keeps only its new rows.
    const std::int64_t first = std::min(next, rows - kCount);
    typename W::Vector sums[kCount];
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) sums[i] = W::all(0);
    for (std::int64_t k = 0; k < depth; k += kCount) {
      const auto lanes = W::first(depth - k);
      const auto factor = W::load(vector + k, lanes);
      const T* place = a.data + first * a.stride + k;
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i, place += a.stride) {
        prefetch_ahead(place);
        sums[i] = W::plus_product(sums[i], W::load(place, lanes), factor);
      }
    }
#pragma GCC unroll 4
    for (int round = 1; round <= kRounds; ++round) {
      const int half = kCount >> round;
#pragma GCC unroll 8
      for (int i = 0; i < kCount / 2; ++i) {
        if (i >= half) break;
        sums[i] =
            W::interleaved(sums[i], sums[i + half], 0) + W::interleaved(sums[i], sums[i + half], 1);
      }
    }
    if (first < next) {
      alignas(64) std::array<T, kCount> all;
      W::store(all.data(), sums[0]);
      sums[0] = W::load(all.data() + (next - first), W::first(rows - next));
    }
    store_update(result + next, sums[0], rows - next, how);
  }
}

// A weighted sum of the stored rows. Several sums take turns, to hide the latency of each.
template <int kVectors, class T>
[[gnu::target("avx512f")]] void combine_rows(const Factor<T> a, const T* vector, std::int64_t rows,
                                             std::int64_t depth, Update how, T* result) {
  using W = Wide<T>;
  constexpr int kTurns = kVectors <= 4 ? 4 : 2;
  const auto last = W::first(rows - (kVectors - 1) * kLanes<T>);
  const auto whole = W::first(kLanes<T>);
  typename W::Vector sums[kTurns][kVectors] = {};
  const T* row = a.data;
  for (std::int64_t k = 0; k < depth; k += kTurns) {
#pragma GCC unroll 4
    for (int turn = 0; turn < kTurns; ++turn, row += a.stride) {
      if (k + turn >= depth) break;
      const auto weight = W::all(vector[k + turn]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        if (kVectors > 2) prefetch_ahead(row + v * kLanes<T>);
        sums[turn][v] = W::plus_product(
            sums[turn][v], weight, W::load(row + v * kLanes<T>, v == kVectors - 1 ? last : whole));
      }
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < kVectors; ++v) {
#pragma GCC unroll 4
    for (int turn = 1; turn < kTurns; ++turn) sums[0][v] += sums[turn][v];
    store_update(result + v * kLanes<T>, sums[0][v], rows - v * kLanes<T>, how);
  }
}

}  // namespace

template <class T>
bool multiply_vector_wide(const Factor<T>& a, const T* vector, std::int64_t rows,
                          std::int64_t depth, Update how, T* result) {
  if ((a.is_transposed ? rows : depth) > kMaxRowVectors * kLanes<T> || !has_wide_vectors())
    return false;
  if (a.is_transposed) {
    static constexpr std::array kByWidth = {
        combine_rows<1, T>, combine_rows<2, T>, combine_rows<3, T>, combine_rows<4, T>,
        combine_rows<5, T>, combine_rows<6, T>, combine_rows<7, T>, combine_rows<8, T>};
    if (rows == 1) return false;
    kByWidth[(rows - 1) / kLanes<T>](a, vector, rows, depth, how, result);
    return true;
  }
  if (rows < kLanes<T>) return false;
  dot_rows(a, vector, rows, depth, how, result);
  return true;
}

#else

template <class T>
bool multiply_vector_wide(const Factor<T>& /*a*/, const T* /*vector*/, std::int64_t /*rows*/,
                          std::int64_t /*depth*/, Update /*how*/, T* /*result*/) {
  return false;
}

#endif

template bool multiply_vector_wide(const Factor<double>&, const double*, std::int64_t, std::int64_t,
                                   Update, double*);
template bool multiply_vector_wide(const Factor<float>&, const float*, std::int64_t, std::int64_t,
                                   Update, float*);

}  // namespace stitch::blas
