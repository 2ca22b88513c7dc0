#include <fmt/format.h>
#include <stitch/fit/splines.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/data/bins.h"
#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/splines/line_template.h"
#include "fit/src/model/splines/smoothing.h"

namespace stitch::fit {
namespace {

constexpr int kHighestOrder = 9;
// Each event reads (order + 1)^axes bins.
constexpr double kMostBinsPerEvent = 256;

void check_order(std::string_view kind, const Histogram& histogram, int order) {
  if (order < 0 || order > kHighestOrder) {
    throw ModelError(
        fmt::format("{}: the order is {}; give one from 0 to {}", kind, order, kHighestOrder));
  }
  for (const Axis& axis : histogram.axes()) {
    if (std::cmp_greater(axis.bin_count(), order / 2)) continue;
    throw ModelError(fmt::format("{}: order {} needs {} bins, but the axis '{}' has {}", kind,
                                 order, order / 2 + 1, axis.name(), axis.bin_count()));
  }
  if (std::pow(order + 1, histogram.axes().size()) > kMostBinsPerEvent) {
    throw ModelError(
        fmt::format("{}: order {} is too high for {} axes", kind, order, histogram.axes().size()));
  }
}

/// A histogram of several axes, interpolated along each in turn. It has an argument for each.
class GridTemplate final : public detail::DensityNode {
 public:
  GridTemplate(DensityDescription made_by, const Histogram& histogram, int order)
      : DensityNode(std::move(made_by)),
        axes_(histogram.axes()),
        stencils_(transformed(axes_, [&](const Axis& axis) { return Stencils(axis, order); })),
        heights_(histogram.counts()),
        order_(order),
        can_dip_(order > 1 || std::ranges::min(heights_) < 0) {
    for (std::size_t bin = 0; bin < heights_.size(); ++bin) {
      for (const Range& range : bin_ranges(axes_, bin)) heights_[bin] /= range.upper - range.lower;
    }
  }

  [[nodiscard]] bool needs_ranges() const override { return true; }

  void check() const override {
    for (const Quantity& x : description.arguments) {
      require_scalar(x, description.kind + ": an argument", "give one element");
    }
    if (observables().empty()) throw error("no argument is an observable, or depends on one");
    if (!(std::ranges::max(heights_) > 0)) throw error("the histogram has no positive count");
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    return observables_of(description.arguments);
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    const std::vector<Value> x = transformed(
        description.arguments, [&](const Quantity& one) { return stitcher(one, point); });
    Value height = interpolated(x, axes_.size());
    Value is_inside = stitcher.graph().constant(Array::scalar(true));
    for (std::size_t a = 0; a < axes_.size(); ++a) {
      is_inside = is_inside && x[a] >= axes_[a].edges().front() && x[a] <= axes_[a].edges().back();
      if (order_ != 1 || description.arguments[a].parameters().empty()) continue;
      height += stop_gradient(interpolated(x, a)) * unit_curvature(x[a]);
    }
    // Without a real dip, the test only removes what rounding has left, and makes no edge.
    const Value is_negative = (can_dip_ ? height : stop_gradient(height)) < 0.0;
    return {{}, select(is_inside && !is_negative, height, 0.0)};
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    if (can_dip_ || !is_plain()) return normalised_shape(stitcher, point);
    return divided(shape(stitcher, point), {{}, stitcher.constant(total())});
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    for (std::size_t a = 0; a < axes_.size(); ++a) {
      const Quantity& x = description.arguments[a];
      if (!is_observable(x) || x.name() != observable) continue;
      return transformed(stencils_[a].knots, [](double knot) { return ShapeHint{knot}; });
    }
    return hints_at_parameters(observable);
  }

  [[nodiscard]] ArgumentUse use_of(std::size_t /*argument*/) const override {
    return order_ == 0 ? ArgumentUse::kEdge : ArgumentUse::kShape;
  }

 private:
  /// If there is an axis `curved`, the second derivative that stands for the kinks along it.
  [[nodiscard]] Value interpolated(const std::vector<Value>& x, std::size_t curved) const {
    Graph graph = x[0].graph();
    // The bins around each event, as their places among all, and their weights.
    std::vector<std::pair<Value, Value>> around = {
        {graph.constant(Array::scalar<std::int64_t>(0)), graph.constant(1.0)}};
    for (std::size_t a = 0; a < axes_.size(); ++a) {
      const Stencils& axis = stencils_[a];
      const auto& bins = a == curved ? axis.kink_bins : axis.bins;
      const auto& weights = a == curved ? axis.kink_weights : axis.weights;
      const Value piece = piece_at(axis.knots, x[a]);
      const Value distance = x[a] - gather(graph.constant(Array::view(axis.knots)), piece);
      std::vector<std::pair<Value, Value>> more;
      for (std::size_t j = 0; j < bins.size(); ++j) {
        const Value bin = gather(graph.constant(Array::view(bins[j])), piece);
        const Value own = polynomial_at(coefficient_tables(graph, weights[j]), piece, distance);
        for (const auto& [place, weight] : around) {
          more.emplace_back(place * axes_[a].bin_count() + bin, weight * own);
        }
      }
      around = std::move(more);
    }
    const Value heights = graph.constant(Array::view(heights_));
    Value total = graph.constant(0.0);
    for (const auto& [place, weight] : around) total += weight * gather(heights, place);
    return total;
  }

  [[nodiscard]] bool is_plain() const {
    return std::ranges::all_of(description.arguments, is_observable) &&
           observables().size() == axes_.size() &&
           std::ranges::none_of(observables(), &Observable::is_category);
  }

  /// For each bin of an axis, the integral of its weight over the ranges of the observable.
  [[nodiscard]] std::vector<double> weights_in_range(std::size_t a) const {
    const Stencils& axis = stencils_[a];
    std::vector<double> totals(axes_[a].bin_count());
    for (const Range& range : node_of(description.arguments[a]).ranges) {
      for (std::size_t i = 0; i + 1 < axis.knots.size(); ++i) {
        const auto distance = [&](double x) {
          return std::clamp(x, axis.knots[i], axis.knots[i + 1]) - axis.knots[i];
        };
        for (int j = 0; j <= order_; ++j) {
          const Polynomial area = axis.weights[j][i].antiderivative();
          totals[axis.bins[j][i]] += area(distance(range.upper)) - area(distance(range.lower));
        }
      }
    }
    return totals;
  }

  [[nodiscard]] double total() const {
    std::vector<double> sums = heights_;
    for (std::size_t a = axes_.size(); a-- > 0;) {
      const std::vector<double> weights = weights_in_range(a);
      std::vector<double> fewer(sums.size() / weights.size());
      for (std::size_t i = 0; i < sums.size(); ++i) {
        fewer[i / weights.size()] += weights[i % weights.size()] * sums[i];
      }
      sums = std::move(fewer);
    }
    return sums[0];
  }

  std::vector<Axis> axes_;
  std::vector<Stencils> stencils_;
  std::vector<double> heights_;
  int order_;
  bool can_dip_;
};

/// `x` in the order of the axes, if the names of their observables tell it, and else as it is.
std::vector<Quantity> by_axis(std::vector<Quantity> x, const std::vector<Axis>& axes) {
  std::vector<Quantity> ordered;
  for (const Axis& axis : axes) {
    const auto found = std::ranges::find_if(x, [&](const Quantity& one) {
      const std::vector<Observable> own = one.observables();
      return own.size() == 1 && own[0].name() == axis.name();
    });
    if (found == x.end()) return x;
    ordered.push_back(*found);
  }
  return ordered;
}

}  // namespace

Density interpolated_template(std::vector<Quantity> x, const Histogram& histogram, int order) {
  DensityDescription description{.kind = "interpolated_template"};
  if (x.size() != histogram.axes().size()) {
    throw ModelError(fmt::format("{}: the histogram has {} axes, but x has {} entries",
                                 description.kind, histogram.axes().size(), x.size()));
  }
  check_order(description.kind, histogram, order);
  append_arguments(description, "x", by_axis(std::move(x), histogram.axes()));
  if (histogram.axes().size() == 1) {
    return make_line_template(std::move(description), {histogram}, order);
  }
  return make_density<GridTemplate>(std::move(description), histogram, order);
}

Density morphed_template(const Quantity& x, const Quantity& parameter, std::vector<double> values,
                         const std::vector<Histogram>& histograms, Morphing morphing, int order) {
  DensityDescription description{.kind = "morphed_template",
                                 .arguments = {x, parameter},
                                 .argument_names = {"x", "parameter"}};
  const auto fail = [&](std::string_view problem) {
    return ModelError(fmt::format("{}: {}", description.kind, problem));
  };
  if (values.size() < 2 ||
      !std::ranges::all_of(values, [](double v) { return std::isfinite(v); }) ||
      std::ranges::adjacent_find(values, std::greater_equal()) != values.end()) {
    throw fail("there must be at least two values of the parameter, finite and rising");
  }
  if (values.size() != histograms.size()) {
    throw fail(fmt::format("there are {} values, but {} histograms; give one for each",
                           values.size(), histograms.size()));
  }
  for (const Histogram& histogram : histograms) {
    if (histogram.axes().size() != 1) throw fail("each histogram must have one axis");
    check_order(description.kind, histogram, order);
  }
  return make_line_template(std::move(description), histograms, order, std::move(values), morphing);
}

}  // namespace stitch::fit
