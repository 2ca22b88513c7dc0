#include "control/src/body_types.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "graph/src/node_store.h"
#include "graph/src/reject.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {

const Subgraph& checked_body(const Application& op, std::size_t index,
                             std::span<const Type> arguments) {
  const std::vector<Body>& bodies = op.attributes().bodies;
  if (index >= bodies.size() || bodies[index] == nullptr) op.fail("a body is missing");
  const Subgraph& body = *bodies[index];
  if (body.parameters.size() != arguments.size()) op.fail("a body takes other operands");
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Node& parameter = node_of(body.parameters[i]);
    if (!parameter.is(kParameter)) op.fail("a parameter of a body is none");
    if (!fits(*parameter.type, arguments[i])) {
      op.fail_shape(fmt::format("a body takes {}, not {}", describe(*parameter.type),
                                describe(arguments[i])));
    }
  }
  for (const Value& result : body.results) {
    if (node_of(result).type->is_tuple) op.fail_type("a body must give arrays");
  }
  return body;
}

std::vector<Type> operand_types(const Application& op, std::size_t first) {
  std::vector<Type> types;
  for (std::size_t i = first; i < op.input_count(); ++i) types.push_back(op.type(i));
  return types;
}

void require_fit(std::string_view call, std::string_view problem, const Value& a, const Value& b) {
  if (fits(*node_of(a).type, *node_of(b).type)) return;
  const std::string message =
      fmt::format("{}: {}; got {} and {}{}", call, problem, describe(node_of(a)),
                  describe(node_of(b)), CallSite::suffix());
  if (a.dtype() != b.dtype()) throw TypeError(message);
  throw ShapeError(message);
}

void require_derivatives(std::string_view call, const Values& derivatives, const Values& values) {
  if (derivatives.size() != values.size()) {
    reject<ShapeError>("{}: its rule gives {} derivatives for {} values; give one each", call,
                       derivatives.size(), values.size());
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (derivatives[i].empty()) continue;
    require_same_graph(call, node_of(derivatives[i]), node_of(values[i]));
    require_fit(call, "its rule must give a derivative with the type and shape of the value",
                derivatives[i], values[i]);
  }
}

void require_flag(std::string_view call, const Value& condition) {
  if (is_flag(*node_of(condition).type)) return;
  const std::string message = fmt::format(
      "{}: the condition must be a bool scalar, such as x > 0 or all(x > 0), but is {}{}", call,
      describe(node_of(condition)), CallSite::suffix());
  if (condition.dtype() != DType::kBool) throw TypeError(message);
  throw ShapeError(message);
}

std::optional<SizeOrigin> find_symbol(std::span<const Type> types, Dim symbol) {
  for (std::size_t i = 0; i < types.size(); ++i) {
    const std::span<const Dim> dims = dims_of(types[i].shape);
    const auto axis = std::ranges::find(dims, symbol);
    if (axis != dims.end()) return SizeOrigin{i, static_cast<int>(axis - dims.begin())};
  }
  return {};
}

std::optional<SizeOrigin> find_size(const Subgraph& body, Dim symbol, std::size_t first_value) {
  if (const auto axis = find_symbol(types_of(body.parameters), symbol)) return axis;
  for (std::size_t i = first_value; i < body.parameters.size(); ++i) {
    const Node& parameter = node_of(body.parameters[i]);
    if (parameter.dtype() == DType::kInt64 && parameter.shape().is_scalar() &&
        parameter.store->symbol_for(parameter) == symbol) {
      return SizeOrigin{i, SizeOrigin::kValue};
    }
  }
  return {};
}

Type outer_type(const Application& op, const Subgraph& body, std::size_t result,
                std::span<const Type> arguments, std::size_t first_value) {
  const Value& value = body.results[result];
  const auto outer_size = [&](Dim symbol) {
    const std::optional<SizeOrigin> origin = find_size(body, symbol, first_value);
    if (!origin) return new_symbol();
    const auto [parameter, axis] = *origin;
    if (axis != SizeOrigin::kValue) return dims_of(arguments[parameter].shape)[axis];
    return dim_of_operand(op, op.input_count() - arguments.size() + parameter);
  };
  return {value.dtype(), replace_symbols(value.shape(), outer_size)};
}

}  // namespace stitch::detail
