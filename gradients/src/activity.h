#pragma once

#include <map>

#include "gradients/src/smooth_powers.h"
#include "graph/src/node_map.h"
#include "graph/src/primitive.h"

namespace stitch::detail {

class PinnedFactors;

/// Whether a derivative can flow between `node` and one of its operands.
bool is_differentiable_edge(const Node& node, std::size_t operand);

/// Whether `node` has the value of operand 0, and also its derivative.
inline bool passes_derivatives(const Node& node) {
  return node.op->role == Role::kIdentity && node.op->jvp == nullptr;
}

/// The nodes through which derivatives flow from `inputs` to `outputs`.
class Activity {
 public:
  Activity(std::span<const Node* const> outputs, std::span<const Node* const> inputs);

  /// Each comes after its operands.
  [[nodiscard]] const std::vector<const Node*>& nodes() const { return nodes_; }
  [[nodiscard]] bool is_input(const Node& node) const { return flags_.get(node).is_input; }
  [[nodiscard]] bool is_active(const Node& node) const { return flags_.get(node).is_active; }
  [[nodiscard]] bool is_active(const Node& node, std::size_t operand) const {
    return is_active(node.input(operand)) && is_differentiable_edge(node, operand);
  }
  /// False for an input that depends on no other.
  [[nodiscard]] bool has_active_operand(const Node& node) const {
    return flags_.get(node).has_active_operand;
  }
  /// Whether `node` undoes its operand, as in log(exp(x)), so that derivatives skip both.
  [[nodiscard]] bool is_round_trip(const Node& node) const;
  [[nodiscard]] const SmoothPowers& powers() const { return powers_; }
  /// Where the pins of the cache `root` keep what they share during the transform.
  [[nodiscard]] std::shared_ptr<PinnedFactors>& pinned_factors(const Node& root) const {
    return pinned_factors_[&root];
  }

 private:
  struct Flags {
    bool is_input = false;
    bool is_active = false;
    bool has_active_operand = false;
  };
  NodeMap<Flags> flags_;
  std::vector<const Node*> nodes_;
  SmoothPowers powers_;
  mutable std::map<const Node*, std::shared_ptr<PinnedFactors>> pinned_factors_;
};

/// `derivative`, or zero in a run that overrides `node`.
Value gated(const Value& derivative, const Node& node);
/// Whether `node` is a gate of either kind, which its own derivatives pass through too.
bool is_gate(const Node& node);
/// Whether `node`, or any node in its bodies, is that op.
bool holds_op(const Node& node, const Primitive& op);
bool holds(const Node& node, const std::function<bool(const Node&)>& is_sought);
/// `x` scaled by a partial derivative, whose condition is left to the caller.
Value scaled(const Value& x, const Partial& partial);
[[noreturn]] void throw_not_differentiable(const Node& node);

}  // namespace stitch::detail
