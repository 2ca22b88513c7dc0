#pragma once

#include <cmath>
#include <cstddef>

// Explicit vectors, since at -O2 the compiler leaves loops of unknown length scalar.

namespace stitch::detail::sparse {

/// 32 bytes of elements, at any address that suits one of them.
template <class T>
struct Lanes {
  static constexpr std::size_t kCount = 32 / sizeof(T);
  using Vector [[gnu::vector_size(32), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;

  static Vector& at(T* first) { return *reinterpret_cast<Vector*>(first); }
  static const Vector& at(const T* first) { return *reinterpret_cast<const Vector*>(first); }
};

/// sums[i] += factor * terms[i].
template <class T>
void add_multiple(T factor, const T* terms, std::size_t count, T* sums) {
  std::size_t i = 0;
  for (; i + Lanes<T>::kCount <= count; i += Lanes<T>::kCount) {
    Lanes<T>::at(sums + i) += factor * Lanes<T>::at(terms + i);
  }
  for (; i < count; ++i) sums[i] += factor * terms[i];
}

template <class T>
bool are_finite(const T* values, std::size_t count) {
  using L = Lanes<T>;
  typename L::Vector even = {};
  typename L::Vector odd = {};
  std::size_t i = 0;
  for (; i + 2 * L::kCount <= count; i += 2 * L::kCount) {
    even += T{0} * L::at(values + i);
    odd += T{0} * L::at(values + i + L::kCount);
  }
  even += odd;
  bool is_finite = true;
  for (std::size_t lane = 0; i > 0 && lane < L::kCount; ++lane) is_finite &= even[lane] == 0;
  for (; i < count; ++i) is_finite &= std::isfinite(values[i]);
  return is_finite;
}

#ifdef __x86_64__
template <class Work>
[[gnu::target("avx2"), gnu::flatten]] void compiled_for_avx2(const Work& work) {
  work();
}
#endif

/// Calls `work`, compiled for AVX2 if the CPU has it. The bits of results do not depend on that.
template <class Work>
void with_wide_vectors(const Work& work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return compiled_for_avx2(work);
#endif
  work();
}

}  // namespace stitch::detail::sparse
