#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <memory>

namespace stitch::detail {

/// The inverse has the positive sign in its exponent. `kFromReal` gives the first length / 2 + 1
/// numbers, and `kToReal` is its transpose. Stored graphs hold these values.
enum class Transform : std::uint8_t { kForward = 0, kInverse = 1, kFromReal = 2, kToReal = 3 };

/// The most sequences that are transformed in one call.
constexpr int kFourierGroup = 8;
constexpr int kFourierTile = kFourierGroup * kFourierGroup;
/// The buffers for a group of longer sequences would not fit the cache.
constexpr std::int64_t kLongestCachedGroup = 4096;

/// Where a group of sequences lies. The real part of number j of sequence i is at
/// `data[starts[i] + j * step]`. Past the group's end, `starts` repeats its last.
template <class T>
struct Sequences {
  T* data;
  std::int64_t step;
  std::int64_t to_imaginary;
  std::array<std::int64_t, kFourierGroup> starts;
};

/// The tables and buffers for unscaled transforms of one length, which are computed in double.
class Transformer {
 public:
  virtual ~Transformer() = default;

  virtual void run(Transform kind, int count, const Sequences<const double>& from,
                   const Sequences<double>& to) = 0;
  virtual void run(Transform kind, int count, const Sequences<const float>& from,
                   const Sequences<float>& to) = 0;
  [[nodiscard]] virtual std::size_t bytes() const = 0;
};

/// A Transformer on loan to one thread. Those that were used lately are kept, within a bound on
/// their memory.
class FourierPlan {
 public:
  struct Key {
    std::int64_t length;  ///< At least 1.
    bool is_paired;       ///< For a real transform of even length, which then costs half.
    bool is_in_lanes;     ///< Whether a group's sequences go through vectors side by side.

    bool operator==(const Key&) const = default;
  };

  explicit FourierPlan(const Key& key);
  FourierPlan(const FourierPlan&) = delete;
  FourierPlan& operator=(const FourierPlan&) = delete;
  ~FourierPlan();

  Transformer* operator->() const { return transformer_.get(); }

 private:
  Key key_;
  std::unique_ptr<Transformer> transformer_;
};

// What the transformers for all instruction sets share.

using Phasor = std::complex<double>;

/// exp(-2 pi i numerator / denominator).
Phasor unit_root(std::int64_t numerator, std::int64_t denominator);
/// The largest factor of `length` that is at most its square root.
std::int64_t factor_up_to_root(std::int64_t length);
/// `length` if its factors are small, and else the length of Bluestein's convolution.
std::int64_t working_length(std::int64_t length);

/// A forward transform of one sequence, which it takes as a matrix so as to fill the lanes.
class MatrixTransform {
 public:
  virtual ~MatrixTransform() = default;

  /// Whether both sides of the matrix can be whole groups.
  static bool suits(std::int64_t length) {
    return length > kFourierTile && length % kFourierTile == 0;
  }

  virtual void transform(const Phasor* from, Phasor* to) = 0;
};

/// What is compiled for each instruction set.
struct FourierKernels {
  std::unique_ptr<Transformer> (*in_lanes)(const FourierPlan::Key& key);
  std::unique_ptr<MatrixTransform> (*as_matrix)(std::int64_t length);
};

FourierKernels avx2_fourier_kernels();
FourierKernels avx512_fourier_kernels();
FourierKernels widest_fourier_kernels();

}  // namespace stitch::detail
