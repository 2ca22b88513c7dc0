#pragma once

#include "executor/src/plan/lowering.h"
#include "executor/src/routine/tensors.h"
#include "graph/src/node_map.h"

namespace stitch::detail::routine {

/// How a routine computes a node.
enum class Method : std::uint8_t {
  kGiven,  ///< An input, a constant or an element of a tuple.
  kPicks,  ///< Its elements are those of other arrays, or count up.
  kEach,   ///< Element by element, as gathers are too.
  kReshape,
  kReduction,
  kProduct,
  kUpdate,
  kAssertion,
  kBodies,  ///< A loop, a branch or a call, if its bodies allow.
  kHost,    ///< By its own kernel.
};

Method method_of(const Node& node);
/// Whether it has the elements of operand 0 in their order.
bool is_alias(const Node& node);

/// Decides when each node of a body is computed, and which arrays reach memory.
///
/// A large array is computed in the pass of its first user, and is stored if it has others. What
/// does not change from trip to trip is computed before the loop.
class Placement {
 public:
  /// Nodes of one shape that share a pass, or any other node on its own.
  using Action = std::vector<const Node*>;

  /// `given` has the tensor of each input.
  Placement(const Lowered& body, const NodeMap<std::optional<Tensor>>& given,
            const Tensors& tensors);

  /// In order. Nodes that are in none are computed where they are read.
  [[nodiscard]] const std::vector<Action>& actions() const { return actions_; }
  /// Whether its action, if it has one, is a pass.
  [[nodiscard]] bool is_in_pass(const Node& node) const;
  [[nodiscard]] int depth(const Node& node) const { return facts_.get(node).depth; }
  [[nodiscard]] bool is_stored(const Node& node) const { return facts_.get(node).is_stored; }
  /// Whether all else that reads that operand comes before, so that the node may write to it.
  [[nodiscard]] bool takes_over(const Node& node, std::size_t operand) const;
  [[nodiscard]] std::span<const Node* const> users(const Node& node) const {
    return facts_.get(node).users;
  }

 private:
  /// Where a node is read. Rounds count back from the end of the body.
  struct Demand {
    int round;
    /// The node that last changed the position. Null if it is that of a pass of the round.
    const Node* through;
    bool is_repeated = false;
    int distance = 0;  ///< The nodes that are computed on the way.
  };
  struct Facts {
    int depth = 0;
    bool is_output = false;
    bool is_stored = false;
    bool is_taken = false;
    std::vector<const Node*> users;
    std::vector<std::size_t> taken_operands;
    /// Those that must have read an operand before this node writes to it.
    std::vector<const Node*> readers;
    std::vector<Demand> demands;
  };

  void try_taking(const Node& node, std::size_t operand);
  [[nodiscard]] bool any_comes_after(std::span<const Node* const> nodes, const Node& first) const;
  [[nodiscard]] std::vector<const Node*> in_order(const Lowered& body) const;
  /// Gives the round of its pass or step, unless it is computed where it is read.
  std::optional<int> place(const Node& node);
  void pass_on(const Node& node, const Demand& demand);

  const Tensors& tensors_;
  NodeMap<Facts> facts_;
  std::vector<Action> actions_;
};

}  // namespace stitch::detail::routine
