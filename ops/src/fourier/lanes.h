#pragma once

#include <array>
#include <complex>
#include <cstring>
#include <utility>

// A vector of doubles that KissFFT's templates take for one number. All of it is inlined, so it is
// compiled for the instruction set of its caller.

namespace stitch::detail {

// GCC would ignore this attribute inside the template that uses the type.
template <class T, int kCount>
struct FourierVector {
  using Type [[gnu::vector_size(kCount * sizeof(T))]] = T;
};

template <int kCount>
struct alignas(kCount * sizeof(double)) FourierLanes {
  using Vector = typename FourierVector<double, kCount>::Type;

  FourierLanes() = default;
  [[gnu::always_inline]] FourierLanes(double each) : all(each - Vector{}) {}
  [[gnu::always_inline]] explicit FourierLanes(const Vector& lanes) : all(lanes) {}
  // With a copy constructor of its own, it is passed in memory under every instruction set.
  // NOLINTNEXTLINE(modernize-use-equals-default)
  [[gnu::always_inline]] FourierLanes(const FourierLanes& other) : all(other.all) {}
  // The default one would copy in narrow pieces, which a later load of the whole waits for.
  // NOLINTNEXTLINE(modernize-use-equals-default)
  [[gnu::always_inline]] FourierLanes& operator=(const FourierLanes& other) {
    all = other.all;
    return *this;
  }

  /// The first lane. KissFFT computes its twiddles, which are equal in all lanes, through this.
  [[gnu::always_inline]] operator double() const { return all[0]; }
  [[gnu::always_inline]] FourierLanes operator-() const { return FourierLanes(-all); }

  template <class T>
  [[gnu::always_inline]] void load(const T* from) {
    typename FourierVector<T, kCount>::Type stored;
    std::memcpy(&stored, from, sizeof stored);
    all = __builtin_convertvector(stored, Vector);
  }
  template <class T>
  [[gnu::always_inline]] void store(T* to) const {
    const auto stored = __builtin_convertvector(all, typename FourierVector<T, kCount>::Type);
    std::memcpy(to, &stored, sizeof stored);
  }

  /// Each round interleaves the first half of the rows with the second, as in a perfect shuffle.
  [[gnu::always_inline]] static void transpose(std::array<FourierLanes, kCount>& rows) {
#pragma GCC unroll 3
    for (int done = 1; done < kCount; done *= 2) {
      std::array<FourierLanes, kCount> before;
#pragma GCC unroll 8
      for (int i = 0; i < kCount; ++i) before[i] = rows[i];
#pragma GCC unroll 8
      for (int i = 0; i < kCount / 2; ++i) {
        interleave(before[i], before[i + kCount / 2], &rows[2 * i],
                   std::make_integer_sequence<int, kCount>());
      }
    }
  }

  /// Undoes `interleave`.
  template <int... kLane>
  [[gnu::always_inline]] static void separate(const FourierLanes& a, const FourierLanes& b,
                                              FourierLanes* both,
                                              std::integer_sequence<int, kLane...> /*lanes*/) {
    both[0].all = __builtin_shufflevector(a.all, b.all, (2 * kLane)...);
    both[1].all = __builtin_shufflevector(a.all, b.all, (2 * kLane + 1)...);
  }
  /// Takes a lane of `a` and one of `b` in turn.
  template <int... kLane>
  [[gnu::always_inline]] static void interleave(const FourierLanes& a, const FourierLanes& b,
                                                FourierLanes* both,
                                                std::integer_sequence<int, kLane...> /*lanes*/) {
    both[0].all = __builtin_shufflevector(a.all, b.all, (kLane / 2 + kLane % 2 * kCount)...);
    both[1].all =
        __builtin_shufflevector(a.all, b.all, ((kLane + kCount) / 2 + kLane % 2 * kCount)...);
  }

  Vector all;
};

template <int kCount>
[[gnu::always_inline]] inline auto operator+(const FourierLanes<kCount>& a,
                                             const FourierLanes<kCount>& b) {
  return FourierLanes<kCount>(a.all + b.all);
}
template <int kCount>
[[gnu::always_inline]] inline auto operator-(const FourierLanes<kCount>& a,
                                             const FourierLanes<kCount>& b) {
  return FourierLanes<kCount>(a.all - b.all);
}
template <int kCount>
[[gnu::always_inline]] inline auto operator*(const FourierLanes<kCount>& a,
                                             const FourierLanes<kCount>& b) {
  return FourierLanes<kCount>(a.all * b.all);
}

}  // namespace stitch::detail

template <int kCount>
class std::complex<stitch::detail::FourierLanes<kCount>> {
 public:
  using Part = stitch::detail::FourierLanes<kCount>;

  [[gnu::always_inline]] complex(const Part& real = 0.0, const Part& imag = 0.0)
      : real_(real), imag_(imag) {}
  [[gnu::always_inline]] explicit complex(const complex<double>& each)
      : real_(each.real()), imag_(each.imag()) {}

  [[gnu::always_inline]] complex(const complex&) = default;
  [[gnu::always_inline]] complex& operator=(const complex&) = default;

  /// From one number for each lane.
  [[gnu::always_inline]] static complex load(const complex<double>* from) {
    std::array<Part, 2> stored;
    std::array<Part, 2> parts;
    stored[0].load(reinterpret_cast<const double*>(from));
    stored[1].load(reinterpret_cast<const double*>(from) + kCount);
    Part::separate(stored[0], stored[1], parts.data(), std::make_integer_sequence<int, kCount>());
    return {parts[0], parts[1]};
  }
  [[gnu::always_inline]] void store(complex<double>* to) const {
    std::array<Part, 2> stored;
    Part::interleave(real_, imag_, stored.data(), std::make_integer_sequence<int, kCount>());
    stored[0].store(reinterpret_cast<double*>(to));
    stored[1].store(reinterpret_cast<double*>(to) + kCount);
  }

  [[nodiscard, gnu::always_inline]] const Part& real() const { return real_; }
  [[nodiscard, gnu::always_inline]] const Part& imag() const { return imag_; }
  /// libstdc++ reads the argument of std::exp through this.
  // NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
  [[nodiscard]] const complex& __rep() const { return *this; }

  [[gnu::always_inline]] friend complex operator+(const complex& a, const complex& b) {
    return {a.real_ + b.real_, a.imag_ + b.imag_};
  }
  [[gnu::always_inline]] friend complex operator-(const complex& a, const complex& b) {
    return {a.real_ - b.real_, a.imag_ - b.imag_};
  }
  [[gnu::always_inline]] friend complex operator*(const complex& a, const complex& b) {
    return {a.real_ * b.real_ - a.imag_ * b.imag_, a.real_ * b.imag_ + a.imag_ * b.real_};
  }
  [[gnu::always_inline]] friend complex operator*(const complex& a, const Part& b) {
    return {a.real_ * b, a.imag_ * b};
  }
  [[gnu::always_inline]] friend complex conj(const complex& z) { return {z.real_, -z.imag_}; }
  [[gnu::always_inline]] complex& operator+=(const complex& other) { return *this = *this + other; }
  [[gnu::always_inline]] complex& operator*=(const Part& factor) { return *this = *this * factor; }

 private:
  Part real_, imag_;
};
