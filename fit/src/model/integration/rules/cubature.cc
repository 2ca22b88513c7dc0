#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "fit/src/model/integration/rules/product_rule.h"
#include "fit/src/model/integration/rules/rules.h"

// Quasi-random rules are made for a grid of unit cubes, one for each combination of panels.

namespace stitch::fit {
namespace {

// Sobol's points seldom do better than this.
constexpr double kProductTolerance = 2e-4;
constexpr double kSobolTolerance = 1e-5;
// In all rows together.
constexpr double kNullRulePoints = 0x1p14;

// Sobol's points come in copies with random shifts, whose scatter gives the error.
constexpr std::size_t kCopies = 8;
constexpr std::size_t kFirstCopySize = 1024;
constexpr double kStandardErrors = 4;

// An event that stands so far above all nodes lies on something that they have missed.
constexpr double kTooHigh = 4;

/// Of each row, in its own scale.
struct Sums {
  Samples samples;
  /// A sum for each equal part of the nodes.
  std::vector<std::vector<double>> parts;
  std::vector<double> magnitudes;
};

class Cubature {
 public:
  explicit Cubature(Refinement& refinement)
      : refinement_(refinement),
        mesh_(refinement.mesh),
        rows_(refinement.quadrature.options.rows) {}

  void refine() {
    bool is_new = false;
    for (std::size_t a = 0; a < mesh_.axes.size(); ++a) is_new |= refinement_.update_cuts(a, 0);
    if (is_new) start_panels(refinement_);
    const bool tries_product = is_new || mesh_.product_tolerance > 0;
    if (tries_product && refine_product(refinement_, !is_new) && trusts_product()) return;
    // The product's panels may have chased steps that run across the axes.
    if (tries_product) start_panels(refinement_);
    make_cubes(1);
    if (tries_product) set_level(0);
    raise_level();
  }

 private:
  void make_cubes(std::size_t parts) {
    panels_.clear();
    cubes_.clear();
    for (const Mesh::Axis& axis : mesh_.axes) {
      std::vector<Panel>& kept = panels_.emplace_back(axis.panels);
      std::erase_if(kept, [](const Panel& panel) { return panel.is_dropped; });
      cubes_.push_back(subdivided({{0, static_cast<double>(kept.size())}}, parts * kept.size()));
    }
  }

  // A product has few distinct nodes on each axis, which may all step over a feature without a cut.
  bool trusts_product() {
    if (!(mesh_.accuracy.error <= kProductTolerance)) return mesh_.accuracy.diverges;
    if (refinement_.quadrature.is_fully_cut) return true;
    const Sums sums = sums_of(mesh_.rule);
    if (mesh_.null_rule.empty()) {
      const double points = kNullRulePoints / std::max(1.0, static_cast<double>(sums.parts.size()));
      make_cubes(4);
      mesh_.null_rule = placed(
          null_rule(cubes_, std::bit_ceil(static_cast<std::size_t>(std::max(points, 16.0)))));
    }
    const Sums nulls = sums_of(mesh_.null_rule);
    std::vector<double> errors(sums.parts.size());
    for (std::size_t r = 0; r < errors.size(); ++r) {
      errors[r] =
          std::abs(nulls.parts[r][0]) * std::exp(nulls.samples.scales[r] - sums.samples.scales[r]);
    }
    const double roughness = ErrorScale(sums.magnitudes, sums.samples.scales, rows_).total(errors);
    return !(roughness > std::max(kSobolTolerance, mesh_.accuracy.error)) &&
           error_from_events(sums) == 0;
  }

  [[nodiscard]] RuleArrays placed(Rule rule) const {
    std::vector<std::vector<Place>> places(panels_.size());
    for (std::size_t a = 0; a < places.size(); ++a) {
      places[a].reserve(rule.weights.size());
      for (std::size_t n = 0; n < rule.weights.size(); ++n) {
        const auto cube =
            std::min(static_cast<std::size_t>(rule.nodes[a][n]), panels_[a].size() - 1);
        const double t = rule.nodes[a][n] - static_cast<double>(cube);
        places[a].push_back(panels_[a][cube].at(t));
        rule.weights[n] *= panels_[a][cube].jacobian(t);
      }
    }
    return arrays_of(places, rule.weights);
  }

  Sums sums_of(const RuleArrays& rule, std::size_t part_count = 1) {
    Sums sums{refinement_.sample(rule)};
    const std::span<const double> weights = rule.back().values<double>();
    const std::size_t size = weights.size() / part_count;
    for (std::size_t r = 0; r < sums.samples.row_count(); ++r) {
      const std::span<const double> row = sums.samples.row(r);
      std::vector<double>& parts = sums.parts.emplace_back();
      for (std::size_t first = 0; first < weights.size(); first += size) {
        parts.push_back(
            std::transform_reduce(&row[first], &row[first] + size, &weights[first], 0.0));
      }
      sums.magnitudes.push_back(
          std::transform_reduce(row.begin(), row.end(), weights.begin(), 0.0, std::plus<>(),
                                [](double value, double w) { return std::abs(value * w); }));
    }
    return sums;
  }

  /// About what one node would add if it met the highest event, unless the nodes reach as high.
  double error_from_events(const Sums& sums) {
    std::vector<std::vector<Place>> places(mesh_.axes.size());
    for (std::size_t e = 0; e < mesh_.axes[0].events.size() && sums.parts.size() == 1; ++e) {
      std::vector<Place> event;
      for (const Mesh::Axis& axis : mesh_.axes) {
        const auto at = e < axis.events.size() ? axis.cuts.locate(axis.events[e]) : std::nullopt;
        if (!at) break;
        event.push_back(
            {at->piece, at->piece == 0 && axis.cuts.pieces.has_lower_tail, at->fraction});
      }
      if (event.size() < places.size()) continue;
      for (std::size_t a = 0; a < places.size(); ++a) places[a].push_back(event[a]);
    }
    if (places[0].empty()) return 0;
    const Samples at_events = refinement_.sample(arrays_of(places, {}));
    const double highest =
        std::ranges::max(at_events.row(0)) * std::exp(at_events.scales[0] - sums.samples.scales[0]);
    const std::span<const double> nodes = sums.samples.row(0);
    if (!(highest > kTooHigh * std::ranges::max(nodes))) return 0;
    return std::min(1.0, highest / (static_cast<double>(nodes.size()) * sums.magnitudes[0]));
  }

  void set_level(int level) {
    Rule rule{std::vector<std::vector<double>>(cubes_.size()), {}};
    for (std::size_t copy = 1; copy <= kCopies; ++copy) {
      const Rule part = sobol_rule(cubes_, kFirstCopySize << level, copy);
      for (std::size_t a = 0; a < cubes_.size(); ++a) {
        rule.nodes[a].insert(rule.nodes[a].end(), part.nodes[a].begin(), part.nodes[a].end());
      }
      for (const double weight : part.weights) rule.weights.push_back(weight / kCopies);
    }
    mesh_.product_tolerance = 0;
    mesh_.sobol_level = level;
    refinement_.set_rule(placed(std::move(rule)));
  }

  void raise_level() {
    while (true) {
      const Sums sums = sums_of(mesh_.rule, kCopies);
      std::vector<double> errors;
      for (const std::vector<double>& parts : sums.parts) {
        const double mean = std::reduce(parts.begin(), parts.end()) / kCopies;
        double squares = 0;
        for (const double part : parts) squares += (part - mean) * (part - mean);
        errors.push_back(kStandardErrors * std::sqrt(squares * kCopies / (kCopies - 1)));
      }
      const double scatter = ErrorScale(sums.magnitudes, sums.samples.scales, rows_).total(errors);
      mesh_.accuracy = {scatter + error_from_events(sums)};
      const bool is_finest =
          static_cast<double>(mesh_.rule[0].size()) >= kMaxCubatureNodes || sums.samples.room < 2;
      if (is_finest || !(mesh_.accuracy.error > kSobolTolerance)) return;
      set_level(mesh_.sobol_level + 1);
    }
  }

  Refinement& refinement_;
  Mesh& mesh_;
  Rows rows_;
  std::vector<std::vector<Panel>> panels_;  // Of each axis, without those that are dropped.
  std::vector<Ranges> cubes_;
};

}  // namespace

void refine_cubature(Refinement& refinement) { Cubature(refinement).refine(); }

}  // namespace stitch::fit
