#include "executor/src/routine/body.h"

#include <stitch/graph/error.h>

#include <algorithm>

#include "control/src/loops/loop.h"
#include "executor/src/body_runtime.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"

namespace stitch::detail::routine {
namespace {

// With more columns than this, whole rows are the better packs.
constexpr std::int64_t kMostColumnsApart = 24;

Dims without_ones(const Shape& shape) {
  Dims dims = copy_dims(shape);
  std::erase(dims, 1);
  return dims;
}

int last_long_axis(const Shape& shape) {
  int axis = shape.rank() - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  return axis;
}

std::vector<Type> result_types(const Node& node) {
  return node.type->is_tuple ? node.type->elements : std::vector{*node.type};
}

}  // namespace

Packing::Packing(const Lowered& body, const Tensors& tensors) : tensors_(tensors) {
  for (const Node* node : body.nodes) {
    if (node->is(kConcatenate) && is_stack(*node) && tensors.is_small(node->shape()) &&
        node->ints()[0] == last_long_axis(node->shape()) &&
        std::ssize(node->inputs) <= kMostColumnsApart) {
      stacked_.insert(without_ones(node->shape()));
    }
  }
}

Tensors::Layout Packing::layout_of(const Shape& shape) const {
  Tensors::Layout layout = tensors_.layout_of(shape);
  if (stacked_.contains(without_ones(shape)))
    layout.pack =
        leading_tile(dims_of(with_dim(shape, last_long_axis(shape), 1)), tensors_.b.width());
  return layout;
}

const Lowered* lower_body(Compilation& compilation, const Subgraph& body,
                          std::span<const KnownFeed> arguments) {
  try {
    return &compilation.bodies.emplace_back(lower(signature_of(body), Destination::kRoutine,
                                                  compilation.pinned, Batches::kWhole, arguments));
  } catch (const ShapeError&) {
    return nullptr;
  }
}

NodeMap<std::optional<Tensor>> BodyWriter::given(const Lowered& body,
                                                 std::span<const Tensor> arguments) {
  NodeMap<std::optional<Tensor>> tensors;
  for (const Lowered::Input& input : body.inputs) {
    if (input.feed == Lowered::kNotFed) throw Unsuited();
    tensors[*input.node] = arguments[input.feed];
  }
  for (const Node* node : body.nodes) {
    if (!node->is(kConstant) && !node->is(kZero)) continue;
    tensors[*node] = {
        .type = *node->type,
        .constant = node->is(kZero) ? Array::zeros({}, node->dtype()) : node->attributes->array};
  }
  return tensors;
}

BodyWriter::BodyWriter(Compilation& compilation, const Lowered& body,
                       std::span<const Tensor> arguments)
    : compilation_(compilation),
      b_(compilation.b),
      tensors_(compilation.tensors),
      body_(body),
      made_(given(body, arguments)),
      placement_(body, made_, tensors_),
      packing_(body, tensors_),
      sum_count_(std::ranges::count(body.nodes, &kSum, &Node::op)) {}

void BodyWriter::suggest_place(std::size_t output, const Memory& place) {
  const Node* node = body_.outputs[output];
  while (method_of(*node) == Method::kReshape) node = node->inputs[0];
  if (!tensors_.is_small(node->shape()) && placement_.depth(*node) == b_.depth() && !places_[*node])
    places_[*node] = place;
}

bool BodyWriter::may_overwrite(std::size_t output, int argument) const {
  const auto input = std::ranges::find(body_.inputs, argument, &Lowered::Input::feed);
  const Node& result = *body_.outputs[output];
  return input != body_.inputs.end() && result.op->role == Role::kElementwise &&
         std::ranges::count(body_.outputs, input->node) == 0 &&
         std::ranges::equal(placement_.users(*input->node), std::array{&result});
}

std::vector<Tensor> BodyWriter::write() {
  for (const Placement::Action& action : placement_.actions()) {
    const Node& first = *action[0];
    const bool is_pass = placement_.is_in_pass(first);
    if (method_of(first) != Method::kBodies && !first.is(kReshape))
      compilation_.outline.add(
          way_of(first) + (placement_.depth(first) < b_.depth() ? ", before the loop" : ""),
          action);
    b_.at_depth(placement_.depth(first), [&] { is_pass ? write_pass(action) : write_step(first); });
  }
  return transformed(body_.outputs, [&](const Node* output) { return tensor_of(*output); });
}

std::string BodyWriter::way_of(const Node& node) const {
  if (method_of(node) == Method::kHost) return "call";
  if (tensors_.is_small(node.shape())) return "in registers";
  const bool is_in_place = placement_.takes_over(node, 0);
  return (is_in_place ? "in place in " : "loop for ") + to_string(node.shape());
}

void BodyWriter::write_step(const Node& node) {
  switch (method_of(node)) {
    case Method::kReshape: {
      Tensor same = tensor_of(node.input(0));
      same.type = *node.type;
      same.held = nullptr;
      return keep_results(node, {same});
    }
    case Method::kReduction:
      return keep_results(node, {reduction(node)});
    case Method::kProduct:
      return keep_results(node, {product(node)});
    case Method::kUpdate:
      return keep_results(node, {update(node)});
    case Method::kAssertion: {
      Tensor& holds = tensor_of(node.input(0));
      b_.seldom(b_.scalar(kNot, {tensors_.value_of(holds)}), [&] { call_kernel(node); });
      return keep_results(node, {holds});
    }
    case Method::kBodies:
      return write_bodies(node);
    case Method::kHost:
      return keep_results(node, call_kernel(node));
    default:
      return keep_results(node, {computed(node, {})});
  }
}

void BodyWriter::write_pass(std::span<const Node* const> nodes) {
  std::vector<const Node*> stored(nodes.begin(), nodes.end());
  std::erase_if(stored, [&](const Node* node) { return !placement_.is_stored(*node); });
  const auto each_pack = [&](std::span<const Position> packs) {
    // In this order each finds its operands computed, however long their chain is.
    std::vector<Lanes> results(stored.size() * packs.size());
    for (std::size_t pack = 0; pack < packs.size(); ++pack) {
      std::size_t next = 0;
      for (const Node* node : nodes) {
        const Lanes lanes = fetch(*node, packs[pack]);
        if (placement_.is_stored(*node)) results[next++ * packs.size() + pack] = lanes;
      }
    }
    return results;
  };
  const std::vector<Tensor> results = tensors_.make(
      transformed(stored, [](const Node* node) { return *node->type; }),
      tensors_.layout_of(nodes[0]->shape()),
      transformed(stored, [&](const Node* node) { return places_[*node]; }), each_pack);
  for (std::size_t i = 0; i < stored.size(); ++i) made_[*stored[i]] = results[i];
}

void BodyWriter::write_bodies(const Node& node) {
  Operands operands;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) operands.push_back(operand_of(node, i));
  std::optional<std::vector<Tensor>> results =
      node.is(kLoop) ? write_loop(compilation_, node, std::move(operands), node.type->elements)
                     : write_branch(compilation_, node, std::move(operands));
  if (!results) compilation_.outline.add("call", std::array{&node});
  keep_results(node, results ? std::move(*results) : call_kernel(node));
}

std::vector<Tensor> BodyWriter::call_kernel(const Node& node) {
  const auto evaluate = [&node, inputs = std::vector<const Array*>(node.inputs.size())](
                            Host& host, std::span<const Array> operands,
                            std::span<Array> results) mutable {
    std::ranges::transform(operands, inputs.begin(), [](const Array& one) { return &one; });
    std::ranges::fill(results, Array());
    const Evaluation op{node, inputs, host.evaluation->runtime};
    const auto keep = [&](std::size_t i, const Array& result, const Type& type) {
      require_type(op, result, type);
      results[i] = result.owned();
    };
    if (!node.type->is_tuple) return keep(0, node.op->evaluate(op), *node.type);
    const std::vector<Array> tuple = node.op->tuple.evaluate(op);
    for (std::size_t i = 0; i < results.size(); ++i) keep(i, tuple.at(i), node.type->elements[i]);
  };
  return tensors_.call_host(
      transformed(node.inputs, [&](const Node* input) { return &tensor_of(*input); }),
      result_types(node), evaluate);
}

void BodyWriter::keep_results(const Node& node, std::vector<Tensor> results) {
  for (Tensor& result : results) result.depth = b_.depth();
  if (!node.type->is_tuple) {
    made_[node] = std::move(results[0]);
    return;
  }
  for (const Node* element : placement_.users(node)) made_[*element] = results[element->ints()[0]];
}

Tensor& BodyWriter::tensor_of(const Node& node) {
  std::optional<Tensor>& made = made_[node];
  if (made) return *made;
  if (is_alias(node)) {
    Tensor& same = made.emplace(tensor_of(node.input(0)));
    same.type = *node.type;
    same.held = nullptr;
    return same;
  }
  Tensor stored;
  b_.at_depth(placement_.depth(node), [&] { stored = computed(node, {}); });
  return made.emplace(std::move(stored));
}

Tensor BodyWriter::operand_of(const Node& node, std::size_t index) {
  Tensor operand = tensor_of(node.input(index));
  operand.is_owned = operand.is_owned && placement_.takes_over(node, index);
  return operand;
}

Tensor BodyWriter::computed(const Node& node, const std::optional<Memory>& place) {
  // A function takes as long for a register as for one lane.
  const Tensors::Layout layout =
      is_costly(*node.op) ? tensors_.layout_of(node.shape()) : packing_.layout_of(node.shape());
  return tensors_.make(*node.type, layout, place, [&](std::span<const Position> packs) {
    return transformed(packs, [&](const Position& pack) { return fetch(node, pack); });
  });
}

}  // namespace stitch::detail::routine
