#pragma once

#include <stitch/graph/export.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stitch {

/// The type of an array's elements.
enum class DType : std::uint8_t { kFloat64, kFloat32, kInt64, kBool };

/// The C++ types that arrays hold.
template <class T>
concept Element = std::same_as<T, double> || std::same_as<T, float> ||
                  std::same_as<T, std::int64_t> || std::same_as<T, bool>;

template <Element T>
constexpr DType dtype_of() {
  if (std::same_as<T, double>) return DType::kFloat64;
  if (std::same_as<T, float>) return DType::kFloat32;
  return std::same_as<T, bool> ? DType::kBool : DType::kInt64;
}

constexpr bool is_floating(DType dtype) {
  return dtype == DType::kFloat64 || dtype == DType::kFloat32;
}

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) {
  if (dtype == DType::kBool) return 1;
  return dtype == DType::kFloat32 ? 4 : 8;
}

/// "float64", "float32", "int64" or "bool".
STITCH_API std::string_view to_string(DType dtype);

}  // namespace stitch
