#include "executor/src/plan/loop_builder.h"

#include <ranges>
#include <tuple>

#include "executor/src/plan/views.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Bounding how often a node is computed keeps the work of a plan linear in its nodes.
constexpr int kMaxTimesSmall = 2;
constexpr int kMaxTimesLarge = 4;

// Other numbers are arguments, so that models which differ only in them share machine code.
bool is_immediate(const Node& node) {
  if (node.is(kZero)) return true;
  if (!node.is(kConstant) || !node.shape().is_scalar()) return false;
  const double number = node.attributes->array.item();
  return number == 0 || number == 1;
}

Code output_code(const Node& root) {
  if (root.is(kSum)) return Code::kReduceSum;
  if (root.is(kMax)) return Code::kReduceMax;
  return root.is(kMin) ? Code::kReduceMin : Code::kStore;
}

void drop_repeated(std::vector<SizeSource>& sizes) {
  const auto key = [](const SizeSource& source) {
    const bool is_static = source.axis == SizeSource::kStatic;
    return std::tuple(source.loop_axis, -source.axis, is_static ? source.size : source.node->id);
  };
  std::ranges::stable_sort(sizes, {}, key);
  sizes.erase(std::ranges::unique(sizes, {}, key).begin(), sizes.end());
}

}  // namespace

LoopPlan LoopBuilder::build(std::vector<const Node*> roots) {
  ++loop_number_;
  loop_ = {.domain = domain_of(*roots[0])};
  choose_outputs(roots);
  for (const Node* root : roots) {
    if (fusion_.kind(*root) == Kind::kReduction) {
      const Fusion::Edge& edge = fusion_.operands(*root)[0];
      is_computed_here(edge) ? emit_tree(*edge.node) : emit_leaf(*edge.node);
    } else {
      fusion_.kind(*root) == Kind::kFused ? emit_tree(*root) : emit_leaf(*root);
    }
    emit_output(*root);
  }
  for (const Node* root : roots) states_[*root].is_in_memory = states_[*root].is_retired = true;
  drop_repeated(loop_.sizes);
  return std::move(loop_);
}

bool LoopBuilder::is_computed_here(const Fusion::Edge& edge) const {
  return edge.is_inline && fusion_.kind(*edge.node) == Kind::kFused &&
         !states_.get(*edge.node).is_in_memory;
}

void LoopBuilder::choose_outputs(std::vector<const Node*>& roots) {
  for (const Node* root : roots) states_[*root].is_output = true;
  const auto follow = [&](const Node& node, std::size_t operand) {
    return is_computed_here(fusion_.operands(node)[operand]);
  };
  const bool large = is_large(loop_.domain);
  const std::vector<const Node*> body = ancestors(roots, follow);
  for (const Node* node : body | std::views::reverse) {
    State& state = states_[*node];
    const bool is_wanted_later = std::ranges::any_of(fusion_.users(*node), [&](const auto& user) {
      return user.is_inline && !states_[*user.node].is_retired;
    });
    const bool is_dear = ++state.times_computed >= (large ? kMaxTimesLarge : kMaxTimesSmall) ||
                         (!large && (is_costly(*node->op) || node->is(kGather)));
    // A root of another group, one that depends on data alone, is stored by that group's loop.
    if (is_wanted_later && is_dear && !state.is_output && !fusion_.is_root(*node)) {
      state.is_output = true;
      roots.push_back(node);
    }
    state.is_retired = state.is_output || (!is_wanted_later && !fusion_.is_root(*node));
  }
  sort_by_id(roots);
}

// Depth first, so that a value is made just before its use and few are alive at once.
void LoopBuilder::emit_tree(const Node& root) {
  std::vector<std::pair<const Node*, std::size_t>> stack = {{&root, root.is(kGather) ? 1 : 0}};
  while (!stack.empty()) {
    auto& [node, next] = stack.back();
    if (states_[*node].loop == loop_number_) {
      stack.pop_back();
    } else if (next == node->inputs.size()) {
      emit_op(*node);
    } else if (const Fusion::Edge& edge = fusion_.operands(*node)[next++]; is_computed_here(edge)) {
      stack.emplace_back(edge.node, edge.node->is(kGather) ? 1 : 0);
    } else {
      emit_leaf(*edge.node);
    }
  }
}

void LoopBuilder::emit_leaf(const Node& node) {
  if (states_[node].loop == loop_number_) return;
  View view = resolve_view(node, loop_.domain.rank(), loop_.sizes);
  Instruction instruction{.code = Code::kImmediate, .dtype = node.dtype()};
  if (!is_immediate(*view.base)) {
    instruction.code = view.base->is(kArange) ? Code::kIndex : Code::kLoad;
    instruction.argument = add_argument(instruction.code, std::move(view));
  } else if (view.base->is(kConstant)) {
    const Array& number = view.base->attributes->array;
    std::memcpy(&instruction.bits, number.data(), number.byte_count());
  }
  finish(node, instruction);
}

void LoopBuilder::emit_op(const Node& node) {
  Instruction instruction{.code = Code::kApply, .dtype = node.dtype(), .op = node.op};
  std::span<const Node* const> operands = node.inputs;
  if (node.is(kGather)) {
    instruction.code = Code::kLookUp;
    instruction.op = nullptr;
    instruction.argument = add_argument(Code::kLookUp, {.base = node.inputs[0]});
    operands = operands.subspan(1);
  }
  for (const Node* operand : operands) {
    instruction.operands[instruction.operand_count++] = states_[*operand].instruction;
  }
  finish(node, instruction);
}

void LoopBuilder::emit_output(const Node& root) {
  const Code code = output_code(root);
  View view{.base = &root};
  for (int axis = 0; axis < loop_.domain.rank(); ++axis) {
    const bool is_reduced = is_reduction(code) && std::ranges::binary_search(root.ints(), axis);
    if (!is_reduced) view.axes.push_back({.view_axis = axis});
  }
  const Node& value = is_reduction(code) ? root.input(0) : root;
  loop_.kernel.instructions.push_back({.code = code,
                                       .dtype = root.dtype(),
                                       .operand_count = 1,
                                       .operands = {states_[value].instruction},
                                       .argument = add_argument(code, view)});
  if (has_errors(code, root.dtype())) add_argument(code, view, true);
}

void LoopBuilder::finish(const Node& node, const Instruction& instruction) {
  states_[node].loop = loop_number_;
  states_[node].instruction = loop_.kernel.instructions.size();
  loop_.kernel.instructions.push_back(instruction);
}

std::uint32_t LoopBuilder::add_argument(Code code, View view, bool is_errors) {
  loop_.arguments.push_back({code, std::move(view), is_errors});
  return loop_.arguments.size() - 1;
}

}  // namespace stitch::detail
