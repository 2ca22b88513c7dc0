#include "executor/src/run/loop_totals.h"

#include <algorithm>
#include <limits>

#include "executor/src/kernel/accumulator.h"
#include "graph/src/arrays/array_access.h"

namespace stitch::detail {
namespace {

constexpr std::size_t kMaxKeptBytes = std::size_t{1} << 18U;

// Short rows spend most of their time here, so these two combine lanes without a branch or a long
// chain of additions.
constexpr std::size_t kGroup = 8;

double wide_sum(std::span<const float> terms) {
  std::array<double, kGroup> sums{};
  for (; terms.size() >= kGroup; terms = terms.subspan(kGroup)) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kGroup; ++i) sums[i] += terms[i];
  }
  return plain_sum<double>(sums) + plain_sum(terms);
}

template <class T>
T extremum(std::span<const T> terms, bool is_max) {
  T largest = terms[0];
  T least = terms[0];
  bool has_nan = false;
  for (const T term : terms) {
    largest = std::max(largest, term);
    least = std::min(least, term);
    has_nan |= std::isnan(term);
  }
  if (has_nan) return std::numeric_limits<T>::quiet_NaN();
  return is_max ? largest : least;
}

}  // namespace

void LoopTotals::reset(std::int64_t element_count, std::int64_t copies) {
  element_count_ = element_count;
  copies_ = copies;
  plane_ = static_cast<std::intptr_t>(element_count * size_of(dtype_));
  memory_.assign(2 * plane_ * copies, std::byte{0});
  if (code_ == Code::kReduceSum) return;
  dispatch(dtype_, [&]<class T>(T) {
    for (std::int64_t copy = 0; copy < copies; ++copy) {
      std::fill_n(KernelArgument{address(copy)}.pointer<T>(), element_count,
                  reduction_identity<T>(code_));
    }
  });
}

void LoopTotals::add_lanes(const KernelArgument& target, const void* values, const void* errors,
                           std::int64_t lanes) const {
  dispatch(dtype_, [&]<class T>(T) {
    T& value = *target.pointer<T>();
    T& error = *KernelArgument{target.address + plane_}.pointer<T>();
    Accumulator<T> total(code_);
    total.add(value, error);
    const std::span<const T> terms(static_cast<const T*>(values), lanes);
    if (dtype_ == DType::kFloat32 && code_ == Code::kReduceSum) {
      const auto sum_of = [&](const void* floats) {
        return wide_sum({static_cast<const float*>(floats), terms.size()});
      };
      const double sum =
          CompensatedSum{sum_of(values), errors != nullptr ? sum_of(errors) : 0}.value();
      total.add(T(sum), T(sum - T(sum)));
    } else if (is_floating(dtype_) && code_ != Code::kReduceSum) {
      total.add(extremum(terms, code_ == Code::kReduceMax));
    } else if (errors == nullptr && has_errors(code_, dtype_)) {
      total.add(T(plain_sum(terms)));
    } else {
      total.add(terms, static_cast<const T*>(errors));
    }
    value = total.value();
    error = total.error();
  });
}

void LoopTotals::finish(void* result) {
  dispatch(dtype_, [&]<class T>(T) {
    const T* values = KernelArgument{address(0)}.pointer<const T>();
    if constexpr (std::is_floating_point_v<T>) {
      if (copies_ == 1 && code_ == Code::kReduceSum) {
        std::transform(values, values + element_count_, values + element_count_,
                       static_cast<T*>(result),
                       [](T sum, T error) { return T(CompensatedSum{sum, error}.value()); });
        return;
      }
    }
    for (std::int64_t i = 0; i < element_count_; ++i) {
      Accumulator<T> total(code_);
      for (std::int64_t copy = 0; copy < copies_; ++copy) {
        const T* entry = values + 2 * copy * element_count_ + i;
        total.add(entry[0], entry[element_count_]);
      }
      const T value = total.value();
      std::memcpy(static_cast<T*>(result) + i, &value, sizeof value);
    }
  });
  if (memory_.size() > kMaxKeptBytes) memory_ = std::vector<std::byte>();
}

}  // namespace stitch::detail
