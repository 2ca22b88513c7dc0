#pragma once

#include <stitch/graph/value.h>

#include <cstdint>
#include <vector>

namespace stitch::detail {

/// How some nodes depend on one of their inputs, as far as the graph's form shows.
struct Dependence {
  bool exists = false;
  /// Whether it passes through more than sums, and products with nodes that do not depend on it.
  bool is_nonlinear = false;
  /// Whether it decides between pieces in the elements of an array, as in `x < input` or
  /// `abs(x - input)`. The pieces may still join smoothly.
  bool is_piecewise = false;
};

/// One per input. The cost is linear in the size of the graph.
[[nodiscard]] STITCH_API std::vector<Dependence> dependence(const std::vector<Value>& outputs,
                                                            const std::vector<Value>& inputs);

/// `result`, built again from the arrays `arguments` such that an exponential that overflows has no
/// derivative. Then 1 / (1 + exp(z)) has the derivative 0 for a large z, and not NaN.
[[nodiscard]] STITCH_API Value with_quiet_overflow(const Value& result,
                                                   const std::vector<Value>& arguments);

/// How a function treats vectors of one dynamic size.
enum class Treatment : std::uint8_t {
  kElementwise,  ///< They could have any shapes that broadcast.
  kAsVectors,
  kReduced,  ///< It sums over their elements, or picks some.
};
[[nodiscard]] STITCH_API Treatment treatment(const Value& result,
                                             const std::vector<Value>& vectors);

}  // namespace stitch::detail
