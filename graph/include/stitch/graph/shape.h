#pragma once

#include <stitch/graph/export.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace stitch {

/// The size of an axis that is known only when the graph runs.
inline constexpr std::int64_t kDynamic = -1;

namespace detail {
struct ShapeAccess;
}

/// The sizes of up to eight axes. Elements are laid out in row-major order.
///
/// The shape of a Value remembers which dynamic size each axis has, so a placeholder made with
/// `other.shape()` must be fed with the same sizes as `other`.
class STITCH_API Shape {
 public:
  static constexpr int kMaxRank = 8;

  /// Lets braces hold any integer type.
  struct Size {
    template <std::integral T>
    Size(T size) : value(static_cast<std::int64_t>(size)) {}
    std::int64_t value;
  };

  /// The shape of a scalar.
  Shape() = default;
  /// Throws ShapeError for too many axes or elements, or a negative size other than kDynamic.
  Shape(std::initializer_list<Size> sizes);
  explicit Shape(std::span<const std::int64_t> sizes);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] bool is_scalar() const { return rank_ == 0; }
  [[nodiscard]] bool is_static() const;
  /// The size of an axis in [0, rank), or kDynamic.
  [[nodiscard]] std::int64_t operator[](int axis) const {
    return sizes_[axis] < 0 ? kDynamic : sizes_[axis];
  }
  /// The product of the sizes, or kDynamic if one of them is.
  [[nodiscard]] std::int64_t element_count() const {
    std::int64_t count = 1;
    for (int axis = 0; axis < rank_; ++axis) {
      if (sizes_[axis] < 0) return kDynamic;
      count *= sizes_[axis];
    }
    return count;
  }

  /// All dynamic sizes compare equal.
  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if ((*this)[axis] != other[axis]) return false;
    }
    return true;
  }

 private:
  friend struct detail::ShapeAccess;
  std::array<std::int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// For example "[?, 3]".
STITCH_API std::string to_string(const Shape& shape);

}  // namespace stitch
