#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "fit/src/model/convolution/grid.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/table.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

using detail::DensityNode;

// The variables of the integrals. A user's observable has a name of its own.
constexpr const char* kTrue = "#true value";
constexpr const char* kSeen = "#seen value";
// In lengths of the range: how far beyond it a convolution that is part of another is tabulated.
// A grid follows a part without ends no further either.
constexpr double kWideReach = 8;
// An FFT takes a derivative for each parameter, where the direct integral keeps them sparse.
constexpr std::size_t kMostParametersOnGrid = 32;

Value is_within(const std::vector<Range>& ranges, const Value& x) {
  Value inside = x.graph().constant(Array::scalar(false));
  for (const Range& range : ranges) inside = inside || (x >= range.lower && x <= range.upper);
  return inside;
}

/// The integral over the true value t of truth(t) resolution(x - t). The integrator cuts it at the
/// features of both. Unless it differs from event to event, it is tabulated in each run.
class Convolution final : public DensityNode {
 public:
  using DensityNode::DensityNode;

  [[nodiscard]] bool needs_ranges() const override { return true; }

  void check() const override {
    if (!is_observable(description.arguments[0])) throw error("x must be an observable");
    if (truth().observables().size() != 1 || resolution().observables().size() != 1) {
      throw error("the truth and the resolution must each be a density of one observable");
    }
    // The parts of a sum would be weighed by their far tails.
    if (is_in_x(truth()) && is_in_x(resolution()) && !x().contains(0) &&
        resolution().summands().size() > 1) {
      throw error(
          fmt::format("the resolution is a sum of densities of '{}', and needs an observable of "
                      "its own around 0",
                      x().name()));
    }
    for (const Density& part : description.parts) {
      for (const Observable& condition : part.conditions()) {
        if (!has_name({x(), own(truth()), own(resolution())}, condition.name())) continue;
        throw error(
            fmt::format("'{}' cannot be a condition of '{}'", condition.name(), part.name()));
      }
    }
  }

  [[nodiscard]] std::vector<Observable> observables() const override { return {x()}; }

  [[nodiscard]] std::vector<ShapeHint> hints(const std::string& observable) const override {
    std::vector<ShapeHint> all;
    if (observable != x().name()) return all;
    for (const ShapeHint& peak : truth().hints(own(truth()).name())) {
      for (const ShapeHint& blur : resolution().hints(own(resolution()).name())) {
        all.push_back({peak.centre + blur.centre, peak.width + blur.width});
      }
    }
    return all;
  }

  [[nodiscard]] Height shape(Stitcher& stitcher, const Point& point) const override {
    const Value& seen = point.at(x().name());
    if (!is_tabulated()) return blurred(stitcher, seen, point, Rows::kEach);
    if (std::ranges::count(stitcher.beyond_range, x().name()) == 0) {
      return table(stitcher, false).at(seen);
    }
    return only_where(is_within({wide_range()}, seen), table(stitcher, true).at(seen));
  }

  [[nodiscard]] Height density(Stitcher& stitcher, const Point& point) const override {
    const Height height = shape(stitcher, point);
    if (is_tabulated()) return divided(height, table(stitcher, false).integral);
    return divided(height, over_truth(stitcher, restricted(point, conditions()), Rows::kEach,
                                      [&](const Point& at) { return acceptance(stitcher, at); }));
  }

 private:
  [[nodiscard]] const DensityNode& truth() const { return node_of(description.parts[0]); }
  [[nodiscard]] const DensityNode& resolution() const { return node_of(description.parts[1]); }
  [[nodiscard]] Observable x() const {
    return detail::Access::observable(description.arguments[0]);
  }
  static Observable own(const DensityNode& part) { return part.observables()[0]; }
  [[nodiscard]] bool is_in_x(const DensityNode& part) const {
    return own(part).name() == x().name();
  }
  /// The range of x only says which events are looked at, so a part in x reaches past it.
  [[nodiscard]] std::vector<Range> ranges_of(const DensityNode& part) const {
    return is_in_x(part) ? std::vector{Range{}} : own(part).ranges();
  }
  [[nodiscard]] std::string subject() const {
    if (!is_in_x(truth()) && !is_in_x(resolution())) {
      return fmt::format("the convolution '{}'", name());
    }
    return fmt::format(
        "the convolution '{}', in which a density of '{}' goes on past the range unless it gets an "
        "observable of its own,",
        name(), x().name());
  }

  [[nodiscard]] bool is_tabulated() const {
    return conditions().empty() && std::isfinite(x().upper() - x().lower());
  }
  [[nodiscard]] Range wide_range() const {
    const double reach = kWideReach * (x().upper() - x().lower());
    return {x().lower() - reach, x().upper() + reach};
  }

  /// Up to a factor, unless it is `normalised`.
  Height part_at(Stitcher& stitcher, const DensityNode& part, const Value& value,
                 const Point& given, bool normalised) const {
    Point point = restricted(given, part.conditions());
    point[own(part).name()] = value;
    if (is_in_x(part)) stitcher.beyond_range.push_back(x().name());
    const Height height = normalised ? part.density(stitcher, point) : part.shape(stitcher, point);
    if (!is_in_x(part)) {
      return own(part).ranges()[0] == Range{}
                 ? height
                 : only_where(is_within(own(part).ranges(), value), height);
    }
    stitcher.beyond_range.pop_back();
    // Beyond the range a formula need not be defined, as a root is not below its threshold.
    Value is_defined = height.log.empty() ? !isnan(height.factor) : !isnan(height.log);
    if (!height.log.empty() && !height.factor.empty())
      is_defined = is_defined && !isnan(height.factor);
    return only_where(is_defined || is_within(x().ranges(), value), height);
  }

  /// The integral over the true value of the truth times `kernel`.
  Height over_truth(Stitcher& stitcher, Point given, Rows rows, const Integrand& kernel) const {
    Span span = span_of(stitcher, kTrue, ranges_of(truth()));
    span.cuts = truth().span(stitcher, own(truth())).cuts;
    const auto integrand = [&](const Point& at) {
      return part_at(stitcher, truth(), at.at(kTrue), at, false) * kernel(at);
    };
    return integrate(stitcher, {subject(), {span}, std::move(given), integrand, rows});
  }

  Height blurred(Stitcher& stitcher, const Value& seen, const Point& point, Rows rows) const {
    Point given = restricted(point, conditions());
    given[kSeen] = seen;
    return over_truth(stitcher, std::move(given), rows, [&](const Point& at) {
      return part_at(stitcher, resolution(), at.at(kSeen) - at.at(kTrue), at, !is_tabulated());
    });
  }

  /// The probability that the true value is seen in the ranges of x.
  Height acceptance(Stitcher& stitcher, const Point& at) const {
    std::vector<Height> parts;
    for (const Range& seen : x().ranges()) {
      for (const Range& range : ranges_of(resolution())) {
        const Bounds whole = bounds_of(stitcher, range);
        const auto end = [&](double limit, const Value& otherwise) {
          if (std::isinf(limit)) return otherwise;
          const Value shift = limit - at.at(kTrue);
          return range == Range{} ? shift : clip(shift, range.lower, range.upper);
        };
        const Bounds bounds{end(seen.lower, whole.lower), end(seen.upper, whole.upper)};
        parts.push_back(
            resolution().probability(stitcher, {{own(resolution()).name(), bounds}}, at));
      }
    }
    return sum_of(parts);
  }

  Interpolant table(Stitcher& stitcher, bool is_wide) const {
    return stitcher.once({this, is_wide}, [&] {
      const std::vector<Range> ranges = is_wide ? std::vector{wide_range()} : x().ranges();
      const auto direct = [&](const Value& seen) {
        return blurred(stitcher, seen, {}, Rows::kTogether);
      };
      std::optional<GridConvolution> grid =
          for_grid(stitcher, {ranges.front().lower, ranges.back().upper});
      if (grid) grid->direct = direct;
      return tabulate(stitcher,
                      {.subject = subject(),
                       .spans = {span_of(stitcher, kSeen, ranges)},
                       .integrand = [&](const Point& at) { return direct(at.at(kSeen)); }},
                      [&](const Value& seen, const Value& is_checking) {
                        return grid ? convolve_on_grid(stitcher, *grid, seen, is_checking)
                                    : direct(seen);
                      });
    });
  }

  /// Whether it has no step, kink or singularity but at the ends of its range.
  bool is_smooth(Stitcher& stitcher, const DensityNode& part) const {
    const std::string name = own(part).name();
    const Integral integral{.spans = {span_of(stitcher, name, ranges_of(part))},
                            .integrand = [&](const Point& at) { return part.shape(stitcher, at); }};
    const stitch::detail::Breakpoints features = Survey(stitcher, integral).along(0);
    const auto is_edge = [](const auto& one) {
      return one.feature == stitch::detail::Feature::kEdge;
    };
    return ranges_of(part).size() == 1 && std::ranges::none_of(features.solved, is_edge) &&
           std::ranges::none_of(features.unsolved, is_edge);
  }

  /// Empty if a grid is of no use whatever the parameters' values.
  std::optional<GridConvolution> for_grid(Stitcher& stitcher, Range seen) const {
    std::size_t parameter_count = 0;
    for (const Quantity& one : variables_of(all_arguments()))
      parameter_count += one.parameters().size();
    if (parameter_count > kMostParametersOnGrid) return std::nullopt;
    const bool samples_resolution = is_smooth(stitcher, resolution());
    if (!samples_resolution && !is_smooth(stitcher, truth())) return std::nullopt;

    const auto as_part = [&](const DensityNode& part) {
      const std::vector<Range> ranges = ranges_of(part);
      return GridPart{[this, &stitcher, &part](const Value& value) {
                        return part_at(stitcher, part, value, {}, false);
                      },
                      {ranges.front().lower, ranges.back().upper},
                      part.span(stitcher, own(part)).cuts};
    };
    GridConvolution grid{subject(), as_part(truth()), as_part(resolution()), seen};
    if (!samples_resolution) std::swap(grid.rough, grid.smooth);
    const Range usual = samples_resolution ? Range{0, 0} : seen;
    const double reach = kWideReach * (x().upper() - x().lower());
    Range& range = grid.smooth.range;
    if (std::isinf(range.lower)) range.lower = std::min(usual.lower, range.upper) - reach;
    if (std::isinf(range.upper)) range.upper = std::max(usual.upper, range.lower) + reach;
    return grid;
  }
};

}  // namespace

Density convolution(const Observable& x, const Density& truth, const Density& resolution) {
  return make_density<Convolution>({.kind = "convolution",
                                    .arguments = {x},
                                    .argument_names = {"x"},
                                    .parts = {truth, resolution}});
}

}  // namespace stitch::fit
