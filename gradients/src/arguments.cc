#include "gradients/src/arguments.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include "gradients/src/vectorize.h"
#include "graph/src/node_store.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

void require_differentiable(std::string_view call, std::span<const Value> values,
                            const Value& sibling) {
  for (const Value& value : values) {
    require_same_graph(call, node_of(sibling), node_of(value));
    require_outside_bodies(call, node_of(value));
    if (!is_floating(value.dtype())) {
      reject<TypeError>("{}: {} is not floating-point, so it has no derivative", call,
                        describe(node_of(value)));
    }
  }
}

const Value& require_cost(std::string_view call, const Operand& cost,
                          std::span<const Value> parameters) {
  const Value& value = require_value(call, cost);
  if (!value.shape().is_scalar()) {
    reject<ShapeError>(
        "{}: the cost must be a scalar, but is {}; reduce it first, for example with sum()", call,
        describe(node_of(value)));
  }
  require_differentiable(call, {&value, 1}, value);
  require_differentiable(call, parameters, value);
  return value;
}

void require_flat_list(std::string_view call, std::span<const Value> parameters) {
  if (parameters.empty()) {
    reject<ShapeError>("{}: give at least one parameter", call);
  }
  for (const Value& parameter : parameters) {
    if (parameter.dtype() != parameters[0].dtype()) {
      reject<TypeError>("{}: {} and {} differ in type, so they make no one vector", call,
                        describe(node_of(parameters[0])), describe(node_of(parameter)));
    }
  }
}

void require_seeds(std::string_view call, std::span<const Value> seeds,
                   std::span<const Value> values) {
  if (seeds.size() != values.size()) {
    reject<ShapeError>("{}: got {} directions for {} values; give one for each", call, seeds.size(),
                       values.size());
  }
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const Node& seed = node_of(seeds[i]);
    const Node& value = node_of(values[i]);
    require_same_graph(call, value, seed);
    if (seed.dtype() == value.dtype() && compatible(seed.shape(), value.shape())) continue;
    const std::string message = fmt::format("{}: {} must have the shape and type of {}{}", call,
                                            describe(seed), describe(value), CallSite::suffix());
    if (seed.dtype() != value.dtype()) throw TypeError(message);
    throw ShapeError(message);
  }
}

Value published(const Value& derivative, const Value& like) {
  return apply_op(kIdentity, {or_zero(derivative, like)});
}

std::vector<Value> published(std::span<const Value> derivatives, std::span<const Value> likes) {
  std::vector<Value> results(derivatives.size());
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = published(derivatives[i], likes[i]);
  return results;
}

}  // namespace stitch::detail
