#include <stitch/ops/piecewise.h>
#include <stitch/stitch.h>

#include <algorithm>

#include "fit/src/model/integration/conditions/cells.h"
#include "fit/src/model/integration/conditions/conditions.h"
#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/refinement.h"
#include "fit/src/model/lists.h"

namespace stitch::fit {
namespace {

// Relative to the integral of the integrand's magnitude.
constexpr double kTableTolerance = 1e-10;

/// The nodes from which a session chooses the cells of a table.
struct TableNodes {
  std::vector<Value> columns;
  /// At which the integral is taken, with a row for each axis.
  Value spots;
  Value values;
  Value scales_of_error;
  /// For each axis, arrays of the places at which the graph shows an edge or a peak.
  std::vector<std::vector<Value>> features;
};

Cells choose_cells(const TableNodes& nodes, Refinement& refinement,
                   const Cells::Function& function) {
  const std::vector<Array> columns = refinement.evaluate(nodes.columns);
  std::vector<Cells::Spot> events(columns[0].size());
  std::vector<std::vector<double>> features(columns.size());
  for (std::size_t a = 0; a < columns.size(); ++a) {
    const std::span<const double> column = columns[a].values<double>();
    for (std::size_t row = 0; row < events.size(); ++row) events[row][a] = column[row];
    if (nodes.features[a].empty()) continue;
    for (const Array& places : refinement.evaluate(nodes.features[a])) {
      std::ranges::copy(places.values<double>(), std::back_inserter(features[a]));
    }
  }
  return Cells::of(std::move(events), columns.size(), function, features);
}

void refine_table(const TableNodes& nodes, Refinement& refinement) {
  const Cells::Function function = [&](const std::vector<Cells::Spot>& spots) {
    const std::vector<Feed> feeds = {{nodes.spots, array_of_spots(spots, nodes.columns.size())}};
    refinement.refine_inner(feeds);
    const std::vector<Array> results =
        refinement.evaluate({nodes.values, nodes.scales_of_error}, feeds);
    Cells::Values found{to_vector(results[0]), to_vector(results[1])};
    for (double& tolerance : found.tolerances) tolerance *= kTableTolerance;
    return found;
  };
  const Cells* known = std::any_cast<Cells>(&refinement.mesh.state);
  if (known == nullptr || !known->suit(function)) {
    const Cells cells = choose_cells(nodes, refinement, function);
    refinement.set_rule({cells.packed()});
    refinement.mesh.state = cells;
  }
  refinement.refine_inner({});
}

std::vector<std::vector<Value>> features_along(Stitcher& stitcher, const Integral& integral,
                                               const std::vector<std::string>& names) {
  Integral outer{.conditions = integral.conditions};
  for (const std::string& name : names) {
    outer.conditions.erase(name);
    outer.spans.push_back({name});
  }
  outer.integrand = [&](const Point& point) {
    Integral inner = integral;
    inner.conditions = point;
    return integrate(stitcher, inner);
  };
  const Survey survey(stitcher, outer);
  std::vector<std::vector<Value>> places;
  places.reserve(names.size());
  for (std::size_t a = 0; a < names.size(); ++a) {
    places.push_back(
        transformed(survey.along(a).solved, [](const auto& one) { return one.place; }));
  }
  return places;
}

/// Takes the values at a cell's nodes to coefficients in powers of the distance from its middle.
Array to_powers() {
  static_assert(Cells::kOrder == stitch::detail::kPiecewiseTerms);
  const auto& nodes = Cells::unit_nodes();
  std::vector<double> matrix(nodes.size() * nodes.size());
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const std::span<double> row = std::span(matrix).subspan(k * nodes.size(), nodes.size());
    row[0] = 1;
    for (const double other : nodes) {
      for (std::size_t power = row.size(); power-- > 0 && other != nodes[k];) {
        row[power] =
            ((power > 0 ? 2 * row[power - 1] : 0) - other * row[power]) / (nodes[k] - other);
      }
    }
  }
  return Array::copy(matrix, {nodes.size(), nodes.size()});
}

/// For one axis. The table has a polynomial that starts at each spot, and then a constant for each.
Value polynomial_along_line(const Value& values, const std::vector<Value>& located) {
  Graph graph = values.graph();
  const Value count = size(values);
  const Value nodes = expand_dims(arange(graph, count), 1) + arange(graph, Cells::kOrder);
  const Value table =
      concatenate({matmul(gather(values, minimum(nodes, count - 1)), graph.constant(to_powers())),
                   pad(expand_dims(values, 1), 0, Cells::kOrder - 1, 1)});
  const Value cell = cast(located[1] + (1 - located[2]) * count, DType::kFloat64);
  const Value position = minimum(cell + 0.5 * (1.0 + located[3]), (cell + 1.0) * (1 - 0x1p-52));
  return stitch::detail::piecewise(flatten(table), maximum(position, cell));
}

/// Takes the results of `locate`. An event outside the cells reads its own value for each node.
Value polynomial_of(const Value& values, const std::vector<Value>& located) {
  if (located.size() == 4) return polynomial_along_line(values, located);
  const Value& first = located[1];
  const Value& step = located[2];
  const auto along = [&](const auto& self, std::size_t axis, std::int64_t node) -> Value {
    if (axis == located.size()) return gather(values, first + node * step);
    const auto weights = lagrange_weights(located[axis]);
    Value total = weights[0] * self(self, axis + 1, node * Cells::kOrder);
    for (int k = 1; k < Cells::kOrder; ++k) {
      total += weights[k] * self(self, axis + 1, node * Cells::kOrder + k);
    }
    return total;
  };
  return along(along, 3, 0);
}

std::vector<ValueType> located_types(const std::vector<ValueType>& inputs) {
  const Shape& rows = inputs[1].shape;
  std::vector<ValueType> types = {
      {Shape{std::ssize(inputs) - 1, kDynamic}}, {rows, DType::kInt64}, {rows, DType::kInt64}};
  types.resize(inputs.size() + 2, {rows});
  return types;
}

}  // namespace

Height interpolated_integral(Stitcher& stitcher, const Integral& integral,
                             const std::vector<std::string>& names) {
  static const UserOp kLocate(
      {.name = "locate_in_table", .compute = locate, .result_types = located_types});
  TableNodes nodes{.features = features_along(stitcher, integral, names)};
  Value rows = integral.conditions.at(names[0]);
  for (const std::string& name : names) rows = rows + integral.conditions.at(name);
  for (const std::string& name : names) {
    const Value& column = integral.conditions.at(name);
    nodes.columns.push_back(names.size() == 1 ? column : broadcast_to(column, extents(rows)));
  }
  const auto table = std::make_shared<Quadrature>();
  table->subject = integral.subject;
  table->inputs = {stitcher.placeholder("cells", {kDynamic})};
  table->first_rule = {Cells().packed()};
  std::vector<Value> operands = table->inputs;
  std::ranges::copy(nodes.columns, std::back_inserter(operands));
  const std::vector<Value> located = kLocate(operands);
  nodes.spots = located[0];

  Integral at_spots = integral;
  for (std::size_t a = 0; a < names.size(); ++a) {
    at_spots.conditions[names[a]] = at(nodes.spots, static_cast<std::int64_t>(a));
  }
  at_spots.magnitude = &nodes.scales_of_error;
  Height result;
  {
    const Stitcher::Scope scope(stitcher, {.inner = &table->inner});
    result = integrate_each_row(stitcher, at_spots);
  }
  // A normalisation far in a tail may lie beyond the range of doubles.
  const bool is_logarithmic = integral.is_normalisation && !result.log.empty();
  const Extents count = {size(nodes.spots, 1)};
  nodes.values = broadcast_to(is_logarithmic ? log_of(result) : value_of(result), count);
  nodes.scales_of_error =
      broadcast_to(is_logarithmic ? stitcher.constant(1) : nodes.scales_of_error, count);
  table->scales = nodes.values;
  table->refine = std::bind_front(refine_table, nodes);
  stitcher.add(table, true);

  const Value polynomial = polynomial_of(nodes.values, located);
  return is_logarithmic ? Height{polynomial} : Height{{}, polynomial};
}

}  // namespace stitch::fit
