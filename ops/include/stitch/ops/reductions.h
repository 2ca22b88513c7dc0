#pragma once

#include <stitch/graph/value.h>

#include <initializer_list>
#include <optional>
#include <vector>

namespace stitch {

namespace detail {
struct AxesAccess;
}

/// The axes that a reduction removes: one, several or, by default, all. -1 is the last.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : listed_(std::vector<int>{axis}) {}
  /// The larger of x and 0.5 is maximum(x, 0.5).
  template <std::floating_point T>
  Axes(T) = delete;
  Axes(std::initializer_list<int> axes) : listed_(axes) {}
  Axes(std::vector<int> axes) : listed_(std::move(axes)) {}

 private:
  friend struct detail::AxesAccess;
  std::optional<std::vector<int>> listed_;
};

/// Whether reduced axes stay, with size 1.
enum class KeepDims : std::uint8_t { kNo, kYes };

/// Has the same bits on any number of threads. It is compensated between blocks of 4096 terms, and
/// within them too unless its loop has more than two sums.
STITCH_API Value sum(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
STITCH_API Value mean(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
/// NaN if any element is, and the type's lowest value for no elements. Ties share the derivative.
STITCH_API Value max(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
STITCH_API Value min(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
/// Derivatives of every order are right where elements are zero.
STITCH_API Value prod(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
/// log(sum(exp(x))), without overflow or underflow. -inf for no elements.
STITCH_API Value logsumexp(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
/// The Euclidean length, sqrt(sum(square(x))). At the zero vector only its square has derivatives.
STITCH_API Value norm(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
/// For bool values.
STITCH_API Value any(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
STITCH_API Value all(const Operand& x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);

/// Running sums, which are compensated, and running products along one axis.
STITCH_API Value cumsum(const Operand& x, int axis = 0);
STITCH_API Value cumprod(const Operand& x, int axis = 0);

}  // namespace stitch
