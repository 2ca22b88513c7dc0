#include "ops/src/shapes/piecewise_kernels.h"

#include <stitch/ops/piecewise.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "ops/src/sparse/lanes.h"

namespace stitch::detail {
namespace {

// Points are taken in blocks: first what vectors can do, then what needs a table.
constexpr std::int64_t kBlockOfPoints = 128;

// These loops keep the CPU from running far enough ahead to hide the latency of memory.
void prefetch_after(const void* place) {
  constexpr std::uintptr_t kBytesAhead = 4096;
  __builtin_prefetch(
      std::bit_cast<const void*>(std::bit_cast<std::uintptr_t>(place) + kBytesAhead));
}

template <class T, int kCount>
struct PointLanes {
  using Numbers [[gnu::vector_size(kCount * sizeof(T))]] = T;
  using Indices [[gnu::vector_size(kCount * sizeof(std::int32_t))]] = std::int32_t;
};

/// For each of some numbers: a number and an index that `split` makes of it, in vectors.
template <class T, int kLanes>
struct SplitBlock {
  template <class Split>
  void fill(const T* x, std::int64_t count, const Split& split) {
    if (count < kBlockOfPoints) {
      std::fill(std::copy_n(x, count, numbers.begin()), numbers.end(), T{0});
      x = numbers.data();
    }
    for (std::int64_t i = 0; i < count; i += kLanes) {
      typename PointLanes<T, kLanes>::Numbers some;
      typename PointLanes<T, kLanes>::Indices whole;
      prefetch_after(x + i);
      std::memcpy(&some, x + i, sizeof(some));
      split(some, whole);
      std::memcpy(&numbers[i], &some, sizeof(some));
      std::memcpy(&indices[i], &whole, sizeof(whole));
    }
  }

  std::array<T, kBlockOfPoints> numbers{};
  std::array<std::int32_t, kBlockOfPoints> indices{};
};

/// `add` takes the sums of a cell, a weight, and the distance from the middle.
template <int kLanes, class T, class Add>
bool for_each_in_cell(const T* weights, const T* positions, std::int64_t count, std::int64_t cells,
                      T* table, const Add& add) {
  using Numbers = typename PointLanes<T, kLanes>::Numbers;
  using Indices = typename PointLanes<T, kLanes>::Indices;
  Numbers largest = {};
  const auto split = [&, last = static_cast<T>(cells - 1)](Numbers& position, Indices& entry) {
    const Numbers held = position > 0 ? position : 0;
    largest = held > largest ? held : largest;
    const Indices cell = __builtin_convertvector(held < last ? held : last, Indices);
    position = position - __builtin_convertvector(cell, Numbers) - T{0.5};
    entry = cell * kPiecewiseTerms;
  };
  SplitBlock<T, kLanes> block;
  for (std::int64_t first = 0; first < count; first += kBlockOfPoints) {
    const std::int64_t length = std::min(kBlockOfPoints, count - first);
    block.fill(positions + first, length, split);
    for (std::int64_t i = 0; i < length; i += kLanes) prefetch_after(weights + first + i);
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < length; ++i) {
      // Without a weight, the position may be NaN.
      if (weights[first + i] != 0)
        add(table + block.indices[i], weights[first + i], block.numbers[i]);
    }
  }
  bool has_cells = true;
  for (int lane = 0; lane < kLanes; ++lane) has_cells &= largest[lane] < static_cast<T>(cells);
  return has_cells;
}

template <class T, class Numbers>
void add_lanes_to(T* sums, const Numbers& terms) {
  Numbers sum;
  std::memcpy(&sum, sums, sizeof(sum));
  sum += terms;
  std::memcpy(sums, &sum, sizeof(sum));
}

#ifdef __x86_64__

constexpr std::size_t kMostIntervalsInRegisters = 64;

bool has_avx512() { return __builtin_cpu_supports("avx512f"); }

/// One field of up to 16 intervals for each pair of registers.
template <int kPairs>
class IntervalField {
 public:
  using Interval = Locator<double>::Interval;

  IntervalField(std::span<const Interval> intervals, double Interval::* field) {
    numbers_.fill(HUGE_VAL);
    std::ranges::transform(intervals, numbers_.begin(), field);
  }

  template <int kFirst = 0, int kCount = kPairs>
  [[nodiscard, gnu::target("avx512f"), gnu::always_inline]] __m512d at(__m512i index) const {
    if constexpr (kCount == 1) {
      const double* pair = numbers_.data() + std::ptrdiff_t{16} * kFirst;
      return _mm512_permutex2var_pd(_mm512_load_pd(pair), index, _mm512_load_pd(pair + 8));
    } else {
      const __mmask8 is_upper =
          _mm512_test_epi64_mask(index, _mm512_set1_epi64(std::int64_t{8} * kCount));
      return _mm512_mask_blend_pd(is_upper, at<kFirst, kCount / 2>(index),
                                  at<kFirst + kCount / 2, kCount / 2>(index));
    }
  }

 private:
  alignas(64) std::array<double, std::size_t{16} * kPairs> numbers_{};
};

// Bisects for eight points at once.
template <int kPairs>
[[gnu::target("avx512f")]] void locate_in_registers(
    std::span<const Locator<double>::Interval> intervals, double highest, const double* x,
    double* positions, std::int64_t count) {
  using Interval = Locator<double>::Interval;
  const IntervalField<kPairs> starts(intervals, &Interval::start);
  const IntervalField<kPairs> scales(intervals, &Interval::cells_per_unit);
  const IntervalField<kPairs> firsts(intervals, &Interval::first);
  const IntervalField<kPairs> lasts(intervals, &Interval::last);
  const double lowest = intervals[0].start;
  for (std::int64_t i = 0; i < count; i += 8) {
    const auto lanes = static_cast<__mmask8>((1U << std::min<std::int64_t>(count - i, 8)) - 1);
    prefetch_after(x + i);
    prefetch_after(positions + i);
    __m512d inside = _mm512_maskz_loadu_pd(lanes, x + i);
    inside = inside < lowest ? lowest : inside;
    inside = inside > highest ? highest : inside;
    __m512i index = {};
#pragma GCC unroll 6
    for (std::int64_t step = std::int64_t{8} * kPairs; step > 0; step /= 2)
      index = inside >= starts.at(index + step) ? index + step : index;
    const __m512d position = firsts.at(index) + (inside - starts.at(index)) * scales.at(index);
    const __m512d last = lasts.at(index);
    _mm512_mask_storeu_pd(positions + i, lanes, position > last ? last : position);
  }
}

// A cell is one register.
[[gnu::target("avx512f"), gnu::flatten]] bool add_moments_in_registers(const double* weights,
                                                                       const double* positions,
                                                                       std::int64_t count,
                                                                       std::int64_t cells,
                                                                       double* table) {
  const auto add = [](double* sums, double weight,
                      double distance) __attribute__((target("avx512f"))) {
    const __m512d u = _mm512_set1_pd(distance);
    const __m512d square = u * u;
    __m512d terms = _mm512_set1_pd(weight);
    terms = _mm512_mask_mul_pd(terms, 0xaa, terms, u);
    terms = _mm512_mask_mul_pd(terms, 0xcc, terms, square);
    add_lanes_to(sums, _mm512_mask_mul_pd(terms, 0xf0, terms, square * square));
  };
  return for_each_in_cell<kPiecewiseTerms>(weights, positions, count, cells, table, add);
}

#endif

}  // namespace

template <class T>
Locator<T>::Locator(std::span<const T> knots, std::int64_t cells, std::int64_t count)
    : lowest_(knots.front()), highest_(knots.back()) {
  constexpr std::int64_t kMostBuckets = 2048;
  const std::int64_t bucket_count = std::min(count + 1, kMostBuckets);
  buckets_per_unit_ = static_cast<T>(bucket_count) / (highest_ - lowest_);
  if (!std::isnormal(buckets_per_unit_) || !std::ranges::is_sorted(knots)) return;
  for (std::size_t i = 0; i + 1 < knots.size(); ++i) {
    if (!(lowest_ <= knots[i] && knots[i] < knots[i + 1] && knots[i + 1] <= highest_)) continue;
    const auto first = static_cast<T>(static_cast<std::int64_t>(i) * cells);
    const auto length = static_cast<T>(cells);
    intervals_.push_back({knots[i], knots[i + 1], length / (knots[i + 1] - knots[i]), first,
                          (first + length) * kJustBelowOne<T>});
    const auto last_bucket = static_cast<std::size_t>((knots[i + 1] - lowest_) * buckets_per_unit_);
    buckets_.resize(last_bucket + 1, intervals_.size() - 1);
  }
  if (intervals_.empty()) return;
  buckets_.resize(bucket_count + 2, intervals_.size() - 1);
  intervals_.back().end = std::numeric_limits<T>::infinity();
}

template <class T>
void Locator<T>::locate(const T* x, T* positions, std::int64_t count) const {
  if (intervals_.empty()) {
    std::fill_n(positions, count, std::numeric_limits<T>::quiet_NaN());
    return;
  }
#ifdef __x86_64__
  if constexpr (std::is_same_v<T, double>) {
    if (has_avx512() && intervals_.size() <= kMostIntervalsInRegisters) {
      const auto search = intervals_.size() <= 16   ? locate_in_registers<1>
                          : intervals_.size() <= 32 ? locate_in_registers<2>
                                                    : locate_in_registers<4>;
      return search(intervals_, highest_, x, positions, count);
    }
  }
#endif
  using Lanes = PointLanes<T, 4>;
  const auto split = [lowest = lowest_, highest = highest_, per_unit = buckets_per_unit_](
                         typename Lanes::Numbers& inside, typename Lanes::Indices& bucket) {
    inside = inside < lowest ? lowest : inside;
    inside = inside > highest ? highest : inside;
    bucket = __builtin_convertvector(((inside > lowest ? inside : lowest) - lowest) * per_unit,
                                     typename Lanes::Indices);
  };
  sparse::with_wide_vectors([&, intervals = intervals_.data(), buckets = buckets_.data()] {
    SplitBlock<T, 4> block;
    for (std::int64_t first = 0; first < count; first += kBlockOfPoints) {
      const std::int64_t length = std::min(kBlockOfPoints, count - first);
      block.fill(x + first, length, split);
      for (std::int64_t i = 0; i < length; ++i) {
        const T inside = block.numbers[i];
        const Interval* own = intervals + buckets[block.indices[i]];
        while (inside >= own->end) ++own;
        positions[first + i] =
            std::min(own->first + (inside - own->start) * own->cells_per_unit, own->last);
      }
    }
  });
}

template <class T>
bool add_moments(const T* weights, const T* positions, std::int64_t count, std::int64_t cells,
                 T* table) {
  static_assert(kPiecewiseTerms == 8);
#ifdef __x86_64__
  if constexpr (std::is_same_v<T, double>) {
    if (has_avx512()) return add_moments_in_registers(weights, positions, count, cells, table);
  }
#endif
  const auto add = [](T* sums, T weight, T distance) {
    const typename PointLanes<T, 4>::Numbers ones = {1, 1, 1, 1};
    const auto u = ones * distance;
    const auto square = u * u;
    const auto low = weight * __builtin_shufflevector(ones, u, 0, 5, 2, 7) *
                     __builtin_shufflevector(ones, square, 0, 1, 6, 7);
    add_lanes_to(sums, low);
    add_lanes_to(sums + 4, low * (square * square));
  };
  bool has_cells = false;
  sparse::with_wide_vectors(
      [&] { has_cells = for_each_in_cell<4>(weights, positions, count, cells, table, add); });
  return has_cells;
}

template class Locator<float>;
template class Locator<double>;
template bool add_moments(const float*, const float*, std::int64_t, std::int64_t, float*);
template bool add_moments(const double*, const double*, std::int64_t, std::int64_t, double*);

}  // namespace stitch::detail
