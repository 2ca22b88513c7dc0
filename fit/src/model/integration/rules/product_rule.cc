#include "fit/src/model/integration/rules/product_rule.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "fit/src/model/integration/rules/rules.h"
#include "fit/src/model/lists.h"

namespace stitch::fit {
namespace {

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

}  // namespace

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

}  // namespace stitch::fit
