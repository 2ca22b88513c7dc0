#include "fit/src/model/product.h"

#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>

#include <algorithm>

#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

/// Whether `factor` has a condition that is an observable of `other`.
bool needs(const Density& factor, const Density& other) {
  const std::vector<Observable> conditions = factor.conditions();
  return without(conditions, other.observables()).size() < conditions.size();
}

bool needs_any(const Density& factor, const std::vector<Density>& others) {
  return std::ranges::any_of(others, [&](const Density& other) { return needs(factor, other); });
}

/// The product of the factors' shapes, normalised as a whole over their observables. A condition
/// of which no factor is a density stays a condition.
class Joint : public detail::DensityNode {
 public:
  explicit Joint(DensityDescription made_by, std::optional<std::vector<Observable>> over = {})
      : DensityNode(std::move(made_by)), over_(std::move(over)) {}

  [[nodiscard]] std::vector<Observable> observables() const override {
    return over_ ? *over_ : DensityNode::observables();
  }

  void check() const override {
    if (description.parts.empty()) throw error("there are no factors");
    if (std::ranges::count_if(description.parts, &Density::is_extended) > 1) {
      throw error("several factors are extended; extend the product instead");
    }
    for (const Observable& x : observables()) {
      const auto common = simulation(x.name());
      for (const Density& part : description.parts) {
        const auto own = node_of(part).simulation(x.name());
        if (own == nullptr || own->is_like(*common)) continue;
        throw error(fmt::format("its factors are normalised on different simulated events of '{}'",
                                x.name()));
      }
    }
  }

  [[nodiscard]] bool multiplies_parts() const override { return true; }

  [[nodiscard]] std::optional<Quantity> expected_count() const override {
    const auto found = std::ranges::find_if(description.parts, &Density::is_extended);
    return found == description.parts.end() ? std::nullopt : node_of(*found).expected_count();
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return normalised_shape(stitcher, point);
  }

  [[nodiscard]] std::optional<Height> normalisation(Stitcher& stitcher,
                                                    const Point& point) const override {
    if (!factors().empty()) return std::nullopt;
    return integrate(stitcher, shape_integral(stitcher, point));
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return multiply([&](const DensityNode& part) { return part.shape(stitcher, point); });
  }

 protected:
  Height multiply(const std::function<Height(const DensityNode&)>& function) const {
    Height result;
    for (const Density& part : description.parts) result = result * function(node_of(part));
    return result;
  }

 private:
  std::optional<std::vector<Observable>> over_;
};

/// Factors that are each normalised over observables of their own.
class Product final : public Joint {
 public:
  using Joint::Joint;

  void check() const override {
    Joint::check();
    std::vector<Observable> seen;
    for (const Density& factor : factors()) {
      for (const Observable& x : factor.observables()) {
        if (has_name(seen, x.name())) {
          throw error(fmt::format(
              "several factors are densities of '{}'; use joint to normalise them together",
              x.name()));
        }
        seen.push_back(x);
      }
    }
  }

  [[nodiscard]] std::vector<Density> factors() const override {
    std::vector<Density> ordered;
    for (std::vector<Density> left = description.parts; !left.empty();) {
      const auto next = std::ranges::find_if(
          left, [&](const Density& factor) { return !needs_any(factor, left); });
      if (next == left.end()) {
        throw error(
            "the factors are conditional on each other; use joint to normalise them together");
      }
      ordered.push_back(*next);
      left.erase(next);
    }
    return ordered;
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return multiply([&](const DensityNode& part) { return part.density(stitcher, point); });
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    const std::vector<Density>& parts = description.parts;
    if (std::ranges::any_of(parts, [&](const Density& part) { return needs_any(part, parts); })) {
      return Joint::probability(stitcher, box, given);
    }
    return multiply(
        [&](const DensityNode& part) { return part.probability(stitcher, box, given); });
  }

  // A factor that the kept observable's does not need integrates to 1.
  [[nodiscard]] Height marginal(Stitcher& stitcher, const std::string& kept,
                                const Point& point) const override {
    std::vector<Density> needed;
    std::vector<Density> backwards = factors();
    std::ranges::reverse(backwards);
    for (const Density& factor : backwards) {
      const auto is_needed_by = [&](const Density& other) { return needs(other, factor); };
      if (has_name(factor.observables(), kept) || std::ranges::any_of(needed, is_needed_by)) {
        needed.push_back(factor);
      }
    }
    if (needed.size() == 1) return node_of(needed[0]).marginal(stitcher, kept, point);
    return node_of(product(needed).named(name())).DensityNode::marginal(stitcher, kept, point);
  }
};

}  // namespace

Density product(std::vector<Density> factors) {
  return make_density<Product>({.kind = "product", .parts = std::move(factors)});
}

Density joint(std::vector<Density> factors) {
  return make_density<Joint>({.kind = "joint", .parts = std::move(factors)});
}

Density joint_over(std::vector<Density> factors, std::vector<Observable> observables) {
  DensityDescription description{.kind = "joint", .parts = std::move(factors)};
  // A density finds its conditions among its arguments and the conditions of its parts.
  std::vector<Quantity> given;
  for (const Density& factor : description.parts) {
    std::ranges::move(without(factor.observables(), observables), std::back_inserter(given));
  }
  append_arguments(description, "conditions", std::move(given));
  return make_density<Joint>(std::move(description), std::move(observables));
}

}  // namespace stitch::fit
