#include "fit/src/model/integration/integral.h"

#include <stitch/gradients/dependence.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/meshes.h"
#include "fit/src/model/interpolation.h"

namespace stitch::fit {
namespace {

using stitch::detail::Breakpoints;

/// An integrand at the nodes of a rule, which run along a new last axis.
struct RuleNodes {
  /// It has been added to the stitcher.
  std::shared_ptr<Quadrature> quadrature;
  /// The places on the first span.
  Value x;
  Height integrand;
  /// The product of the lengths of each node's pieces.
  Value lengths;

  [[nodiscard]] Height sum() const {
    return sum_over_nodes(integrand, quadrature->inputs.back() * lengths);
  }
};

// A node keeps this far from its cut, relative to the cut's size, so that rounding cannot put it on
// a singularity or across a step.
constexpr double kClearance = 0x1p-48;

/// The same numbers without derivatives. They are computed once, and not within each loop that
/// uses them, which keeps those loops short to compile.
Value stored(const Value& value) {
  static const UserOp kCopy(
      {.name = "stored", .compute = [](const std::vector<Array>& inputs) { return inputs; }});
  return kCopy({stop_gradient(value)})[0];
}

Value both(const Value& a, const Value& b) { return a.empty() ? b : a && b; }

void set_samples(const RuleNodes& nodes) {
  Height shifted = nodes.integrand;
  Value scale = nodes.x.graph().constant(0.0);
  if (!shifted.log.empty()) {
    // A singularity at a point that is only checked must not set the scale.
    const Value log = select(shifted.log < kInfinity, shifted.log, std::nan(""));
    std::tie(shifted, scale) = rescaled_rows({log, shifted.factor});
  }
  Quadrature& quadrature = *nodes.quadrature;
  quadrature.samples = value_of(shifted) * nodes.lengths;
  Extents rows = extents(quadrature.samples);
  rows.pop_back();
  quadrature.scales = broadcast_to(scale, rows);
}

/// Whether its value is an array.
bool has_rows(const Integral& integral) {
  const auto is_array = [](const Value& v) { return !v.empty() && !v.shape().is_scalar(); };
  return std::ranges::any_of(integral.conditions,
                             [&](const auto& entry) { return is_array(entry.second); }) ||
         std::ranges::any_of(integral.spans, [&](const Span& span) {
           return is_array(span.bounds.lower) || is_array(span.bounds.upper);
         });
}

/// Takes the features along each span.
RuleNodes stitch_rule(Stitcher& stitcher, const Integral& integral,
                      const std::vector<Breakpoints>& features) {
  RuleNodes nodes{std::make_shared<Quadrature>()};
  Quadrature& quadrature = *nodes.quadrature;
  quadrature.subject = integral.subject;
  quadrature.options.rows = integral.rows;
  quadrature.is_fully_cut = std::ranges::all_of(features, [&](const auto& along) {
    return along.is_complete && (features.size() == 1 || !along.is_coupled);
  });

  const Value weights = stitcher.placeholder("weights", {kDynamic});
  Point point = with_node_axis(integral.conditions);
  Value counts;  // False for nodes in a gap, or in a piece without length.
  for (std::size_t a = 0; a < features.size(); ++a) {
    const Span& span = integral.spans[a];
    const Cuts cuts(stitcher, span, features[a]);
    quadrature.axes.push_back({cuts, quadrature.is_fully_cut ? Value() : span.events});
    const auto add_input = [&](const char* name, DType dtype) {
      return quadrature.inputs.emplace_back(stitcher.placeholder(name, weights.shape(), dtype));
    };
    const Value near = gather(cuts.values(), add_input("near cuts", DType::kInt64), -1);
    Value length = gather(cuts.values(), add_input("far cuts", DType::kInt64), -1) - near;
    const Value offset = add_input("fractions", DType::kFloat64) * length;
    const Value least = stop_gradient(select(length > 0.0, kClearance, -kClearance) * abs(near));
    Value x = near + select(abs(offset) > abs(least), offset, least);
    if (cuts.are_fixed()) {
      x = stored(x);
      length = stored(length);
    }
    point[span.name] = x;

    counts = both(counts, length != 0.0);
    for (const Range& gap : span.gaps) counts = counts && (x <= gap.lower || x >= gap.upper);
    nodes.lengths = a == 0 ? abs(length) : nodes.lengths * abs(length);
    if (a == 0) nodes.x = x;
  }
  quadrature.inputs.push_back(weights);
  {
    const Stitcher::Scope scope(stitcher, {.inner = &quadrature.inner});
    nodes.integrand = only_where(counts, integral.integrand(point));
  }
  set_samples(nodes);
  stitcher.add(nodes.quadrature, has_rows(integral));
  return nodes;
}

// Each nested axis multiplies the nodes by 30 or more.
constexpr std::size_t kMostNestedAxes = 3;

/// The span to integrate first, for each value of the others. It is best one whose cuts move with
/// them and have closed forms.
std::size_t innermost(const std::vector<Breakpoints>& features) {
  const auto merit = [](const Breakpoints& along) {
    return std::tuple(along.is_coupled, -along.coupled_searches);
  };
  const auto best = std::ranges::max_element(features.rbegin(), features.rend(), {}, merit);
  return features.rend() - best - 1;
}

bool has_peak(const Breakpoints& along) {
  const auto is_peak = [](const auto& one) {
    return one.feature == stitch::detail::Feature::kPeak;
  };
  return std::ranges::any_of(along.solved, is_peak) || std::ranges::any_of(along.unsolved, is_peak);
}

/// Zero, or empty. While the mesh has lost an edge, its derivative is infinite in each parameter
/// that moves one of `edges`. Those of the integral would be wrong, and the solver does without.
Value without_derivatives(Stitcher& stitcher, const std::vector<Value>& edges,
                          Quadrature& quadrature) {
  if (edges.empty()) return {};
  std::vector<Value> variables;
  for (const Stitcher::Block& block : stitcher.blocks()) variables.push_back(block.variable);
  const std::vector<stitch::detail::Dependence> on = stitch::detail::dependence(edges, variables);
  Value total;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (!on[i].exists) continue;
    const Value cusp = sum(sqrt(variables[i] - stop_gradient(variables[i])));
    total = total.empty() ? cusp : total + cusp;
  }
  if (total.empty()) return {};
  quadrature.has_lost_edge = stitcher.placeholder("has lost edge", {}, DType::kBool);
  return select(quadrature.has_lost_edge, total, 0.0);
}

Height integrate(Stitcher& stitcher, const Integral& integral, bool may_nest);

Height nested(Stitcher& stitcher, const Integral& whole, std::size_t axis) {
  Integral outer = whole;
  outer.spans.erase(outer.spans.begin() + static_cast<std::ptrdiff_t>(axis));
  // Bounds that are arrays must gain the axes of the outer nodes, as conditions do.
  const Span& span = whole.spans[axis];
  const std::array ends = {std::pair(span.name + "#lower", &Bounds::lower),
                           std::pair(span.name + "#upper", &Bounds::upper)};
  for (const auto& [name, end] : ends) {
    if (!(span.bounds.*end).empty()) outer.conditions[name] = span.bounds.*end;
  }
  const Rows rows =
      !has_rows(whole) || whole.rows == Rows::kSummed ? Rows::kSummed : Rows::kTogether;
  outer.integrand = [&](const Point& point) {
    Integral inner{whole.subject, {span}, point, whole.integrand, rows};
    for (const auto& [name, end] : ends) {
      if (point.contains(name)) inner.spans[0].bounds.*end = point.at(name);
    }
    return integrate(stitcher, inner);
  };
  return integrate(stitcher, outer, whole.spans.size() <= kMostNestedAxes);
}

Height integrate(Stitcher& stitcher, const Integral& integral, bool may_nest) {
  const std::size_t count = integral.spans.size();
  std::vector<Breakpoints> features(count);
  std::vector<Value> uncut_edges;
  if (!integral.is_smooth) {
    const Survey survey(stitcher, integral);
    uncut_edges = survey.searched_edges();
    for (std::size_t a = 0; a < count; ++a) features[a] = survey.along(a);
  }
  const bool is_coupled = std::ranges::any_of(features, &Breakpoints::is_coupled);
  // Products of Gauss rules need too many nodes for a peak in all of three axes.
  const bool has_peaks = count <= kMostNestedAxes && std::ranges::all_of(features, has_peak);
  if (count > 1 && may_nest && (count == 2 || is_coupled || has_peaks)) {
    return nested(stitcher, integral, innermost(features));
  }
  for (std::size_t a = 0; a < count && count > 1; ++a) {
    std::ranges::copy(features[a].coupled_edges, std::back_inserter(uncut_edges));
  }
  const RuleNodes nodes = stitch_rule(stitcher, integral, features);
  return nodes.sum() * Height{without_derivatives(stitcher, uncut_edges, *nodes.quadrature)};
}

constexpr int kCells = 64;
constexpr int kEntries = kCells + 1 + 2 * kTableMargin;
// How far below the peak the logarithm of zero is put, where a panel is not all zero.
constexpr double kZeroDepth = 800;
// The derivatives of the logarithm of a smaller one would overflow.
constexpr double kSmallestFactor = 1e-150;

Array resampling_matrix() {
  std::vector<double> matrix(std::size_t{Panel::kKronrod} * kEntries);
  for (int entry = 0; entry < kEntries; ++entry) {
    const auto weights = kronrod_interpolation(1.0 * (entry - kTableMargin) / kCells);
    for (std::size_t k = 0; k < weights.size(); ++k) matrix[k * kEntries + entry] = weights[k];
  }
  return Array::copy(matrix, {Panel::kKronrod, kEntries});
}

/// Keys that never fall, such that the last one up to a point is that of its panel. A panel
/// without length gets the key of the next.
std::vector<Array> search_keys(const std::vector<Array>& inputs) {
  std::vector<double> keys = to_vector(inputs[0]);
  const std::span<const double> lengths = inputs[1].values<double>();
  double next = kInfinity;
  for (std::size_t p = keys.size(); p-- > 0;) {
    next = keys[p] = lengths[p] > 0 ? std::fmin(keys[p], next) : next;
  }
  std::ranges::replace(keys, next, -kInfinity);
  return {Array::copy(keys)};
}

}  // namespace

Height integrate(Stitcher& stitcher, const Integral& integral) {
  Survey* survey = stitcher.context().survey;
  if (survey == nullptr) return integrate(stitcher, integral, true);
  return has_rows(integral) ? survey->add_integral(stitcher, integral)
                            : Height{{}, stitcher.constant(1)};
}

// A table is the rule of the function's own integral. On each panel, the polynomial through its
// logarithms is sampled at equal steps, so that an event reads only six numbers.
Interpolant tabulate(Stitcher& stitcher, const Integral& integral) {
  const Breakpoints features = Survey(stitcher, integral).along(0);
  const RuleNodes nodes = stitch_rule(stitcher, integral, {features});
  const Value logs = log_of(nodes.integrand);
  Value is_zero = logs == -kInfinity;
  if (const Value& factor = nodes.integrand.factor; !factor.empty()) {
    is_zero = is_zero || abs(factor) < kSmallestFactor;
  }
  const Value top = stop_gradient(max(select(isfinite(logs), logs, -1e300)));
  const Value finite_logs = select(is_zero, top - kZeroDepth, logs);

  Quadrature& quadrature = *nodes.quadrature;
  quadrature.options.tiling.is_even = quadrature.options.is_table = true;
  quadrature.samples = finite_logs + log(maximum(nodes.lengths, 1e-300));

  const auto by_panel = [](const Value& value) { return reshape(value, {-1, Panel::kKronrod}); };
  const Value entries =
      flatten(matmul(by_panel(finite_logs), stitcher.graph().constant(resampling_matrix())));
  const Value floors = select(all(by_panel(is_zero), 1), -kInfinity, 0.0);
  const Value x = by_panel(nodes.x);
  const Value centres = at(x, Panel::kKronrod / 2, 1);
  const double reach = 1 - 2 * unit_rule(Panel::kKronrod).nodes[0][0];
  const Value lengths = (at(x, -1, 1) - at(x, 0, 1)) / reach;
  const Value cells_per_unit = select(lengths == 0.0, 0.0, kCells / lengths);
  static const UserOp kKeys({.name = "search_keys", .compute = search_keys});
  const Value sizes = stop_gradient(abs(lengths));
  const Value keys = kKeys({stop_gradient(centres) - 0.5 * sizes, sizes})[0];

  const auto look_up = [=, &stitcher](const Value& point) -> Height {
    if (Survey* survey = stitcher.context().survey) {
      survey->add_features(point, features);
      return {stop_gradient(0.0 * point)};
    }
    const Value panel = maximum(searchsorted(keys, stop_gradient(point), Side::kRight) - 1, 0);
    const Value cell = (point - gather(centres, panel)) * gather(cells_per_unit, panel);
    const Value first = cast(panel, DType::kFloat64) * double{kEntries} + 0.5 * kCells;
    // Rounding may put a point a little beyond its panel, where derivatives must still flow.
    constexpr double kFarthest = 0.5 * kCells + 0.5;
    return {interpolate(entries, first + clip(cell, -kFarthest, kFarthest)) +
            gather(floors, panel)};
  };
  const Value weights = quadrature.inputs.back() * nodes.lengths;
  return {look_up, sum_over_nodes({finite_logs}, weights)};
}

Ranges smooth_panels(Stitcher& stitcher, const Integral& integral) {
  const RuleNodes nodes = stitch_rule(stitcher, integral, {Survey(stitcher, integral).along(0)});
  nodes.quadrature->options.tiling.is_even = true;
  // A few thousand values take less time than compiling would.
  const bool is_cheap = stitcher.quadratures().size() == 1 && nodes.quadrature->inner.empty();
  Session session(stitcher.graph(),
                  {.threads = 1, .engine = is_cheap ? Engine::kInterpreted : Engine::kAuto});
  Meshes meshes;
  meshes.start(session, stitcher.quadratures());
  meshes.require_accuracy();

  const Mesh::Axis& axis = meshes.last().axes[0];
  Ranges panels;
  for (const Panel& panel : axis.panels) {
    const double near = axis.cuts.shared[panel.piece + (panel.is_from_upper ? 1 : 0)];
    const double far = axis.cuts.shared[panel.piece + (panel.is_from_upper ? 0 : 1)];
    const double start = std::lerp(near, far, panel.start);
    const double end = std::lerp(near, far, panel.end);
    const double middle = std::midpoint(start, end);
    const auto holds = [&](Range gap) { return gap.lower < middle && middle < gap.upper; };
    if (panel.is_dropped || start == end || std::ranges::any_of(integral.spans[0].gaps, holds)) {
      continue;
    }
    panels.push_back({std::min(start, end), std::max(start, end)});
  }
  return panels;
}

Bounds bounds_of(const Stitcher& stitcher, Range range) {
  const auto end = [&](double x) { return std::isinf(x) ? Value() : stitcher.constant(x); };
  return {end(range.lower), end(range.upper)};
}

Span span_of(const Stitcher& stitcher, std::string name, const std::vector<Range>& ranges) {
  const Range limits{ranges.front().lower, ranges.back().upper};
  Span span{std::move(name), bounds_of(stitcher, limits), limits};
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    span.gaps.push_back({ranges[i - 1].upper, ranges[i].lower});
  }
  return span;
}

Point with_node_axis(const Point& point) {
  Point result;
  for (const auto& [name, value] : point) result[name] = stitch::detail::with_axes(value, 1);
  return result;
}

}  // namespace stitch::fit
