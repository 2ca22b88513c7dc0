#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/density.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/integral.h"
#include "fit/src/model/probe.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/sampling/expected_events.h"
#include "fit/src/model/sampling/sampler.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

using detail::DensityNode;

/// Observables of the same names whose ranges leave no event out.
std::vector<Observable> unlimited(const std::vector<Observable>& observables) {
  return transformed(observables, [](const Observable& x) { return Observable(x.name()); });
}

/// Evaluates where all observables are in range, and gives `outside` elsewhere.
std::vector<double> evaluate(const DensityNode& node, const Dataset& points,
                             Value (*convert)(const Height&), double outside) {
  const support::StandardFloatMode float_mode;
  node.check_tree();
  const std::vector<Observable> coordinates = node.coordinates();
  const auto columns =
      transformed(coordinates, [&](const Observable& x) { return points.column(x.name()); });
  check_indices(node.all_arguments(), points, unlimited(coordinates));
  const auto build = [&](Stitcher& stitcher, const Point& point) {
    return convert(node.density(stitcher, point));
  };
  std::vector<double> values = Probe(coordinates, build, {})(columns);
  for (std::size_t a = 0, count = node.observables().size(); a < count; ++a) {
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (!coordinates[a].contains(columns[a][row])) values[row] = outside;
    }
  }
  const auto bad = std::ranges::find_if(values, [](double v) { return std::isnan(v); });
  if (bad != values.end()) throw undefined_at(node, coordinates, columns, bad - values.begin());
  return values;
}

Observable own_observable(const DensityNode& node, const Observable& observable) {
  node.check_tree();
  for (const Observable& x : node.observables()) {
    if (x.name() == observable.name()) return x;
  }
  throw node.error(fmt::format("it is no density of '{}'", observable.name()));
}

/// The events over which to average the conditions, if there are any.
Dataset events_to_average(const DensityNode& node, const Dataset& events) {
  const std::vector<Observable> conditions = node.conditions();
  Dataset given = conditions.empty() ? Dataset() : events.gathered();
  if (!conditions.empty() && given.size() == 0) {
    throw node.error(
        fmt::format("give events over which to average the condition '{}'", conditions[0].name()));
  }
  check_indices(node.all_arguments(), given, unlimited(conditions));
  return given;
}

/// The density of `x` alone, averaged over the conditions in `given`.
Probe projection_probe(const DensityNode& node, const Observable& x, const Dataset& events) {
  const std::vector<Observable> conditions = node.conditions();
  const Dataset given = events_to_average(node, events);
  const auto build = [&node, x, conditions, given](Stitcher& stitcher, const Point& point) {
    if (conditions.empty()) return value_of(node.marginal(stitcher, x.name(), point));
    Point pairs = with_node_axis(point);
    for (const Observable& condition : conditions) {
      pairs[condition.name()] =
          stitcher.graph().constant(Array::view(given.column(condition.name())));
    }
    std::vector<double> weights(given.size(), 1.0);
    std::ranges::copy(given.weights(), weights.begin());
    const Value values = value_of(node.marginal(stitcher, x.name(), pairs));
    return sum(values * stitcher.graph().constant(Array::view(weights)), -1) /
           given.sum_of_weights();
  };
  return {{x}, build, {}};
}

/// A density of one of its observables alone. It holds the float mode for the call that uses it.
class Projection {
 public:
  Projection(const DensityNode& node, const Observable& observable, const Dataset& given)
      : node_(node),
        x_(own_observable(node, observable)),
        probe_(projection_probe(node, x_, given)) {}

  std::vector<double> at(const std::vector<double>& points) {
    std::vector<double> values = probe_(points);
    for (std::size_t i = 0; i < points.size(); ++i) {
      if (!x_.contains(points[i])) values[i] = 0;
      if (std::isnan(values[i])) throw undefined_at(node_, {x_}, {points}, i);
    }
    return values;
  }

  double integral(Range range) {
    const Rule rule = line_rule(node_, x_, range, probe_, {});
    return std::inner_product(rule.weights.begin(), rule.weights.end(), at(rule.nodes[0]).begin(),
                              0.0);
  }

 private:
  support::StandardFloatMode float_mode_;
  const DensityNode& node_;
  Observable x_;
  Probe probe_;
};

/// Of an observable of simulated events, which has no density of its own but a histogram.
class SimulatedProjection {
 public:
  SimulatedProjection(const Density& density, const Observable& observable, const Dataset& events)
      : x_(own_observable(node_of(density), observable)) {
    const Dataset given = events_to_average(node_of(density), events);
    WeightedEvents rows{.weights = std::vector(given.size(), 1.0)};
    std::ranges::copy(given.weights(), rows.weights.begin());
    for (const Observable& condition : node_of(density).conditions()) {
      const std::span<const double> column = given.column(condition.name());
      rows.columns[condition.name()].assign(column.begin(), column.end());
    }
    events_ = representative_events(density, rows);
  }

  [[nodiscard]] double integral(Range range) const {
    double total = 0;
    for (std::size_t row = 0; row < column().size(); ++row) {
      if (range.lower <= column()[row] && column()[row] <= range.upper)
        total += events_.weights[row];
    }
    return total;
  }

  [[nodiscard]] std::vector<double> at(const std::vector<double>& points) const {
    if (x_.is_category()) return transformed(points, [&](double x) { return integral({x, x}); });
    const auto [lowest, highest] = std::ranges::minmax(column());
    const double bins = std::ceil(2 * std::cbrt(static_cast<double>(column().size())));
    const double width = (highest - lowest) / bins;
    const auto bin_of = [&, start = lowest](double x) {
      return static_cast<std::size_t>(std::fmin((x - start) / width, bins - 1));
    };
    std::vector<double> heights(static_cast<std::size_t>(bins));
    for (std::size_t row = 0; row < column().size(); ++row) {
      heights[bin_of(column()[row])] += events_.weights[row] / width;
    }
    return transformed(points, [&, held = Range{lowest, highest}](double x) {
      return held.lower <= x && x <= held.upper && x_.contains(x) ? heights[bin_of(x)] : 0.0;
    });
  }

 private:
  [[nodiscard]] const std::vector<double>& column() const { return events_.columns.at(x_.name()); }

  support::StandardFloatMode float_mode_;
  Observable x_;
  WeightedEvents events_;
};

/// For a density of one continuous observable: the mean of its integral over the events.
double conditional_probability(const DensityNode& node, const Observable& x, Range range,
                               const Dataset& events) {
  const support::StandardFloatMode float_mode;
  const Dataset given = events_to_average(node, events);
  const auto build = [&](Stitcher& stitcher, const Point& point) {
    Value total = stitcher.constant(0);
    for (const Range& own : x.ranges()) {
      const Range part{std::max(own.lower, range.lower), std::min(own.upper, range.upper)};
      if (part.lower >= part.upper) continue;
      total += value_of(node.probability(stitcher, {{x.name(), bounds_of(stitcher, part)}}, point));
    }
    return total;
  };
  const std::vector<Observable> conditions = node.conditions();
  const auto columns =
      transformed(conditions, [&](const Observable& one) { return given.column(one.name()); });
  const std::vector<double> values = Probe(conditions, build, {})(columns);
  double total = 0;
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (std::isnan(values[row])) throw undefined_at(node, conditions, columns, row);
    total += values[row] * (given.is_weighted() ? given.weights()[row] : 1);
  }
  return total / given.sum_of_weights();
}

/// Without a `count`, it draws a Poisson number of events.
Dataset draw(const Density& density, std::optional<std::size_t> count, Columns events,
             std::uint64_t seed) {
  const support::StandardFloatMode float_mode;
  Random random(seed);
  if (!count) count = static_cast<std::size_t>(random.poisson(density.expected_count()));
  const DensityNode& node = node_of(density);
  node.check_tree();
  for (const Observable& condition : node.conditions()) {
    if (events.contains(condition.name())) continue;
    throw node.error(
        fmt::format("to sample it, give events with the condition '{}'", condition.name()));
  }
  make_sampler(density, {})(*count, events, random);
  std::vector<Dataset::Column> columns;
  for (const Observable& x : node.coordinates())
    columns.emplace_back(x, std::move(events[x.name()]));
  return Dataset(std::move(columns));
}

/// What `extended` wraps.
Density core_of(const Density& density) {
  return node_of(density).is_extension() ? core_of(describe(density).parts[0]) : density;
}

}  // namespace

std::string Density::name() const { return node_->name(); }

Density Density::named(std::string name) const {
  node_->description.name = std::move(name);
  return *this;
}

std::vector<Observable> Density::observables() const { return node_->observables(); }
std::vector<Observable> Density::conditions() const {
  return without(node_->conditions(), {component_index()});
}
std::vector<Parameter> Density::parameters() const { return parameters_of(node_->all_arguments()); }

void Density::set_argument(std::string_view name, const Quantity& quantity) const {
  const std::vector<std::string>& names = node_->description.argument_names;
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw node_->error(fmt::format("there is no argument '{}'; its arguments are [{}]", name,
                                   fmt::join(names, ", ")));
  }
  Quantity& argument = node_->description.arguments[found - names.begin()];
  const bool is_of_family = node_->description.family != nullptr;
  const Quantity before = std::exchange(
      argument, is_of_family ? per_component(quantity, fmt::format("{}: '{}'", this->name(), name))
                             : quantity);
  try {
    node_->check_nodes(node_->tree());
  } catch (const ModelError&) {
    argument = before;
    throw;
  }
  ++node_->version;
}

bool Density::is_extended() const { return node_->expected_count().has_value(); }

double Density::expected_count() const {
  if (!is_extended()) throw node_->error("it expects no number of events; wrap it in extended()");
  return node_->expected_count()->value();
}

std::vector<Density> Density::components() const {
  const Density core = core_of(*this);
  std::vector<Density> summands = node_of(core).summands();
  return summands.empty() ? std::vector{core} : summands;
}

std::vector<double> Density::coefficients() const {
  const support::StandardFloatMode float_mode;
  const Density core = core_of(*this);
  std::vector<double> values = values_of(node_of(core).coefficients());
  if (values.empty()) values = {1.0};
  if (!is(core) || (is_extended() && node_->summands().empty())) {
    const double scale = expected_count() / std::accumulate(values.begin(), values.end(), 0.0);
    for (double& value : values) value *= scale;
  }
  return values;
}

std::vector<double> Density::pdf(const Dataset& points) const {
  return evaluate(*node_, points, value_of, 0);
}

std::vector<double> Density::logpdf(const Dataset& points) const {
  return evaluate(*node_, points, log_of, -kInfinity);
}

double Density::pdf(double x) const {
  require_single(*node_);
  const std::vector<Observable> coordinates = node_->coordinates();
  if (coordinates.size() != 1) {
    throw node_->error(
        fmt::format("it depends on {} observables; give a Dataset of points", coordinates.size()));
  }
  return pdf(Dataset(coordinates[0], {x})).front();
}

std::vector<double> Density::projection(const Observable& observable,
                                        const std::vector<double>& points,
                                        const Dataset& given) const {
  if (node_->simulation(observable.name()))
    return SimulatedProjection(*this, observable, given).at(points);
  return Projection(*node_, observable, given).at(points);
}

double Density::probability(const Observable& observable, Range range, const Dataset& given) const {
  if (!(range.lower <= range.upper)) {
    throw node_->error(fmt::format("[{}, {}] is not a range", range.lower, range.upper));
  }
  if (node_->simulation(observable.name()))
    return SimulatedProjection(*this, observable, given).integral(range);
  const Observable x = own_observable(*node_, observable);
  if (!conditions().empty() && observables().size() == 1 && !x.is_category() &&
      !node_->is_discrete(x.name())) {
    return conditional_probability(*node_, x, range, given);
  }
  return Projection(*node_, observable, given).integral(range);
}

Dataset Density::sample(std::size_t count, std::uint64_t seed) const {
  return draw(*this, count, {}, seed);
}

Dataset Density::sample(const Dataset& given, std::uint64_t seed) const {
  require_single(*node_);
  Columns events;
  for (const Observable& condition : conditions()) {
    const std::span<const double> values = given.column(condition.name());
    events[condition.name()].assign(values.begin(), values.end());
  }
  check_indices(node_->all_arguments(), given, unlimited(conditions()));
  return draw(*this, given.size(), std::move(events), seed);
}

Dataset Density::sample_extended(std::uint64_t seed) const {
  return draw(*this, std::nullopt, {}, seed);
}

}  // namespace stitch::fit
