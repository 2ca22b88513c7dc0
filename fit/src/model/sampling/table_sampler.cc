#include <algorithm>
#include <cmath>
#include <numbers>

#include "fit/src/model/sampling/chooser.h"
#include "fit/src/model/sampling/sampler.h"

namespace stitch::fit {
namespace {

// The density is smooth within a panel. Cells this short get their probabilities to about 1e-9 from
// two nodes, and within one a straight line is right to about 1e-4.
constexpr std::size_t kCellsPerPanel = 32;

class TableSampler final : public Sampler {
 public:
  /// Within it, the density is proportional to 1 + tilt (2 t - 1), where t runs from 0 to 1.
  struct Cell {
    Range range;
    double tilt;
  };

  TableSampler(std::string name, std::vector<Cell> cells, const std::vector<double>& masses)
      : name_(std::move(name)), cells_(std::move(cells)), chooser_(masses) {}

  void draw(std::size_t count, Columns& events, Random& random) override {
    std::vector<double>& column = events[name_];
    column.resize(count);
    for (double& x : column) {
      const auto [index, share] = chooser_(random.uniform());
      const auto& [range, tilt] = cells_[index];
      const double start = 1 - tilt;
      const double t = 2 * share / (start + std::sqrt(start * start + 4 * tilt * share));
      x = std::clamp(range.lower + t * (range.upper - range.lower), range.lower, range.upper);
    }
  }

 private:
  std::string name_;
  std::vector<Cell> cells_;
  Chooser chooser_;
};

}  // namespace

std::unique_ptr<Sampler> make_table_sampler(const Density& density, const ParameterValues& values) {
  const detail::DensityNode& node = node_of(density);
  const Observable x = node.observables().front();
  Probe probe(node, values);
  const Ranges ranges = subdivided(probe.adapted_panels(node, x), kCellsPerPanel);
  const Rule rule = gauss_rule(ranges, 2);
  std::vector<double> heights = probe(rule.nodes[0]);
  if (const std::optional<std::size_t> bad = make_non_negative(heights, rule.weights)) {
    throw undefined_at(node, x, rule.nodes[0][*bad]);
  }
  if (std::ranges::max(heights) == 0) throw node.error("it is zero everywhere in its range");

  std::vector<TableSampler::Cell> cells;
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
  return std::make_unique<TableSampler>(x.name(), std::move(cells), masses);
}

}  // namespace stitch::fit
