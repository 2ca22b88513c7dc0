#include "ops/src/fourier/plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <kissfft/kissfft.hh>
#include <mutex>
#include <numbers>
#include <vector>

namespace stitch::detail {
namespace {

using Phasor = std::complex<double>;

// exp(-2 pi i numerator / denominator).
Phasor unit_root(std::int64_t numerator, std::int64_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator) /
                             static_cast<double>(denominator));
}

// KissFFT takes time in proportion to each prime factor above 5.
bool has_small_factors(std::int64_t length) {
  constexpr std::int64_t kMostSlowFactors = 24;
  std::int64_t total = 0;
  for (std::int64_t factor = 2; factor <= kMostSlowFactors; ++factor) {
    for (; length % factor == 0; length /= factor) total += factor > 5 ? factor : 0;
  }
  return length == 1 && total <= kMostSlowFactors;
}

// The smallest product of twos, threes and fives that is at least `length`.
std::int64_t next_quick_length(std::int64_t length) {
  std::int64_t best = 2 * length;
  for (std::int64_t fives = 1; fives < best; fives *= 5) {
    for (std::int64_t odd = fives; odd < best; odd *= 3) {
      std::int64_t product = odd;
      while (product < length) product *= 2;
      best = std::min(best, product);
    }
  }
  return best;
}

// A forward transform of a length with small factors. KissFFT strides through all of its input,
// which is slow once that outgrows the cache. So a long input is taken as a matrix: its columns are
// transformed, multiplied by twiddles and laid down as rows, and then the new columns are.
class SmoothTransform {
 public:
  explicit SmoothTransform(std::int64_t length)
      : width_(width_for(length)),
        height_(length / width_),
        down_(height_, false),
        across_(width_, false) {
    if (width_ == 1) return;
    columns_.resize(2 * kBlock * (height_ + 1));
    twiddles_.resize(length);
    for (std::int64_t i = 0; i < length; ++i)
      twiddles_[i] = unit_root(i / height_ * (i % height_), length);
  }

  void transform(const Phasor* from, Phasor* to) {
    if (width_ == 1) return down_.transform(from, to);
    // The pitch is no power of two, so that the columns do not evict each other.
    const std::int64_t pitch = height_ + 1;
    Phasor* taken = columns_.data();
    Phasor* given = taken + kBlock * pitch;
    for (std::int64_t first = 0; first < width_; first += kBlock) {
      const std::int64_t count = std::min(kBlock, width_ - first);
      for (std::int64_t j = 0; j < height_; ++j) {
        for (std::int64_t i = 0; i < count; ++i)
          taken[i * pitch + j] = from[j * width_ + first + i];
      }
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t start = (first + i) * height_;
        down_.transform(taken + i * pitch, given);
        for (std::int64_t k = 0; k < height_; ++k) to[start + k] = given[k] * twiddles_[start + k];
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
  static constexpr std::int64_t kBlock = 16;
  static constexpr std::int64_t kLongestWhole = 1 << 16;

  // The largest factor up to the square root, or 1 to leave it whole.
  static std::int64_t width_for(std::int64_t length) {
    auto width = static_cast<std::int64_t>(length > kLongestWhole ? std::sqrt(length) : 1);
    while (length % width != 0) --width;
    return width;
  }

  std::int64_t width_, height_;
  kissfft<double> down_, across_;
  std::vector<Phasor> columns_, twiddles_;
};

// A forward transform of any length. One with a large prime factor becomes a convolution of a quick
// length by Bluestein's identity, 2 j k = j^2 + k^2 - (k - j)^2.
class ComplexTransform {
 public:
  explicit ComplexTransform(std::int64_t length)
      : first_(has_small_factors(length) ? length : next_quick_length(2 * length - 1)),
        second_(first_.size()),
        smooth_(std::ssize(first_)) {
    const std::int64_t padded = std::ssize(first_);
    if (padded == length) return;
    chirp_.resize(length);
    // The squares are reduced as integers, which keeps the angles accurate.
    for (std::int64_t j = 0, square = 0; j < length; ++j) {
      chirp_[j] = unit_root(square, 2 * length);
      first_[j] = first_[(padded - j) % padded] =
          std::conj(chirp_[j]) / static_cast<double>(padded);
      square = (square + 2 * j + 1) % (2 * length);
    }
    filter_.resize(padded);
    smooth_.transform(first_.data(), filter_.data());
  }

  Phasor* input() { return first_.data(); }

  // The result lasts until `input` is written again.
  const Phasor* run() {
    if (chirp_.empty()) {
      smooth_.transform(first_.data(), second_.data());
      return second_.data();
    }
    for (std::size_t j = 0; j < chirp_.size(); ++j) first_[j] *= chirp_[j];
    std::fill(first_.begin() + std::ssize(chirp_), first_.end(), Phasor());
    smooth_.transform(first_.data(), second_.data());
    // Between two conjugations, the forward transform is the inverse.
    for (std::size_t k = 0; k < filter_.size(); ++k)
      second_[k] = std::conj(second_[k] * filter_[k]);
    smooth_.transform(second_.data(), first_.data());
    for (std::size_t k = 0; k < chirp_.size(); ++k) first_[k] = std::conj(first_[k]) * chirp_[k];
    return first_.data();
  }

  [[nodiscard]] std::size_t element_count() const {
    return 3 * first_.size() + chirp_.size() + filter_.size();
  }

 private:
  std::vector<Phasor> first_, second_;
  SmoothTransform smooth_;
  std::vector<Phasor> chirp_, filter_;
};

}  // namespace

// An even number of real elements are paired up into half as many complex ones. `twiddles` then
// separate the transforms of the even and the odd elements, and join them.
struct FourierPlan::State {
  State(std::int64_t count, bool is_in_pairs)
      : length(count),
        twiddles(is_in_pairs ? count / 2 : 0),
        core(is_in_pairs ? count / 2 : count) {
    for (std::int64_t k = 0; k < std::ssize(twiddles); ++k) twiddles[k] = unit_root(k, length);
  }

  [[nodiscard]] bool is_paired() const { return !twiddles.empty(); }
  [[nodiscard]] std::size_t bytes() const {
    return (twiddles.size() + core.element_count()) * sizeof(Phasor);
  }

  std::int64_t length;
  std::vector<Phasor> twiddles;
  ComplexTransform core;
};

namespace {

// Nobody waits for the lock, as a thread that held it may have been left behind by a fork.
class IdlePlans {
 public:
  using Plan = std::unique_ptr<FourierPlan::State>;

  // It is never destroyed, since other threads may still be at work when the process exits.
  static IdlePlans& shared() {
    static auto* plans = new IdlePlans;
    return *plans;
  }

  Plan take(std::int64_t length, bool is_paired) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      const auto found = std::ranges::find_if(plans_, [&](const Plan& plan) {
        return plan != nullptr && plan->length == length && plan->is_paired() == is_paired;
      });
      if (found != plans_.end()) {
        Plan plan = std::move(*found);
        std::rotate(found, found + 1, plans_.end());
        return plan;
      }
    }
    return std::make_unique<FourierPlan::State>(length, is_paired);
  }

  void give_back(Plan plan) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || plan->bytes() > kMostBytes) return;
    std::shift_right(plans_.begin(), plans_.end(), 1);
    plans_[0] = std::move(plan);
    std::size_t bytes = 0;
    for (Plan& kept : plans_) {
      if (kept != nullptr) bytes += kept->bytes();
      if (bytes > kMostBytes) kept.reset();
    }
  }

 private:
  static constexpr std::size_t kMostBytes = std::size_t{128} << 20U;

  std::mutex mutex_;
  std::array<Plan, 64> plans_;  // The latest first.
};

}  // namespace

FourierPlan::FourierPlan(std::int64_t length, bool is_real)
    : state_(IdlePlans::shared().take(length, is_real && length % 2 == 0)) {}

FourierPlan::~FourierPlan() { IdlePlans::shared().give_back(std::move(state_)); }

template <class T>
void FourierPlan::transform(const T* from, T* to, bool is_inverse) {
  const std::int64_t length = state_->length;
  // Between two swaps of the parts, the forward transform is the inverse.
  const std::int64_t real = is_inverse ? length : 0;
  const std::int64_t imag = length - real;
  Phasor* input = state_->core.input();
  for (std::int64_t j = 0; j < length; ++j) input[j] = Phasor(from[real + j], from[imag + j]);
  const Phasor* output = state_->core.run();
  for (std::int64_t k = 0; k < length; ++k) {
    to[real + k] = static_cast<T>(output[k].real());
    to[imag + k] = static_cast<T>(output[k].imag());
  }
}

template <class T>
void FourierPlan::transform_real(const T* from, T* to) {
  const std::int64_t half = state_->length / 2;
  const auto write = [&](std::int64_t k, Phasor z) {
    to[k] = static_cast<T>(z.real());
    to[half + 1 + k] = static_cast<T>(z.imag());
  };
  Phasor* input = state_->core.input();
  if (!state_->is_paired()) {
    std::copy_n(from, state_->length, input);
    const Phasor* output = state_->core.run();
    write(0, output[0].real());
    for (std::int64_t k = 1; k <= half; ++k) write(k, output[k]);
    return;
  }
  for (std::int64_t j = 0; j < half; ++j) input[j] = Phasor(from[2 * j], from[2 * j + 1]);
  const Phasor* output = state_->core.run();
  write(0, output[0].real() + output[0].imag());
  write(half, output[0].real() - output[0].imag());
  for (std::int64_t k = 1; k < half; ++k) {
    const Phasor mirror = std::conj(output[half - k]);
    const Phasor odd = state_->twiddles[k] * (output[k] - mirror);
    write(k, 0.5 * (output[k] + mirror + Phasor(odd.imag(), -odd.real())));
  }
}

// Element j is the real part of the sum of conj(z[k]) exp(-2 pi i j k / n).
template <class T>
void FourierPlan::transform_real_transposed(const T* from, T* to) {
  const std::int64_t length = state_->length;
  const std::int64_t half = length / 2;
  const auto read = [&](std::int64_t k) { return Phasor(from[k], from[half + 1 + k]); };
  Phasor* input = state_->core.input();
  if (!state_->is_paired()) {
    input[0] = from[0];
    for (std::int64_t k = 1; k < length; ++k) input[k] = k <= half ? std::conj(read(k)) : Phasor();
    const Phasor* output = state_->core.run();
    for (std::int64_t j = 0; j < length; ++j) to[j] = static_cast<T>(output[j].real());
    return;
  }
  const double first = from[0];
  const double last = from[half];
  input[0] = Phasor(first + last, last - first);
  for (std::int64_t k = 1; k < half; ++k) {
    const Phasor own = std::conj(read(k));
    const Phasor odd = state_->twiddles[k] * (own - read(half - k));
    input[k] = 0.5 * (own + read(half - k) + Phasor(odd.imag(), -odd.real()));
  }
  const Phasor* output = state_->core.run();
  for (std::int64_t j = 0; j < half; ++j) {
    to[2 * j] = static_cast<T>(output[j].real());
    to[2 * j + 1] = static_cast<T>(-output[j].imag());
  }
}

template void FourierPlan::transform(const double*, double*, bool);
template void FourierPlan::transform(const float*, float*, bool);
template void FourierPlan::transform_real(const double*, double*);
template void FourierPlan::transform_real(const float*, float*);
template void FourierPlan::transform_real_transposed(const double*, double*);
template void FourierPlan::transform_real_transposed(const float*, float*);

}  // namespace stitch::detail
