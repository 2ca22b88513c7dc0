#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

#include "fit/src/integration/quadrature.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/interpolation.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

constexpr double kMaxTruthNodes = 8192;
constexpr int kFirstTableSteps = 128;
constexpr int kLastTableLevel = 5;
// A prime, so that the points at which a table is checked are not among its entries.
constexpr int kCheckPoints = 1009;

std::optional<Rule> table_nodes(Range span, int level) {
  if (level > kLastTableLevel) return std::nullopt;
  const int steps = kFirstTableSteps << level;
  std::vector<double> nodes;
  for (int i = -kTableMargin; i <= steps + kTableMargin; ++i) {
    nodes.push_back(std::lerp(span.lower, span.upper, static_cast<double>(i) / steps));
  }
  return Rule{{nodes}, nodes};
}

/// Integrates over the true value, where the landmarks of its edges and peaks apply. Unless it
/// differs from event to event, the result is tabulated once per evaluation and interpolated.
class Convolution final : public detail::DensityNode {
 public:
  using DensityNode::DensityNode;

  void check() const override {
    if (node_of(description.arguments[0]).kind != QuantityKind::kObservable) {
      throw error("x must be an observable");
    }
    if (truth().observables().size() != 1 || resolution().observables().size() != 1) {
      throw error("the truth and the resolution must each be a density of one observable");
    }
    if (has_name({x(), t()}, u().name())) {
      throw error(fmt::format(
          "the resolution is a density of '{}', but needs an observable of its own around 0",
          u().name()));
    }
    for (const Density& part : description.parts) {
      for (const Observable& condition : part.conditions()) {
        if (!has_name({x(), t(), u()}, condition.name())) continue;
        throw error(
            fmt::format("'{}' cannot be a condition of '{}'", condition.name(), part.name()));
      }
    }
  }

  [[nodiscard]] std::vector<Observable> observables() const override { return {x()}; }

  [[nodiscard]] std::vector<Landmark> landmarks(const std::string& observable) const override {
    std::vector<Landmark> all;
    if (observable != x().name()) return all;
    for (const Landmark& peak : truth().landmarks(t().name())) {
      for (const Landmark& blur : resolution().landmarks(u().name())) {
        all.push_back({peak.centre + blur.centre, peak.width + blur.width});
      }
    }
    return all;
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    if (is_tabulated()) return {{}, tabulate(stitcher)(point.at(x().name()))};
    return blurred(stitcher, point.at(x().name()), restricted(point, conditions()));
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    if (is_tabulated()) {
      const auto function = tabulate(stitcher);
      const Integrand height = [&](const Point& p) {
        return Height{{}, function(p.at(x().name()))};
      };
      return divided(height(point),
                     integrate(stitcher, subject(), {domain(stitcher, x())}, {}, height));
    }
    const Point given = restricted(point, conditions());
    return divided(shape(stitcher, point),
                   over_truth(stitcher, given, [&](const Value& true_value) {
                     return acceptance(stitcher, true_value, with_node_axis(given));
                   }));
  }

 private:
  [[nodiscard]] const DensityNode& truth() const { return node_of(description.parts[0]); }
  [[nodiscard]] const DensityNode& resolution() const { return node_of(description.parts[1]); }
  [[nodiscard]] Observable x() const {
    return detail::Access::observable(description.arguments[0]);
  }
  [[nodiscard]] Observable t() const { return truth().observables()[0]; }
  [[nodiscard]] Observable u() const { return resolution().observables()[0]; }
  [[nodiscard]] std::string subject() const { return fmt::format("the convolution '{}'", name()); }

  [[nodiscard]] bool is_tabulated() const {
    return conditions().empty() && std::isfinite(x().upper() - x().lower());
  }

  /// The truth's landmarks, and cuts that keep panels short wherever they matter to x.
  [[nodiscard]] Domain truth_domain(Stitcher& stitcher) const {
    std::vector<Landmark> all = truth().landmarks(t().name());
    const double length = x().upper() - x().lower();
    for (int i = -4; std::isfinite(length) && i <= 12; ++i) {
      all.push_back({x().lower() + length * i / 8});
    }
    return {stitcher, t(), all};
  }

  /// The integral over t of the truth times `kernel(t)`.
  Height over_truth(Stitcher& stitcher, const Point& given,
                    const std::function<Height(const Value&)>& kernel) const {
    const auto quadrature = std::make_shared<LevelledQuadrature>(
        stitcher, subject(), 1, [](const std::vector<Panels>& axes, int level) {
          return rule_at_level(axes, level, kMaxTruthNodes);
        });
    Point point = with_node_axis(given);
    point[t().name()] = quadrature->inputs[0];
    Height integral = sum_over_nodes(
        truth().density(stitcher, point) * kernel(quadrature->inputs[0]), quadrature->inputs[1]);
    // Changes count in proportion to the largest value, so that far tails ask for no accuracy.
    const Value values = value_of(integral);
    quadrature->checked = values / max(values) + log(max(values));
    quadrature->domains = {truth_domain(stitcher)};
    stitcher.add(quadrature);
    return integral;
  }

  Height blurred(Stitcher& stitcher, const Value& seen, const Point& given) const {
    return over_truth(stitcher, given, [&](const Value& true_value) {
      Point point = with_node_axis(given);
      point[u().name()] = expand_dims(seen, -1) - true_value;
      return resolution().density(stitcher, point);
    });
  }

  /// The probability that a true value is seen in the ranges of x.
  Height acceptance(Stitcher& stitcher, const Value& true_value, const Point& given) const {
    const auto shifted = [&](const Value& end) { return end.empty() ? end : end - true_value; };
    std::vector<Height> parts;
    for (const Range& range : x().ranges()) {
      const Bounds ends = bounds_of(stitcher, range);
      const Box box = {{u().name(), {shifted(ends.lower), shifted(ends.upper)}}};
      parts.push_back(resolution().probability(stitcher, box, given));
    }
    return sum_of(parts);
  }

  std::function<Value(const Value&)> tabulate(Stitcher& stitcher) const {
    const Range span{x().lower(), x().upper()};
    const auto quadrature = std::make_shared<LevelledQuadrature>(
        stitcher, subject(), 1, [span](const std::vector<Panels>& /*unused*/, int level) {
          return table_nodes(span, level);
        });
    const Value table = value_of(blurred(stitcher, quadrature->inputs[0], {}));
    const Value steps = cast(size(table), DType::kFloat64) - (2.0 * kTableMargin + 1);
    const Value fractions =
        (cast(arange(stitcher.graph(), kCheckPoints), DType::kFloat64) + 0.5) / kCheckPoints;
    const Value samples = interpolate(table, fractions * steps);
    quadrature->checked = samples / max(samples);
    quadrature->tolerance = 1e-7;
    stitcher.add(quadrature);
    return [=](const Value& seen) {
      return interpolate(table, (seen - span.lower) * (steps / (span.upper - span.lower)));
    };
  }
};

}  // namespace

Density convolution(const Observable& x, const Density& truth, const Density& resolution) {
  return make_density(
      std::make_shared<Convolution>(DensityDescription{.kind = "convolution",
                                                       .arguments = {x},
                                                       .argument_names = {"x"},
                                                       .parts = {truth, resolution}}));
}

}  // namespace stitch::fit
