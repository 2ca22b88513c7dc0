#include <fmt/format.h>
#include <stitch/fit/error.h>

#include "fit/src/model/arrays/arrays.h"

namespace stitch::fit {
namespace {

/// Such as "m[1][2]", for the element at that place among all.
std::string element_name(const std::string& name, const Shape& shape, std::int64_t place) {
  std::string indices;
  for (int axis = shape.rank(); axis-- > 0; place /= shape[axis]) {
    indices.insert(0, fmt::format("[{}]", place % shape[axis]));
  }
  return name + indices;
}

std::vector<double> per_element(const Quantity& array, const Array& given, std::string_view what) {
  return numbers_for(array.shape(), given, fmt::format("the {} of '{}'", what, array.name()));
}

Array filled(std::size_t size, double value) {
  Array array = Array::uninitialized({size});
  std::ranges::fill(array.mutable_values<double>(), value);
  return array;
}

}  // namespace

ParameterArray::ParameterArray(std::string name, const Array& values, const Array& lower,
                               const Array& upper)
    : Quantity(0.0) {
  if (name.empty()) throw ModelError("a parameter needs a name");
  if (values.shape().is_scalar() || values.size() == 0) {
    throw ModelError(
        fmt::format("parameter '{}': an array needs an axis and an element, but the "
                    "values have shape {}",
                    name, to_string(values.shape())));
  }
  detail::QuantityNode& node = detail::Access::node(*this);
  node.kind = QuantityKind::kParameters;
  node.name = std::move(name);
  node.shape = values.shape();
  const std::vector<double> starts = per_element(*this, values, "values");
  const std::vector<double> lows = per_element(*this, lower, "lower limits");
  const std::vector<double> highs = per_element(*this, upper, "upper limits");
  for (std::int64_t i = 0; i < std::ssize(starts); ++i) {
    node.arguments.push_back(
        Parameter(element_name(node.name, node.shape, i), starts[i], lows[i], highs[i]));
  }
}

ParameterArray::ParameterArray(std::string name, std::size_t size, double value, const Array& lower,
                               const Array& upper)
    : ParameterArray(std::move(name), filled(size, value), lower, upper) {}

Parameter ParameterArray::operator[](std::int64_t index) const {
  if (shape().rank() > 1) {
    throw ModelError(fmt::format(
        "'{}' has shape {}, so one index gives no Parameter; take it from parameters(), "
        "or a row from Quantity({})[{}]",
        name(), to_string(shape()), name(), index));
  }
  return detail::Access::parameter(Quantity::operator[](index));
}

void ParameterArray::set_values(const Array& values) const {
  const std::vector<double> numbers = per_element(*this, values, "values");
  const std::vector<Parameter> elements = parameters();
  for (std::size_t i = 0; i < elements.size(); ++i) {
    check_parameter(elements[i].name(), numbers[i], node_of(elements[i]).hard_limits);
  }
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i].set_value(numbers[i]);
}

void ParameterArray::set_limits(const Array& lower, const Array& upper) const {
  const std::vector<double> lows = per_element(*this, lower, "lower limits");
  const std::vector<double> highs = per_element(*this, upper, "upper limits");
  const std::vector<Parameter> elements = parameters();
  for (std::size_t i = 0; i < elements.size(); ++i) {
    check_parameter(elements[i].name(), elements[i].value(), {lows[i], highs[i]});
  }
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i].set_limits(lows[i], highs[i]);
}

void ParameterArray::fix() const {
  for (const Parameter& element : parameters()) element.fix();
}

void ParameterArray::fix(const Array& values) const {
  set_values(values);
  fix();
}

void ParameterArray::release() const {
  for (const Parameter& element : parameters()) element.release();
}

}  // namespace stitch::fit
