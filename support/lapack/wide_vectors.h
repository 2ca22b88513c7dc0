#pragma once

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <cstdint>

// AVX-512 for kernels that are written once for double and float.

namespace stitch::blas {

inline bool has_wide_vectors() { return __builtin_cpu_supports("avx512f"); }

#define STITCH_WIDE [[gnu::target("avx512f"), gnu::always_inline]] static

// The instructions for one element type. Loads and stores take a mask, such as that of the `first`
// lanes.
template <class T>
struct Wide;

template <>
struct Wide<float> {
  using Vector = __m512;
  using Index = std::int32_t;
  static __mmask16 first(std::int64_t count) {
    return (1U << std::clamp<std::int64_t>(count, 0, 16)) - 1;
  }
  STITCH_WIDE Vector all(float x) { return _mm512_set1_ps(x); }
  STITCH_WIDE Vector load(const float* from) { return _mm512_load_ps(from); }
  STITCH_WIDE Vector load(const float* from, __mmask16 lanes) {
    return _mm512_maskz_loadu_ps(lanes, from);
  }
  STITCH_WIDE void store(float* to, Vector x) { _mm512_store_ps(to, x); }
  STITCH_WIDE void store(float* to, Vector x, __mmask16 lanes) {
    _mm512_mask_storeu_ps(to, lanes, x);
  }
  STITCH_WIDE Vector plus_product(Vector x, Vector a, Vector b) { return _mm512_fmadd_ps(a, b, x); }
  STITCH_WIDE Vector minus_product(Vector x, Vector a, Vector b) {
    return _mm512_fnmadd_ps(a, b, x);
  }
  STITCH_WIDE Vector picked(Vector x, const Index* lanes) {
    return _mm512_permutex2var_ps(x, _mm512_loadu_si512(lanes), x);
  }
  STITCH_WIDE Vector interleaved(Vector a, Vector b, int half) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    return _mm512_permutex2var_ps(a, _mm512_add_epi32(low, _mm512_set1_epi32(8 * half)), b);
  }
};

template <>
struct Wide<double> {
  using Vector = __m512d;
  using Index = std::int64_t;
  static __mmask8 first(std::int64_t count) {
    return (1U << std::clamp<std::int64_t>(count, 0, 8)) - 1;
  }
  STITCH_WIDE Vector all(double x) { return _mm512_set1_pd(x); }
  STITCH_WIDE Vector load(const double* from) { return _mm512_load_pd(from); }
  STITCH_WIDE Vector load(const double* from, __mmask8 lanes) {
    return _mm512_maskz_loadu_pd(lanes, from);
  }
  STITCH_WIDE void store(double* to, Vector x) { _mm512_store_pd(to, x); }
  STITCH_WIDE void store(double* to, Vector x, __mmask8 lanes) {
    _mm512_mask_storeu_pd(to, lanes, x);
  }
  STITCH_WIDE Vector plus_product(Vector x, Vector a, Vector b) { return _mm512_fmadd_pd(a, b, x); }
  STITCH_WIDE Vector minus_product(Vector x, Vector a, Vector b) {
    return _mm512_fnmadd_pd(a, b, x);
  }
  STITCH_WIDE Vector picked(Vector x, const Index* lanes) {
    return _mm512_permutex2var_pd(x, _mm512_loadu_si512(lanes), x);
  }
  STITCH_WIDE Vector interleaved(Vector a, Vector b, int half) {
    const __m512i low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
    return _mm512_permutex2var_pd(a, _mm512_add_epi64(low, _mm512_set1_epi64(4LL * half)), b);
  }
};

#undef STITCH_WIDE

template <class T>
inline constexpr std::int64_t kLanes = 64 / sizeof(T);

}  // namespace stitch::blas

#endif
