#pragma once

#include <array>
#include <cstdint>
#include <limits>

namespace stitch::fit {

/// Counter-based random numbers. Each (seed, stream, substream) is an independent sequence, so a
/// toy does not depend on which thread draws it, or after which others.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0, std::uint64_t substream = 0)
      : key_{seed, stream}, substream_(substream) {}

  /// Strictly between 0 and 1.
  double uniform() { return (static_cast<double>((*this)() >> 12U) + 0.5) * 0x1p-52; }
  double normal();
  /// 0 for a mean of 0. Throws ModelError for a mean that is negative, NaN or above 1e15.
  double poisson(double mean);
  double binomial(double trials, double probability);

  using result_type = std::uint64_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  result_type operator()() {
    if (used_ == block_.size()) refill();
    return block_[used_++];
  }

 private:
  void refill();

  std::array<std::uint64_t, 2> key_;
  std::uint64_t substream_;
  std::uint64_t counter_ = 0;
  std::array<std::uint64_t, 4> block_{};
  std::size_t used_ = block_.size();
};

}  // namespace stitch::fit
