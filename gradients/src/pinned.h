#pragma once

#include "gradients/src/activity.h"
#include "gradients/src/masks.h"

namespace stitch::detail {

/// The derivatives of a pin, built so that all that depends on the point is pinned with it.
///
/// They lead straight from the transform's inputs to the pin, and are total: what flows from one
/// input through another is included.
class PinnedDerivative {
 public:
  PinnedDerivative(const Node& pin, const Activity& activity);

  /// The inputs of the transform that the pin depends on.
  [[nodiscard]] const std::vector<Value>& inputs() const { return inputs_; }

  /// Takes the seed of each input. Empty means zero.
  [[nodiscard]] Value tangent(std::span<const Value> seeds) const;
  /// Gives one term per input. Empty means zero.
  [[nodiscard]] std::vector<Value> cotangents(const Derivative& cotangent) const;

 private:
  [[nodiscard]] bool can_keep_jacobian() const;
  [[nodiscard]] bool is_jacobian_cheap() const;
  /// One row per element of the inputs, each with the pin's shape.
  [[nodiscard]] Value pinned_jacobian() const;
  [[nodiscard]] Value jacobian_times(std::span<const Value> seeds) const;
  [[nodiscard]] std::vector<Value> split_rows(const Value& rows) const;

  const Node& pin_;
  const Activity& activity_;
  Value value_;
  std::vector<Value> inputs_;
};

}  // namespace stitch::detail
