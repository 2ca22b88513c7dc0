#include "executor/src/plan/loop_builder.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <tuple>

#include "executor/src/plan/rewrite.h"
#include "graph/src/traversal.h"
#include "ops/src/linear_algebra/gram.h"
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

Instruction applied(const Primitive& op, DType dtype,
                    std::initializer_list<std::uint32_t> operands) {
  Instruction instruction{.dtype = dtype, .op = &op};
  for (const std::uint32_t operand : operands)
    instruction.operands[instruction.operand_count++] = operand;
  return instruction;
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

std::vector<StepPlan> LoopBuilder::build(std::vector<const Node*> roots) {
  std::map<Dim, std::vector<const Node*>> grams_by_rows;
  std::erase_if(roots, [&](const Node* root) {
    if (!root->is(kGram)) return false;
    grams_by_rows[dims_of(root->input(1).shape())[row_axis_of(*root, 1)]].push_back(root);
    return true;
  });
  std::vector<StepPlan> steps;
  if (grams_by_rows.empty()) steps.emplace_back(build_loop(std::move(roots)));
  for (const auto& [rows, grams] : grams_by_rows)
    steps.emplace_back(build_grams(grams, std::exchange(roots, {})));
  // Not before, since the loops of one step run side by side.
  for (const Node* output : std::exchange(outputs_, {}))
    states_[*output].is_in_memory = states_[*output].is_retired = true;
  return steps;
}

// All vectors share a loop. Other operands share one if they are connected and lie the same way.
GramPlan LoopBuilder::build_grams(std::span<const Node* const> grams,
                                  std::vector<const Node*> roots) {
  const auto family_of = [&](const Node& node) {
    return node.shape().rank() == 1 ? nullptr : &fusion_.representative(node);
  };
  GramPlan plan;
  std::map<std::pair<const Node*, int>, std::size_t> loop_numbers;
  std::vector<std::vector<Fusion::Edge>> columns;
  for (const Node* gram : grams) {
    states_[*gram].is_retired = true;
    std::vector<GramPlan::Operand>& operands =
        plan.grams.emplace_back(GramPlan::Gram{gram}).operands;
    for (const Fusion::Edge& edge : fusion_.operands(*gram)) {
      const int axis = row_axis_of(*gram, operands.size());
      const auto [entry, is_new] =
          loop_numbers.try_emplace({family_of(*edge.node), axis}, columns.size());
      if (is_new) {
        columns.emplace_back();
        plan.loops.push_back({.row_axis = axis});
      }
      columns[entry->second].push_back(edge);
      operands.push_back({entry->second});
    }
  }

  const Node* home = family_of(fusion_.home(*grams[0]));
  for (std::size_t loop = 0; loop < columns.size(); ++loop) {
    const bool is_home = family_of(*columns[loop][0].node) == home;
    plan.loops[loop].plan =
        build_loop(is_home ? std::exchange(roots, {}) : std::vector<const Node*>(), columns[loop]);
    for (GramPlan::Gram& gram : plan.grams) {
      for (std::size_t i = 0; i < gram.operands.size(); ++i) {
        if (gram.operands[i].loop == loop)
          gram.operands[i].argument = states_[gram.node->input(i)].argument;
      }
    }
  }
  return plan;
}

LoopPlan LoopBuilder::build_loop(std::vector<const Node*> roots,
                                 std::span<const Fusion::Edge> columns) {
  ++loop_number_;
  signs_.clear();
  loop_ = {.domain = roots.empty() ? columns[0].node->shape() : domain_of(*roots[0])};
  for (const Fusion::Edge& edge : columns) {
    states_[*edge.node].columns_in = loop_number_;
    // Its elements would broadcast in the kernel, but the rows of a Gram must agree.
    if (edge.node->shape() == Shape{1})
      loop_.sizes.push_back({0, edge.node, SizeSource::kStatic, 1});
  }
  choose_outputs(roots, columns);
  for (const Node* root : roots) {
    if (fusion_.kind(*root) == Kind::kReduction) {
      emit_operand(fusion_.operands(*root)[0]);
    } else {
      fusion_.kind(*root) == Kind::kFused ? emit_tree(*root) : emit_leaf(*root);
    }
    emit_output(*root);
  }
  for (const Fusion::Edge& edge : columns) emit_operand(edge);
  outputs_.insert(outputs_.end(), roots.begin(), roots.end());
  drop_repeated(loop_.sizes);
  return std::move(loop_);
}

bool LoopBuilder::is_computed_here(const Fusion::Edge& edge) const {
  return edge.is_inline && fusion_.kind(*edge.node) == Kind::kFused &&
         !states_.get(*edge.node).is_in_memory;
}

void LoopBuilder::choose_outputs(std::vector<const Node*>& roots,
                                 std::span<const Fusion::Edge> columns) {
  for (const Node* root : roots) states_[*root].is_output = true;
  const auto follow = [&](const Node& node, std::size_t operand) {
    return is_computed_here(fusion_.operands(node)[operand]);
  };
  const bool large = is_large(loop_.domain);
  std::vector<const Node*> ends = roots;
  for (const Fusion::Edge& edge : columns) {
    if (is_computed_here(edge)) ends.push_back(edge.node);
  }
  const std::vector<const Node*> body = ancestors(ends, follow);
  for (const Node* node : body | std::views::reverse) {
    State& state = states_[*node];
    const bool is_wanted_later = std::ranges::any_of(fusion_.users(*node), [&](const auto& user) {
      return user.is_inline && !states_[*user.node].is_retired;
    });
    const bool is_dear = ++state.times_computed >= (large ? kMaxTimesLarge : kMaxTimesSmall) ||
                         (!large && (is_costly(*node->op) || reads_table(*node)));
    // A root of another group, one that depends on data alone, is stored by that group's loop.
    if (is_wanted_later && is_dear && !state.is_output && !fusion_.is_root(*node)) {
      state.is_output = true;
      roots.push_back(node);
    }
    state.is_retired = state.is_output || (!is_wanted_later && !fusion_.is_root(*node));
  }
  sort_by_id(roots);
}

void LoopBuilder::emit_operand(const Fusion::Edge& edge) {
  is_computed_here(edge) ? emit_tree(*edge.node) : emit_leaf(*edge.node);
}

// Depth first, so that a value is made just before its use and few are alive at once.
void LoopBuilder::emit_tree(const Node& root) {
  std::vector<std::pair<const Node*, std::size_t>> stack = {{&root, reads_table(root) ? 1 : 0}};
  while (!stack.empty()) {
    auto& [node, next] = stack.back();
    if (states_[*node].loop == loop_number_) {
      stack.pop_back();
    } else if (next == node->inputs.size()) {
      emit_op(*node);
    } else if (const Fusion::Edge& edge = fusion_.operands(*node)[next++]; is_computed_here(edge)) {
      stack.emplace_back(edge.node, reads_table(*edge.node) ? 1 : 0);
    } else {
      emit_leaf(*edge.node);
    }
  }
}

void LoopBuilder::emit_leaf(const Node& node) {
  if (states_[node].loop == loop_number_) return;
  const auto looks_through = [&](const Node& view) {
    const bool is_made_here =
        &view == &node && states_[node].is_output && !states_[node].is_in_memory;
    return fusion_.kind(view) == Kind::kView && (is_made_here || !fusion_.is_packed(view));
  };
  std::vector<Piece> pieces = resolve_pieces(node, loop_.domain.rank(), loop_.sizes, looks_through);
  std::erase_if(pieces, [](const Piece& piece) {
    return is_number(*piece.view.base, 0) && !piece.bounds.empty();
  });
  Instruction so_far{.code = Code::kImmediate, .dtype = node.dtype()};
  for (Piece& piece : pieces) {
    Instruction read = read_of(std::move(piece.view), node.dtype());
    if (!piece.bounds.empty()) {
      const std::uint32_t inside = emit_inside(piece.bounds);
      if (read.code == Code::kLoad) read.operands[read.operand_count++] = inside;
      if (read.code != Code::kLoad || &piece != pieces.data())
        read = applied(kSelect, node.dtype(), {inside, emit(read), emit(so_far)});
    }
    so_far = read;
  }
  finish(node, so_far);
}

Instruction LoopBuilder::read_of(View view, DType dtype) {
  Instruction instruction{.code = Code::kImmediate, .dtype = dtype};
  if (!is_immediate(*view.base)) {
    instruction.code = view.base->is(kArange) ? Code::kIndex : Code::kLoad;
    instruction.argument = add_argument(instruction.code, std::move(view));
  } else if (view.base->is(kConstant)) {
    const Array& number = view.base->attributes->array;
    std::memcpy(&instruction.bits, number.data(), number.byte_count());
  }
  return instruction;
}

std::uint32_t LoopBuilder::emit_inside(std::span<const Piece::Bound> bounds) {
  const auto is_negative = [&](const Piece::Bound& bound, std::int64_t shift) {
    View::BaseAxis position = bound.position;
    position.start += shift;
    const auto [known, is_new] =
        signs_.try_emplace({position.view_axis, position.start, position.step});
    if (!is_new) return known->second;
    const std::uint32_t index =
        emit({.code = Code::kIndex,
              .dtype = DType::kInt64,
              .argument = add_argument(Code::kIndex, {bound.whole, {position}})});
    const std::uint32_t zero = emit({.code = Code::kImmediate, .dtype = DType::kInt64});
    return known->second = emit(applied(kLess, DType::kBool, {index, zero}));
  };
  std::vector<std::uint32_t> conditions;
  for (const Piece::Bound& bound : bounds) {
    if (bound.position.start < 0)
      conditions.push_back(emit(applied(kNot, DType::kBool, {is_negative(bound, 0)})));
    if (bound.is_passed) conditions.push_back(is_negative(bound, -bound.size));
  }
  return std::accumulate(
      conditions.begin() + 1, conditions.end(), conditions[0],
      [&](std::uint32_t a, std::uint32_t b) { return emit(applied(kAnd, DType::kBool, {a, b})); });
}

std::uint32_t LoopBuilder::emit(const Instruction& instruction) {
  loop_.kernel.instructions.push_back(instruction);
  return loop_.kernel.instructions.size() - 1;
}

void LoopBuilder::emit_op(const Node& node) {
  Instruction instruction{.code = Code::kApply, .dtype = node.dtype(), .op = node.op};
  std::span<const Node* const> operands = node.inputs;
  if (reads_table(node)) {
    instruction.code = node.is(kGather) ? Code::kLookUp : Code::kPiecewise;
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
  emit_write(code, root, is_reduction(code) ? root.input(0) : root);
}

std::uint32_t LoopBuilder::emit_write(Code code, const Node& target, const Node& value) {
  View view{.base = &target};
  for (int axis = 0; axis < loop_.domain.rank(); ++axis) {
    const bool is_reduced = is_reduction(code) && std::ranges::binary_search(target.ints(), axis);
    if (!is_reduced) view.axes.push_back({.view_axis = axis});
  }
  const std::uint32_t argument = add_argument(code, view);
  loop_.kernel.instructions.push_back({.code = code,
                                       .dtype = target.dtype(),
                                       .operand_count = 1,
                                       .operands = {states_[value].instruction},
                                       .argument = argument});
  if (has_errors(code, target.dtype())) add_argument(code, view, true);
  return argument;
}

void LoopBuilder::finish(const Node& node, const Instruction& instruction) {
  State& state = states_[node];
  state.loop = loop_number_;
  state.instruction = emit(instruction);
  if (state.columns_in != loop_number_) return;
  state.argument = emit_write(Code::kStore, node, node);
  loop_.arguments[state.argument].is_columns = true;
}

std::uint32_t LoopBuilder::add_argument(Code code, View view, bool is_errors) {
  loop_.arguments.push_back({code, std::move(view), is_errors});
  return loop_.arguments.size() - 1;
}

}  // namespace stitch::detail
