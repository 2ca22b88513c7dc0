#include "support/lapack/weighted_dots.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

// The blocking is that of Goto and van de Geijn (2008), but vectors run along the columns, so that
// the right ones need no packing. A strip of weighted left columns streams from the second-level
// cache past a few right ones in the first, and a tile of their products stays in registers.

namespace stitch::blas {
namespace {

constexpr std::int64_t kDotRows = 3;
constexpr std::int64_t kMaxDotDepth = 512;
// How much of the right columns the first-level cache holds meanwhile.
constexpr std::int64_t kHeldDoubles = 2048;

struct AnyCpu {
  using Vector [[gnu::vector_size(16), gnu::may_alias]] = double;
  static constexpr std::int64_t kColumns = 4;
  static void keep_in_register(Vector& /*value*/) {}
  static void multiply_add(const Vector& a, const Vector& b, Vector& sum) { sum += a * b; }
};

#ifdef __x86_64__
struct Avx2 {
  using Vector = __m256d;
  static constexpr std::int64_t kColumns = 4;
  [[gnu::target("avx2,fma")]] static void keep_in_register(Vector& value) { asm("" : "+v"(value)); }
  [[gnu::target("avx2,fma")]] static void multiply_add(const Vector& a, const Vector& b,
                                                       Vector& sum) {
    sum = _mm256_fmadd_pd(a, b, sum);
  }
};

struct Avx512 {
  using Vector = __m512d;
  static constexpr std::int64_t kColumns = 8;
  [[gnu::target("avx512f")]] static void keep_in_register(Vector& value) { asm("" : "+v"(value)); }
  [[gnu::target("avx512f")]] static void multiply_add(const Vector& a, const Vector& b,
                                                      Vector& sum) {
    sum = _mm512_fmadd_pd(a, b, sum);
  }
};
#endif

struct alignas(64) WeightedStrip {
  std::array<double, WeightedDots::kStrip * kMaxDotDepth> values;
};

template <class Cpu>
class StripProduct {
 public:
  StripProduct(const WeightedDots& dots, std::int64_t strip, WeightedStrip& memory)
      : dots_(dots),
        first_(strip * WeightedDots::kStrip),
        end_(std::min(first_ + WeightedDots::kStrip, std::ssize(dots.left))),
        weighted_(reinterpret_cast<Vector*>(memory.values.data())) {}

  void run() {
    const std::int64_t width = dots_.is_triangular ? end_ : std::ssize(dots_.right);
    for (start_ = 0; start_ < dots_.length; start_ += kDepth) {
      steps_ = std::min(kDepth, dots_.length - start_) / kWidth;
      for (std::int64_t i = first_; i < end_; i += kDotRows) weigh(i);
      for (std::int64_t j = 0; j < width; j += kColumns) {
        for (std::int64_t i = first_; i < end_; i += kDotRows) {
          const std::int64_t columns =
              std::min(width, dots_.is_triangular ? i + kDotRows : width) - j;
          if (columns > 0)
            end_ - i == 1 ? add_fitting_tile<1>(i, j, columns)
                          : add_fitting_tile<kDotRows>(i, j, columns);
        }
      }
    }
  }

 private:
  using Vector = typename Cpu::Vector;
  static constexpr std::int64_t kWidth = sizeof(Vector) / sizeof(double);
  static constexpr std::int64_t kColumns = Cpu::kColumns;
  static constexpr std::int64_t kDepth = std::min(kMaxDotDepth, kHeldDoubles / kColumns);

  [[nodiscard]] const Vector* column(std::int64_t distance) const {
    return reinterpret_cast<const Vector*>(dots_.panel + distance + start_);
  }
  // A tile that lacks columns takes the last one again in their place.
  [[nodiscard]] const Vector* column(std::span<const std::int64_t> side, std::int64_t i) const {
    return column(side[std::min(i, std::ssize(side) - 1)]);
  }

  // The columns of one tile are interleaved.
  void weigh(std::int64_t i) {
    const Vector* weights = column(dots_.weights);
    const Vector* left[kDotRows];
#pragma GCC unroll 3
    for (int r = 0; r < kDotRows; ++r) left[r] = column(dots_.left, i + r);
    Vector* to = weighted_ + (i - first_) * steps_;
    for (std::int64_t step = 0, steps = steps_; step < steps; ++step) {
#pragma GCC unroll 3
      for (const auto* row : left) *to++ = row[step] * weights[step];
    }
  }

  // The sums of neighbouring lanes: first those of `a`, and then those of `b`.
  template <std::size_t... kLane>
  static void fold(const Vector& a, const Vector& b, Vector& sums, std::index_sequence<kLane...>) {
    sums = __builtin_shufflevector(a, b, (2 * kLane)...) +
           __builtin_shufflevector(a, b, (2 * kLane + 1)...);
  }

  // With a dozen columns, whole tiles on the diagonal and the edges would be half of the work.
  template <int kRows>
  void add_fitting_tile(std::int64_t i, std::int64_t j, std::int64_t columns) {
    columns <= kColumns / 2 ? add_tile<kRows, kColumns / 2>(i, j) : add_tile<kRows, kColumns>(i, j);
  }

  template <int kRows, int kUsedColumns>
  void add_tile(std::int64_t i, std::int64_t j) {
    const std::int64_t rows = std::min<std::int64_t>(kRows, end_ - i);
    const std::int64_t columns = std::min<std::int64_t>(kUsedColumns, std::ssize(dots_.right) - j);
    double* corner = dots_.totals + i * dots_.left_stride + j * dots_.right_stride;
    for (int r = 0; r < rows; ++r) __builtin_prefetch(corner + r * dots_.left_stride, 1);

    const Vector* right[kColumns];
    Vector sums[kRows][kColumns];
#pragma GCC unroll 8
    for (int c = 0; c < kColumns; ++c) {
      right[c] = column(dots_.right, j + c);
#pragma GCC unroll 3
      for (auto& row : sums) row[c] = Vector{};
    }
    const Vector* left = weighted_ + (i - first_) * steps_;
    for (std::int64_t step = 0; step < steps_; ++step, left += kDotRows) {
#pragma GCC unroll 8
      for (int c = 0; c < kUsedColumns; ++c) {
        // GCC would load it again for each row.
        Vector factor = right[c][step];
        Cpu::keep_in_register(factor);
#pragma GCC unroll 3
        for (int r = 0; r < kRows; ++r) Cpu::multiply_add(left[r], factor, sums[r][c]);
      }
    }

    Vector products[kRows][kColumns / kWidth];
#pragma GCC unroll 3
    for (int r = 0; r < kRows; ++r) {
      // A tree, in which each fold takes the next two vectors and appends one.
      Vector tree[2 * kColumns];
#pragma GCC unroll 8
      for (int c = 0; c < kColumns; ++c) tree[c] = sums[r][c];
      constexpr std::int64_t kFolds = kColumns - kColumns / kWidth;
#pragma GCC unroll 8
      for (std::int64_t k = 0; k < kFolds; ++k)
        fold(tree[2 * k], tree[2 * k + 1], tree[kColumns + k], std::make_index_sequence<kWidth>());
#pragma GCC unroll 2
      for (int k = 0; k < kColumns / kWidth; ++k) products[r][k] = tree[2 * kFolds + k];
    }
    for (int r = 0; r < rows; ++r) {
      for (int c = 0; c < columns; ++c) {
        corner[r * dots_.left_stride + c * dots_.right_stride] +=
            products[r][c / kWidth][c % kWidth];
      }
    }
  }

  const WeightedDots& dots_;
  std::int64_t first_;
  std::int64_t end_;
  Vector* weighted_;
  std::int64_t start_ = 0;
  std::int64_t steps_ = 0;
};

#ifdef __x86_64__
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(StripProduct<Avx2> product) {
  product.run();
}
[[gnu::target("avx512f"), gnu::flatten]] void run_with_avx512(StripProduct<Avx512> product) {
  product.run();
}
#endif

}  // namespace

void add_weighted_dots(const WeightedDots& dots, std::int64_t strip) {
  thread_local std::vector<WeightedStrip> memory(1);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return run_with_avx512({dots, strip, memory[0]});
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return run_with_avx2({dots, strip, memory[0]});
#endif
  StripProduct<AnyCpu>(dots, strip, memory[0]).run();
}

}  // namespace stitch::blas
