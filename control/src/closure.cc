#include "control/src/closure.h"

#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>

#include <map>

#include "control/src/inlining.h"
#include "gradients/src/analysis/twins.h"
#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

/// The number that shape rules see in a node, if any.
std::optional<std::int64_t> static_size(const Node& node) {
  if (node.is(kSize) && !is_symbol(dim_read_by(node))) return dim_read_by(node);
  if (!node.is(kConstant) || node.dtype() != DType::kInt64 || !node.shape().is_scalar()) return {};
  return node.attributes->array.values<std::int64_t>()[0];
}

/// What the bodies of one op read from outside.
class Captures {
 public:
  void add(const Node& node) {
    if (!is_fixed(node) && !std::exchange(is_listed_[node], true)) nodes_.push_back(&node);
  }

  /// A body cannot see the feeds of a run, so it gets a flag: whether `target` is not overridden.
  void add_gate(const Node& target) {
    if (flags_.contains(&target)) return;
    const InternalNodes internal;
    const Value value = value_of(target);
    const Node& flag = node_of(apply_op(kGate, {literal(value, 1, DType::kFloat64), value}) > 0);
    flags_.emplace(&target, &flag);
    add(flag);
  }

  [[nodiscard]] const Node& flag(const Node& target) const { return *flags_.at(&target); }
  [[nodiscard]] const std::vector<const Node*>& nodes() const { return nodes_; }

 private:
  std::vector<const Node*> nodes_;
  NodeMap<bool> is_listed_;
  std::map<const Node*, const Node*> flags_;
};

/// Copies one trace into a graph of its own.
class Extraction {
 public:
  Extraction(std::string_view call, const Trace& trace, BodyUse use)
      : call_(call), trace_(trace), use_(use) {
    for (const Value& parameter : trace.parameters) is_parameter_[node_of(parameter)] = true;
    for (const Node* node : trace.reached()) {
      if (node->id >= trace.first_id && trace.is_outside(*node)) require_invariant(*node);
      if (trace.is_outside(*node) || is_parameter_.get(*node)) continue;
      if (node->is(kParameter)) {
        reject<GraphError>(
            "{}: {} has a value only inside its own loop or function; return what you need from "
            "there",
            call, describe(*node));
      }
      inside_.push_back(node);
    }
  }

  void capture_values(Captures& captures) const {
    const auto read = [&](const Node& node) {
      if (trace_.is_outside(node)) captures.add(node);
    };
    for (const Node* node : inside_) {
      if (reads_outer_size(*node)) continue;
      for (const Node* operand : operands_read(*node)) read(*operand);
      if (node->is(kGate) && trace_.is_outside(node->input(1))) captures.add_gate(node->input(1));
    }
    for (const Value& result : trace_.results) read(node_of(result));
  }

  /// A size is captured in place of its array, which then need not be computed.
  void capture_sizes(Captures& captures) const {
    for (const Node* node : inside_) {
      if (!reads_outer_size(*node) || static_size(*node)) continue;
      if (find_axis(captures, dim_read_by(*node)).first == nullptr) captures.add(*node);
    }
  }

  Body finish(const Captures& captures) {
    for (const Value& parameter : trace_.parameters) add_parameter(node_of(parameter));
    for (const Node* capture : captures.nodes()) add_parameter(*capture);
    for (const Node* node : inside_) {
      if (copies_.get(*node).empty()) copies_[*node] = copy(*node, captures);
    }
    for (const Value& result : trace_.results) body_.results.push_back(copy_of(node_of(result)));

    append(inside_, nodes_of(trace_.parameters));
    std::erase_if(inside_, [](const Node* node) { return node->is_internal || is_fixed(*node); });
    ValueAccess::store(trace_.graph).enclose(inside_);
    return std::make_shared<const Subgraph>(std::move(body_));
  }

 private:
  [[nodiscard]] bool reads_outer_size(const Node& node) const {
    return node.is(kSize) && trace_.is_outside(node.input(0));
  }

  [[nodiscard]] std::span<const Node* const> operands_read(const Node& node) const {
    const bool is_dropped = node.is(kGate) || (node.is(kAssign) && use_ == BodyUse::kRun);
    return is_dropped ? node.inputs.first(1) : node.inputs;
  }

  /// A parameter or capture that has an axis of this size, or null.
  [[nodiscard]] std::pair<const Node*, int> find_axis(const Captures& captures, Dim symbol) const {
    std::vector<const Node*> candidates = nodes_of(trace_.parameters);
    append(candidates, captures.nodes());
    for (const Node* node : candidates) {
      const std::span<const Dim> dims = dims_of(node->shape());
      const auto axis = std::ranges::find(dims, symbol);
      if (axis != dims.end()) return {node, static_cast<int>(axis - dims.begin())};
    }
    return {};
  }

  void add_parameter(const Node& node) {
    const bool stays_variable = use_ == BodyUse::kInline && node.is(kVariable);
    const CallSite site(node.where);
    copies_[node] = stays_variable
                        ? apply_op(body_.graph, kVariable, {}, node.attributes)
                        : apply_op(body_.graph, kParameter, {}, with({.type = *node.type}));
    for (const std::string& name : node.store->names_of(node)) copies_[node].named(name);
    body_.parameters.push_back(copies_[node]);
  }

  // Only a fixed node has no copy yet.
  const Value& copy_of(const Node& node) {
    if (copies_.get(node).empty()) copies_[node] = copy_node(node, body_.graph, {}, trace_.scope);
    return copies_[node];
  }

  Value copy(const Node& node, const Captures& captures) {
    if (reads_outer_size(node)) {
      if (const auto fixed = static_size(node)) return body_.graph.constant(Array::scalar(*fixed));
      const auto [source, axis] = find_axis(captures, dim_read_by(node));
      return size(copies_[*source], axis);
    }
    Values operands;
    for (const Node* operand : operands_read(node)) operands.push_back(copy_of(*operand));
    if (node.is(kGate)) return copy_gate(node, operands[0], captures);
    if (operands.size() < node.inputs.size()) return operands[0];
    return copy_with_static_sizes(node, operands);
  }

  Value copy_gate(const Node& gate, const Value& derivative, const Captures& captures) {
    const Node& target = gate.input(1);
    if (trace_.is_outside(target)) return select(copies_[captures.flag(target)], derivative, 0);
    if (use_ == BodyUse::kRun || copies_.get(target).empty()) return derivative;
    return copy_node(gate, body_.graph, std::array{derivative, copies_[target]}, trace_.scope);
  }

  // A captured number may be fed, so it stays an operand unless a static shape rests on it.
  Value copy_with_static_sizes(const Node& node, Values& operands) {
    const auto is_static_size = [&](const Node* operand) {
      return trace_.is_outside(*operand) && static_size(*operand).has_value();
    };
    if (std::ranges::any_of(node.inputs, is_static_size) && node.op->role != Role::kIdentity &&
        describe(node.op->infer({*node.op, nodes_of(operands), node.attributes})) !=
            describe(*node.type)) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (!is_static_size(node.inputs[i])) continue;
        operands[i] = body_.graph.constant(Array::scalar(*static_size(node.input(i))));
      }
    }
    return copy_node(node, body_.graph, operands, trace_.scope);
  }

  void require_invariant(const Node& hoisted) const {
    const auto is_new = [&](const Node& node, std::size_t operand) {
      return node.input(operand).id >= trace_.first_id;
    };
    for (const Node* node : ancestors(std::array{&hoisted}, is_new)) {
      if (!node->is(kParameter)) continue;
      reject<GraphError>(
          "{}: the cached value {} depends on an argument of the body, so no one value can be "
          "kept; apply cached() to a result of the whole call",
          call_, describe(hoisted));
    }
  }

  std::string_view call_;
  const Trace& trace_;
  BodyUse use_;
  Subgraph body_;
  std::vector<const Node*> inside_;
  NodeMap<bool> is_parameter_;
  NodeMap<Value> copies_;
};

}  // namespace

Closure close(std::string_view call, std::span<const Trace> traces, BodyUse use) {
  std::vector<Extraction> extractions;
  extractions.reserve(traces.size());
  for (const Trace& trace : traces) extractions.emplace_back(call, trace, use);

  Captures captures;
  for (const Extraction& extraction : extractions) extraction.capture_values(captures);
  for (const Extraction& extraction : extractions) extraction.capture_sizes(captures);

  Closure closure;
  for (Extraction& extraction : extractions) closure.bodies.push_back(extraction.finish(captures));
  for (const Node* capture : captures.nodes()) closure.captures.push_back(value_of(*capture));
  return closure;
}

}  // namespace stitch::detail
