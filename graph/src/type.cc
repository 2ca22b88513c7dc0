#include "graph/src/type.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>
#include <atomic>

#include "graph/src/lists.h"

namespace stitch {
namespace {

// Far more than any memory holds, and small enough that byte counts cannot overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48U;

Shape checked_shape(std::span<const std::int64_t> sizes) {
  for (const std::int64_t size : sizes) {
    if (size < kDynamic) {
      throw ShapeError(fmt::format("a size must be at least 0, or kDynamic, but is {}", size));
    }
  }
  return detail::shape_of(sizes);
}

}  // namespace

std::string_view to_string(DType dtype) {
  constexpr std::array<std::string_view, 4> kNames = {"float64", "float32", "int64", "bool"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

Shape::Shape(std::initializer_list<Size> sizes) {
  // One more than fits, so that too many axes are reported.
  std::array<std::int64_t, kMaxRank + 1> plain{};
  const std::size_t rank = std::min(sizes.size(), plain.size());
  for (std::size_t axis = 0; axis < rank; ++axis) plain[axis] = sizes.begin()[axis].value;
  *this = checked_shape({plain.data(), rank});
}

Shape::Shape(std::span<const std::int64_t> sizes) : Shape(checked_shape(sizes)) {}

bool Shape::is_static() const { return element_count() != kDynamic; }

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis > 0) text += ", ";
    text += shape[axis] == kDynamic ? "?" : std::to_string(shape[axis]);
  }
  return text + "]";
}

namespace detail {

Dim new_symbol() {
  static std::atomic<Dim> last{kDynamic};
  return --last;
}

Shape ShapeAccess::make(std::span<const Dim> dims) {
  if (dims.size() > Shape::kMaxRank) {
    throw ShapeError(
        fmt::format("a shape has at most {} axes; merge some with reshape()", Shape::kMaxRank));
  }
  Shape shape;
  std::int64_t count = 1;
  for (const Dim dim : dims) {
    if (dim > 0 && (__builtin_mul_overflow(count, dim, &count) || count > kMaxElements)) {
      throw ShapeError(fmt::format("the shape [{}] has more than the limit of 2^48 elements",
                                   fmt::join(dims, ", ")));
    }
    shape.sizes_[shape.rank_++] = dim;
  }
  return shape;
}

Shape with_symbols(const Shape& shape) {
  return replace_symbols(shape, [](Dim dim) { return dim == kDynamic ? new_symbol() : dim; });
}

bool identical(const Shape& a, const Shape& b) {
  return std::ranges::equal(dims_of(a), dims_of(b));
}

bool compatible(const Shape& a, const Shape& b) {
  return std::ranges::equal(dims_of(a), dims_of(b),
                            [](Dim x, Dim y) { return x == y || is_symbol(x) || is_symbol(y); });
}

bool identical(const Type& a, const Type& b) {
  return a.dtype == b.dtype && a.is_tuple == b.is_tuple && identical(a.shape, b.shape) &&
         std::ranges::equal(a.elements, b.elements,
                            [](const Type& x, const Type& y) { return identical(x, y); });
}

std::size_t hash_of(const Type& type) {
  auto hash = static_cast<std::size_t>(type.dtype);
  for (const Dim dim : dims_of(type.shape)) hash = hash_combine(hash + 1, dim);
  for (const Type& element : type.elements) hash = hash_combine(hash, hash_of(element));
  return hash;
}

std::string describe(const Type& type) {
  if (!type.is_tuple) return std::string(to_string(type.dtype)) + to_string(type.shape);
  const auto parts =
      transformed(type.elements, [](const Type& element) { return describe(element); });
  return fmt::format("({})", fmt::join(parts, ", "));
}

}  // namespace detail
}  // namespace stitch
