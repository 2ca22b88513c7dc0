#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

// The loops of `locate` and of the transpose of `piecewise`, for float and double.

namespace stitch::detail {

/// A whole number times this is just below itself.
template <class T>
inline constexpr T kJustBelowOne = 1 - std::numeric_limits<T>::epsilon();

template <class T>
class Locator {
 public:
  /// One that has a length.
  struct Interval {
    T start;
    T end;
    T cells_per_unit;
    T first;  ///< These two are positions.
    T last;
  };

  /// It is to take about `count` points.
  Locator(std::span<const T> knots, std::int64_t cells, std::int64_t count);

  /// Positions are NaN if the knots span no finite length.
  void locate(const T* x, T* positions, std::int64_t count) const;

 private:
  T lowest_;
  T highest_;
  std::vector<Interval> intervals_;
  /// For equal steps, of which few hold a knot, the first interval that reaches each.
  std::vector<std::uint32_t> buckets_;
  T buckets_per_unit_;
};

/// Adds each weight times the powers of its place to its cell. Returns false if one has no cell.
template <class T>
bool add_moments(const T* weights, const T* positions, std::int64_t count, std::int64_t cells,
                 T* table);

}  // namespace stitch::detail
