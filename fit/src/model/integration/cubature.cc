#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "fit/src/model/integration/refinement.h"
#include "fit/src/model/integration/rules.h"
#include "fit/src/model/lists.h"

// Rules for three or more axes.
//
// The first choice is a product of one rule for each axis. To first order its error is the sum of
// those of each rule on the integral over all other axes, so each is adapted to that. An axis on
// which the integrand is a polynomial then gets a few nodes, whatever the others need.
//
// Where that fails, quasi-random points are made for a grid of unit cubes, one for each combination
// of panels.

namespace stitch::fit {
namespace {

constexpr double kMaxCubatureNodes = 0x1p21;

constexpr double kFirstTolerance = 1e-3;
constexpr double kLastTolerance = 1e-9;
// To keep each run short, a product with many nodes stops at a good error. An inner integral counts
// as kInnerNodes.
constexpr double kManyNodes = 0x1p17;
constexpr double kGoodError = 3e-6;
constexpr double kInnerNodes = 40;
constexpr int kMostSweeps = 3;

// A peak on several axes shows in no integral over the others until they resolve it too. So the
// first panels are adapted along this many lines.
constexpr std::size_t kLines = 64;
constexpr AdaptOptions kAlongLines{.rows = Rows::kTogether, .tolerance = 1e-3, .max_panels = 64};

std::vector<RuleArrays> lines_of(const Mesh& mesh) {
  return transformed(mesh.axes, [](const Mesh::Axis& axis) { return arrays_of(axis.panels); });
}

double node_count(const std::vector<RuleArrays>& lines) {
  double count = 1;
  for (const RuleArrays& line : lines) count *= static_cast<double>(line[0].size());
  return count;
}

// Half of the lines run close to cuts, where peaks are.
Samples along_lines(Refinement& refinement, std::size_t axis, const std::vector<Place>& places) {
  const std::size_t lines = refinement.quadrature.has_rows() ? 4 : kLines;
  std::minstd_rand random;
  std::vector<std::vector<Place>> nodes(refinement.mesh.axes.size());
  for (std::size_t line = 0; line < lines; ++line) {
    for (std::size_t a = 0; a < nodes.size(); ++a) {
      const Pieces& pieces = refinement.mesh.axes[a].cuts.pieces;
      Place place{.piece = static_cast<std::int64_t>(random() % pieces.count),
                  .fraction = static_cast<double>(random()) / std::minstd_rand::max()};
      place.is_from_upper = place.piece == 0 && pieces.count > 1;
      if (pieces.count > 1 && line % 2 == 0) place.fraction = 0x1p-40;
      if (a != axis) nodes[a].insert(nodes[a].end(), places.size(), place);
    }
    nodes[axis].insert(nodes[axis].end(), places.begin(), places.end());
  }
  Samples samples = refinement.sample(arrays_of(nodes, {}));
  std::vector<double> scales;
  for (const double scale : samples.scales) scales.insert(scales.end(), lines, scale);
  samples.scales = std::move(scales);
  return samples;
}

/// Thrown to give up a sweep whose samples would take too much memory.
struct TooManyNodes {};

/// The integral over all axes but one, at some places on that.
Samples over_others(Refinement& refinement, std::size_t axis, const std::vector<Place>& places) {
  std::vector<RuleArrays> lines = lines_of(refinement.mesh);
  lines[axis] = arrays_of({places}, std::vector(places.size(), 1.0));
  if (node_count(lines) > 2 * kMaxCubatureNodes) throw TooManyNodes();
  const RuleArrays rule = tensor_product(lines);
  const std::span<const double> weights = rule.back().values<double>();
  const auto stride = static_cast<std::size_t>(
      node_count({lines.begin() + static_cast<std::ptrdiff_t>(axis) + 1, lines.end()}));

  Samples samples = refinement.sample(rule);
  if (samples.room < 0.5) throw TooManyNodes();
  std::vector<double> sums(samples.row_count() * places.size());
  for (std::size_t r = 0; r < samples.row_count(); ++r) {
    const std::span<const double> row = samples.row(r);
    for (std::size_t first = 0, block = 0; first < row.size(); first += stride, ++block) {
      double& sum = sums[r * places.size() + block % places.size()];
      for (std::size_t n = first; n < first + stride; ++n) sum += row[n] * weights[n];
    }
  }
  samples.values = Array::copy(sums);
  return samples;
}

bool has_same_panels(const std::vector<Mesh::Axis>& a, const std::vector<Mesh::Axis>& b) {
  return std::ranges::equal(a, b, {}, &Mesh::Axis::panels, &Mesh::Axis::panels);
}

/// Adapts each axis in turn. If that takes too many nodes, it changes nothing and returns false.
bool sweep(Refinement& refinement, double tolerance) {
  Mesh& mesh = refinement.mesh;
  const std::vector<Mesh::Axis> before = mesh.axes;
  const AdaptOptions options{.rows = refinement.quadrature.options.rows,
                             .tolerance = tolerance,
                             .max_panels = 512,
                             .order_tolerance = 0.1 * tolerance};
  Accuracy total;
  try {
    for (std::size_t a = 0; a < mesh.axes.size(); ++a) {
      std::vector<Panel> panels = mesh.axes[a].panels;
      const Accuracy own = adapt(panels, mesh.axes[a].cuts.pieces,
                                 std::bind_front(over_others, std::ref(refinement), a), options);
      mesh.axes[a].panels = std::move(panels);
      total = {total.error + own.error, total.diverges || (own.diverges && own.error > tolerance)};
    }
    if (node_count(lines_of(mesh)) > kMaxCubatureNodes) throw TooManyNodes();
  } catch (const TooManyNodes&) {
    mesh.axes = before;
    return false;
  }
  mesh.accuracy = total;
  mesh.product_tolerance = tolerance;
  return true;
}

/// Lays out the first panels of each axis, graded towards the peaks at its cuts.
void start_panels(Refinement& refinement) {
  std::vector<Mesh::Axis>& axes = refinement.mesh.axes;
  for (std::size_t a = 0; a < axes.size(); ++a) {
    const Pieces& pieces = axes[a].cuts.pieces;
    axes[a].panels = Tiling().first_panels(pieces, 1);
    if (axes[a].cuts.has_inner_cuts || pieces.has_lower_tail || pieces.has_upper_tail) {
      adapt(axes[a].panels, pieces, std::bind_front(along_lines, std::ref(refinement), a),
            kAlongLines);
    }
    for (Panel& panel : axes[a].panels) panel.order = kLowerOrders[0];
  }
}

/// Makes the mesh the most accurate product that it can afford, or keeps it so if it `is_product`.
/// Returns false if it can afford none.
bool refine_product(Refinement& refinement, bool is_product) {
  Mesh& mesh = refinement.mesh;
  const std::vector<Mesh::Axis> before = mesh.axes;
  if (!is_product) {
    if (!sweep(refinement, kFirstTolerance)) return false;
    while (mesh.product_tolerance > 2 * kLastTolerance) {
      const double nodes = node_count(lines_of(mesh)) * (mesh.inner.empty() ? 1 : kInnerNodes);
      const bool is_large = nodes > kManyNodes;
      if (is_large && mesh.accuracy.error < kGoodError) break;
      if (!sweep(refinement, mesh.product_tolerance * (is_large ? 0.1 : 0.01))) break;
    }
  }
  // An axis was judged before those after it had changed.
  for (int round = 0; round < kMostSweeps; ++round) {
    const std::vector<Mesh::Axis> last = mesh.axes;
    if (!sweep(refinement, mesh.product_tolerance) && is_product && round == 0) {
      start_panels(refinement);
      return refine_product(refinement, false);
    }
    if (has_same_panels(last, mesh.axes)) break;
  }
  if (!is_product || !has_same_panels(before, mesh.axes)) {
    mesh.null_rule.clear();
    refinement.set_rule(tensor_product(lines_of(mesh)));
  }
  return true;
}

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
