#pragma once

#include <unordered_map>

#include "gradients/src/activity.h"

namespace stitch::detail {

/// Forward mode along one direction. An empty tangent is zero.
class Forward {
 public:
  explicit Forward(const Activity& activity) : activity_(activity) {}

  /// Before `sweep`.
  void seed(const Node& input, const Value& tangent);
  /// Pushes every active node.
  void sweep();
  /// Builds the tangent of one node from those of its operands.
  void push(const Node& node);

  [[nodiscard]] const Value& tangent(const Node& node) const { return tangents_.get(node); }

 private:
  [[nodiscard]] Value through_elementwise(const Node& node) const;
  [[nodiscard]] Value through_element(const Node& node) const;
  [[nodiscard]] Value through_pin(const Node& node) const;
  [[nodiscard]] Value through_rule(const Node& node);

  const Activity& activity_;
  NodeMap<Value> seeds_;
  NodeMap<Value> tangents_;
  std::unordered_map<const Node*, std::vector<Value>> tuple_tangents_;
};

/// `jvp` for rules and other transforms: tangents given and returned may be empty, for zero.
std::vector<Value> push_forward(std::span<const Value> outputs, std::span<const Value> inputs,
                                std::span<const Value> tangents);

}  // namespace stitch::detail
