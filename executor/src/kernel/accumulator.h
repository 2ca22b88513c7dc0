#pragma once

#include <algorithm>

#include "executor/src/kernel/kernel.h"
#include "ops/src/reductions/compensated_sum.h"
#include "ops/src/reductions/reduction.h"

namespace stitch::detail {

/// The most elements that one call of a kernel takes. It bounds the terms that a lane adds without
/// compensation or multiplies without overflow, and the time to notice a cancellation.
inline constexpr std::int64_t kMaxElementsPerCall = 4096;

template <class T>
constexpr T reduction_identity(Code code) {
  return code == Code::kReduceSum ? T{} : extremum_identity<T>(code == Code::kReduceMax);
}

/// Not compensated, and in four chains so that the additions overlap.
template <class T>
double plain_sum(std::span<const T> terms) {
  std::array<double, 4> chains{};
  std::size_t i = 0;
  for (; i + chains.size() <= terms.size(); i += chains.size()) {
    for (std::size_t k = 0; k < chains.size(); ++k) chains[k] += terms[i + k];
  }
  for (; i < terms.size(); ++i) chains[0] += terms[i];
  return (chains[0] + chains[1]) + (chains[2] + chains[3]);
}

/// Likewise, but compensated. `errors` are those of the terms, or null.
inline CompensatedSum compensated_sum(std::span<const double> terms, const double* errors) {
  constexpr std::size_t kChains = 4;
  CompensatedSum total;
  std::size_t i = 0;
  if (terms.size() >= 2 * kChains) {
    // Separate arrays, which the compiler keeps in vectors.
    std::array<double, kChains> sums{};
    std::array<double, kChains> lost{};
    std::copy_n(terms.begin(), kChains, sums.begin());
    for (i = kChains; i + kChains <= terms.size(); i += kChains) {
#pragma GCC unroll 4
      for (std::size_t k = 0; k < kChains; ++k) {
        CompensatedSum chain{sums[k], lost[k]};
        chain.add(terms[i + k]);
        sums[k] = chain.sum;
        lost[k] = chain.error;
      }
    }
    total = {sums[0], lost[0]};
    for (std::size_t k = 1; k < kChains; ++k) total.add({sums[k], lost[k]});
  }
  for (; i < terms.size(); ++i) total.add(terms[i]);
  if (errors != nullptr) total.error += plain_sum<double>({errors, terms.size()});
  return total;
}

/// Combines partial results of a reduction. Floating-point sums are compensated, in double.
template <class T>
class Accumulator {
 public:
  explicit Accumulator(Code code) : code_(code), value_(reduction_identity<T>(code)) {}

  void add(T value, T error = {}) {
    if (code_ != Code::kReduceSum) {
      const bool wins = code_ == Code::kReduceMax ? value > value_ : value < value_;
      if (wins || std::isnan(static_cast<double>(value))) value_ = value;
    } else if constexpr (std::is_floating_point_v<T>) {
      sum_.add({value, error});
    } else {
      value_ = T(static_cast<std::uint64_t>(value_) + static_cast<std::uint64_t>(value));
    }
  }

  /// `errors` are those of the terms, or null.
  void add(std::span<const T> terms, const T* errors) {
    if constexpr (std::is_same_v<T, double>) {
      if (code_ == Code::kReduceSum) return sum_.add(compensated_sum(terms, errors));
    }
    for (std::size_t i = 0; i < terms.size(); ++i)
      add(terms[i], errors != nullptr ? errors[i] : T{});
  }

  [[nodiscard]] T value() const {
    return std::is_floating_point_v<T> && code_ == Code::kReduceSum ? T(sum_.value()) : value_;
  }
  /// What `value` rounds away.
  [[nodiscard]] T error() const {
    if constexpr (std::is_floating_point_v<T>) {
      if (code_ == Code::kReduceSum) return T((sum_.sum - value()) + sum_.error);
    }
    return {};
  }

 private:
  Code code_;
  T value_;
  CompensatedSum sum_;
};

}  // namespace stitch::detail
