#include <stitch/fit/densities.h>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/family.h"

namespace stitch::fit {
namespace {

class Custom final : public detail::DensityNode {
 public:
  explicit Custom(DensityDescription made_by, std::vector<Observable> given = {})
      : DensityNode(std::move(made_by)), given_(std::move(given)) {}

  void check() const override {
    if (observables().empty()) throw error("the shape has no observable to be normalised over");
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    return without(without(observables_of(description.arguments), given_), {component_index()});
  }

  [[nodiscard]] bool is_custom() const override { return true; }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return {{}, stitcher(description.arguments[0], point)};
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    return normalised_shape(stitcher, point);
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    return hints_at_parameters(observable);
  }

  [[nodiscard]] ArgumentUse use_of(std::size_t /*argument*/) const override {
    return ArgumentUse::kLinear;
  }
  [[nodiscard]] bool has_signed_shape() const override { return true; }

 private:
  std::vector<Observable> given_;
};

const Family kCustom({
    .signature = {"custom", {"shape"}},
    .make = make_density<Custom>,
    .hs3 = {.types = {"generic_dist"},
            .keys = {"expression"},
            .cost = "-log(expression)",
            .constraint = AsConstraint::kUnnormalised},
});

}  // namespace

Density custom(const Quantity& shape, std::vector<Observable> conditions) {
  return make_density<Custom>(kCustom.description({shape}), std::move(conditions));
}

Density custom(std::vector<Quantity> arguments, NodeFunction shape) {
  return custom(derived(std::move(arguments), std::move(shape)));
}

}  // namespace stitch::fit
