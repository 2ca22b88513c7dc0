#include <algorithm>

#include "fit/src/model/integration/refinement.h"

namespace stitch::fit {
namespace {

struct Effort {
  double tolerance;
  std::size_t max_panels;
  std::size_t spare_cuts;
  int first_parts;
};
// An integral with one row and none within it costs little, whatever its rule.
constexpr Effort kAlone{1e-10, 4096, 1, 4};
constexpr Effort kWithRows{1e-8, 512, 0, 1};
constexpr Effort kDeep{3e-7, 512, 0, 1};
// More pieces than this are short enough as they are.
constexpr std::int64_t kManyPieces = 16;

// With fewer rows times panels, lower orders save nothing, and the full one stays accurate further
// from the parameter values that it was chosen for.
constexpr std::size_t kWorthLowerOrders = 256;

constexpr std::size_t kFirstWitnesses = 16384;
constexpr std::size_t kLaterWitnesses = 256;
constexpr std::size_t kOuterWitnesses = 128;
constexpr std::size_t kWitnessesOfAllRows = std::size_t{1} << 21U;

/// Up to `count` events, and as many points that are spread evenly.
std::vector<Witness> witnesses(const Mesh::Axis& axis, std::size_t count) {
  std::vector<Witness> all;
  for (const double x : std::span(axis.events).first(std::min(count, axis.events.size()))) {
    if (const std::optional<Witness> witness = axis.cuts.locate(x)) all.push_back(*witness);
  }
  const std::vector<double>& cuts = axis.cuts.shared;
  const Pieces& pieces = axis.cuts.pieces;
  for (std::int64_t piece = 0; piece < pieces.count; ++piece) {
    const double share = cuts.empty()
                             ? 1 / static_cast<double>(pieces.count)
                             : (cuts[piece + 1] - cuts[piece]) / (cuts.back() - cuts.front());
    const double points = share * static_cast<double>(count);
    for (int i = 1; i < points; ++i) all.push_back({piece, (i - 0.5) / points});
  }
  std::ranges::sort(all);
  return all;
}

}  // namespace

void refine_line(Refinement& refinement) {
  const Quadrature& quadrature = refinement.quadrature;
  Mesh::Axis& axis = refinement.mesh.axes[0];
  const Pieces& pieces = axis.cuts.pieces;
  const bool is_alone = !quadrature.has_rows() && quadrature.inner.empty();
  const Effort effort = is_alone ? kAlone : refinement.is_deep ? kDeep : kWithRows;
  // An edge that enters the range between two refinements would leave the loss rough.
  const std::size_t spare = effort.spare_cuts + (quadrature.axes[0].cuts.has_edges() ? 1 : 0);
  const bool has_new_pieces = refinement.update_cuts(0, spare);

  AdaptOptions options = quadrature.options;
  options.tolerance = effort.tolerance;
  // The errors of each event's own integral add up in a loss.
  options.order_tolerance = (options.rows == Rows::kEach ? 1e-4 : 1e-2) * effort.tolerance;
  options.lower_orders_from = kWorthLowerOrders;
  options.max_panels = effort.max_panels + 4 * pieces.count;
  // Splits that earlier parameter values called for must not pile up.
  const bool is_fresh = has_new_pieces || axis.panels.size() > 2 * axis.fresh_count + 64;
  std::vector<Panel> panels =
      is_fresh
          ? options.tiling.first_panels(pieces, pieces.count > kManyPieces ? 1 : effort.first_parts)
          : axis.panels;
  const SampleFunction sample = [&](const std::vector<Place>& places) {
    return refinement.sample(arrays_of({places}, {}));
  };
  // Many witnesses are for a last look, and cost too much in every round.
  if (quadrature.is_fully_cut || is_fresh) {
    refinement.mesh.accuracy = adapt(panels, pieces, sample, options);
  }
  if (!quadrature.is_fully_cut) {
    const std::size_t most = !quadrature.inner.empty() ? kOuterWitnesses
                             : is_fresh                ? kFirstWitnesses
                                                       : kLaterWitnesses;
    const std::size_t count =
        std::min(most, kWitnessesOfAllRows / std::max<std::size_t>(refinement.mesh.rows, 1));
    refinement.mesh.accuracy = adapt(panels, pieces, sample, options, witnesses(axis, count));
  }
  // An inner integral meets more rows as the outer one is refined, and must keep what each needs.
  if (is_fresh || quadrature.has_rows()) axis.fresh_count = panels.size();
  if (!has_new_pieces && panels == axis.panels) return;
  axis.panels = std::move(panels);
  refinement.set_rule(arrays_of(axis.panels));
}

}  // namespace stitch::fit
