#pragma once

#include "graph/src/node_map.h"
#include "graph/src/primitive.h"

// A modulus, which is an abs, a hypot or a sqrt, has no derivative at 0, but its square has. The
// chain rule gives 0 or NaN there, so derivatives go through an equal expression without the
// modulus: (k |x|)^2 is differentiated as k^2 x^2, and sqrt(s)^4 as s^2.

namespace stitch::detail {

/// A node as a function of older ones, to be differentiated in its place.
struct SmoothForm {
  Value result;
  /// `result` reads each of the `sources` through the new node at its position in `stand_ins`.
  std::vector<const Node*> sources;
  std::vector<Value> stand_ins;
};

class SmoothPowers {
 public:
  /// For each node that derivatives flow through, after its operands. None may skip an input.
  void visit(const Node& node, bool is_input);

  [[nodiscard]] bool has_smooth_form(const Node& node) const { return facts_.get(node).is_power; }
  /// Builds new nodes on each call.
  [[nodiscard]] SmoothForm smooth_form(const Node& node) const;

 private:
  class Builder;
  struct Facts {
    /// Not null if the node is this modulus times a factor.
    const Node* modulus = nullptr;
    std::uint8_t operand = 0;  ///< The one that leads to the modulus.
    std::uint8_t depth = 0;
    bool is_input = false;
    bool is_power = false;
  };

  [[nodiscard]] bool is_power(const Node& node) const;

  NodeMap<Facts> facts_;
};

}  // namespace stitch::detail
