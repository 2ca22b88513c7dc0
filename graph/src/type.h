#pragma once

#include <stitch/graph/dtype.h>
#include <stitch/graph/shape.h>

#include <string>
#include <vector>

namespace stitch::detail {

/// A static size if it is not negative, else a symbol that stands for one size known at run time.
using Dim = std::int64_t;

constexpr bool is_symbol(Dim dim) { return dim < 0; }
/// Unique in the process, so that types can be copied between graphs.
Dim new_symbol();

struct ShapeAccess {
  static std::span<const Dim> dims(const Shape& shape) {
    return {shape.sizes_.data(), static_cast<std::size_t>(shape.rank_)};
  }
  static Shape make(std::span<const Dim> dims);
};

inline std::span<const Dim> dims_of(const Shape& shape) { return ShapeAccess::dims(shape); }
inline std::vector<Dim> copy_dims(const Shape& shape) {
  return {dims_of(shape).begin(), dims_of(shape).end()};
}
/// Keeps symbols. Throws ShapeError for too many axes or elements.
inline Shape shape_of(std::span<const Dim> dims) { return ShapeAccess::make(dims); }
/// Replaces each kDynamic by a new symbol.
Shape with_symbols(const Shape& shape);

/// Equal, symbol for symbol.
bool identical(const Shape& a, const Shape& b);
/// Whether some sizes of the symbols make them equal.
bool compatible(const Shape& a, const Shape& b);

/// What a node gives: an array, or for ops with several results a tuple of them.
struct Type {
  DType dtype = DType::kFloat64;
  Shape shape;
  bool is_tuple = false;
  std::vector<Type> elements;
};

bool identical(const Type& a, const Type& b);
std::size_t hash_of(const Type& type);
/// For example "float64[?, 3]".
std::string describe(const Type& type);

inline std::size_t hash_combine(std::size_t seed, std::size_t value) {
  const std::size_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return mixed ^ (mixed >> 32U);
}

}  // namespace stitch::detail
