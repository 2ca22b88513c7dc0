#include "fit/src/model/integration/table.h"

#include <stitch/gradients/dependence.h>
#include <stitch/ops/piecewise.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/rule_nodes.h"

namespace stitch::fit {
namespace {

using stitch::detail::kPiecewiseTerms;

// In each panel. Their polynomials follow that of the panel to 1e-12, where that is good to 1e-8.
constexpr int kCells = 16;
// How far below the peak the logarithm of zero is put, where a panel is not all zero.
constexpr double kZeroDepth = 800;
// The derivatives of the logarithm of a smaller one would overflow.
constexpr double kSmallestFactor = 1e-150;

using CellPolynomial = std::array<double, kPiecewiseTerms>;

/// Chebyshev's points of a cell, from its middle. With the ends among them, neighbours join.
double cell_point(int index) {
  return -0.5 * std::cos(std::numbers::pi * index / (kPiecewiseTerms - 1));
}

/// The polynomial that is 1 at one of those, and 0 at the others.
CellPolynomial cell_basis(int index) {
  CellPolynomial product = {1};
  for (int other = 0; other < kPiecewiseTerms; ++other) {
    if (other == index) continue;
    for (int power = kPiecewiseTerms - 1; power >= 0; --power) {
      product[power] = ((power > 0 ? product[power - 1] : 0) - cell_point(other) * product[power]) /
                       (cell_point(index) - cell_point(other));
    }
  }
  return product;
}

/// Takes the values at a panel's nodes to the coefficients of its cells.
Array to_cells() {
  constexpr std::size_t kColumns = std::size_t{kCells} * kPiecewiseTerms;
  std::vector<double> matrix(Panel::kKronrod * kColumns);
  for (int point = 0; point < kPiecewiseTerms; ++point) {
    const CellPolynomial basis = cell_basis(point);
    for (std::size_t column = 0; column < kColumns; ++column) {
      const std::size_t cell = column / kPiecewiseTerms;
      const auto weights =
          kronrod_interpolation((static_cast<double>(cell) + 0.5 + cell_point(point)) / kCells);
      for (std::size_t k = 0; k < weights.size(); ++k)
        matrix[k * kColumns + column] += weights[k] * basis[column % kPiecewiseTerms];
    }
  }
  return Array::copy(matrix, {Panel::kKronrod, kColumns});
}

/// Takes the values at the nodes of a panel of length 1 to their polynomial's derivative there.
Array differentiation() {
  const std::vector<double>& nodes = unit_rule(Panel::kKronrod).nodes[0];
  const std::size_t count = nodes.size();
  std::vector<double> products(count, 1.0);
  for (std::size_t k = 0; k < count; ++k) {
    for (const double other : nodes) products[k] *= other == nodes[k] ? 1 : nodes[k] - other;
  }
  std::vector<double> matrix(count * count);
  for (std::size_t at = 0; at < count; ++at) {
    for (std::size_t k = 0; k < count; ++k) {
      if (k == at) continue;
      matrix[k * count + at] = products[at] / products[k] / (nodes[at] - nodes[k]);
      matrix[at * count + at] -= matrix[k * count + at];
    }
  }
  return Array::copy(matrix, {count, count});
}

/// From the nodes of panels, their ends, which never fall. A panel without length has two equal
/// ones.
std::vector<Array> ends_of_panels(const std::vector<Array>& inputs) {
  const std::span<const double> x = inputs[0].values<double>();
  const double reach = 1 - 2 * unit_rule(Panel::kKronrod).nodes[0][0];
  std::vector<double> ends(x.size() / Panel::kKronrod + 1, kInfinity);
  for (std::size_t p = ends.size() - 1; p-- > 0;) {
    const std::span<const double> own = x.subspan(p * Panel::kKronrod, Panel::kKronrod);
    const double half = 0.5 * std::abs(own.back() - own.front()) / reach;
    const double centre = own[Panel::kKronrod / 2];
    if (half > 0 && std::isinf(ends[p + 1])) std::ranges::replace(ends, kInfinity, centre + half);
    ends[p] = half > 0 ? std::fmin(centre - half, ends[p + 1]) : ends[p + 1];
  }
  return {Array::copy(ends)};
}

/// The coefficients of the cells of all panels. Nodes may move with the parameters, but cells stay
/// where they are for derivatives. An event then reads one polynomial for each derivative.
Value cell_coefficients(const Value& x, const Value& logs, const Value& is_zero) {
  static const Array kDifferentiation = differentiation();
  static const Array kToCells = to_cells();
  Graph graph = x.graph();
  const auto column = [](const Value& rows, int k) { return slice(rows, k, k + 1, 1); };
  const double reach = 1 - 2 * unit_rule(Panel::kKronrod).nodes[0][0];
  const Value length = (column(x, Panel::kKronrod - 1) - column(x, 0)) / reach;
  const Value shift = (stop_gradient(x) - x) * select(length == 0.0, 0.0, reciprocal(length));

  // What all nodes share would cost the higher coefficients their digits.
  const Value level = stop_gradient(column(logs, Panel::kKronrod / 2));
  const Value values = logs - level;
  // The shift is zero, so two terms of Taylor's series give two exact derivatives.
  const Value slopes = matmul(values, graph.constant(kDifferentiation));
  const Value curvatures = matmul(slopes, graph.constant(kDifferentiation));
  const Value unmoved = values + shift * (slopes + 0.5 * shift * curvatures);

  // The nodes of a panel that is counted from the upper end of its piece fall.
  const Value backwards = Panel::kKronrod - 1 - arange(graph, Panel::kKronrod);
  const Value rising = select(length < 0.0, gather(unmoved, backwards, 1), unmoved);
  const Value is_constant_term =
      remainder(arange(graph, kCells * kPiecewiseTerms), kPiecewiseTerms) == 0;
  const Value constant = select(expand_dims(all(is_zero, 1), 1), -kInfinity, level);
  return flatten(matmul(rising, graph.constant(kToCells)) +
                 select(is_constant_term, constant, 0.0));
}

RuleNodes nodes_of_table(Stitcher& stitcher, Integral integral,
                         const stitch::detail::Breakpoints& features, const TableValues& at_nodes) {
  const std::string name = integral.spans[0].name;
  integral.integrand = [&](const Point& at) { return Height{{}, ones_like(at.at(name))}; };
  RuleNodes nodes = stitch_rule(stitcher, integral, {features});
  Quadrature& quadrature = *nodes.quadrature;
  // Nodes that are only sampled have their fractions in place of weights: see `arrays_of`.
  const Value is_checking = all(quadrature.inputs.back() == quadrature.inputs.end()[-2]);
  const Stitcher::Scope scope(stitcher, {.inner = &quadrature.inner});
  nodes.integrand = only_where(nodes.integrand.factor != 0.0, at_nodes(nodes.x, is_checking));
  return nodes;
}

bool moves_with_parameters(const Stitcher& stitcher, const Value& point) {
  std::vector<Value> variables;
  for (const Stitcher::Block& block : stitcher.blocks()) variables.push_back(block.variable);
  return std::ranges::any_of(stitch::detail::dependence({point}, variables),
                             &stitch::detail::Dependence::exists);
}

}  // namespace

// A table is the rule of the function's own integral. On each panel, the polynomial through its
// logarithms is cut into cells with shorter ones, so that an event reads only eight numbers.
Interpolant tabulate(Stitcher& stitcher, const Integral& integral, const TableValues& at_nodes) {
  const stitch::detail::Breakpoints features = Survey(stitcher, integral).along(0);
  const RuleNodes nodes = nodes_of_table(stitcher, integral, features, at_nodes);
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
  const Value table =
      cell_coefficients(by_panel(nodes.x), by_panel(finite_logs), by_panel(is_zero));
  static const UserOp kEnds({.name = "ends_of_panels",
                             .compute = ends_of_panels,
                             .result_types = [](const std::vector<ValueType>& /*inputs*/) {
                               return std::vector<ValueType>{{{kDynamic}}};
                             }});
  const Value ends = kEnds({stop_gradient(nodes.x)})[0];

  const auto look_up = [=, &stitcher](const Value& point) -> Height {
    if (Survey* survey = stitcher.context().survey) {
      survey->add_features(point, features);
      return {stop_gradient(0.0 * point)};
    }
    const Value position = stitch::detail::locate(ends, point, kCells);
    if (!moves_with_parameters(stitcher, point))
      return {stitch::detail::piecewise(table, position)};
    const Value panel = cast(select(position > 0.0, position * (1.0 / kCells), 0.0), DType::kInt64);
    const Value cells_per_unit = kCells / (slice(ends, 1, kEnd) - slice(ends, 0, -1));
    const Value shift = (point - stop_gradient(point)) * gather(cells_per_unit, panel);
    return {stitch::detail::piecewise_by_gathers(table, position + shift)};
  };
  const Value weights = quadrature.inputs.back() * nodes.lengths;
  return {look_up, sum_over_nodes({finite_logs}, weights)};
}

}  // namespace stitch::fit
