#include "fit/src/model/shapes/curve.h"

#include <fmt/format.h>
#include <stitch/ops/arithmetic.h>

#include <cmath>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

class CurveNode final : public detail::DensityNode {
 public:
  CurveNode(DensityDescription made_by, Curve curve)
      : DensityNode(std::move(made_by)), curve_(std::move(curve)) {}

  void check() const override {
    if (observables().empty()) throw error("no argument is an observable, or depends on one");
    if (!curve_.needs_span) return;
    if (!is_observable(x())) throw error("x must be an observable");
    const Observable observable = observables()[0];
    if (std::isinf(observable.upper() - observable.lower())) {
      throw error(fmt::format("the observable '{}' needs a finite range", observable.name()));
    }
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    std::vector<Observable> in_x = without(x().observables(), {component_index()});
    return in_x.empty() ? without(observables_of(description.arguments), {component_index()})
                        : in_x;
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return curve_.shape(stitcher(x(), point), arguments(stitcher, point));
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    const bool is_whole_line = is_plain() && observables()[0].ranges().front() == Range{};
    if (!has_integral() && !(curve_.log_total && is_whole_line)) {
      return normalised_shape(stitcher, point);
    }
    const Arguments values = arguments(stitcher, point);
    const Height height = curve_.shape(stitcher(x(), point), values);
    return divided(height, has_integral() ? total(values) : Height{curve_.log_total(values)});
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    if (!has_integral()) return DensityNode::probability(stitcher, box, given);
    const Arguments values = arguments(stitcher, given);
    return divided(curve_.integral(box.at(x().name()), values), total(values));
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    if (!is_plain()) return hints_at_parameters(observable);
    if (!curve_.hints || observable != x().name()) return {};
    return curve_.hints(other_arguments());
  }

  [[nodiscard]] ArgumentUse use_of(std::size_t argument) const override {
    if (curve_.edge && (argument == 0 || argument == *curve_.edge + 1)) return ArgumentUse::kEdge;
    return curve_.is_linear && argument > 0 ? ArgumentUse::kLinear : ArgumentUse::kShape;
  }
  [[nodiscard]] bool has_signed_shape() const override {
    return curve_.is_linear && description.arguments.size() > 1;
  }
  [[nodiscard]] bool is_piecewise_constant() const override {
    return curve_.is_linear && description.arguments.size() == 1;
  }

 private:
  [[nodiscard]] const Quantity& x() const { return description.arguments[0]; }
  [[nodiscard]] std::vector<Quantity> other_arguments() const {
    return {description.arguments.begin() + 1, description.arguments.end()};
  }

  /// Whether the observable enters as `x` and nowhere else, as the curve's formulas assume.
  [[nodiscard]] bool is_plain() const {
    return is_observable(x()) && node_of(x()).states.empty() &&
           !has_name(observables_of(other_arguments()), x().name());
  }
  [[nodiscard]] bool has_integral() const { return curve_.integral && is_plain(); }

  Arguments arguments(Stitcher& stitcher, const Point& point) const {
    const auto at_point = [&](const Quantity& argument) { return stitcher(argument, point); };
    return {stitcher, *this, transformed(other_arguments(), at_point)};
  }

  [[nodiscard]] Height total(const Arguments& values) const {
    return sum_of(transformed(node_of(x()).ranges, [&](Range range) {
      return curve_.integral(bounds_of(values.stitcher, range), values);
    }));
  }

  Curve curve_;
};

}  // namespace

std::vector<ShapeHint> peak_hints(const std::vector<Quantity>& arguments) {
  return {{arguments[0], arguments[1]}};
}

Density make_curve(DensityDescription description, Curve curve) {
  return make_density<CurveNode>(std::move(description), std::move(curve));
}

}  // namespace stitch::fit
