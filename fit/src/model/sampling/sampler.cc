#include "fit/src/model/sampling/sampler.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/sampling/chooser.h"
#include "fit/src/model/sampling/expected_events.h"
#include "fit/src/model/shapes/family.h"

namespace stitch::fit {
namespace {

// The density is smooth within a panel. Cells this short get their probabilities to about 1e-9 from
// two nodes, and within one a straight line is right to about 1e-4.
constexpr std::size_t kCellsPerPanel = 32;

/// Within it, the density is proportional to 1 + tilt (2 t - 1), where t runs from 0 to 1.
struct LinearCell {
  Range range;
  double tilt;

  /// The point below which that fraction of the cell's probability lies.
  [[nodiscard]] double quantile(double fraction) const {
    const double start = 1 - tilt;
    const double t = 2 * fraction / (start + std::sqrt(start * start + 4 * tilt * fraction));
    return std::clamp(range.lower + t * (range.upper - range.lower), range.lower, range.upper);
  }
};

/// Inverts a table of the distribution function. For one continuous observable and no conditions.
Sampler make_table_sampler(const detail::DensityNode& node, const ParameterValues& values) {
  const Observable x = node.observables().front();
  Probe probe(node, values);
  const Ranges ranges = subdivided(probe.adapted_panels(node, x), kCellsPerPanel);
  const Rule rule = gauss_rule(ranges, 2);
  const std::vector<double> heights =
      non_negative_heights(node, probe, {{x.name(), rule.nodes[0]}}, rule.weights);
  if (std::ranges::max(heights) == 0) throw node.error("it is zero everywhere in its range");

  std::vector<LinearCell> cells;
  std::vector<double> masses;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const double left = heights[2 * i];
    const double right = heights[2 * i + 1];
    const double mass = rule.weights[2 * i] * (left + right);
    if (mass == 0) continue;
    const double tilt = std::numbers::sqrt3 * (right - left) / (right + left);
    cells.push_back({ranges[i], std::clamp(tilt, -0.999, 0.999)});
    masses.push_back(mass);
  }
  return [x, cells, chooser = Chooser(masses)](std::size_t count, Columns& events, Random& random) {
    std::vector<double>& column = events[x.name()];
    column.resize(count);
    for (double& value : column) {
      const auto [index, remainder] = chooser(random.uniform());
      value = cells[index].quantile(remainder);
    }
  };
}

/// Weighs all the rows that its observables can take. For a density without conditions and without
/// continuous observables.
Sampler make_row_sampler(const Density& density, const ParameterValues& values) {
  static_cast<void>(discrete_sets(node_of(density)));  // Refuses negative weights.
  const auto rows = std::make_shared<const WeightedEvents>(expected_events(density, values, {}));
  if (rows->weights.empty()) throw node_of(density).error("it is zero everywhere in its range");
  return
      [rows, chooser = Chooser(rows->weights)](std::size_t count, Columns& events, Random& random) {
        std::vector<std::size_t> chosen(count);
        for (std::size_t& row : chosen) row = chooser(random.uniform()).index;
        for (auto& [name, column] : rows_of(rows->columns, chosen))
          events[name] = std::move(column);
      };
}

/// Draws the `observables` in some rows from each sampler.
void draw_parts(const std::vector<Sampler>& samplers,
                const std::vector<std::vector<std::size_t>>& rows,
                const std::vector<Observable>& observables, std::size_t count, Columns& events,
                Random& random) {
  const Columns given = events;
  for (const Observable& x : observables) events[x.name()].resize(count);
  for (std::size_t c = 0; c < samplers.size(); ++c) {
    if (rows[c].empty()) continue;
    Columns part = rows_of(given, rows[c]);
    samplers[c](rows[c].size(), part, random);
    for (const Observable& x : observables) {
      const std::vector<double>& drawn = part[x.name()];
      std::vector<double>& column = events[x.name()];
      for (std::size_t i = 0; i < drawn.size(); ++i) column[rows[c][i]] = drawn[i];
    }
  }
}

/// Chooses a component for each event. Empty unless the coefficients are probabilities, the same
/// for all events.
Sampler make_mixture_sampler(const detail::DensityNode& node, const ParameterValues& values) {
  const std::vector<Density> summands = node.summands();
  if (summands.empty() || !observables_of(node.coefficients()).empty()) return nullptr;
  const std::vector<double> coefficients = values_of(node.coefficients(), values);
  if (!std::ranges::all_of(coefficients, [](double c) { return c >= 0; })) return nullptr;
  std::vector<Sampler> components;
  std::vector<double> weights;
  for (std::size_t i = 0; i < summands.size(); ++i) {
    if (coefficients[i] == 0) continue;
    components.push_back(make_sampler(summands[i], values));
    weights.push_back(coefficients[i]);
  }
  if (components.empty()) throw node.error("all its yields are zero");
  return [observables = node.observables(), components = std::move(components),
          chooser = Chooser(weights)](std::size_t count, Columns& events, Random& random) {
    std::vector<std::vector<std::size_t>> rows(components.size());
    for (std::size_t row = 0; row < count; ++row)
      rows[chooser(random.uniform()).index].push_back(row);
    draw_parts(components, rows, observables, count, events, random);
  };
}

/// Draws each event from the part of its state. The states are drawn first, unless they are given.
Sampler make_state_sampler(const detail::DensityNode& node, const Observable& category,
                           const ParameterValues& values) {
  const std::vector<Density>& parts = node.description.parts;
  std::vector<double> yields(parts.size(), 1.0);
  if (node.expected_count()) {
    yields = values_of(
        transformed(parts,
                    [](const Density& one) { return node_of(one).expected_count().value(); }),
        values);
    if (std::ranges::min(yields) < 0 || std::ranges::max(yields) == 0) {
      throw node.error("the yields of its states must not be negative, nor all zero");
    }
  }
  std::vector<Sampler> samplers(parts.size());
  for (std::size_t k = 0; k < parts.size(); ++k) {
    if (yields[k] > 0) samplers[k] = make_sampler(parts[k], values);
  }
  return
      [category, samplers, chooser = Chooser(yields), is_drawn = node.expected_count().has_value(),
       observables = parts[0].observables()](std::size_t count, Columns& events, Random& random) {
        const std::vector<State>& states = category.states();
        std::vector<double>& column = events[category.name()];
        column.resize(count);
        std::vector<std::vector<std::size_t>> rows(states.size());
        for (std::size_t row = 0; row < count; ++row) {
          if (is_drawn) column[row] = states[chooser(random.uniform()).index].value;
          const auto state = std::ranges::find(states, column[row], &State::value);
          if (state == states.end()) {
            throw DataError(
                fmt::format("{} is no value of the category '{}'", column[row], category.name()));
          }
          rows[state - states.begin()].push_back(row);
        }
        draw_parts(samplers, rows, observables, count, events, random);
      };
}

}  // namespace

Sampler make_sampler(const Density& density, const ParameterValues& values) {
  const detail::DensityNode& node = node_of(density);
  const Family* family = node.description.family;
  if (family != nullptr && family->sampler != nullptr) return family->sampler(density, values);
  if (const auto category = node.selector()) return make_state_sampler(node, *category, values);
  const std::vector<Observable> coordinates = node.coordinates();
  const bool has_only_rows = continuous_observables(node).empty() && node.conditions().empty();
  if (has_only_rows && node.factors().empty()) return make_row_sampler(density, values);
  if (!has_only_rows && coordinates.size() == 1 && !node.is_discrete(coordinates[0].name())) {
    return make_table_sampler(node, values);
  }
  if (auto sampler = make_mixture_sampler(node, values)) return sampler;
  std::vector<Sampler> factors =
      transformed(node.factors(), [&](const Density& one) { return make_sampler(one, values); });
  if (factors.empty()) return make_rejection_sampler(density, values);
  // Factor after factor, so that each finds its conditions.
  return [factors = std::move(factors)](std::size_t count, Columns& events, Random& random) {
    for (const Sampler& factor : factors) factor(count, events, random);
  };
}

std::vector<double> non_negative_heights(const detail::DensityNode& density, Probe& probe,
                                         const Columns& points, std::span<const double> weights) {
  const auto fault_at = [&](std::size_t row) {
    return undefined_at(density, density.coordinates(), spans_of(points, density.coordinates()),
                        row);
  };
  std::vector<double> heights = probe(points);
  double positive = 0;
  double negative = 0;
  for (std::size_t i = 0; i < heights.size(); ++i) {
    if (!std::isfinite(heights[i])) throw fault_at(i);
    (heights[i] < 0 ? negative : positive) +=
        std::abs(heights[i]) * (weights.empty() ? 1 : weights[i]);
  }
  // The fit has measured the part on other points.
  if (negative > 2 * kMostNegativeShare * positive) {
    throw fault_at(std::ranges::find_if(heights, [](double h) { return h < 0; }) - heights.begin());
  }
  for (double& height : heights) height = std::max(height, 0.0);
  return heights;
}

Columns rows_of(const Columns& columns, const std::vector<std::size_t>& rows) {
  Columns result;
  for (const auto& [name, column] : columns) {
    result[name] = transformed(rows, [&all = column](std::size_t row) { return all[row]; });
  }
  return result;
}

}  // namespace stitch::fit
