#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <numeric>

#include "fit/src/data/bins.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

/// The length of `bin` that lies in the ranges of `x`, as a fraction of its width.
double fraction_in_range(Range bin, const Observable& x) {
  return length_in_range(bin, x) / (bin.upper - bin.lower);
}

class HistogramTemplate final : public detail::DensityNode {
 public:
  using DensityNode::DensityNode;

  [[nodiscard]] bool needs_ranges() const override { return true; }

  void check() const override {
    if (!std::ranges::all_of(description.arguments, is_observable)) {
      throw error("it takes observables only");
    }
    if (!(count_in_range() > 0)) throw error("the counts in range must have a positive sum");
  }

  [[nodiscard]] std::vector<Observable> observables() const override {
    return observables_of(description.arguments);
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    std::vector<double> heights = counts();
    const double total = count_in_range();
    for (std::size_t bin = 0; bin < heights.size(); ++bin) {
      heights[bin] /= total;
      for (const Range& range : bin_ranges(axes(), bin)) heights[bin] /= range.upper - range.lower;
    }
    Graph graph = stitcher.graph();
    Value bin = graph.constant(Array::scalar<std::int64_t>(0));
    Value is_inside = graph.constant(Array::scalar(true));
    for (const Axis& axis : axes()) {
      const Value& x = point.at(axis.name());
      const Value edges = graph.constant(Array::view(axis.edges()));
      const Value index = searchsorted(edges, x, Side::kRight) - 1;
      bin = bin * axis.bin_count() + clip(index, 0, axis.bin_count() - 1);
      is_inside = is_inside && x >= axis.edges().front() && x <= axis.edges().back();
    }
    return {{}, select(is_inside, gather(graph.constant(Array::view(heights)), bin), 0.0)};
  }

  [[nodiscard]] Height probability(Stitcher& stitcher, const Box& box,
                                   const Point& given) const override {
    if (axes().size() > 1) return DensityNode::probability(stitcher, box, given);
    std::vector<double> below(counts().size() + 1);
    std::partial_sum(counts().begin(), counts().end(), below.begin() + 1);
    const auto count_below = [&](const Value& x, double if_infinite) {
      if (x.empty()) return stitcher.constant(if_infinite);
      return interp(x, stitcher.graph().constant(Array::view(axes()[0].edges())),
                    stitcher.graph().constant(Array::view(below)));
    };
    const Bounds& x = box.at(axes()[0].name());
    return {{}, (count_below(x.upper, below.back()) - count_below(x.lower, 0)) / count_in_range()};
  }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    std::vector<ShapeHint> all;
    for (const Axis& axis : axes()) {
      if (axis.name() != observable) continue;
      for (const double edge : axis.edges()) all.push_back({edge});
    }
    return all;
  }

  [[nodiscard]] bool has_signed_shape() const override { return std::ranges::min(counts()) < 0; }
  [[nodiscard]] bool is_piecewise_constant() const override { return true; }

 private:
  [[nodiscard]] const std::vector<Axis>& axes() const { return description.histogram->axes(); }
  [[nodiscard]] const std::vector<double>& counts() const {
    return description.histogram->counts();
  }

  [[nodiscard]] double count_in_range() const {
    const std::vector<Observable> on_axes = observables_of_axes(axes(), observables());
    double total = 0;
    for (std::size_t bin = 0; bin < counts().size(); ++bin) {
      const std::vector<Range> ranges = bin_ranges(axes(), bin);
      total += std::inner_product(ranges.begin(), ranges.end(), on_axes.begin(), counts()[bin],
                                  std::multiplies<>(), fraction_in_range);
    }
    return total;
  }
};

}  // namespace

Density histogram_template(std::vector<Observable> observables, const Histogram& histogram) {
  DensityDescription description{.kind = "histogram_template", .histogram = histogram};
  append_arguments(
      description, "observables",
      {std::move_iterator(observables.begin()), std::move_iterator(observables.end())});
  return make_density<HistogramTemplate>(std::move(description));
}

}  // namespace stitch::fit
