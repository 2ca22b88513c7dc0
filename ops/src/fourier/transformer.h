#pragma once

// Transforms on a `Number`, which is a double or FourierLanes. Each lane does the same arithmetic,
// so the bits of a sequence depend neither on its neighbours nor on the number of lanes.
//
// A source may define STITCH_FOURIER_TARGET as a pragma that names an instruction set. It applies
// to KissFFT and the templates below, but not to the standard library, whose code all sources
// share. Such a source must be the only one to use its Number.

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "ops/src/fourier/lanes.h"
#include "ops/src/fourier/plan.h"

#if defined(STITCH_FOURIER_TARGET) && defined(__x86_64__) && !defined(__clang__)
#define STITCH_FOURIER_HAS_TARGET
#pragma GCC push_options
STITCH_FOURIER_TARGET
#endif

#include <kissfft/kissfft.hh>

namespace stitch::detail {

template <class Number>
inline constexpr int kLanesOf = 1;
template <int kCount>
inline constexpr int kLanesOf<FourierLanes<kCount>> = kCount;

/// A forward transform of a length with small factors. KissFFT strides through all of its input,
/// which is slow once that outgrows the cache. So a long input is taken as a matrix: its columns
/// are transformed, multiplied by twiddles and laid down as rows, and then the new columns are.
template <class Number>
class SmoothTransform {
 public:
  using Z = std::complex<Number>;

  explicit SmoothTransform(std::int64_t length)
      : width_(length > kLongestWhole ? factor_up_to_root(length) : 1),
        height_(length / width_),
        down_(height_, false),
        across_(width_, false) {
    if (width_ == 1) return;
    columns_.resize(2 * kBlock * (height_ + 1));
    twiddles_.resize(length);
    for (std::int64_t i = 0; i < length; ++i)
      twiddles_[i] = unit_root(i / height_ * (i % height_), length);
  }

  void transform(const Z* from, Z* to) {
    if (width_ == 1) return down_.transform(from, to);
    if constexpr (kLanesOf<Number> > 1) return transform_strided(from, to);
    // The pitch is no power of two, so that the columns do not evict each other.
    const std::int64_t pitch = height_ + 1;
    Z* taken = columns_.data();
    Z* given = taken + kBlock * pitch;
    for (std::int64_t first = 0; first < width_; first += kBlock) {
      const std::int64_t count = std::min(kBlock, width_ - first);
      for (std::int64_t j = 0; j < height_; ++j) {
        for (std::int64_t i = 0; i < count; ++i)
          taken[i * pitch + j] = from[j * width_ + first + i];
      }
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t start = (first + i) * height_;
        down_.transform(taken + i * pitch, given);
        for (std::int64_t k = 0; k < height_; ++k)
          to[start + k] = given[k] * Z(twiddles_[start + k]);
      }
    }
    for (std::int64_t first = 0; first < height_; first += kBlock) {
      const std::int64_t count = std::min(kBlock, height_ - first);
      for (std::int64_t j = 0; j < width_; ++j) {
        for (std::int64_t i = 0; i < count; ++i) taken[i * pitch + j] = to[j * height_ + first + i];
      }
      for (std::int64_t i = 0; i < count; ++i)
        across_.transform(taken + i * pitch, given + i * pitch);
      for (std::int64_t k = 0; k < width_; ++k) {
        for (std::int64_t i = 0; i < count; ++i) to[k * height_ + first + i] = given[i * pitch + k];
      }
    }
  }

 private:
  // Columns go together so that memory is read in whole cache lines.
  static constexpr std::int64_t kBlock = kLanesOf<Number> == 1 ? 16 : 1;
  static constexpr std::int64_t kLongestWhole = kLanesOf<Number> == 1 ? 1 << 16 : 1 << 11;

  // Lanes fill cache lines by themselves, so their columns are read where they lie.
  void transform_strided(const Z* from, Z* to) {
    for (std::int64_t i = 0; i < width_; ++i) {
      down_.transform(from + i, to + i * height_, 0, 1, width_);
      for (std::int64_t k = i * height_; k < (i + 1) * height_; ++k)
        to[k] = to[k] * Z(twiddles_[k]);
    }
    for (std::int64_t i = 0; i < height_; ++i) {
      across_.transform(to + i, columns_.data(), 0, 1, height_);
      for (std::int64_t k = 0; k < width_; ++k) to[k * height_ + i] = columns_[k];
    }
  }

  std::int64_t width_, height_;
  kissfft<Number> down_, across_;
  std::vector<Z> columns_;
  std::vector<Phasor> twiddles_;
};

/// The same steps on one sequence, with neighbouring columns in the lanes.
template <class Number>
class MatrixTransformOn final : public MatrixTransform {
 public:
  explicit MatrixTransformOn(std::int64_t length)
      : width_(kFourierGroup * factor_up_to_root(length / kFourierTile)),
        height_(length / width_),
        down_(height_),
        across_(width_),
        taken_(height_),
        given_(height_),
        rows_(length / kLanes),
        twiddles_(length / kLanes) {
    for (std::int64_t i = 0; i < std::ssize(twiddles_); ++i) {
      std::array<Phasor, kLanes> roots;
      for (int lane = 0; lane < kLanes; ++lane)
        roots[lane] = unit_root((i / height_ * kLanes + lane) * (i % height_), length);
      twiddles_[i] = Z::load(roots.data());
    }
  }

  void transform(const Phasor* from, Phasor* to) override {
    for (std::int64_t first = 0; first < width_; first += kLanes) {
      for (std::int64_t j = 0; j < height_; ++j) taken_[j] = Z::load(from + j * width_ + first);
      down_.transform(taken_.data(), given_.data());
      const Z* twiddles = &twiddles_[first / kLanes * height_];
      for (std::int64_t k = 0; k < height_; k += kLanes) {
        std::array<Number, kLanes> real;
        std::array<Number, kLanes> imag;
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) {
          const Z z = given_[k + i] * twiddles[k + i];
          real[i] = z.real();
          imag[i] = z.imag();
        }
        Number::transpose(real);
        Number::transpose(imag);
        Z* tile = &rows_[k / kLanes * width_ + first];
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) tile[i] = Z(real[i], imag[i]);
      }
    }
    for (std::int64_t first = 0; first < height_; first += kLanes) {
      across_.transform(&rows_[first / kLanes * width_], given_.data());
      for (std::int64_t k = 0; k < width_; ++k) given_[k].store(to + k * height_ + first);
    }
  }

 private:
  using Z = std::complex<Number>;
  static constexpr int kLanes = kLanesOf<Number>;

  std::int64_t width_, height_;  // The width is not the larger.
  SmoothTransform<Number> down_, across_;
  std::vector<Z> taken_, given_, rows_, twiddles_;
};

/// A forward transform of any length. One with a large prime factor becomes a convolution of a
/// quick length by Bluestein's identity, 2 j k = j^2 + k^2 - (k - j)^2.
template <class Number>
class ComplexTransform {
 public:
  using Z = std::complex<Number>;

  explicit ComplexTransform(std::int64_t length)
      : padded_(working_length(length)), first_(padded_ + 1), second_(padded_ + 1) {
    if (kLanesOf<Number> == 1 && MatrixTransform::suits(padded_)) {
      as_matrix_ = widest_fourier_kernels().as_matrix(padded_);
    } else {
      smooth_.emplace(padded_);
    }
    if (padded_ == length) return;
    chirp_.resize(length);
    // The squares are reduced as integers, which keeps the angles accurate.
    for (std::int64_t j = 0, square = 0; j < length; ++j) {
      chirp_[j] = unit_root(square, 2 * length);
      first_[j] = first_[(padded_ - j) % padded_] =
          Z(conj(chirp_[j]) / static_cast<double>(padded_));
      square = (square + 2 * j + 1) % (2 * length);
    }
    transform(first_.data(), second_.data());
    filter_.resize(padded_);
    for (std::int64_t k = 0; k < padded_; ++k)
      filter_[k] = Phasor(second_[k].real(), second_[k].imag());
  }

  /// It has room for one more element, as has the result.
  Z* input() { return first_.data(); }

  /// The result lasts until `input` is written again.
  Z* run() {
    if (chirp_.empty()) {
      transform(first_.data(), second_.data());
      return second_.data();
    }
    for (std::size_t j = 0; j < chirp_.size(); ++j) first_[j] = first_[j] * Z(chirp_[j]);
    for (std::size_t j = chirp_.size(); j < filter_.size(); ++j) first_[j] = Z();
    transform(first_.data(), second_.data());
    // Between two conjugations, the forward transform is the inverse.
    for (std::size_t k = 0; k < filter_.size(); ++k) second_[k] = conj(second_[k] * Z(filter_[k]));
    transform(second_.data(), first_.data());
    for (std::size_t k = 0; k < chirp_.size(); ++k) first_[k] = conj(first_[k]) * Z(chirp_[k]);
    return first_.data();
  }

  [[nodiscard]] std::size_t bytes() const {
    return 4 * first_.size() * sizeof(Z) + (chirp_.size() + filter_.size()) * sizeof(Phasor);
  }

 private:
  void transform(const Z* from, Z* to) {
    if constexpr (kLanesOf<Number> == 1) {
      if (as_matrix_ != nullptr) return as_matrix_->transform(from, to);
    }
    if (smooth_) smooth_->transform(from, to);
  }

  std::int64_t padded_;
  std::vector<Z> first_, second_;
  std::optional<SmoothTransform<Number>> smooth_;
  std::unique_ptr<MatrixTransform> as_matrix_;
  std::vector<Phasor> chirp_, filter_;
};

/// Reads and writes as many of a group's sequences as a Number has lanes, from `first` on.
template <class Number, class T>
class LaneAccess {
 public:
  LaneAccess(const Sequences<T>& group, int first) : step_(group.step) {
    for (int lane = 0; lane < kLanes; ++lane) {
      starts_[lane] = group.data + group.starts[first + lane];
      are_adjacent_ = are_adjacent_ && starts_[lane] == starts_[0] + lane;
    }
  }

  /// Puts `count` elements of each sequence, from `offset` on, into every `pitch`th Number.
  void read(std::int64_t offset, std::int64_t count, Number* to, std::int64_t pitch) const {
    const std::array starts = starts_;
    const std::int64_t step = step_;
    std::int64_t j = 0;
    if constexpr (kLanes > 1) {
      if (are_adjacent_) {
        for (; j < count; ++j) {
          prefetch_next_group(starts[0] + offset + j * step);
          to[j * pitch].load(starts[0] + offset + j * step);
        }
      }
      for (; step == 1 && j + kLanes <= count; j += kLanes) {
        std::array<Number, kLanes> tile;
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) tile[i].load(starts[i] + offset + j);
        Number::transpose(tile);
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) to[(j + i) * pitch] = tile[i];
      }
    }
    for (; j < count; ++j) {
      std::array<double, kLanes> lanes;
      for (int i = 0; i < kLanes; ++i) lanes[i] = starts[i][offset + j * step];
      std::memcpy(static_cast<void*>(to + j * pitch), lanes.data(), sizeof lanes);
    }
  }

  void write(std::int64_t offset, std::int64_t count, const Number* from,
             std::int64_t pitch) const {
    const std::array starts = starts_;
    const std::int64_t step = step_;
    std::int64_t j = 0;
    if constexpr (kLanes > 1) {
      if (are_adjacent_) {
        for (; j < count; ++j) {
          prefetch_next_group(starts[0] + offset + j * step);
          from[j * pitch].store(starts[0] + offset + j * step);
        }
      }
      for (; step == 1 && j + kLanes <= count; j += kLanes) {
        std::array<Number, kLanes> tile;
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) tile[i] = from[(j + i) * pitch];
        Number::transpose(tile);
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) tile[i].store(starts[i] + offset + j);
      }
    }
    for (; j < count; ++j) {
      std::array<double, kLanes> lanes;
      std::memcpy(lanes.data(), static_cast<const void*>(from + j * pitch), sizeof lanes);
      for (int i = 0; i < kLanes; ++i) starts[i][offset + j * step] = static_cast<T>(lanes[i]);
    }
  }

 private:
  static constexpr int kLanes = kLanesOf<Number>;

  // Down a column each step may reach a new page, where the processor would not look ahead.
  static void prefetch_next_group(const T* row) {
    __builtin_prefetch(row + 2 * kFourierGroup - 1, 0, 2);
  }

  std::array<T*, kLanes> starts_{};
  std::int64_t step_;
  bool are_adjacent_ = true;
};

/// An even number of real elements are paired up into half as many complex ones. `twiddles_` then
/// separate the transforms of the even and the odd elements, and join them.
template <class Number>
class TransformerOn final : public Transformer {
 public:
  explicit TransformerOn(const FourierPlan::Key& key)
      : length_(key.length),
        twiddles_(key.is_paired ? length_ / 2 : 0),
        core_(key.is_paired ? length_ / 2 : length_) {
    for (std::int64_t k = 0; k < std::ssize(twiddles_); ++k) twiddles_[k] = unit_root(k, length_);
  }

  void run(Transform kind, int count, const Sequences<const double>& from,
           const Sequences<double>& to) override {
    run_group(kind, count, from, to);
  }
  void run(Transform kind, int count, const Sequences<const float>& from,
           const Sequences<float>& to) override {
    run_group(kind, count, from, to);
  }
  [[nodiscard]] std::size_t bytes() const override {
    return twiddles_.size() * sizeof(Phasor) + core_.bytes();
  }

 private:
  using Z = std::complex<Number>;

  // The real and imaginary parts, in turn.
  static Number* parts_of(Z* z) { return reinterpret_cast<Number*>(z); }

  template <class T>
  void run_group(Transform kind, int count, const Sequences<const T>& from,
                 const Sequences<T>& to) {
    const std::int64_t half = length_ / 2;
    const bool is_paired = !twiddles_.empty();
    // Between two swaps of the parts, the forward transform is the inverse.
    const int real = kind == Transform::kInverse ? 1 : 0;
    Z* input = core_.input();
    for (int first = 0; first < count; first += kLanesOf<Number>) {
      const LaneAccess<Number, const T> source(from, first);
      if (kind == Transform::kFromReal) {
        if (!is_paired) std::fill_n(input, length_, Z());
        source.read(0, length_, parts_of(input), is_paired ? 1 : 2);
      } else {
        const std::int64_t taken = kind == Transform::kToReal ? half + 1 : length_;
        source.read(0, taken, parts_of(input) + real, 2);
        source.read(from.to_imaginary, taken, parts_of(input) + 1 - real, 2);
      }
      if (kind == Transform::kToReal) prepare_real_result(input);
      Z* output = core_.run();
      if (kind == Transform::kFromReal) finish_real_operand(output);

      const LaneAccess<Number, T> target(to, first);
      if (kind == Transform::kToReal) {
        target.write(0, length_, parts_of(output), is_paired ? 1 : 2);
      } else {
        const std::int64_t given = kind == Transform::kFromReal ? half + 1 : length_;
        target.write(0, given, parts_of(output) + real, 2);
        target.write(to.to_imaginary, given, parts_of(output) + 1 - real, 2);
      }
    }
  }

  // Turns elements k and half - k of the pairs' transform into those of the whole, for 0 < k <
  // half. The same step leads back, between conjugations.
  template <bool kIsBack>
  void join_halves(Z* z) const {
    const std::int64_t half = length_ / 2;
    for (std::int64_t k = 1; 2 * k <= half; ++k) {
      const Z own = kIsBack ? conj(z[k]) : z[k];
      const Z mirror = kIsBack ? z[half - k] : conj(z[half - k]);
      const Z odd = Z(twiddles_[k]) * (own - mirror);
      const Z turned(odd.imag(), -odd.real());
      const Z low = (own + mirror + turned) * Number(0.5);
      const Z high = (own + mirror - turned) * Number(0.5);
      // Conjugated and in reverse order, an input gives the conjugate of its transform.
      z[k] = kIsBack ? high : low;
      z[half - k] = conj(kIsBack ? low : high);
    }
  }

  void finish_real_operand(Z* z) const {
    if (twiddles_.empty()) {
      z[0] = Z(z[0].real());
      return;
    }
    z[length_ / 2] = Z(z[0].real() - z[0].imag());
    z[0] = Z(z[0].real() + z[0].imag());
    join_halves<false>(z);
  }

  // Element j of the result is the real part of the sum of conj(z[k]) exp(-2 pi i j k / n).
  void prepare_real_result(Z* z) const {
    const std::int64_t half = length_ / 2;
    if (twiddles_.empty()) {
      z[0] = Z(z[0].real());
      for (std::int64_t k = 1; k < length_; ++k) z[k] = k <= half ? conj(z[k]) : Z();
      return;
    }
    z[0] = Z(z[0].real() + z[half].real(), z[0].real() - z[half].real());
    join_halves<true>(z);
  }

  std::int64_t length_;
  std::vector<Phasor> twiddles_;
  ComplexTransform<Number> core_;
};

template <class Number>
std::unique_ptr<Transformer> make_in_lanes(const FourierPlan::Key& key) {
  return std::make_unique<TransformerOn<Number>>(key);
}
template <class Number>
std::unique_ptr<MatrixTransform> make_as_matrix(std::int64_t length) {
  return std::make_unique<MatrixTransformOn<Number>>(length);
}
template <class Number>
FourierKernels fourier_kernels_on() {
  return {make_in_lanes<Number>, make_as_matrix<Number>};
}

}  // namespace stitch::detail

#ifdef STITCH_FOURIER_HAS_TARGET
#pragma GCC pop_options
#endif
