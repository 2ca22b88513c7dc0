#pragma once

#include <map>

#include "executor/src/plan/fusion.h"
#include "executor/src/plan/views.h"

namespace stitch::detail {

/// Turns roots into loops. What a later loop needs too is computed again there, unless that has
/// become dearer than storing it.
class LoopBuilder {
 public:
  explicit LoopBuilder(Fusion& fusion) : fusion_(fusion) {}

  /// The roots are of one group, and all that they read from memory has been computed. There is one
  /// step, unless they have Grams over different rows.
  std::vector<StepPlan> build(std::vector<const Node*> roots);

 private:
  struct State {
    std::uint32_t loop = 0;  ///< The last that computed or loaded the node.
    std::uint32_t instruction = 0;
    std::uint32_t columns_in = 0;  ///< The last loop that stored it for a Gram,
    std::uint32_t argument = 0;    ///< and through which argument.
    std::uint8_t times_computed = 0;
    bool is_in_memory = false;
    bool is_output = false;   ///< Of the current loop.
    bool is_retired = false;  ///< No later loop will compute it.
  };

  GramPlan build_grams(std::span<const Node* const> grams, std::vector<const Node*> roots);
  LoopPlan build_loop(std::vector<const Node*> roots, std::span<const Fusion::Edge> columns = {});

  [[nodiscard]] bool is_computed_here(const Fusion::Edge& edge) const;
  void choose_outputs(std::vector<const Node*>& roots, std::span<const Fusion::Edge> columns);
  void emit_operand(const Fusion::Edge& edge);
  void emit_tree(const Node& root);
  void emit_leaf(const Node& node);
  Instruction read_of(View view, DType dtype);
  std::uint32_t emit_inside(std::span<const Piece::Bound> bounds);
  std::uint32_t emit(const Instruction& instruction);
  void emit_op(const Node& node);
  void emit_output(const Node& root);
  std::uint32_t emit_write(Code code, const Node& target, const Node& value);
  void finish(const Node& node, const Instruction& instruction);
  std::uint32_t add_argument(Code code, View view, bool is_errors = false);

  Fusion& fusion_;
  NodeMap<State> states_;
  std::uint32_t loop_number_ = 0;
  LoopPlan loop_;
  /// Of the current loop, by their axis, start and step: whether a position is negative.
  std::map<std::array<std::int64_t, 3>, std::uint32_t> signs_;
  std::vector<const Node*> outputs_;  ///< Of the current step.
};

}  // namespace stitch::detail
