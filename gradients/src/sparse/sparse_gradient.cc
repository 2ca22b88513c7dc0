#include <stitch/gradients/derivatives.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "gradients/src/arguments.h"
#include "gradients/src/ranks.h"
#include "gradients/src/reverse.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/slice_range.h"

// The rows are the cotangents of the nodes that read the table, so its own is never built.

namespace stitch {
namespace detail {
namespace {

bool reads_rows(const Node& node) {
  const bool is_static_slice = node.is(kSlice) && node.input(0).shape()[0] != kDynamic;
  return (node.is(kGather) || is_static_slice) && node.ints()[0] == 0;
}

std::vector<Value> readers_of(const Value& table, const Value& cost) {
  const Node& whole = node_of(table);
  const Activity activity(std::array{&node_of(cost)}, std::array{&whole});
  std::vector<Value> readers;
  for (const Node* node : activity.nodes()) {
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] != &whole || !is_differentiable_edge(*node, i)) continue;
      if (!reads_rows(*node)) {
        reject<GraphError>(
            "sparse_gradient: {} uses {} other than by gathering along axis 0; use gradient()",
            describe(*node), describe(whole));
      }
      readers.push_back(value_of(*node));
    }
  }
  return readers;
}

Value rows_read_by(const Value& reader, const Value& table) {
  const Node& node = node_of(reader);
  if (node.is(kGather)) {
    const Value indices = flatten(input_of(reader, 1));
    return select(indices < 0, indices + size(table, 0), indices);
  }
  const SliceRange range(node.ints(), table.shape()[0]);
  return range.start + range.step * arange(table.graph(), range.count);
}

SparseGradient sparse_terms(const Value& cost, const Value& table) {
  const InternalNodes internal;
  const std::vector<Value> readers = readers_of(table, cost);
  const std::vector<Value> slopes = pull_back({&cost, 1}, readers, std::array{literal(cost, 1)});

  Extents sizes = extents(table);
  sizes[0] = 0;
  std::vector<Value> indices;
  std::vector<Value> rows;
  for (std::size_t i = 0; i < readers.size(); ++i) {
    if (slopes[i].empty()) continue;
    indices.push_back(rows_read_by(readers[i], table));
    sizes[0] = extents(indices.back())[0];
    rows.push_back(reshape(gated(slopes[i], node_of(readers[i])), sizes));
  }
  if (rows.empty()) return {arange(cost.graph(), 0), broadcast_to(literal(table, 0), sizes)};
  return {concatenate(indices), concatenate(rows)};
}

}  // namespace
}  // namespace detail

using namespace detail;

SparseGradient sparse_gradient(const Operand& cost, const Value& table) {
  const CallSite site(cost);
  const Value& value = require_cost("sparse_gradient", cost, {&table, 1});
  normalize_axis("sparse_gradient", table, 0);
  if (ranks_between("sparse_gradient", {&value, 1}, {&table, 1}).size() > 1) {
    reject<GraphError>(
        "sparse_gradient: the cost passes an all_reduce, and each rank reads other rows; use "
        "gradient");
  }
  const SparseGradient terms = sparse_terms(value, table);
  return {published(terms.indices, terms.indices), published(terms.rows, terms.rows)};
}

}  // namespace stitch
