#include "gradients/src/vectorize.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/slicing.h>

#include <unordered_map>

#include "gradients/src/activity.h"
#include "graph/src/rebuilding.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

// The copy of a node, of whose operands at least one is batched.
Value batched_copy(const BatchContext& op) {
  const Node& node = op.node();
  if (node.is(kSize)) return size(op.operands[0], static_cast<int>(op.integer(0)) + 1);
  if (node.op->role == Role::kElementwise) return batch_broadcasting(op);
  if (node.op->batch != nullptr) return node.op->batch(op);
  reject<GraphError>("vmap: {} cannot be computed for a batch at once", describe(node));
}

Extent added(const Extent& total, const Value& value) {
  if (total.computed.empty() && value.shape().is_static()) {
    return total.fixed + value.shape().element_count();
  }
  return extent_value(value, total) + size(value);
}

}  // namespace

std::vector<Value> vectorize_partly(std::span<const Value> outputs, std::span<const Value> inputs,
                                    std::span<const Value> batches, const Extent& batch_size) {
  if (inputs.empty()) return {outputs.begin(), outputs.end()};
  const InternalNodes internal;
  const Value count = extent_value(inputs[0], batch_size);
  Substitution copies;
  for (std::size_t i = 0; i < inputs.size(); ++i) copies[node_of(inputs[i])] = batches[i];
  const auto has_batch_axis = [&](const Node* node) {
    return copies.of(*node).shape().rank() > node->shape().rank();
  };
  std::unordered_map<const Node*, Values> tuples;

  for (const Node* node : ancestors_since(joined(inputs), joined(outputs))) {
    if (copies.contains(*node)) continue;
    if (node->is(kElement) && tuples.contains(node->inputs[0])) {
      copies[*node] = tuples[node->inputs[0]][node->ints()[0]];
    }
    if (!copies.affects(*node)) continue;
    const Values operands = copies.operands(*node);
    const BatchContext op{
        {value_of(*node)}, operands, transformed(node->inputs, has_batch_axis), count};
    const bool is_plain_marker = passes_derivatives(*node) && node->op->batch == nullptr;
    if (std::ranges::count(op.is_batched, true) == 0 || is_plain_marker) {
      copies[*node] = apply_op(*node->op, operands, node->attributes);
    } else if (node->op->tuple.batch != nullptr) {
      tuples[node] = node->op->tuple.batch(op);
    } else {
      copies[*node] = batched_copy(op);
    }
  }
  return transformed(outputs, [&](const Value& output) { return copies.of(node_of(output)); });
}

std::vector<Value> vectorize(std::span<const Value> outputs, std::span<const Value> inputs,
                             std::span<const Value> batches, const Extent& batch_size) {
  const InternalNodes internal;
  std::vector<Value> results = vectorize_partly(outputs, inputs, batches, batch_size);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    results[i] = with_batch_axis(results[i], outputs[i].shape().rank(), batch_size);
  }
  return results;
}

Value with_batch_axis(const Value& x, int example_rank, const Extent& batch_size) {
  if (x.shape().rank() > example_rank) return x;
  Extents sizes = extents(x);
  sizes.insert(sizes.begin(), batch_size);
  return broadcast_to(x, sizes);
}

Extent total_size(std::span<const Value> values) {
  Extent total = 0;
  for (const Value& value : values) total = added(total, value);
  return total;
}

std::vector<Value> element_numbers(std::span<const Value> values) {
  std::vector<Value> numbers;
  Extent offset = 0;
  for (const Value& value : values) {
    Value& own = numbers.emplace_back(extent_value(value, offset));
    if (!value.shape().is_scalar()) {
      own += reshape(arange(value.graph(), size(value)), extents(value));
    }
    offset = added(offset, value);
  }
  return numbers;
}

// Built from symbolic zeros, so that the planner drops what a slice of it does not touch.
Masked unit_tangent(const Value& parameter, std::int64_t index) {
  const Value one = literal(parameter, 1);
  if (parameter.shape().is_scalar()) return {one};
  std::vector<Value> entries(parameter.shape().element_count(), zero_like(one));
  entries[index] = one;
  Array is_live = Array::zeros(parameter.shape(), DType::kBool);
  is_live.mutable_values<bool>()[index] = true;
  return {reshape(stack(entries), extents(parameter)), parameter.graph().constant(is_live)};
}

Value flatten_all(std::span<const Value> values) {
  return concatenate(transformed(values, [](const Value& value) { return flatten(value); }));
}

Value own_node(const Value& value) { return apply_op(kIdentity, {value}); }

Values own_nodes(const Values& values) {
  return transformed(values,
                     [](const Value& value) { return value.empty() ? value : own_node(value); });
}

Value or_zero(const Value& derivative, const Value& like) {
  return derivative.empty() ? zero_like(like) : derivative;
}

std::vector<Value> or_zeros(std::vector<Value> derivatives, std::span<const Value> likes) {
  for (std::size_t i = 0; i < likes.size(); ++i) derivatives[i] = or_zero(derivatives[i], likes[i]);
  return derivatives;
}

}  // namespace stitch::detail
