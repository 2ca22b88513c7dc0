#include <stitch/control/vmap.h>
#include <stitch/graph/error.h>

#include "control/src/body_batching.h"
#include "control/src/body_types.h"
#include "control/src/closure.h"
#include "control/src/inlining.h"
#include "control/src/loops/loop.h"
#include "gradients/src/arguments.h"
#include "graph/src/reject.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch {
namespace detail {
namespace {

// Makes a run check that the batch has this size.
Value with_leading_size(const Value& batch, const Value& like) {
  if (dims_of(batch.shape())[0] == dims_of(like.shape())[0]) return batch;
  Extents sizes = extents(batch);
  sizes[0] = extents(like)[0];
  return broadcast_to(batch, sizes);
}

// A branch or a user's op may give each example another size, which no batch can hold.
bool chooses_a_size(const Node* node) {
  if (!node->is(kElement) || node->input(0).is(kLoop)) return false;
  const std::vector<Type> operands = types_of(inputs_of(node->input(0)));
  return std::ranges::any_of(dims_of(node->shape()), [&](Dim dim) {
    return is_symbol(dim) && !find_symbol(operands, dim);
  });
}

Values apply_to_batches(const Closure& closure, Values batches) {
  const InternalNodes internal;
  const Subgraph& body = *closure.bodies[0];
  const Value leader = best_known_length(batches);
  for (Value& batch : batches) batch = with_leading_size(batch, leader);
  const Value batch_size = size(leader, 0);
  const Values arguments = joined(batches, closure.captures);
  if (std::ranges::none_of(ancestors(nodes_of(body.results)), chooses_a_size)) {
    try {
      return batch_all(body, arguments, batch_size);
    } catch (const GraphError&) {  // NOLINT(bugprone-empty-catch)
      // An op has no batched form, or a shape on the way varies from example to example.
    }
  }
  std::vector<bool> is_batched(batches.size(), true);
  is_batched.resize(arguments.size(), false);
  const auto one = [&](const Values& example) {
    return inline_body(body, leader.graph(), example);
  };
  return map_examples(one, arguments, is_batched, batch_size);
}

}  // namespace
}  // namespace detail

using namespace detail;

Values vmap(const ValueList& batches, const std::function<Values(const Values&)>& function) {
  const CallSite site(batches);
  const Values& given = batches.values();
  if (given.empty()) reject<ShapeError>("vmap: give at least one batch");
  const Graph graph = given[0].graph();
  require_in_graph("vmap", given, graph);
  require_one_length("vmap", given);

  Trace trace(graph, entry_types(given));
  trace.results = call_user("vmap", function, trace.parameters);
  require_in_graph("vmap", trace.results, graph);
  require_no_assignment("vmap", trace, "return the values, and assign outside");
  const Values results = apply_to_batches(close("vmap", {&trace, 1}), given);
  return published(results, results);
}

}  // namespace stitch
