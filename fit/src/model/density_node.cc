#include "fit/src/model/density_node.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

using detail::DensityNode;

namespace {

void require_ranges(const DensityNode& node) {
  std::vector<Observable> all = node.observables();
  std::ranges::move(node.DensityNode::observables(), std::back_inserter(all));
  for (const Observable& x : all) {
    if (!x.is_category() && node.simulation(x.name()) == nullptr) continue;
    throw node.error(
        fmt::format("'{}' is {}, but must run over a range here; `simultaneous` and `custom` take "
                    "such observables",
                    x.name(), x.is_category() ? "a category" : "normalised on simulated events"));
  }
}

}  // namespace

std::vector<Observable> DensityNode::observables() const {
  std::vector<Quantity> all;
  for (const Density& part : description.parts) {
    std::ranges::move(part.observables(), std::back_inserter(all));
  }
  return observables_of(all);
}

Height DensityNode::intensity(Stitcher& stitcher, const Point& point) const {
  const std::optional<Quantity> count = expected_count();
  const Height height = density(stitcher, point);
  return count ? scaled(height, stitcher(*count)) : height;
}

Height DensityNode::count_in(Stitcher& stitcher, const Box& box) const {
  const std::optional<Quantity> count = expected_count();
  const Height height = probability(stitcher, box, {});
  return count ? scaled(height, stitcher(*count)) : height;
}

Height DensityNode::probability(Stitcher& stitcher, const Box& box, const Point& given) const {
  const auto in_box = [&](const Observable& x) {
    return span(stitcher, x).within(box.at(x.name()));
  };
  return integrate_density(stitcher,
                           {.subject = fmt::format("the integral of '{}' over a bin", name()),
                            .spans = transformed(observables(), in_box),
                            .conditions = restricted(given, conditions())});
}

// The normalisation stays outside where it can, so that the integrand's terms can be separated.
Height DensityNode::integrate_density(Stitcher& stitcher, Integral integral) const {
  const std::optional<Height> total =
      normalisation(stitcher, restricted(integral.conditions, conditions()));
  integral.rows = Rows::kTogether;
  integral.integrand = [&](const Point& at) {
    return total ? shape(stitcher, at) : density(stitcher, at);
  };
  const Height part = integrate(stitcher, integral);
  return total ? divided(part, *total) : part;
}

Height DensityNode::marginal(Stitcher& stitcher, const std::string& kept,
                             const Point& point) const {
  std::vector<Span> spans;
  Point fixed = restricted(point, conditions());
  for (const Observable& observable : observables()) {
    if (observable.name() == kept) {
      fixed[kept] = point.at(kept);
    } else {
      spans.push_back(span(stitcher, observable));
    }
  }
  if (spans.empty()) return density(stitcher, point);
  return integrate_density(stitcher, {.subject = fmt::format("the projection of '{}'", name()),
                                      .spans = std::move(spans),
                                      .conditions = std::move(fixed)});
}

std::shared_ptr<const Simulation> DensityNode::simulation(const std::string& observable) const {
  for (const Density& part : description.parts) {
    if (auto found = node_of(part).simulation(observable)) return found;
  }
  return nullptr;
}

std::vector<ShapeHint> DensityNode::hints(const std::string& observable) const {
  std::vector<ShapeHint> all;
  for (const Density& part : description.parts) {
    std::ranges::move(node_of(part).hints(observable), std::back_inserter(all));
  }
  return all;
}

bool DensityNode::is_discrete(const std::string& observable) const {
  return std::ranges::any_of(description.parts, [&](const Density& part) {
    return node_of(part).is_discrete(observable);
  });
}

std::vector<const DensityNode*> DensityNode::tree() const {
  std::vector<const DensityNode*> nodes;
  std::unordered_set<const DensityNode*> seen;
  const auto visit = [&](const auto& self, const DensityNode& node) -> void {
    if (!seen.insert(&node).second) return;
    for (const Density& part : node.description.parts) self(self, node_of(part));
    nodes.push_back(&node);
  };
  visit(visit, *this);
  return nodes;
}

std::vector<Quantity> DensityNode::all_arguments() const {
  std::vector<Quantity> arguments;
  for (const DensityNode* node : tree()) {
    std::ranges::copy(node->description.arguments, std::back_inserter(arguments));
  }
  return arguments;
}

std::vector<Observable> DensityNode::conditions() const {
  return without(coordinates(), observables());
}

std::vector<Observable> DensityNode::coordinates() const {
  const std::vector<Observable> own = observables();
  std::vector<Quantity> uses(own.begin(), own.end());
  std::ranges::copy(description.arguments, std::back_inserter(uses));
  for (const Density& part : description.parts) {
    std::ranges::move(node_of(part).conditions(), std::back_inserter(uses));
  }
  return sums_components() ? without(observables_of(uses), {component_index()})
                           : observables_of(uses);
}

void DensityNode::check_tree() const {
  check_nodes(tree());
  require_single(*this);
}

void DensityNode::check_nodes(const std::vector<const DensityNode*>& nodes) const {
  const support::StandardFloatMode float_mode;
  for (const DensityNode* node : nodes) {
    if (node->needs_ranges()) require_ranges(*node);
    node->check();
    for (const auto& [array, index] : lookups_in(node->description.arguments)) {
      if (index.is(component_index())) component_count(*node);
      if (!is_observable(index) || !has_name(node->observables(), index.name())) continue;
      throw node->error(fmt::format(
          "'{}' is an index of {}, so it cannot be integrated over; make it a condition",
          index.name(), label_of(array)));
    }
  }
  observables_of(all_arguments());
}

Span DensityNode::span(Stitcher& stitcher, const Observable& observable) const {
  refuse_discrete(observable.name());
  Span result = span_of(stitcher, observable.name(), observable.ranges());
  result.states = transformed(observable.states(), [](const State& one) { return one.value; });
  result.simulation = simulation(observable.name());
  if (result.is_sum()) return result;
  // A table shows nothing of its contents in the graph, so it lists its own cuts.
  for (const ShapeHint& hint : hints(observable.name())) {
    if (hint.is_fixed() && node_of(hint.width).value == 0) {
      result.cuts.push_back(node_of(hint.centre).value);
    }
  }
  return result;
}

HintGrid DensityNode::grid(Stitcher& stitcher, const Observable& observable) const {
  refuse_discrete(observable.name());
  return {stitcher, observable, hints(observable.name())};
}

std::vector<ShapeHint> DensityNode::hints_at_parameters(const std::string& observable) const {
  if (!has_name(observables(), observable)) return {};
  return transformed(variables_of(description.arguments), [](const Quantity& variable) {
    return ShapeHint{is_array(variable) ? concatenated({variable})[component_index()] : variable};
  });
}

Integral DensityNode::shape_integral(Stitcher& stitcher, const Point& point) const {
  std::vector<Span> spans;
  for (const Observable& x : observables()) {
    spans.push_back(span(stitcher, x));
    const auto found = point.find(x.name());
    if (found != point.end() && stitcher.is_column(found->second))
      spans.back().events = found->second;
  }
  return {.subject = fmt::format("the normalisation of '{}'", name()),
          .spans = std::move(spans),
          .conditions = restricted(point, conditions()),
          .integrand = [this, &stitcher](const Point& at) { return shape(stitcher, at); },
          .is_normalisation = true};
}

Height DensityNode::normalised_shape(Stitcher& stitcher, const Point& point) const {
  const Height height = shape(stitcher, point);
  return divided(height, integrate(stitcher, shape_integral(stitcher, point)));
}

ModelError DensityNode::error(std::string_view problem) const {
  const std::string subject = description.name.empty()
                                  ? description.kind
                                  : fmt::format("{} '{}'", description.kind, description.name);
  return ModelError{fmt::format("{}: {}", subject, problem)};
}

void DensityNode::refuse_discrete(const std::string& observable) const {
  if (!is_discrete(observable)) return;
  throw error(fmt::format(
      "'{}' takes whole numbers and cannot be integrated over; bin it with BinRule::kCentre",
      observable));
}

const DensityDescription& describe(const Density& density) { return node_of(density).description; }

void append_arguments(DensityDescription& description, std::string_view name,
                      std::vector<Quantity> quantities) {
  for (std::size_t i = 0; i < quantities.size(); ++i) {
    description.arguments.push_back(std::move(quantities[i]));
    description.argument_names.push_back(fmt::format("{}[{}]", name, i));
  }
}

}  // namespace stitch::fit
