#include "fit/src/model/integration/integral.h"

#include <stitch/gradients/dependence.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/meshes.h"
#include "fit/src/model/integration/rule_nodes.h"

namespace stitch::fit {
namespace {

using stitch::detail::Breakpoints;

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

}  // namespace

Height integrate(Stitcher& stitcher, const Integral& integral) {
  Survey* survey = stitcher.context().survey;
  if (survey == nullptr) return integrate(stitcher, integral, true);
  return has_rows(integral) ? survey->add_integral(stitcher, integral)
                            : Height{{}, stitcher.constant(1)};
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
