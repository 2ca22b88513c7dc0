#pragma once

#include "executor/src/plan/fusion.h"

namespace stitch::detail {

/// Turns roots into loops. What a later loop needs too is computed again there, unless that has
/// become dearer than storing it.
class LoopBuilder {
 public:
  explicit LoopBuilder(const Fusion& fusion) : fusion_(fusion) {}

  /// All that `roots` read from memory has been computed.
  LoopPlan build(std::vector<const Node*> roots);

 private:
  struct State {
    std::uint32_t loop = 0;  ///< The last that computed or loaded the node.
    std::uint32_t instruction = 0;
    std::uint8_t times_computed = 0;
    bool is_in_memory = false;
    bool is_output = false;   ///< Of the current loop.
    bool is_retired = false;  ///< No later loop will compute it.
  };

  [[nodiscard]] bool is_computed_here(const Fusion::Edge& edge) const;
  void choose_outputs(std::vector<const Node*>& roots);
  void emit_tree(const Node& root);
  void emit_leaf(const Node& node);
  void emit_op(const Node& node);
  void emit_output(const Node& root);
  void finish(const Node& node, const Instruction& instruction);
  std::uint32_t add_argument(Code code, View view, bool is_errors = false);

  const Fusion& fusion_;
  NodeMap<State> states_;
  std::uint32_t loop_number_ = 0;
  LoopPlan loop_;
};

}  // namespace stitch::detail
