#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/densities.h>
#include <stitch/ops/arithmetic.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

Quantity total_of(const std::vector<Quantity>& quantities) {
  return std::accumulate(quantities.begin() + 1, quantities.end(), quantities.front());
}

enum class Weighting : std::uint8_t { kFractions, kYields, kExtension };

/// A sum by fractions or yields. An extension is a sum with one yield.
class Mixture final : public detail::DensityNode {
 public:
  Mixture(DensityDescription made_by, Weighting weighting)
      : DensityNode(std::move(made_by)), weighting_(weighting) {}

  void check() const override {
    if (parts().empty()) throw error("there are no components");
    const std::size_t needed = parts().size() - (has_yields() ? 0 : 1);
    if (!takes_yields_from_parts() && description.arguments.size() != needed) {
      throw error(fmt::format("{} components need {} {}, not {}{}", parts().size(), needed,
                              has_yields() ? "yields" : "fractions", description.arguments.size(),
                              has_yields() ? "" : "; for one yield each use extended_mixture"));
    }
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
  [[nodiscard]] bool is_extension() const override { return weighting_ == Weighting::kExtension; }

  [[nodiscard]] std::vector<Density> summands() const override {
    const std::vector<Observable> all = observables();
    std::vector<Density> padded;
    for (const Density& part : parts()) {
      std::vector<Density> factors = {part};
      for (const Observable& x : without(all, part.observables())) factors.push_back(uniform(x));
      padded.push_back(factors.size() == 1 ? part : product(factors).named(part.name()));
    }
    return padded;
  }

  [[nodiscard]] std::vector<Quantity> coefficients() const override {
    std::vector<Quantity> all = description.arguments;
    if (takes_yields_from_parts()) {
      for (const Density& part : parts()) all.push_back(node_of(part).expected_count().value());
    } else if (!has_yields()) {
      all.push_back(all.empty() ? Quantity(1.0) : 1.0 - total_of(all));
    }
    return all;
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return average(stitcher, point,
                   [&](const DensityNode& part) { return part.density(stitcher, point); });
  }

  // Never divides by the total yield, which may be zero.
  [[nodiscard]] Height intensity(Stitcher& stitcher, const Point& point) const override {
    return combine(stitcher, point, coefficients(),
                   [&](const DensityNode& part) { return part.density(stitcher, point); });
  }

  [[nodiscard]] Height count_in(Stitcher& stitcher, const Box& box) const override {
    return combine(stitcher, {}, coefficients(),
                   [&](const DensityNode& part) { return part.probability(stitcher, box, {}); });
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return parts().size() == 1 ? node_of(parts()[0]).shape(stitcher, point)
                               : density(stitcher, point);
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    return average(stitcher, given,
                   [&](const DensityNode& part) { return part.probability(stitcher, box, given); });
  }

  [[nodiscard]] Height marginal(Stitcher& stitcher, const std::string& kept,
                                const Point& point) const override {
    return average(stitcher, point,
                   [&](const DensityNode& part) { return part.marginal(stitcher, kept, point); });
  }

 private:
  using PartFunction = std::function<Height(const DensityNode&)>;

  [[nodiscard]] const std::vector<Density>& parts() const { return description.parts; }
  [[nodiscard]] bool has_yields() const { return weighting_ != Weighting::kFractions; }
  [[nodiscard]] bool takes_yields_from_parts() const {
    return has_yields() && description.arguments.empty();
  }

  void check_part(const Density& part, const std::vector<Observable>& all) const {
    if (takes_yields_from_parts() && !part.is_extended()) {
      throw error(fmt::format("the component '{}' is not extended; give yields", part.name()));
    }
    for (const Observable& x : without(all, part.observables())) {
      if (has_name(part.conditions(), x.name()) || std::isinf(x.upper() - x.lower())) {
        throw error(fmt::format(
            "the component '{}' is no density of '{}', as others are; multiply it by one",
            part.name(), x.name()));
      }
    }
    for (const Observable& x : all) {
      if (node_of(parts()[0]).is_discrete(x.name()) != node_of(part).is_discrete(x.name())) {
        throw error(fmt::format("'{}' takes whole numbers in only some components", x.name()));
      }
    }
  }

  Height combine(Stitcher& stitcher, const Point& point, const std::vector<Quantity>& weights,
                 const PartFunction& function) const {
    const auto heights =
        transformed(summands(), [&](const Density& one) { return function(node_of(one)); });
    const auto at_point = [&](const Quantity& weight) { return stitcher(weight, point); };
    return weighted_sum(heights, transformed(weights, at_point));
  }

  Height average(Stitcher& stitcher, const Point& point, const PartFunction& function) const {
    if (parts().size() == 1) return function(node_of(parts()[0]));
    std::vector<Quantity> fractions = coefficients();
    if (const std::optional<Quantity> total = expected_count()) {
      for (Quantity& fraction : fractions) fraction = fraction / *total;
    }
    return combine(stitcher, point, fractions, function);
  }

  Weighting weighting_;
};

}  // namespace

Density mixture(std::vector<Density> components, std::vector<Quantity> fractions) {
  DensityDescription description{.kind = "mixture", .parts = std::move(components)};
  append_arguments(description, "fractions", std::move(fractions));
  return make_density<Mixture>(std::move(description), Weighting::kFractions);
}

Density extended_mixture(std::vector<Density> components, std::vector<Quantity> yields) {
  DensityDescription description{.kind = "extended_mixture", .parts = std::move(components)};
  append_arguments(description, "yields", std::move(yields));
  return make_density<Mixture>(std::move(description), Weighting::kYields);
}

Density extended_mixture(std::vector<Density> components) {
  return extended_mixture(std::move(components), {});
}

Density extended(const Density& density, const Quantity& yield) {
  return make_density<Mixture>(
      {.kind = "extended", .arguments = {yield}, .argument_names = {"yield"}, .parts = {density}},
      Weighting::kExtension);
}

}  // namespace stitch::fit
