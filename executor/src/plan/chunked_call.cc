#include "executor/src/plan/chunked_call.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "executor/src/plan/input_sizes.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/batch_chunks.h"
#include "ops/src/primitives.h"
#include "ops/src/ranks/all_reduce.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail {
namespace {

// The operands of the op are the number of ids, the length of the result, and all parameters of the
// body but the first, which takes the ids.
constexpr std::size_t kFirstCapture = 2;

/// How many ids go into a chunk. It follows from sizes alone, so that the bits of a result do too.
class ChunkSize final : public Extension {
 public:
  explicit ChunkSize(const Subgraph& body)
      : ids_symbol_(dims_of(body.parameters[0].shape())[0]),
        nodes_(ancestors(nodes_of(body.results))),
        sizes_(nodes_of(part_of(body.parameters, 1)), nodes_) {}

  [[nodiscard]] std::int64_t of(const Evaluation& op, std::int64_t count) const {
    const bool has_new_sizes =
        sizes_.update([&](std::size_t i) -> const Array& { return op.input(kFirstCapture + i); });
    if (std::exchange(count_, count) == count && !has_new_sizes) return size_;
    const double batched = elements_for(count) - elements_for(0);
    const auto ids = static_cast<double>(count);
    const double most = std::floor(ids * kMaxChunkElements / std::max(batched, 1.0));
    const double chunks = std::ceil(ids / std::max(most, 1.0));
    return size_ = static_cast<std::int64_t>(std::ceil(ids / std::max(chunks, 1.0)));
  }

 private:
  [[nodiscard]] double elements_for(std::int64_t count) const {
    Footprint footprint = sizes_.footprint();
    footprint.set_size(ids_symbol_, count);
    return footprint.elements(nodes_);
  }

  Dim ids_symbol_;
  std::vector<const Node*> nodes_;
  // Of the last run. A plan belongs to one session.
  mutable InputSizes sizes_;
  mutable std::int64_t count_ = 0;
  mutable std::int64_t size_ = 0;
};

// Symbols that only the body knows are replaced, or their sizes would be read from the whole batch.
Type infer_chunked_call(const Application& op) {
  if (dynamic_cast<const ChunkSize*>(op.attributes().extension.get()) == nullptr) {
    op.fail("only a session makes this op");
  }
  const auto outer_symbol = [&](Dim symbol) {
    for (std::size_t i = kFirstCapture; i < op.input_count(); ++i) {
      if (std::ranges::count(dims_of(op.shape(i)), symbol) > 0) return symbol;
    }
    return new_symbol();
  };
  const Value& part = op.attributes().bodies[0]->results[0];
  const Shape shape = with_dim(replace_symbols(part.shape(), outer_symbol),
                               static_cast<int>(op.integer(0)), dim_of_operand(op, 1));
  return {.is_tuple = true, .elements = {{part.dtype(), shape}}};
}

Array consecutive_ids(std::int64_t first, std::int64_t end) {
  Array ids = Array::uninitialized({end - first}, DType::kInt64);
  const std::span<std::int64_t> values = ids.mutable_values<std::int64_t>();
  std::iota(values.begin(), values.end(), first);
  return ids;
}

// A part is joined in the host's memory, of which there is more than of a GPU's.
void store_part(Array part, Array& whole, int axis, std::int64_t start, Runtime& runtime) {
  if (part.size() == 0) return;
  if (part.is_on_device()) {
    Array copy = Array::uninitialized(part.shape(), part.dtype());
    runtime.store_entry(copy, 0, part);
    part = std::move(copy);
  }
  const AxisSplit split(whole.shape(), axis);
  const std::size_t entry_bytes = split.inner * size_of(part.dtype());
  const std::size_t run_bytes = part.shape()[axis] * entry_bytes;
  const auto* from = static_cast<const std::byte*>(part.data());
  auto* to = static_cast<std::byte*>(whole.mutable_data()) + start * entry_bytes;
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    std::memcpy(to + outer * split.size * entry_bytes, from + outer * run_bytes, run_bytes);
  }
}

std::vector<Array> evaluate_chunked_call(const Evaluation& op) {
  const Attributes& attributes = *op.node.attributes;
  const auto axis = static_cast<int>(op.integer(0));
  const std::int64_t count = size_of_operand(op, 0);
  const std::int64_t length = size_of_operand(op, 1);
  const std::int64_t size = static_cast<const ChunkSize&>(*attributes.extension).of(op, count);
  std::vector<Array> arguments(1);
  for (const Array* capture : op.inputs.subspan(kFirstCapture)) arguments.push_back(*capture);

  Array whole;
  std::int64_t filled = 0;
  for (std::int64_t first = 0; first == 0 || first < count; first += size) {
    op.runtime.check_cancelled();
    arguments[0] = consecutive_ids(first, std::min(first + size, count));
    const Array& part = op.runtime.call(*attributes.bodies[0], arguments)[0];
    const std::int64_t end = filled + part.shape()[axis];
    const Shape shape = with_dim(part.shape(), axis, length);
    if (end > length || (first + size >= count && end < length) ||
        (first > 0 && shape != whole.shape())) {
      op.fail_shape("the chunks do not make up the result");
    }
    if (size >= count) return {part};
    if (first == 0) whole = Array::uninitialized(shape, part.dtype());
    store_part(part, whole, axis, std::exchange(filled, end), op.runtime);
  }
  return {whole};
}

// ints: the axis.
const Primitive kChunkedCall({
    .name = "call_in_chunks",
    .infer = infer_chunked_call,
    .tuple = {.evaluate = evaluate_chunked_call, .only_calls_bodies = true},
});

// Whether a body is better off with the node than with its value, which would have to be stored
// and would hide what rewrites know.
bool is_copied_into_body(const Node& node) {
  if (node.is(kConstant) || node.is(kZero) || node.is(kSize) || node.is(kArange)) return true;
  return (node.is(kBroadcast) || node.is(kRearrange)) && !node.shape().is_scalar();
}

NodeMap<bool> dependence_on(const Node& ids, std::span<const Node* const> results) {
  NodeMap<bool> depends;
  depends[ids] = true;
  const auto is_later = [&](const Node& node, std::size_t i) { return node.input(i).id >= ids.id; };
  for (const Node* node : ancestors(results, is_later)) {
    for (const Node* input : node->inputs) depends[*node] |= depends.get(*input);
  }
  return depends;
}

}  // namespace

bool depends_on_ids(const Node& node, const Node& ids) {
  return dependence_on(ids, std::array{&node}).get(node);
}

const Node* call_in_chunks(const Node& ids, std::span<const Node* const> results, int axis,
                           const Node& length) {
  const NodeMap<bool> depends = dependence_on(ids, results);
  if (!ids.is(kChunkIds) || !depends.get(*results[0])) return nullptr;
  const auto is_inside = [&](const Node& node, std::size_t /*operand*/ = 0) {
    return &node != &ids && (depends.get(node) || is_copied_into_body(node));
  };

  Subgraph body;
  Substitution copies;
  const auto add_parameter = [&](const Node& node) {
    copies[node] = apply_op(body.graph, kParameter, {}, with({.type = *node.type}));
    body.parameters.push_back(copies[node]);
  };
  add_parameter(ids);
  std::vector<const Node*> operands = {ids.inputs[0], &length};
  for (const Node* node : ancestors(results, is_inside)) {
    const CallSite site(node->where);
    if (is_inside(*node)) {
      // Ranks differ in their sizes, and so would in their numbers of chunks.
      if (is_collective(*node)) return nullptr;
      copies[*node] = apply_op(body.graph, *node->op, copies.operands(*node), node->attributes);
    } else if (node != &ids) {
      add_parameter(*node);
      operands.push_back(node);
    }
  }
  body.results = transformed(results, [&](const Node* result) { return copies.of(*result); });

  const auto size = std::make_shared<const ChunkSize>(body);
  const Node& call = make_node(*ids.store, kChunkedCall, operands,
                               with({.ints = {axis},
                                     .bodies = {std::make_shared<const Subgraph>(std::move(body))},
                                     .extension = size}));
  return &node_of(element(value_of(call), 0));
}

}  // namespace stitch::detail
