#include "control/src/user_rules/linearity.h"

#include <algorithm>
#include <unordered_map>

#include "control/src/branches/branch.h"
#include "control/src/loops/loop.h"
#include "control/src/user_rules/linear_call.h"
#include "control/src/user_rules/user_op.h"
#include "graph/src/traversal.h"
#include "ops/src/nonlinear_cotangent.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// What a value is, as a function of the seeds.
enum class Part : std::uint8_t { kFixed, kZero, kSeeded };
using Parts = std::vector<Part>;

bool has(std::span<const Part> parts, Part part) { return std::ranges::count(parts, part) > 0; }

// The operands that an op adds up or picks from. Its others must not depend on the seeds.
std::span<const Part> terms_of(const Node& node, std::span<const Part> operands) {
  if (node.is(kAdd) || node.is(kSubtract) || node.is(kConcatenate)) return operands;
  if (node.is(kSelect)) return operands.subspan(1);
  if (node.op->tuple.linear_operand >= 0) return operands.subspan(node.op->tuple.linear_operand, 1);
  const bool is_linear_in_first = node.op->role == Role::kMovement || node.is(kNegate) ||
                                  node.is(kDivide) || node.is(kXdivy) ||
                                  (node.is(kCast) && is_floating(node.dtype()));
  if (is_linear_in_first) return operands.first(1);
  if (!node.is(kMultiply) && node.op->transpose == nullptr) return {};
  // A product is linear in either factor.
  const auto factors = operands.first(std::min(operands.size(), node.op->differentiable_operands));
  return factors.subspan(std::ranges::max_element(factors) - factors.begin(), 1);
}

// Its derivative is zero, though on the whole it follows its operand.
bool rounds(const Node& node) {
  if (node.op->role != Role::kElementwise || node.dtype() == DType::kBool) return false;
  if (!is_floating(node.input(0).dtype()) || node.is(kSign)) return false;
  return !is_floating(node.dtype()) || node.op->elementwise.partial == nullptr;
}

class Analysis {
 public:
  /// The parts of `results`, given those of `inputs`.
  Parts of(const Values& results, const Values& inputs, const Parts& given) {
    NodeMap<Part> parts;
    std::unordered_map<const Node*, Parts> tuples;
    NodeMap<bool> is_input;
    std::uint32_t first = ~0U;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      parts[node_of(inputs[i])] = given[i];
      is_input[node_of(inputs[i])] = true;
      first = std::min(first, node_of(inputs[i]).id);
    }
    // Older nodes cannot depend on the inputs, and only a few steps can show one to be zero.
    const auto is_read = [&](const Node& node, std::size_t operand) {
      if (is_input.get(node) || node.is(kSize)) return false;
      if (node.id < first) return node.is(kBroadcast) && operand == 0;
      if (node.op->role != Role::kIdentity) return true;
      return passes_on(node) ? operand == 0 : operand > 0;
    };
    for (const Node* node : ancestors(nodes_of(results), is_read)) {
      if (is_input.get(*node)) continue;
      Parts operands;
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        operands.push_back(is_read(*node, i) ? parts.get(node->input(i)) : Part::kFixed);
      }
      if (node->type->is_tuple) {
        tuples[node] = of_tuple(*node, operands);
      } else if (node->is(kElement) && tuples.contains(node->inputs[0])) {
        parts[*node] = tuples[node->inputs[0]][node->ints()[0]];
      } else {
        parts[*node] = of_op(*node, operands);
      }
    }
    return transformed(results, [&](const Value& result) { return parts.get(node_of(result)); });
  }

  /// A sum of a seeded term and a fixed one is not linear.
  Part of_sum(std::span<const Part> terms) {
    if (!has(terms, Part::kSeeded)) return has(terms, Part::kFixed) ? Part::kFixed : Part::kZero;
    is_curved_ = is_curved_ || has(terms, Part::kFixed);
    return Part::kSeeded;
  }

  [[nodiscard]] Linearity verdict() const {
    if (is_opaque_ || ((is_curved_ || iterates_) && has_own_rules_)) return Linearity::kOpaque;
    if (iterates_) return Linearity::kIterative;
    if (is_curved_) return Linearity::kCurved;
    return has_own_rules_ ? Linearity::kNested : Linearity::kLinear;
  }

 private:
  // False for a custom derivative, which counts for its inputs and not for its value.
  static bool passes_on(const Node& marker) { return marker.op->tuple.masked_vjp == nullptr; }

  // An unrolled iteration keeps its last state once it has converged, by one select after another.
  // Clipping at both ends, with a guard, takes three.
  void note_choice(const Node& select) {
    const int count =
        1 + std::max(choices_in_a_row_[select.inputs[1]], choices_in_a_row_[select.inputs[2]]);
    choices_in_a_row_[&select] = count;
    iterates_ = iterates_ || count > 3;
  }

  Part of_op(const Node& node, const Parts& operands) {
    if (is_zero(node)) return Part::kZero;
    const bool is_seeded = has(operands, Part::kSeeded);
    if (node.op->role == Role::kIdentity) {
      is_opaque_ = is_opaque_ || (is_seeded && node.is(kStopGradient));
      is_curved_ = is_curved_ || (is_seeded && node.is(kNonlinearCotangent));
      if (passes_on(node)) return operands[0];
      has_own_rules_ = has_own_rules_ || is_seeded;
      return is_seeded ? Part::kSeeded : Part::kFixed;
    }
    is_opaque_ = is_opaque_ || (is_seeded && rounds(node));
    if (node.is(kSelect) && operands[0] == Part::kSeeded) note_choice(node);
    if (node.is(kScatterSet) && operands[1] != Part::kSeeded)
      return of_sum(std::array{operands[0], operands[2]});
    const std::span<const Part> terms = terms_of(node, operands);
    if (std::ranges::count(terms, Part::kSeeded) < std::ranges::count(operands, Part::kSeeded)) {
      is_curved_ = true;
      return Part::kSeeded;
    }
    return terms.empty() ? Part::kFixed : of_sum(terms);
  }

  Parts of_tuple(const Node& node, const Parts& operands) {
    const std::size_t count = node.type->elements.size();
    if (!has(operands, Part::kSeeded)) return Parts(count, Part::kFixed);
    if (node.is(kLoop)) return of_loop(node, operands);
    if (node.is(kCond) || node.is(kCheckpoint)) return of_branches(node, operands);
    if (node.is(kUserOp) || node.is(kLinearCall)) {
      const bool has_vjp = node.is(kLinearCall) || definition_of(*node.attributes).vjp != nullptr;
      (has_vjp ? has_own_rules_ : is_opaque_) = true;
      return Parts(count, Part::kSeeded);
    }
    return Parts(count, of_op(node, operands));
  }

  Parts of_body(const Subgraph& body, const Parts& arguments) {
    return of(body.results, body.parameters, arguments);
  }

  Parts of_branches(const Node& node, const Parts& operands) {
    const Parts arguments(operands.begin() + (node.is(kCond) ? 1 : 0), operands.end());
    is_curved_ = is_curved_ || (node.is(kCond) && operands[0] == Part::kSeeded);
    Parts results(node.type->elements.size(), Part::kZero);
    for (const Body& body : node.attributes->bodies) {
      const Parts own = of_body(*body, arguments);
      for (std::size_t i = 0; i < own.size(); ++i)
        results[i] = of_sum(std::array{results[i], own[i]});
    }
    return results;
  }

  Parts of_loop(const Node& node, const Parts& operands) {
    const LoopParts loop(*node.attributes);
    Analysis inner;
    Parts arguments(operands.begin() + 1, operands.end());
    Parts results;
    for (Parts before; before != arguments;) {
      before = arguments;
      results = inner.of_body(loop.step, arguments);
      for (std::size_t i = 0; i < loop.state_count; ++i) {
        results[i] = arguments[i] = inner.of_sum(std::array{arguments[i], results[i]});
      }
    }
    const bool stops_by_seeds = operands[0] == Part::kSeeded ||
                                (loop.condition != nullptr &&
                                 inner.of_body(*loop.condition, arguments)[0] == Part::kSeeded);
    is_opaque_ = is_opaque_ || inner.is_opaque_;
    iterates_ = iterates_ || inner.iterates_ || inner.is_curved_ || stops_by_seeds;
    has_own_rules_ = has_own_rules_ || inner.has_own_rules_;
    results.push_back(Part::kFixed);  // The number of trips.
    return results;
  }

  bool has_own_rules_ = false;
  bool is_curved_ = false;
  bool iterates_ = false;
  bool is_opaque_ = false;
  std::unordered_map<const Node*, int> choices_in_a_row_;
};

}  // namespace

bool is_zero(const Node& node) {
  if (node.is(kZero)) return true;
  if (!node.is(kConstant) || !is_floating(node.dtype())) return false;
  const Array& array = node.attributes->array;
  const std::span bytes(static_cast<const char*>(array.data()), array.byte_count());
  return std::ranges::all_of(bytes, [](char byte) { return byte == 0; });
}

Linearity linearity(const Values& results, const Values& seeds) {
  const Values inputs = without_holes(seeds);
  Analysis analysis;
  for (const Part part :
       analysis.of(without_holes(results), inputs, Parts(inputs.size(), Part::kSeeded))) {
    analysis.of_sum(std::array{part, Part::kSeeded});
  }
  return analysis.verdict();
}

}  // namespace stitch::detail
