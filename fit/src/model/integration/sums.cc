#include "fit/src/model/integration/sums.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/error.h>
#include <stitch/gradients/breakpoints.h>
#include <stitch/stitch.h>

#include <algorithm>

#include "fit/src/model/integration/terms.h"
#include "fit/src/model/lists.h"

namespace stitch::fit {
namespace {

// Of all categories together. Others are summed along an axis.
constexpr std::size_t kMostStatesWrittenOut = 32;

/// Zero unless `value` lies within the bounds of `span`.
Height only_within(const Span& span, const Value& value, Height height) {
  if (span.fixed_bounds) return height;
  if (!span.bounds.lower.empty()) height = only_where(value >= span.bounds.lower, height);
  if (!span.bounds.upper.empty()) height = only_where(value <= span.bounds.upper, height);
  return height;
}

Array shared_column(const std::shared_ptr<const Dataset>& events, std::span<const double> column) {
  return Array::share(column.data(), DType::kFloat64, {column.size()}, events);
}

/// Placeholders for simulated events.
struct SimulatedNodes {
  Point point;
  /// Empty if the events have none.
  Value weights;
  Value total_weight;
  std::shared_ptr<Quadrature> quadrature;
};

SimulatedNodes stitch_simulation(Stitcher& stitcher, const Simulation& simulation) {
  const auto events = std::make_shared<const Dataset>(simulation.events());
  const auto quadrature = std::make_shared<Quadrature>();
  const auto add_input = [&](const std::string& name, std::span<const double> column) {
    const Shape shape =
        quadrature->inputs.empty() ? Shape{kDynamic} : quadrature->inputs[0].shape();
    quadrature->first_rule.push_back(shared_column(events, column));
    return quadrature->inputs.emplace_back(stitcher.placeholder(name, shape));
  };
  SimulatedNodes nodes{.quadrature = quadrature};
  for (const Observable& x : simulation.observables) {
    nodes.point[x.name()] = add_input(x.name(), events->column(x.name()));
  }
  if (events->is_weighted()) nodes.weights = add_input("weights", events->weights());
  nodes.total_weight = events->is_weighted() ? sum(nodes.weights)
                                             : cast(size(quadrature->inputs[0]), DType::kFloat64);
  quadrature->is_simulation = true;
  quadrature->refine = [](Refinement& /*unused*/) {};
  stitcher.add(quadrature, false);
  return nodes;
}

// All integrals over the same events share their nodes, and so the work on common line shapes.
SimulatedNodes nodes_of(Stitcher& stitcher, const Simulation& simulation) {
  const Dataset& events = simulation.all_events;
  std::string use = fmt::to_string(fmt::ptr(events.weights().data()));
  for (const Observable& x : simulation.observables) {
    use += fmt::format(" {:?} {}", x.name(), fmt::ptr(events.column(x.name()).data()));
    for (const Range& range : x.ranges()) use += fmt::format(" {} {}", range.lower, range.upper);
  }
  return stitcher.once_for(use, [&] { return stitch_simulation(stitcher, simulation); });
}

}  // namespace

Dataset Simulation::events() const {
  Dataset kept = all_events.within(observables);
  if (kept.sum_of_weights() > 0) return kept;
  throw DataError(fmt::format(
      "{} of the {} simulated events lie in the ranges of {}, with a weight of {}; it must be "
      "positive",
      kept.size(), all_events.size(), transformed(observables, &Observable::name),
      kept.sum_of_weights()));
}

void Simulation::refuse_condition(const Observable& condition) const {
  if (!all_events.has_column(condition.name())) return;
  const std::span<const double> column = all_events.column(condition.name());
  if (std::ranges::adjacent_find(column, std::not_equal_to()) == column.end()) return;
  throw DataError(fmt::format(
      "the simulated events differ in '{0}', but all of them would normalise the density at each "
      "value of '{0}'; add up a loss for each value, with its own simulated events, or leave that "
      "column out if the efficiency does not depend on it",
      condition.name()));
}

bool Simulation::is_like(const Simulation& other) const {
  const auto is_same = [](std::span<const double> a, std::span<const double> b) {
    return (a.data() == b.data() && a.size() == b.size()) || std::ranges::equal(a, b);
  };
  const auto has_same_column = [&](const Observable& x) {
    return std::ranges::count(other.observables, x.name(), &Observable::name) == 1 &&
           is_same(all_events.column(x.name()), other.all_events.column(x.name()));
  };
  return observables.size() == other.observables.size() &&
         std::ranges::all_of(observables, has_same_column) &&
         is_same(all_events.weights(), other.all_events.weights());
}

std::optional<Integral> with_states_written_out(Stitcher& stitcher, const Integral& integral) {
  std::size_t count = 1;
  std::vector<std::string> names;
  for (const Span& span : integral.spans) {
    const bool is_category = !span.states.empty() && span.simulation == nullptr;
    if (!is_category || count * span.states.size() > kMostStatesWrittenOut) continue;
    count *= span.states.size();
    names.push_back(span.name);
  }
  if (names.empty() || integral.has_states_written_out) return std::nullopt;
  Integral rest = integral;
  rest.has_states_written_out = true;
  const std::vector<Span> taken =
      take_spans(rest, [&](const Span& span) { return std::ranges::count(names, span.name) > 0; });
  rest.integrand = [&stitcher, taken, count, whole = integral.integrand](Point point) {
    const std::vector<Span> spans = spans_at(taken, point);
    std::vector<Height> terms;
    for (std::size_t number = 0; number < count; ++number) {
      std::size_t digits = number;
      for (const Span& span : spans) {
        point[span.name] = stitcher.constant(span.states[digits % span.states.size()]);
        digits /= span.states.size();
      }
      Height term = whole(point);
      for (const Span& span : spans) term = only_within(span, point.at(span.name), term);
      terms.push_back(term);
    }
    return weighted_sum(terms, std::vector(count, stitcher.constant(1)));
  };
  return rest;
}

Height sum_over_points(Stitcher& stitcher, const Integral& integral) {
  const Span& first = integral.spans[0];
  SimulatedNodes nodes;
  if (first.simulation == nullptr) {
    nodes.point[first.name] = stitcher.graph().constant(Array::view(first.states));
  } else if (integral.spans.size() == first.simulation->observables.size()) {
    nodes = nodes_of(stitcher, *first.simulation);
  } else {
    throw ModelError(fmt::format(
        "{} would need the simulated events at one value of an observable; use `projection` or "
        "`probability` of the density that they normalise",
        integral.subject));
  }
  Integral bare = integral;
  const std::vector<Span> spans = take_spans(bare, &Span::is_sum);
  Point point = with_node_axis(bare.conditions);
  NodeSum sum{.weights = nodes.weights};
  for (const std::string& name : names_of_arrays(point)) sum.conditions.push_back(point.at(name));
  for (const Span& span : spans) sum.nodes.push_back(point[span.name] = nodes.point.at(span.name));

  sum.integrand = integral.integrand(point);
  for (const Span& span : spans_at(spans, point)) {
    sum.integrand = only_within(span, point.at(span.name), sum.integrand);
  }
  const Value scale = nodes.total_weight.empty() ? stitcher.constant(1) : 1 / nodes.total_weight;
  if (integral.magnitude != nullptr) {
    const Value sizes = abs(value_of(sum.integrand) * sum.all_weights());
    *integral.magnitude = scale * stitch::sum(sizes, -1);
  }
  const auto [total, has_changing_term] = sum_by_terms(stitcher, integral, sum);
  if (nodes.quadrature && has_changing_term) nodes.quadrature->is_summed_in_each_run = true;
  return scaled(total, scale);
}

}  // namespace stitch::fit
