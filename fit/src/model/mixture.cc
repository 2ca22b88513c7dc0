#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>
#include <stitch/gradients/breakpoints.h>
#include <stitch/ops/arithmetic.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

Quantity total_of(const std::vector<Quantity>& quantities) {
  const auto sums =
      transformed(quantities, [](const Quantity& one) { return is_array(one) ? sum(one) : one; });
  return std::accumulate(sums.begin() + 1, sums.end(), sums.front());
}

enum class Weighting : std::uint8_t {
  kFractions,
  kYields,
  kExtension,
  /// One fraction per part, though some stand for K components: the sum then does too.
  kFractionsPerComponent,
};

/// The shapes of a mixture's arguments. A part that stands for several components has a vector.
std::vector<Shape> weight_shapes(const std::vector<Density>& parts, Weighting weighting) {
  std::vector<Shape> shapes = transformed(parts, [&](const Density& part) {
    const std::optional<std::int64_t> count = component_count(node_of(part));
    return count && weighting != Weighting::kFractionsPerComponent ? Shape{*count} : Shape{};
  });
  if (shapes.empty() || weighting == Weighting::kYields || weighting == Weighting::kExtension) {
    return shapes;
  }
  // The last component takes what is left.
  if (shapes.back().element_count() > 1) {
    shapes.back() = {shapes.back()[0] - 1};
  } else {
    shapes.pop_back();
  }
  return shapes;
}

std::size_t weight_count(const std::vector<Shape>& shapes) {
  std::size_t count = 0;
  for (const Shape& shape : shapes) count += shape.element_count();
  return count;
}

/// The same elements, in quantities of those shapes. Only their number must be right.
std::vector<Quantity> regrouped(std::vector<Quantity> weights, const std::vector<Shape>& shapes) {
  if (element_count_of(weights) != weight_count(shapes) ||
      std::ranges::equal(weights, shapes, {}, &Quantity::shape)) {
    return weights;
  }
  if (std::ranges::all_of(shapes, &Shape::is_scalar)) return elements_of(weights);
  const Quantity all = concatenated(std::move(weights));
  std::int64_t end = 0;
  return transformed(shapes, [&](const Shape& shape) {
    const std::int64_t start = std::exchange(end, end + shape.element_count());
    return shape.is_scalar() ? all[start] : all.slice(start, end);
  });
}

/// A sum by fractions or yields. An extension is a sum with one yield.
class Mixture final : public detail::DensityNode {
 public:
  Mixture(DensityDescription made_by, Weighting weighting)
      : DensityNode(std::move(made_by)), weighting_(weighting) {}

  void check() const override {
    if (parts().empty()) throw error("there are no components");
    if (!takes_yields_from_parts()) check_weights();
    for (const Observable& used : observables_of(description.arguments)) {
      if (has_yields() || has_name(observables(), used.name())) {
        throw error(fmt::format("a coefficient depends on the observable '{}'", used.name()));
      }
    }
    const std::vector<Observable> all = observables();
    for (const Density& part : parts()) check_part(part, all);
  }

  [[nodiscard]] std::optional<Quantity> expected_count() const override {
    return has_yields() ? std::optional(total_of(coefficients())) : std::nullopt;
  }

  [[nodiscard]] ArgumentUse use_of(std::size_t /*argument*/) const override {
    return ArgumentUse::kLinear;
  }
  [[nodiscard]] bool is_extension() const override {
    return weighting_ == Weighting::kExtension && is_its_part();
  }
  [[nodiscard]] bool sums_components() const override {
    return weighting_ != Weighting::kFractionsPerComponent;
  }

  [[nodiscard]] std::vector<Density> summands() const override {
    std::vector<Density> singles;
    for (const Density& part : padded_parts()) {
      const std::optional<std::int64_t> count = summed_count(part);
      if (!count) singles.push_back(part);
      for (std::int64_t k = 0; k < count.value_or(0); ++k) singles.push_back(component_of(part, k));
    }
    return singles;
  }

  // There is one for each part.
  [[nodiscard]] std::vector<Quantity> coefficients() const override {
    std::vector<Quantity> all = description.arguments;
    if (takes_yields_from_parts()) {
      for (const Density& part : parts()) all.push_back(node_of(part).expected_count().value());
    } else if (!has_yields()) {
      const Quantity rest = all.empty() ? Quantity(1.0) : 1.0 - total_of(all);
      if (all.size() == parts().size()) {
        all.back() = concatenated({all.back(), rest});
      } else {
        all.push_back(summed_count(parts().back()) ? array_of({rest}) : rest);
      }
    }
    return all;
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return average(stitcher, point, densities(stitcher));
  }

  // Never divides by the total yield, which may be zero.
  [[nodiscard]] Height intensity(Stitcher& stitcher, const Point& point) const override {
    return combine(stitcher, point, coefficients(), densities(stitcher));
  }

  [[nodiscard]] Height count_in(Stitcher& stitcher, const Box& box) const override {
    return combine(stitcher, {}, coefficients(), probabilities(stitcher, box));
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return is_its_part() ? node_of(parts()[0]).shape(stitcher, point) : density(stitcher, point);
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    return average(stitcher, given, probabilities(stitcher, box));
  }

  [[nodiscard]] Height marginal(Stitcher& stitcher, const std::string& kept,
                                const Point& point) const override {
    return average(stitcher, point, [&](const DensityNode& part, const Point& at, int /*axes*/) {
      return part.marginal(stitcher, kept, at);
    });
  }

 private:
  /// Of a part, at a point that has been given so many more axes.
  using PartFunction = std::function<Height(const DensityNode&, const Point&, int added_axes)>;

  static PartFunction densities(Stitcher& stitcher) {
    return [&stitcher](const DensityNode& part, const Point& at, int /*added_axes*/) {
      return part.density(stitcher, at);
    };
  }
  static PartFunction probabilities(Stitcher& stitcher, const Box& box) {
    return [&stitcher, &box](const DensityNode& part, const Point& given, int added_axes) {
      using stitch::detail::with_axes;
      Box aligned;
      for (const auto& [name, ends] : box) {
        aligned[name] = {with_axes(ends.lower, added_axes), with_axes(ends.upper, added_axes)};
      }
      return part.probability(stitcher, aligned, given);
    };
  }

  [[nodiscard]] const std::vector<Density>& parts() const { return description.parts; }
  [[nodiscard]] bool has_yields() const {
    return weighting_ == Weighting::kYields || weighting_ == Weighting::kExtension;
  }
  [[nodiscard]] bool takes_yields_from_parts() const {
    return has_yields() && description.arguments.empty();
  }

  /// How many components of `part` it adds up. Empty if it takes the part as one density.
  [[nodiscard]] std::optional<std::int64_t> summed_count(const Density& part) const {
    return sums_components() ? component_count(node_of(part)) : std::nullopt;
  }
  [[nodiscard]] bool is_its_part() const {
    return parts().size() == 1 && !summed_count(parts()[0]);
  }

  /// The parts, as densities of all its observables.
  [[nodiscard]] std::vector<Density> padded_parts() const {
    const std::vector<Observable> all = observables();
    return transformed(parts(), [&](const Density& part) {
      std::vector<Density> factors = {part};
      for (const Observable& x : without(all, part.observables())) factors.push_back(uniform(x));
      return factors.size() == 1 ? part : product(factors).named(part.name());
    });
  }

  void check_weights() const {
    const std::vector<Quantity>& weights = description.arguments;
    const std::vector<Shape> shapes = weight_shapes(parts(), weighting_);
    const std::size_t needed = weight_count(shapes);
    if (element_count_of(weights) != needed) {
      throw error(fmt::format("{} components need {} {}, not {}{}", needed + (has_yields() ? 0 : 1),
                              needed, has_yields() ? "yields" : "fractions",
                              element_count_of(weights),
                              has_yields() ? "" : "; for one yield each use extended_mixture"));
    }
    if (!std::ranges::equal(weights, shapes, {}, &Quantity::shape)) {
      throw error("a component or a coefficient has changed its shape; make the mixture anew");
    }
  }

  void check_part(const Density& part, const std::vector<Observable>& all) const {
    if (takes_yields_from_parts() && !part.is_extended()) {
      throw error(fmt::format("the component '{}' is not extended; give yields", part.name()));
    }
    if (takes_yields_from_parts()) require_single(node_of(part));
    for (const Observable& x : without(all, part.observables())) {
      if (has_name(part.conditions(), x.name()) || std::isinf(x.upper() - x.lower())) {
        throw error(fmt::format(
            "the component '{}' is no density of '{}', as others are; multiply it by one",
            part.name(), x.name()));
      }
    }
    for (const Observable& x : all) {
      // Such a density is relative to that of the events, which no other component knows.
      const auto common = simulation(x.name());
      const auto own = node_of(part).simulation(x.name());
      if (common != nullptr && (own == nullptr || !own->is_like(*common))) {
        throw error(fmt::format(
            "a component is normalised on simulated events of '{}', but '{}' is not on the same "
            "ones; make it with custom and the same integrate_over, and with a shape relative to "
            "those events",
            x.name(), part.name()));
      }
      if (node_of(parts()[0]).is_discrete(x.name()) != node_of(part).is_discrete(x.name())) {
        throw error(fmt::format("'{}' takes whole numbers in only some components", x.name()));
      }
    }
  }

  Height combine(Stitcher& stitcher, const Point& point, const std::vector<Quantity>& weights,
                 const PartFunction& function) const {
    std::vector<Height> heights;
    std::vector<bool> is_list;
    for (const Density& part : padded_parts()) {
      const std::optional<std::int64_t> count = summed_count(part);
      const Point at = count ? with_components(stitcher, point, *count) : point;
      heights.push_back(function(node_of(part), at, count ? 1 : 0));
      is_list.push_back(count.has_value());
    }
    const auto at_point = [&](const Quantity& weight) { return stitcher(weight, point); };
    return weighted_sum(heights, transformed(weights, at_point), is_list);
  }

  Height average(Stitcher& stitcher, const Point& point, const PartFunction& function) const {
    if (is_its_part()) return function(node_of(parts()[0]), point, 0);
    std::vector<Quantity> fractions = coefficients();
    if (const std::optional<Quantity> total = expected_count()) {
      for (Quantity& fraction : fractions) fraction = fraction / *total;
    }
    return combine(stitcher, point, fractions, function);
  }

  Weighting weighting_;
};

Density make_mixture(std::string kind, std::vector<Density> parts, std::string_view weights_name,
                     std::vector<Quantity> weights, Weighting weighting) {
  DensityDescription description{.kind = std::move(kind), .parts = std::move(parts)};
  const std::vector<Shape> shapes = weight_shapes(description.parts, weighting);
  if (weighting == Weighting::kFractions && element_count_of(weights) != weight_count(shapes) &&
      weights.size() + 1 == description.parts.size() && std::ranges::none_of(weights, is_array)) {
    weighting = Weighting::kFractionsPerComponent;
  }
  append_arguments(description, weights_name, regrouped(std::move(weights), shapes));
  if (weighting == Weighting::kExtension) description.argument_names = {std::string(weights_name)};
  return make_density<Mixture>(std::move(description), weighting);
}

}  // namespace

Density mixture(std::vector<Density> components, std::vector<Quantity> fractions) {
  return make_mixture("mixture", std::move(components), "fractions", std::move(fractions),
                      Weighting::kFractions);
}

Density extended_mixture(std::vector<Density> components, std::vector<Quantity> yields) {
  return make_mixture("extended_mixture", std::move(components), "yields", std::move(yields),
                      Weighting::kYields);
}

Density extended_mixture(std::vector<Density> components) {
  return extended_mixture(std::move(components), {});
}

Density extended(const Density& density, const Quantity& yield) {
  return make_mixture("extended", {density}, "yield", {yield}, Weighting::kExtension);
}

}  // namespace stitch::fit
