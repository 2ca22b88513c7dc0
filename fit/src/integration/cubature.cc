#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "fit/src/integration/refinement.h"
#include "fit/src/integration/rules.h"

// Rules are made for a grid of unit cubes, one for each combination of the axes' panels.

namespace stitch::fit {
namespace {

constexpr int kLowestOrder = 2;
constexpr int kUsualOrder = 6;
constexpr int kHighestOrder = 12;
constexpr double kGaussTolerance = 1e-7;
constexpr double kSobolTolerance = 1e-5;
// These count the nodes of all rows.
constexpr double kUsualNodes = 0x1p15;
constexpr double kMaxNodes = 0x1p21;
constexpr double kNullRulePoints = 0x1p14;

// Sobol's points come in copies with random shifts, whose scatter gives the error.
constexpr std::size_t kCopies = 8;
constexpr std::size_t kFirstCopySize = 1024;
constexpr double kStandardErrors = 4;

// The panels of an axis are adapted along this many lines across the others.
constexpr std::size_t kLines = 64;
constexpr AdaptOptions kAlongLines{.rows = Rows::kTogether, .tolerance = 1e-4, .max_panels = 64};
// An event that stands so far above all nodes lies on something that they have missed.
constexpr double kTooHigh = 4;

/// Of each row, in its own scale.
struct Sums {
  Samples samples;
  /// A sum for each equal part of the nodes.
  std::vector<std::vector<double>> parts;
  std::vector<double> magnitudes;
};

/// Each element of `line` `stride` times in a row, and all that again until there are `size`.
template <class T>
Array repeated(const Array& line, std::size_t stride, std::size_t size) {
  Array result = Array::uninitialized({size}, line.dtype());
  const std::span<T> all = result.mutable_values<T>();
  for (auto next = all.begin(); next != all.end();) {
    for (const T value : line.values<T>()) next = std::fill_n(next, stride, value);
  }
  return result;
}

class Cubature {
 public:
  explicit Cubature(Refinement& refinement)
      : refinement_(refinement),
        mesh_(refinement.mesh),
        rows_(refinement.quadrature.options.rows) {}

  void refine() {
    const bool is_new = choose_panels();
    if (is_new) start_gauss();
    const bool was_sobol = !is_new && mesh_.gauss_order == 0;
    const double of_gauss = mesh_.gauss_order > 0 ? raise_order() : kInfinity;
    if (of_gauss <= kSobolTolerance || (!is_new && mesh_.beats_sobol && of_gauss < kInfinity)) return;
    const int order = mesh_.gauss_order;
    if (!was_sobol) set_level(0);
    raise_level();
    mesh_.beats_sobol = of_gauss < mesh_.accuracy.error;
    if (!mesh_.beats_sobol) return;
    mesh_.gauss_order = order;
    mesh_.accuracy = {of_gauss};
    refinement_.set_rule(gauss_product(order));
  }

 private:
  /// Returns whether they have changed.
  bool choose_panels() {
    bool has_changed = false;
    for (std::size_t a = 0; a < mesh_.axes.size(); ++a) {
      if (!refinement_.update_cuts(a, 0)) continue;
      const CutState& cuts = mesh_.axes[a].cuts;
      const bool is_plain = !cuts.has_inner_cuts && !refinement_.quadrature.has_rows();
      mesh_.axes[a].panels = Tiling().first_panels(cuts.pieces, is_plain ? 4 : 1);
      has_changed = true;
    }
    for (std::size_t a = 0; a < mesh_.axes.size(); ++a) {
      Mesh::Axis& axis = mesh_.axes[a];
      const Pieces& pieces = axis.cuts.pieces;
      if (axis.cuts.has_inner_cuts || pieces.has_lower_tail || pieces.has_upper_tail) {
        const std::vector<Panel> before = axis.panels;
        adapt(axis.panels, pieces, std::bind_front(&Cubature::along_lines, this, a), kAlongLines);
        has_changed |= axis.panels != before;
      }
      std::vector<Panel>& kept = panels_.emplace_back(axis.panels);
      std::erase_if(kept, [](const Panel& panel) { return panel.is_dropped; });
      const auto count = static_cast<double>(kept.size());
      cubes_.push_back(subdivided({{0, count}}, kept.size()));
      cube_count_ *= count;
    }
    return has_changed;
  }

  // Half of the lines run close to cuts, where peaks are.
  Samples along_lines(std::size_t axis, const std::vector<Place>& places) {
    const std::size_t lines = refinement_.quadrature.has_rows() ? 4 : kLines;
    std::minstd_rand random;
    std::vector<std::vector<Place>> nodes(mesh_.axes.size());
    for (std::size_t line = 0; line < lines; ++line) {
      for (std::size_t a = 0; a < nodes.size(); ++a) {
        const Pieces& pieces = mesh_.axes[a].cuts.pieces;
        Place place{.piece = static_cast<std::int64_t>(random() % pieces.count),
                    .fraction = static_cast<double>(random()) / std::minstd_rand::max()};
        place.is_from_upper = place.piece == 0 && pieces.count > 1;
        if (pieces.count > 1 && line % 2 == 0) place.fraction = 0x1p-40;
        if (a != axis) nodes[a].insert(nodes[a].end(), places.size(), place);
      }
      nodes[axis].insert(nodes[axis].end(), places.begin(), places.end());
    }
    Samples samples = refinement_.sample(arrays_of(nodes, {}));
    std::vector<double> scales;
    for (const double scale : samples.scales) scales.insert(scales.end(), lines, scale);
    samples.scales = std::move(scales);
    return samples;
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

  /// The relative size of `other` - `share` * `own`.
  [[nodiscard]] double distance(const Sums& own, const Sums& other, double share) const {
    std::vector<double> errors(own.parts.size());
    for (std::size_t r = 0; r < errors.size(); ++r) {
      const double scale = std::exp(other.samples.scales[r] - own.samples.scales[r]);
      errors[r] = std::abs(other.parts[r][0] * scale - share * own.parts[r][0]);
    }
    return ErrorScale(own.magnitudes, own.samples.scales, rows_).total(errors);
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

  [[nodiscard]] double gauss_nodes(int order) const {
    return cube_count_ * std::pow(order, panels_.size());
  }
  [[nodiscard]] RuleArrays gauss_product(int order) const {
    const auto size = static_cast<std::size_t>(gauss_nodes(order));
    RuleArrays product;
    std::vector<double> weights(size, 1.0);
    std::size_t stride = size;
    for (std::vector<Panel> panels : panels_) {
      for (Panel& panel : panels) panel.order = order;
      const RuleArrays line = arrays_of(panels);
      stride /= line[0].size();
      product.insert(product.end(), {repeated<std::int64_t>(line[0], stride, size),
                                     repeated<std::int64_t>(line[1], stride, size),
                                     repeated<double>(line[2], stride, size)});
      const Array factors = repeated<double>(line[3], stride, size);
      std::ranges::transform(weights, factors.values<double>(), weights.begin(), std::multiplies<>());
    }
    product.push_back(Array::copy(weights));
    return product;
  }
  static int next_order(int order) { return order + (order < kUsualOrder ? 1 : 2); }

  void start_gauss() {
    mesh_.finer_rule.clear();
    mesh_.null_rule.clear();
    mesh_.gauss_order = 0;
    if (gauss_nodes(kLowestOrder + 1) > kMaxNodes) return;
    const double usual = refinement_.quadrature.has_rows() ? 0 : kUsualNodes;
    mesh_.gauss_order = kUsualOrder;
    while (mesh_.gauss_order > kLowestOrder && gauss_nodes(mesh_.gauss_order) > usual) {
      --mesh_.gauss_order;
    }
    refinement_.set_rule(gauss_product(mesh_.gauss_order));
  }

  /// Returns the error of the order that it ends on, or infinity if that cannot be trusted.
  double raise_order() {
    for (Sums present = sums_of(mesh_.rule);;) {
      const int order = next_order(mesh_.gauss_order);
      const double growth = gauss_nodes(order) / gauss_nodes(mesh_.gauss_order);
      if (order > kHighestOrder || gauss_nodes(order) > kMaxNodes || growth > present.samples.room) {
        if (mesh_.gauss_order < kUsualOrder - 1) return kInfinity;
        mesh_.accuracy = {distance(present, sums_of(gauss_product(mesh_.gauss_order - 1)), 1)};
        // Only on a smooth function do two orders bound the error.
        return has_no_edges(present) ? mesh_.accuracy.error : kInfinity;
      }
      if (mesh_.finer_rule.empty()) mesh_.finer_rule = gauss_product(order);
      Sums finer = sums_of(mesh_.finer_rule);
      mesh_.accuracy = {distance(present, finer, 1)};
      if (!(mesh_.accuracy.error > kGaussTolerance)) {
        const bool is_smooth = refinement_.quadrature.is_fully_cut || has_no_edges(finer);
        return is_smooth ? mesh_.accuracy.error : kInfinity;
      }
      mesh_.gauss_order = order;
      refinement_.set_rule(std::exchange(mesh_.finer_rule, {}));
      present = std::move(finer);
    }
  }

  // A product has few distinct nodes on each axis, so two orders may step over the same feature.
  bool has_no_edges(const Sums& sums) {
    if (mesh_.null_rule.empty()) {
      const double points = kNullRulePoints / std::max(1.0, static_cast<double>(sums.parts.size()));
      const std::size_t count = std::bit_ceil(static_cast<std::size_t>(std::max(points, 16.0)));
      mesh_.null_rule = placed(null_rule(cubes_, count));
    }
    const double roughness = distance(sums, sums_of(mesh_.null_rule), 0);
    return !(roughness > kSobolTolerance) && error_from_events(sums) == 0;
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
    mesh_.gauss_order = 0;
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
          static_cast<double>(mesh_.rule[0].size()) >= kMaxNodes || sums.samples.room < 2;
      if (is_finest || !(mesh_.accuracy.error > kSobolTolerance)) return;
      set_level(mesh_.sobol_level + 1);
    }
  }

  Refinement& refinement_;
  Mesh& mesh_;
  Rows rows_;
  std::vector<std::vector<Panel>> panels_;  // Of each axis, without those that are dropped.
  std::vector<Panels> cubes_;
  double cube_count_ = 1;
};

}  // namespace

void refine_cubature(Refinement& refinement) { Cubature(refinement).refine(); }

}  // namespace stitch::fit
