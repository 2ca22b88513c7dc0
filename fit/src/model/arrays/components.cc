#include "fit/src/model/arrays/components.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "fit/src/model/integration/integral.h"

namespace stitch::fit {
namespace {

bool has_components(const detail::DensityNode& density) {
  return has_name(density.conditions(), component_index().name());
}

bool is_per_component(const Quantity& argument) {
  return node_of(argument).is_lookup && node_of(argument).arguments[1].is(component_index());
}

/// The vectors among the arguments of the density and its parts, but for those that a mixture sums.
void collect_vectors(const detail::DensityNode& density, std::vector<Quantity>& vectors) {
  if (!has_components(density)) return;
  for (const Quantity& argument : density.description.arguments) {
    if (is_per_component(argument)) vectors.push_back(node_of(argument).arguments[0]);
  }
  for (const Density& part : density.description.parts) collect_vectors(node_of(part), vectors);
}

}  // namespace

const Observable& component_index() {
  static const Observable kIndex("#component");
  return kIndex;
}

Quantity per_component(const Quantity& argument, std::string_view subject) {
  if (argument.shape().rank() == 1 && argument.shape()[0] > 0) return argument[component_index()];
  require_scalar(argument, subject, "only a vector can stand for the components of a mixture");
  return argument;
}

Quantity all_components(const Quantity& scalar) {
  std::optional<std::int64_t> count;
  for (const auto& [array, index] : lookups_in({scalar})) {
    // The hints of a convolution combine those of two mixtures, which may differ in size.
    const std::int64_t size = array.shape()[0];
    if (index.is(component_index())) count = std::min(count.value_or(size), size);
  }
  if (!count || scalar.observables().size() > 1) return scalar;
  const Quantity result = 0.0;
  detail::QuantityNode& node = detail::Access::node(result);
  node.kind = QuantityKind::kFunction;
  node.shape = {*count};
  node.stitch = [scalar, size = *count](Stitcher& stitcher) {
    return stitcher(scalar, with_components(stitcher, {}, size));
  };
  return result;
}

std::optional<std::int64_t> component_count(const detail::DensityNode& density) {
  std::vector<Quantity> vectors;
  collect_vectors(density, vectors);
  if (vectors.empty()) return std::nullopt;
  for (const Quantity& other : vectors) {
    if (other.shape() == vectors[0].shape()) continue;
    throw density.error(fmt::format("{} has {} elements, but {} has {}; give each component one",
                                    label_of(vectors[0]), vectors[0].shape()[0], label_of(other),
                                    other.shape()[0]));
  }
  return vectors[0].shape()[0];
}

void require_single(const detail::DensityNode& density) {
  std::vector<Quantity> vectors;
  collect_vectors(density, vectors);
  if (vectors.empty()) return;
  throw density.error(
      fmt::format("{} is an array, which makes it {} densities; add them up in a mixture with a "
                  "weight for each, or select an element, as in array[group]",
                  label_of(vectors[0]), vectors[0].shape()[0]));
}

Density component_of(const Density& density, std::int64_t index) {
  const detail::DensityNode& node = node_of(density);
  if (!has_components(node)) return density;
  DensityDescription description = node.description;
  description.name = fmt::format("{}[{}]", node.name(), index);
  for (Quantity& argument : description.arguments) {
    if (is_per_component(argument)) argument = node_of(argument).arguments[0][index];
  }
  for (Density& part : description.parts) part = component_of(part, index);
  return node.remake(std::move(description));
}

Point with_components(const Stitcher& stitcher, const Point& point, std::int64_t count) {
  std::vector<double> indices(count);
  std::iota(indices.begin(), indices.end(), 0.0);
  Point result = with_node_axis(point);
  result[component_index().name()] = stitcher.graph().constant(Array::view(indices));
  return result;
}

}  // namespace stitch::fit
