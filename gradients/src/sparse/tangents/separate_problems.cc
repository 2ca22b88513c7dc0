#include "gradients/src/sparse/tangents/separate_problems.h"

#include <stitch/ops/shapes.h>

#include <algorithm>

#include "graph/src/lists.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

bool is_real_array(const Type& type) { return is_floating(type.dtype) && !type.shape.is_scalar(); }

bool ends_with(const Shape& shape, const Shape& end) {
  return shape.rank() >= end.rank() &&
         std::ranges::equal(dims_of(shape).last(end.rank()), dims_of(end));
}

auto count_ending_with(const std::vector<Type>& types, const Shape& end) {
  return std::ranges::count_if(
      types, [&](const Type& type) { return is_real_array(type) && ends_with(type.shape, end); });
}

bool keeps_elements_apart(const Node& node, const Shape& shape);

// Whether each real array in the body has that shape, and no op mixes its elements.
bool keeps_elements_apart(const Subgraph& body, const Shape& shape) {
  return std::ranges::all_of(ancestors(nodes_of(body.results)), [&](const Node* node) {
    if (node->attributes != nullptr && !node->attributes->bodies.empty())
      return keeps_elements_apart(*node, shape);
    if (!node->type->is_tuple && !is_floating(node->dtype())) return true;
    if (is_real_array(*node->type) && !identical(node->shape(), shape)) return false;
    const Role role = node->op->role;
    return role == Role::kElementwise || role == Role::kIdentity || node->is(kElement) ||
           std::ranges::none_of(node->inputs,
                                [](const Node* input) { return is_real_array(*input->type); });
  });
}

bool keeps_elements_apart(const Node& node, const Shape& shape) {
  const std::vector<Body>& bodies = node.attributes->bodies;
  const auto is_elementwise = [&](const Body& body) { return keeps_elements_apart(*body, shape); };
  if (node.attributes->extension != nullptr || !std::ranges::all_of(bodies, is_elementwise))
    return false;
  // A loop cuts sequences up and stacks outputs, so theirs may have that shape by chance.
  return !node.type->is_tuple || (count_ending_with(types_of(inputs_of(node)), shape) ==
                                      count_ending_with(types_of(bodies[0]->parameters), shape) &&
                                  count_ending_with(node.type->elements, shape) ==
                                      count_ending_with(types_of(bodies[0]->results), shape));
}

// The shape over which the bodies of an op work element by element, or that of a scalar.
Shape elementwise_shape(const Node& node, std::span<const Node* const> sources) {
  const std::vector<Type> parameters = types_of(node.attributes->bodies[0]->parameters);
  const auto array = std::ranges::find_if(parameters, is_real_array);
  if (array == parameters.end() || !keeps_elements_apart(node, array->shape)) return {};
  const auto fits = [&](const Type& type) {
    return !is_floating(type.dtype) || ends_with(type.shape, array->shape);
  };
  const bool all_fit =
      (node.type->is_tuple ? std::ranges::all_of(node.type->elements, fits) : fits(*node.type)) &&
      std::ranges::all_of(sources, [&](const Node* source) {
        return source->shape().is_scalar() || fits(*source->type);
      });
  return all_fit ? array->shape : Shape();
}

}  // namespace

Value separate_problems(const Node& node, std::span<const Node* const> sources) {
  const Node& widest =
      *std::ranges::max(sources, {}, [](const Node* source) { return source->shape().rank(); });
  Extents sizes = extents(value_of(widest));
  if (node.op->maps_over_matrices) {
    // The batches of a product broadcast.
    if (node.shape().rank() >= widest.shape().rank()) sizes = extents(value_of(node));
    std::fill(sizes.end() - 2, sizes.end(), 1);
  } else if (node.op->role == Role::kMovement && identical(node.shape(), widest.shape()) &&
             !node.is(kSum) && !node.is(kScatter)) {
    // A running sum.
    sizes[node.ints()[0]] = 1;
  } else if (node.attributes != nullptr && !node.attributes->bodies.empty()) {
    sizes.erase(sizes.begin(), sizes.end() - std::min(elementwise_shape(node, sources).rank(),
                                                      widest.shape().rank()));
  } else {
    sizes.clear();
  }
  return broadcast_to(literal(value_of(widest), 1), sizes);
}

}  // namespace stitch::detail
