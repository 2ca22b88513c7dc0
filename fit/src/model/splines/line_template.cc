#include "fit/src/model/splines/line_template.h"

#include <fmt/format.h>
#include <stitch/stitch.h>

#include <cmath>
#include <memory>
#include <optional>

#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/splines/smoothing.h"

namespace stitch::fit {
namespace {

/// slope * observable + offset.
struct StraightLine {
  Quantity slope;
  Quantity offset;
};

/// Empty unless plain arithmetic makes `x` such a function of its one observable.
std::optional<StraightLine> as_straight_line(const Quantity& x) {
  const detail::QuantityNode& node = node_of(x);
  if (!node.has_observables) return StraightLine{0.0, x};
  if (is_observable(x)) return StraightLine{1.0, 0.0};
  if (node.kind == QuantityKind::kFunction) return std::nullopt;
  const std::optional<StraightLine> a = as_straight_line(node.arguments[0]);
  const std::optional<StraightLine> b = as_straight_line(node.arguments[1]);
  if (!a || !b) return std::nullopt;
  if (node.kind == QuantityKind::kSum) return {{a->slope + b->slope, a->offset + b->offset}};
  if (node.kind == QuantityKind::kDifference) return {{a->slope - b->slope, a->offset - b->offset}};
  const bool is_product = node.kind == QuantityKind::kProduct;
  if (!node_of(node.arguments[1]).has_observables) {
    return is_product ? StraightLine{a->slope * b->offset, a->offset * b->offset}
                      : StraightLine{a->slope / b->offset, a->offset / b->offset};
  }
  if (!is_product || node_of(node.arguments[0]).has_observables) return std::nullopt;
  return {{a->offset * b->slope, a->offset * b->offset}};
}

/// A template's part of the shape: weight * stretch * table(stretch * x + shift).
struct PlacedTemplate {
  CurveTable table;
  Value weight;
  Value stretch;
  Value shift;

  [[nodiscard]] Value own(const Value& x) const { return stretch * x + shift; }
};

struct TemplateSet {
  std::vector<SmoothedHistogram> curves;
  std::vector<double> values;
  Morphing morphing;
  int order;
};

class LineTemplate final : public detail::DensityNode {
 public:
  LineTemplate(DensityDescription made_by, std::shared_ptr<const TemplateSet> set)
      : DensityNode(std::move(made_by)), set_(std::move(set)) {}

  [[nodiscard]] bool needs_ranges() const override { return true; }

  void check() const override {
    for (const Quantity& argument : description.arguments) {
      require_scalar(argument, description.kind + ": an argument", "give one element");
    }
    if (observables().empty()) throw error("x is no observable, and depends on none");
    if (is_morphed() && node_of(description.arguments[1]).has_observables) {
      throw error("the parameter must not depend on an observable");
    }
  }

  [[nodiscard]] std::vector<Observable> observables() const override { return x().observables(); }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    return height_of(placed(stitcher), stitcher(x(), point));
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    if (!line()) return normalised_shape(stitcher, point);
    const std::vector<PlacedTemplate> parts = placed(stitcher);
    return divided(height_of(parts, stitcher(x(), point)), total(stitcher, parts));
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    if (!line()) return DensityNode::probability(stitcher, box, given);
    const std::vector<PlacedTemplate> parts = placed(stitcher);
    return divided(area(stitcher, parts, box.at(observables()[0].name())), total(stitcher, parts));
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    const std::optional<StraightLine> to_axis = line();
    if (!to_axis) return hints_at_parameters(observable);
    if (!has_name(observables(), observable)) return {};
    if (is_observable(x()) && !is_morphed()) {
      return transformed(set_->curves[0].knots, [](double knot) { return ShapeHint{knot}; });
    }
    return transformed(set_->curves, [&](const SmoothedHistogram& curve) {
      return ShapeHint{(curve.mean - to_axis->offset) / to_axis->slope,
                       curve.deviation / to_axis->slope};
    });
  }

  [[nodiscard]] ArgumentUse use_of(std::size_t argument) const override {
    const bool moves = argument == 0 || set_->morphing == Morphing::kHorizontal;
    return moves && set_->order == 0 ? ArgumentUse::kEdge : ArgumentUse::kShape;
  }
  // One weight is negative beyond the outer values.
  [[nodiscard]] bool has_signed_shape() const override { return is_morphed(); }

 private:
  [[nodiscard]] const Quantity& x() const { return description.arguments[0]; }
  [[nodiscard]] bool is_morphed() const { return set_->curves.size() > 1; }
  [[nodiscard]] std::optional<StraightLine> line() const {
    const std::vector<Observable> own = observables();
    return own.size() == 1 && !own[0].is_category() ? as_straight_line(x()) : std::nullopt;
  }

  /// The one template, or the two between which the parameter lies.
  std::vector<PlacedTemplate> placed(Stitcher& stitcher) const {
    Graph graph = stitcher.graph();
    const Value one = stitcher.constant(1);
    const Value zero = stitcher.constant(0);
    if (!is_morphed()) return {{{set_->curves, zero}, one, one, zero}};

    const Value parameter = stitcher(description.arguments[1]);
    const Value first = piece_at(set_->values, parameter);
    const auto both = [&](const std::vector<double>& numbers) {
      const Value all = graph.constant(Array::view(numbers));
      return std::array{gather(all, first), gather(all, first + 1)};
    };
    const auto [lower, upper] = both(set_->values);
    const Value fraction = (parameter - lower) / (upper - lower);
    std::vector<PlacedTemplate> parts = {{{set_->curves, first}, 1.0 - fraction, one, zero},
                                         {{set_->curves, first + 1}, fraction, one, zero}};
    if (set_->morphing == Morphing::kVertical) return parts;

    const std::array means = both(transformed(set_->curves, &SmoothedHistogram::mean));
    const std::array deviations = both(transformed(set_->curves, &SmoothedHistogram::deviation));
    const Value mean = parts[0].weight * means[0] + fraction * means[1];
    const Value deviation = parts[0].weight * deviations[0] + fraction * deviations[1];
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i].stretch = deviations[i] / select(deviation > 0.0, deviation, std::nan(""));
      parts[i].shift = means[i] - parts[i].stretch * mean;
    }
    return parts;
  }

  static Height height_of(const std::vector<PlacedTemplate>& parts, const Value& x) {
    if (parts.size() == 1) return {{}, parts[0].table(x)};
    return sum_of(transformed(parts, [&](const PlacedTemplate& part) {
      return Height{{}, (part.weight * part.stretch) * part.table(part.own(x))};
    }));
  }

  Height area(Stitcher& stitcher, const std::vector<PlacedTemplate>& parts,
              const Bounds& bounds) const {
    // No histogram reaches this far, and its square is still finite.
    constexpr double kFarAway = 1e100;
    const auto on_axis = [&](const Value& end, double if_infinite) {
      return stitcher(
          x(), {{observables()[0].name(), end.empty() ? stitcher.constant(if_infinite) : end}});
    };
    const Value from = on_axis(bounds.lower, -kFarAway);
    const Value to = on_axis(bounds.upper, kFarAway);
    const Height on_line = sum_of(transformed(parts, [&](const PlacedTemplate& part) {
      return Height{{}, part.weight * part.table.area(part.own(from), part.own(to))};
    }));
    return scaled(on_line, reciprocal(abs(stitcher(line()->slope))));
  }

  Height total(Stitcher& stitcher, const std::vector<PlacedTemplate>& parts) const {
    return sum_of(transformed(observables()[0].ranges(), [&](Range range) {
      return area(stitcher, parts, bounds_of(stitcher, range));
    }));
  }

  std::shared_ptr<const TemplateSet> set_;
};

}  // namespace

Density make_line_template(DensityDescription description, const std::vector<Histogram>& histograms,
                           int order, std::vector<double> values, Morphing morphing) {
  TemplateSet set{{}, std::move(values), morphing, order};
  for (const Histogram& histogram : histograms) {
    set.curves.emplace_back(histogram, order, description.kind + ": a histogram");
  }
  return make_density<LineTemplate>(std::move(description),
                                    std::make_shared<const TemplateSet>(std::move(set)));
}

}  // namespace stitch::fit
