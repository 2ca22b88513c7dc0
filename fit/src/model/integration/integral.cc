#include "fit/src/model/integration/integral.h"

#include <stitch/gradients/dependence.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/integration/conditions/conditions.h"
#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/meshes.h"
#include "fit/src/model/integration/rule_nodes.h"
#include "fit/src/model/integration/sums.h"
#include "fit/src/model/integration/terms.h"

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

/// Integrates first over the spans for which `is_inner` holds, at each node of the others.
Height nested(Stitcher& stitcher, const Integral& whole,
              const std::function<bool(const Span&)>& is_inner) {
  Integral outer = whole;
  const std::vector<Span> spans = take_spans(outer, is_inner);
  const Rows rows =
      !has_rows(whole) || whole.rows == Rows::kSummed ? Rows::kSummed : Rows::kTogether;
  outer.integrand = [&](const Point& point) {
    return integrate(stitcher,
                     {whole.subject, spans_at(spans, point), point, whole.integrand, rows});
  };
  return integrate(stitcher, outer, whole.spans.size() <= kMostNestedAxes || spans[0].is_sum());
}

Height integrate(Stitcher& stitcher, const Integral& integral, bool may_nest) {
  const std::size_t count = integral.spans.size();
  // A sum goes within, where its terms separate from the nodes of all else.
  if (const auto sum = std::ranges::find_if(integral.spans, &Span::is_sum);
      sum != integral.spans.end()) {
    const auto is_with_it = [&](const Span& span) {
      return span.name == sum->name || (span.simulation && span.simulation == sum->simulation);
    };
    return std::ranges::all_of(integral.spans, is_with_it) ? sum_over_points(stitcher, integral)
                                                           : nested(stitcher, integral, is_with_it);
  }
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
    const std::string& name = integral.spans[innermost(features)].name;
    return nested(stitcher, integral, [&](const Span& span) { return span.name == name; });
  }
  for (std::size_t a = 0; a < count && count > 1; ++a) {
    std::ranges::copy(features[a].coupled_edges, std::back_inserter(uncut_edges));
  }
  const RuleNodes nodes = stitch_rule(stitcher, integral, features);
  if (integral.magnitude != nullptr) {
    const Value sizes = abs(value_of(nodes.integrand)) * nodes.lengths;
    *integral.magnitude = sum(sizes * nodes.quadrature->inputs.back(), -1);
  }
  return sum_by_terms(stitcher, integral, nodes) *
         Height{without_derivatives(stitcher, uncut_edges, *nodes.quadrature)};
}

}  // namespace

Height integrate(Stitcher& stitcher, const Integral& integral) {
  if (const std::optional<Integral> rest = with_states_written_out(stitcher, integral)) {
    return integrate(stitcher, *rest);
  }
  if (integral.spans.empty()) return integral.integrand(integral.conditions);
  Survey* survey = stitcher.context().survey;
  if (survey == nullptr) return integrate_for_events(stitcher, integral);
  return has_rows(integral) ? survey->add_integral(stitcher, integral)
                            : Height{{}, stitcher.constant(1)};
}

Height integrate_each_row(Stitcher& stitcher, const Integral& integral) {
  return integrate(stitcher, integral, true);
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

std::vector<Span> take_spans(Integral& integral, const std::function<bool(const Span&)>& is_taken) {
  std::vector<Span> taken;
  std::ranges::copy_if(integral.spans, std::back_inserter(taken), is_taken);
  std::erase_if(integral.spans, is_taken);
  for (const Span& span : taken) {
    if (span.fixed_bounds) continue;
    if (!span.bounds.lower.empty()) integral.conditions[span.name + "#lower"] = span.bounds.lower;
    if (!span.bounds.upper.empty()) integral.conditions[span.name + "#upper"] = span.bounds.upper;
  }
  return taken;
}

std::vector<Span> spans_at(std::vector<Span> spans, const Point& point) {
  for (Span& span : spans) {
    if (span.fixed_bounds) continue;
    if (!span.bounds.lower.empty()) span.bounds.lower = point.at(span.name + "#lower");
    if (!span.bounds.upper.empty()) span.bounds.upper = point.at(span.name + "#upper");
  }
  return spans;
}

std::vector<std::string> names_of_arrays(const Point& point) {
  std::vector<std::string> names;
  for (const auto& [name, value] : point) {
    if (!value.shape().is_scalar()) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

Point with_node_axis(const Point& point) {
  Point result;
  for (const auto& [name, value] : point) result[name] = stitch::detail::with_axes(value, 1);
  return result;
}

}  // namespace stitch::fit
