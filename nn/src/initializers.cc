#include <stitch/nn/initializers.h>

#include <cmath>
#include <numbers>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"

namespace stitch::nn {
namespace {

// SplitMix64, which fills a large table about as fast as its memory can be had.
double unit_draw(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  bits ^= bits >> 31U;
  return (static_cast<double>(static_cast<std::int64_t>(bits >> 12U)) + 0.5) * 0x1p-52;
}

template <class Function>
Array tabulate(const Shape& shape, DType dtype, Function element) {
  const support::StandardFloatMode float_mode;
  Array array = Array::uninitialized(shape, dtype);
  const auto fill = [&]<class T>(std::span<T> values) {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(element(i));
  };
  dtype == DType::kFloat32 ? fill(array.mutable_values<float>())
                           : fill(array.mutable_values<double>());
  return array;
}

// The variance is 1 / (fan_in_weight * fan in + fan_out_weight * fan out).
Initializer scaled_by_fans(double fan_in_weight, double fan_out_weight) {
  return [=](const Shape& shape, DType dtype, std::uint64_t seed) {
    const support::StandardFloatMode float_mode;
    const int rank = shape.rank();
    double window = 1;
    for (int axis = 0; axis < rank - 2; ++axis) window *= static_cast<double>(shape[axis]);
    const auto outputs = static_cast<double>(rank > 0 ? shape[rank - 1] : 1);
    const auto inputs = rank > 1 ? static_cast<double>(shape[rank - 2]) : outputs;
    const double fan = window * (fan_in_weight * inputs + fan_out_weight * outputs);
    return uniform_initializer(fan > 0 ? std::sqrt(3 / fan) : 0)(shape, dtype, seed);
  };
}

}  // namespace

Initializer constant_initializer(double value) {
  return [=](const Shape& shape, DType dtype, std::uint64_t) {
    return tabulate(shape, dtype, [=](std::size_t) { return value; });
  };
}

Initializer uniform_initializer(double limit) {
  detail::require_in("uniform_initializer", "limit", limit, detail::kNotNegative);
  return [=](const Shape& shape, DType dtype, std::uint64_t seed) {
    return tabulate(shape, dtype,
                    [=](std::size_t i) { return limit * (2 * unit_draw(seed, i) - 1); });
  };
}

Initializer normal_initializer(double standard_deviation) {
  detail::require_in("normal_initializer", "standard_deviation", standard_deviation,
                     detail::kNotNegative);
  return [=](const Shape& shape, DType dtype, std::uint64_t seed) {
    return tabulate(shape, dtype, [=](std::size_t i) {
      const double radius = std::sqrt(-2 * std::log(unit_draw(seed, 2 * i)));
      const double angle = 2 * std::numbers::pi * unit_draw(seed, 2 * i + 1);
      return standard_deviation * radius * std::cos(angle);
    });
  };
}

Initializer glorot_initializer() { return scaled_by_fans(0.5, 0.5); }
Initializer he_initializer() { return scaled_by_fans(0.5, 0); }

}  // namespace stitch::nn
