#include "ops/src/batch_chunks.h"

#include <algorithm>
#include <numeric>

#include "graph/src/traversal.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

Type infer_chunk_ids(const Application& op) {
  op.require_inputs(1);
  std::ignore = dim_of_operand(op, 0);
  return {DType::kInt64, shape_of(std::array{new_symbol()})};
}

Array evaluate_chunk_ids(const Evaluation& op) {
  Array ids = Array::uninitialized({size_of_operand(op, 0)}, DType::kInt64);
  const std::span<std::int64_t> values = ids.mutable_values<std::int64_t>();
  std::iota(values.begin(), values.end(), std::int64_t{0});
  return ids;
}

Type infer_in_chunks(const Application& op) {
  op.require_inputs(3);
  std::ignore = op.axis(0);
  std::ignore = dim_of_operand(op, 2);
  return op.type(0);
}

Value batch_in_chunks(const BatchContext& op) {
  return apply_op(kInChunks, op.operands, with_ints({op.integer(0) + 1}));
}

}  // namespace

const Primitive kChunkIds({.name = "chunk_ids",
                           .infer = infer_chunk_ids,
                           .evaluate = evaluate_chunk_ids});

const Primitive kInChunks({
    .name = "in_chunks",
    .role = Role::kIdentity,
    .infer = infer_in_chunks,
    .batch = batch_in_chunks,
    .differentiable_operands = 1,
});

double Footprint::elements(std::span<const Node* const> nodes) {
  NodeMap<double> counts;
  double total = 0;
  for (const Node* node : nodes) {
    double count = 1;
    bool is_known = !node->type->is_tuple;
    for (const Dim dim : dims_of(node->shape())) {
      const std::int64_t size = size_of(dim);
      if (size >= 0) count *= static_cast<double>(size);
      is_known = is_known && size >= 0;
      has_guessed_ = has_guessed_ || size < 0;
    }
    if (!is_known) {
      for (const Node* input : node->inputs) count = std::max(count, counts.get(*input));
    }
    counts[*node] = count;

    const Role role = node->op->role;
    const bool is_free = role == Role::kLeaf || role == Role::kIdentity || node->is(kRearrange);
    if (!is_free && !node->type->is_tuple) total += count;
    if (node->attributes == nullptr) continue;
    for (const auto& body : node->attributes->bodies) {
      pass_sizes(*node, *body);
      total += elements(ancestors(nodes_of(body->results)));
    }
  }
  return total;
}

std::int64_t Footprint::size_of(Dim dim) const {
  const auto found = sizes_.find(dim);
  return found == sizes_.end() ? dim : found->second;
}

// A body takes the last operands of its op, or entries along their leading axes.
void Footprint::pass_sizes(const Node& caller, const Subgraph& body) {
  const std::size_t count = std::min(caller.inputs.size(), body.parameters.size());
  for (std::size_t i = 1; i <= count; ++i) {
    const std::span<const Dim> outer = dims_of(caller.input(caller.inputs.size() - i).shape());
    const std::span<const Dim> inner = dims_of(body.parameters[body.parameters.size() - i].shape());
    for (std::size_t axis = 1; axis <= std::min(outer.size(), inner.size()); ++axis) {
      const Dim symbol = inner[inner.size() - axis];
      const std::int64_t size = size_of(outer[outer.size() - axis]);
      if (is_symbol(symbol) && size >= 0) set_size(symbol, size);
    }
  }
}

}  // namespace stitch::detail
