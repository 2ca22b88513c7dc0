#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/custom.h>

#include <algorithm>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/categories/categories.h"
#include "fit/src/model/integration/closed_form.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/family.h"

namespace stitch::fit {
namespace {

/// Its arguments are the shape, and then its closed integral if it has one.
class Custom final : public detail::DensityNode {
 public:
  explicit Custom(DensityDescription made_by, std::vector<Observable> given = {},
                  std::shared_ptr<const Simulation> simulated = nullptr)
      : DensityNode(std::move(made_by)),
        given_(std::move(given)),
        simulation_(std::move(simulated)) {}

  void check() const override {
    if (observables().empty()) throw error("the shape has no observable to be normalised over");
    if (simulation_ != nullptr && !without(simulation_->observables, observables()).empty()) {
      throw error("the new shape lacks an observable of the simulated events; make a new density");
    }
    const std::vector<Observable> extra =
        without(description.arguments.back().observables(), description.arguments[0].observables());
    if (extra.empty()) return;
    throw error(
        fmt::format("the integral depends on '{}', but the shape does not", extra[0].name()));
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    return without(without(observables_of(description.arguments), given_), {component_index()});
  }

  [[nodiscard]] bool is_custom() const override { return true; }

  [[nodiscard]] std::shared_ptr<const Simulation> simulation(
      const std::string& observable) const override {
    return simulation_ != nullptr && has_name(simulation_->observables, observable) ? simulation_
                                                                                    : nullptr;
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return {{}, stitcher(description.arguments[0], point)};
  }

  [[nodiscard]] std::optional<Height> normalisation(Stitcher& stitcher,
                                                    const Point& point) const override {
    if (description.arguments.size() == 1)
      return integrate(stitcher, shape_integral(stitcher, point));
    return closed_form_.integral(stitcher, *this, description.arguments[1], point);
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    const Height height = shape(stitcher, point);
    return divided(height, normalisation(stitcher, point).value());
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    return simulation(observable) ? std::vector<ShapeHint>() : hints_at_parameters(observable);
  }

  [[nodiscard]] ArgumentUse use_of(std::size_t /*argument*/) const override {
    return ArgumentUse::kLinear;
  }
  [[nodiscard]] bool has_signed_shape() const override { return true; }

 private:
  std::vector<Observable> given_;
  std::shared_ptr<const Simulation> simulation_;
  ClosedForm closed_form_;
};

const Family kCustom({
    .signature = {"custom", {"shape"}},
    .make = make_density<Custom>,
    .hs3 = {.types = {"generic_dist"},
            .keys = {"expression"},
            .cost = "-log(expression)",
            .constraint = AsConstraint::kUnnormalised},
});

std::shared_ptr<const Simulation> simulation_for(const Quantity& shape,
                                                 const CustomOptions& options) {
  if (!options.integrate_over) return nullptr;
  if (options.integral) throw ModelError("custom: give either `integrate_over` or `integral`");
  const std::vector<Observable> wanted = without(shape.observables(), options.conditions);
  // Each rank takes the whole mean, so that all have the same normalisation.
  Simulation simulation{options.integrate_over->gathered(), wanted};
  std::erase_if(simulation.observables,
                [&](const Observable& x) { return !simulation.all_events.has_column(x.name()); });
  if (simulation.observables.empty()) {
    throw DataError(fmt::format("custom: the simulated events have the columns {}, but none of {}",
                                simulation.all_events.names(),
                                transformed(wanted, &Observable::name)));
  }
  for (const Observable& x : options.conditions) simulation.refuse_condition(x);
  check_states(simulation.all_events, simulation.observables, {});
  static_cast<void>(simulation.events());
  return std::make_shared<const Simulation>(std::move(simulation));
}

Quantity integral_of_shape(const Density& density) {
  const Quantity result = 0.0;
  detail::QuantityNode& node = detail::Access::node(result);
  node.kind = QuantityKind::kFunction;
  node.arguments = variables_of(describe(density).arguments);
  node.stitch = [density](Stitcher& stitcher) {
    const detail::DensityNode& own = node_of(density);
    if (own.description.arguments.size() > 1)
      return value_of(own.normalisation(stitcher, {}).value());
    Integral integral = own.shape_integral(stitcher, {});
    integral.subject = "a shape's `integral_of`";
    integral.is_normalisation = false;
    return value_of(integrate(stitcher, integral));
  };
  node.remake = [density](const auto& replaced) {
    DensityDescription description = describe(density);
    description.arguments = transformed(description.arguments, replaced);
    return integral_of_shape(node_of(density).remake(std::move(description)));
  };
  return result;
}

}  // namespace

Density custom(const Quantity& shape, std::vector<Observable> conditions) {
  return make_density<Custom>(kCustom.description({shape}), std::move(conditions));
}

Density custom(const Quantity& shape, const CustomOptions& options) {
  DensityDescription description = kCustom.description({shape});
  if (options.integral) {
    description.arguments.push_back(per_component(*options.integral, "custom: 'integral'"));
    description.argument_names.emplace_back("integral");
  }
  // A model file can say neither.
  if (options.integral || options.integrate_over) description.family = nullptr;
  return make_density<Custom>(std::move(description), options.conditions,
                              simulation_for(shape, options));
}

Density custom(std::vector<Quantity> arguments, NodeFunction shape, const CustomOptions& options) {
  return custom(derived(std::move(arguments), std::move(shape)), options);
}

Quantity integral_of(const Quantity& shape, const CustomOptions& options) {
  require_scalar(shape, "integral_of: the shape", "integrate each element");
  if (options.conditions.empty()) return integral_of_shape(custom(shape, options));
  throw ModelError("integral_of: it is taken over all observables, and so has no conditions");
}

}  // namespace stitch::fit
