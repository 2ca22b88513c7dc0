#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/ops/registry.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/stitcher.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

template <class T>
std::vector<double> as_doubles(const Array& array) {
  const std::span<const T> values = array.values<T>();
  return {values.begin(), values.end()};
}

std::vector<double> doubles_in(const Array& array) {
  switch (array.dtype()) {
    case DType::kFloat32:
      return as_doubles<float>(array);
    case DType::kInt64:
      return as_doubles<std::int64_t>(array);
    case DType::kBool:
      return as_doubles<bool>(array);
    default:
      return as_doubles<double>(array);
  }
}

}  // namespace

Quantity::Quantity(const Array& numbers) : Quantity(0.0) {
  const support::StandardFloatMode float_mode;
  std::vector<double> values = doubles_in(numbers);
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
    throw ModelError("a number in a model is NaN");
  }
  if (numbers.shape().is_scalar()) {
    node_->value = values[0];
    return;
  }
  node_->kind = QuantityKind::kNumbers;
  node_->shape = numbers.shape();
  node_->numbers = std::move(values);
}

const Shape& Quantity::shape() const { return node_->shape; }

std::vector<double> Quantity::values() const {
  if (node_->kind == QuantityKind::kNumbers) return node_->numbers;
  if (node_->kind == QuantityKind::kParameters) {
    return transformed(node_->arguments, &Quantity::value);
  }
  return is_array(*this) ? values_of({*this}) : std::vector{value()};
}

Quantity Quantity::apply(std::string_view op, std::vector<Quantity> operands) {
  using Values = std::vector<Value>;
  if (op == "sum") return derived_array(std::move(operands), [](const Value& a) { return sum(a); });
  if (op == "matmul") {
    return derived_array(std::move(operands), [](const Values& a) { return matmul(a[0], a[1]); });
  }
  return derived(std::move(operands), [function = find_elementwise(op)](const Values& a) {
    return function->call(std::vector<Operand>(a.begin(), a.end()));
  });
}

Quantity derived_array(std::vector<Quantity> arguments, NodeFunction function, std::string name) {
  const support::StandardFloatMode float_mode;
  const Quantity result = function_of(std::move(arguments), std::move(function), std::move(name));
  detail::QuantityNode& node = detail::Access::node(result);
  node.takes_one_event = true;
  // The graph's own rules give the shape, and word the error if the arguments do not fit.
  Graph graph;
  const Value trial =
      call_once(node, transformed(node.arguments, [&](const Quantity& argument) {
                  const std::string& own = argument.name();
                  return graph.placeholder(own.empty() ? "argument" : own, argument.shape());
                }));
  if (!trial.shape().is_static()) {
    throw ModelError(fmt::format("a function in the model returned shape {}, but needs a fixed one",
                                 to_string(trial.shape())));
  }
  node.shape = trial.shape();
  return result;
}

Quantity array_of(std::vector<Quantity> entries) {
  if (entries.empty()) throw ModelError("array_of: there are no entries");
  return derived_array(std::move(entries),
                       [](const std::vector<Value>& values) { return stack(values); });
}

Quantity concatenated(std::vector<Quantity> quantities) {
  if (quantities.size() == 1 && quantities[0].shape().rank() == 1) return quantities[0];
  return derived_array(std::move(quantities), [](const std::vector<Value>& values) {
    return concatenate(transformed(values, [](const Value& value) { return flatten(value); }));
  });
}

std::vector<Quantity> elements_of(const std::vector<Quantity>& quantities) {
  std::vector<Quantity> elements;
  for (const Quantity& quantity : quantities) {
    const detail::QuantityNode& node = node_of(quantity);
    if (!is_array(quantity)) {
      elements.push_back(quantity);
    } else if (node.kind == QuantityKind::kParameters) {
      elements.insert(elements.end(), node.arguments.begin(), node.arguments.end());
    } else if (node.kind == QuantityKind::kNumbers) {
      elements.insert(elements.end(), node.numbers.begin(), node.numbers.end());
    } else {
      const Quantity flat = concatenated({quantity});
      for (std::int64_t i = 0; i < flat.shape()[0]; ++i) elements.push_back(flat[i]);
    }
  }
  return elements;
}

std::size_t element_count_of(const std::vector<Quantity>& quantities) {
  std::size_t count = 0;
  for (const Quantity& quantity : quantities) count += quantity.shape().element_count();
  return count;
}

std::vector<double> numbers_for(const Shape& shape, const Array& given, std::string_view subject) {
  if (given.shape() == shape) return doubles_in(given);
  if (given.shape().is_scalar()) return std::vector<double>(shape.element_count(), given.item());
  throw ModelError(fmt::format("{}: got shape {} for shape {}; give that, or one number", subject,
                               to_string(given.shape()), to_string(shape)));
}

std::string label_of(const Quantity& quantity) {
  if (!quantity.name().empty()) return fmt::format("'{}'", quantity.name());
  const std::vector<Quantity> inputs = variables_of({quantity});
  if (inputs.empty()) return "an array of numbers";
  const auto array = std::ranges::find_if(inputs, is_array);
  return fmt::format("a function of '{}'", (array == inputs.end() ? inputs[0] : *array).name());
}

void require_scalar(const Quantity& quantity, std::string_view subject, std::string_view way_out) {
  if (!is_array(quantity)) return;
  throw ModelError(fmt::format("{} must be a scalar, but {} has shape {}; {}", subject,
                               label_of(quantity), to_string(quantity.shape()), way_out));
}

// Each level maps over the leading axis. An argument that is constant along it stays outside, so
// that what depends on it alone is computed once. An axis that is 1 in all is mapped over too: the
// search for an integrand's peaks cannot follow one that is dropped and put back.
Value for_each_event(const NodeFunction& function, std::vector<Value> arguments,
                     const std::vector<int>& ranks) {
  const auto event_axes = [&](std::size_t i) { return arguments[i].shape().rank() - ranks[i]; };
  int axes = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) axes = std::max(axes, event_axes(i));
  if (axes == 0) return function(arguments);
  std::vector<std::size_t> mapped;
  std::vector<std::size_t> singles;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (event_axes(i) == axes) (arguments[i].shape()[0] == 1 ? singles : mapped).push_back(i);
  }
  if (mapped.empty()) mapped.swap(singles);
  for (const std::size_t i : singles) arguments[i] = squeeze(arguments[i], 0);
  const auto batches = transformed(mapped, [&](std::size_t i) { return arguments[i]; });
  return vmap(batches, [&](const std::vector<Value>& entries) {
    for (std::size_t k = 0; k < mapped.size(); ++k) arguments[mapped[k]] = entries[k];
    return std::vector{for_each_event(function, arguments, ranks)};
  })[0];
}

}  // namespace stitch::fit
