#include "gradients/src/vectorize.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include <unordered_map>

#include "gradients/src/activity.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

class Vectorizer {
 public:
  explicit Vectorizer(Value batch_size) : batch_size_(std::move(batch_size)) {}

  void replace(const Node& input, const Value& batch) { copies_[input] = {batch, true}; }

  void visit(const Node& node) {
    if (!copies_.get(node).value.empty()) return;
    if (node.is(kElement)) {
      const auto batches = tuples_.find(node.inputs[0]);
      if (batches != tuples_.end()) {
        const Value& result = batches->second[node.ints()[0]];
        copies_[node] = {result, result.shape().rank() > node.shape().rank()};
        return;
      }
    }
    const auto is_copied = [&](const Node* input) { return !copies_.get(*input).value.empty(); };
    if (std::ranges::none_of(node.inputs, is_copied)) return;

    std::vector<Value> operands = inputs_of(node);
    std::vector<bool> is_batched(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Copy& copy = copies_.get(node.input(i));
      if (!copy.value.empty()) operands[i] = copy.value;
      is_batched[i] = copy.is_batched;
    }
    copy({{value_of(node)}, operands, std::move(is_batched), batch_size_});
  }

  [[nodiscard]] Value copy_of(const Value& output) const {
    const Copy& copy = copies_.get(node_of(output));
    return copy.value.empty() ? output : copy.value;
  }

 private:
  struct Copy {
    Value value;  // Empty if the node does not depend on the inputs.
    bool is_batched = false;
  };

  void copy(const BatchContext& op) {
    const Node& node = op.node();
    const bool is_any_batched = std::ranges::count(op.is_batched, true) > 0;
    if (!is_any_batched || passes_derivatives(node)) {
      copies_[node] = {apply_op(*node.op, op.operands, node.attributes), op.is_batched[0]};
    } else if (node.is(kSize)) {
      copies_[node] = {size(op.operands[0], static_cast<int>(op.integer(0)) + 1), false};
    } else if (node.op->role == Role::kElementwise) {
      replace(node, batch_broadcasting(op));
    } else if (node.op->batch != nullptr) {
      replace(node, node.op->batch(op));
    } else if (node.op->tuple.batch != nullptr) {
      tuples_[&node] = node.op->tuple.batch(op);
    } else {
      throw GraphError(fmt::format("vmap: {} cannot be computed for a batch at once{}",
                                   describe(node), CallSite::suffix()));
    }
  }

  Value batch_size_;
  NodeMap<Copy> copies_;
  std::unordered_map<const Node*, std::vector<Value>> tuples_;
};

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
  Vectorizer vectorizer(extent_value(inputs[0], batch_size));
  std::uint32_t first = node_of(inputs[0]).id;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    vectorizer.replace(node_of(inputs[i]), batches[i]);
    first = std::min(first, node_of(inputs[i]).id);
  }
  const auto may_lead_to_input = [&](const Node& node, std::size_t operand) {
    return node.input(operand).id >= first;
  };
  for (const Node* node : ancestors(nodes_of(outputs), may_lead_to_input)) vectorizer.visit(*node);

  std::vector<Value> results(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) results[i] = vectorizer.copy_of(outputs[i]);
  return results;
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

std::vector<Value> unit_batches(std::span<const Value> values) {
  const Graph graph = values[0].graph();
  const Value rows = arange(graph, total_size(values));
  std::vector<Value> batches;
  Extent offset = 0;
  for (const Value& value : values) {
    Value columns = extent_value(value, offset);
    Value own_rows = rows;
    if (!value.shape().is_scalar()) {
      columns += reshape(arange(graph, size(value)), extents(value));
      for (int axis = 0; axis < value.shape().rank(); ++axis) own_rows = expand_dims(own_rows, 1);
    }
    batches.push_back(cast(own_rows == columns, value.dtype()));
    offset = added(offset, value);
  }
  return batches;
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
  std::vector<Value> parts(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) parts[i] = flatten(values[i]);
  return concatenate(parts);
}

Value or_zero(const Value& derivative, const Value& like) {
  return derivative.empty() ? zero_like(like) : derivative;
}

std::vector<Value> or_zeros(std::vector<Value> derivatives, std::span<const Value> likes) {
  for (std::size_t i = 0; i < likes.size(); ++i) derivatives[i] = or_zero(derivatives[i], likes[i]);
  return derivatives;
}

}  // namespace stitch::detail
