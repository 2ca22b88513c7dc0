#include "fit/src/model/integration/refinement.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace stitch::fit {
namespace {

// In all rows together. The nodes for each of a million events must still fit.
constexpr double kMaxNodes = 0x1p25;
constexpr double kMaxNodesWithRows = 0x1p28;
constexpr std::size_t kMostEvents = 4096;

constexpr double kRoundingOfTerms = 1e-15;
constexpr double kMuchCancellation = 1e4;
constexpr double kGoodErrorOfTerms = 1e-7;
// With more, a look at each term would cost as much as many at the whole.
constexpr std::size_t kMostNodesForTerms = 1U << 16U;
constexpr double kMaxSamplesOfTerms = 0x1p23;

std::vector<double> some_of(std::span<const double> events) {
  std::vector<double> chosen(std::min(events.size(), kMostEvents));
  // A step near the golden section, with no factor in common, visits any stretch evenly.
  auto step = static_cast<std::size_t>(static_cast<double>(events.size()) / std::numbers::phi);
  while (std::gcd(step, events.size()) > 1) ++step;
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = events[i * step % events.size()];
  return chosen;
}

int depth_of(const Quadrature& quadrature) {
  int depth = 0;
  for (const auto& inner : quadrature.inner) depth = std::max(depth, depth_of(*inner));
  return depth + 1;
}

// Along one axis, panels close in on such an edge. A rule for more axes would not show one.
bool shows_lost_edge(const Mesh& mesh) {
  const auto is_narrow = [](const Panel& panel) { return panel.end < 1.01 * panel.start; };
  return mesh.axes.size() > 1 || std::ranges::any_of(mesh.axes[0].panels, is_narrow);
}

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
    const double relative_length =
        cuts.empty() ? 1 / static_cast<double>(pieces.count)
                     : (cuts[piece + 1] - cuts[piece]) / (cuts.back() - cuts.front());
    const double points = relative_length * static_cast<double>(count);
    for (int i = 1; i < points; ++i) all.push_back({piece, (i - 0.5) / points});
  }
  std::ranges::sort(all);
  return all;
}

}  // namespace

Refinement::Refinement(const Quadrature& integral, Session& session, Mesh& its_mesh)
    : quadrature(integral),
      mesh(its_mesh),
      session_(session),
      is_deep_(depth_of(integral) + (integral.has_rows() ? 1 : 0) > 2),
      max_nodes_(integral.has_rows() && integral.options.rows == Rows::kEach ? kMaxNodesWithRows
                                                                             : kMaxNodes) {}

bool Refinement::run() {
  if (!mesh.error_of_terms) refine_rule();
  if (!quadrature.cancellation.empty()) {
    const double cancellation = evaluate({quadrature.cancellation})[0].item();
    mesh.has_lost_digits = !quadrature.has_rows() && cancellation > kMuchCancellation;
    // The rule's error in a term counts as many times as the term does, and so does rounding.
    const double error = std::max(mesh.error_of_terms.value_or(0), kRoundingOfTerms) * cancellation;
    if (mesh.error_of_terms && error > kGoodErrorOfTerms) {
      mesh.error_of_terms.reset();
      return run();
    }
    if (mesh.error_of_terms || quadrature.refine || error > mesh.accuracy.error) {
      mesh.accuracy = {std::isnan(error) ? 0 : error};
    }
  }
  if (!quadrature.has_lost_edge.empty() && mesh.has_lost_edge != shows_lost_edge(mesh)) {
    mesh.has_lost_edge = !mesh.has_lost_edge;
    session_.bind(quadrature.has_lost_edge, Array::scalar(mesh.has_lost_edge));
    has_changed_ = true;
  }
  return has_changed_;
}

void Refinement::refine_rule() {
  if (quadrature.refine) return quadrature.refine(*this);
  quadrature.axes.size() == 1 ? refine_line() : refine_cubature(*this);
}

// It starts from a rule that suits the whole integrand, and refining only adds nodes.
void Refinement::refine_for_terms() {
  if (!quadrature.terms || mesh.rule[0].size() > kMostNodesForTerms ||
      !(mesh.accuracy.error < kGoodErrorOfTerms)) {
    return;
  }
  const auto& [samples, scales, offsets, magnitudes] = *quadrature.terms;
  Quadrature by_terms = quadrature;
  by_terms.samples = samples;
  by_terms.scales = scales;
  by_terms.options.rows = Rows::kEach;
  Mesh finer = mesh;
  Refinement refinement(by_terms, session_, finer);
  refinement.feeds_ = {{offsets, session_.evaluate(magnitudes)}};
  refinement.max_nodes_ = kMaxSamplesOfTerms;
  refinement.refine_rule();
  if (finer.accuracy.error < kGoodErrorOfTerms) {
    mesh = std::move(finer);
    mesh.error_of_terms = mesh.accuracy.error;
  }
  quadrature.bind(session_, mesh);
}

void Refinement::refine_line() {
  Mesh::Axis& axis = mesh.axes[0];
  const Pieces& pieces = axis.cuts.pieces;
  const bool is_alone = !quadrature.has_rows() && quadrature.inner.empty();
  const Effort effort = is_alone ? kAlone : is_deep_ ? kDeep : kWithRows;
  // An edge that enters the range between two refinements would leave the loss rough.
  const std::size_t spare = effort.spare_cuts + (quadrature.axes[0].cuts.has_edges() ? 1 : 0);
  const bool has_new_pieces = update_cuts(0, spare);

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
  const SampleFunction sample_at = [&](const std::vector<Place>& places) {
    return sample(arrays_of({places}, {}));
  };
  // Many witnesses are for a last look, and cost too much in every round.
  if (quadrature.is_fully_cut || is_fresh) {
    mesh.accuracy = adapt(panels, pieces, sample_at, options);
  }
  if (!quadrature.is_fully_cut) {
    const std::size_t most = !quadrature.inner.empty() ? kOuterWitnesses
                             : is_fresh                ? kFirstWitnesses
                                                       : kLaterWitnesses;
    const std::size_t count =
        std::min(most, kWitnessesOfAllRows / std::max<std::size_t>(mesh.rows, 1));
    mesh.accuracy = adapt(panels, pieces, sample_at, options, witnesses(axis, count));
  }
  // An inner integral meets more rows as the outer one is refined, and must keep what each needs.
  if (is_fresh || quadrature.has_rows()) axis.fresh_count = panels.size();
  if (!has_new_pieces && panels == axis.panels) return;
  axis.panels = std::move(panels);
  set_rule(arrays_of(axis.panels));
}

std::vector<Array> Refinement::evaluate(const std::vector<Value>& nodes,
                                        const std::vector<Feed>& more) {
  std::vector<Feed> feeds = feeds_;
  std::ranges::copy(more, std::back_inserter(feeds));
  return session_.run(nodes, feeds);
}

void Refinement::refine_inner(const std::vector<Feed>& more) {
  std::vector<Feed> feeds = feeds_;
  std::ranges::copy(more, std::back_inserter(feeds));
  nodes_ = 0;
  for (std::size_t i = 0; i < mesh.inner.size(); ++i) {
    Refinement inner(*quadrature.inner[i], session_, mesh.inner[i]);
    inner.feeds_ = feeds;
    inner.max_nodes_ = max_nodes_;
    inner.is_deep_ = is_deep_;
    has_changed_ |= inner.run();
    nodes_ = std::max(nodes_, inner.nodes_);
  }
}

Samples Refinement::sample(const RuleArrays& rule) {
  std::vector<Feed> feeds;
  feeds.reserve(rule.size());
  for (std::size_t i = 0; i < rule.size(); ++i) feeds.emplace_back(quadrature.inputs[i], rule[i]);
  refine_inner(feeds);
  std::vector<Array> results = evaluate({quadrature.samples, quadrature.scales}, feeds);
  mesh.rows = results[1].size();
  nodes_ = std::max(nodes_, static_cast<double>(results[0].size()));
  return {std::move(results[0]), to_vector(results[1]), max_nodes_ / std::max(nodes_, 1.0)};
}

bool Refinement::update_cuts(std::size_t axis, std::size_t spare) {
  const auto& [cuts, events] = quadrature.axes[axis];
  Mesh::Axis& own = mesh.axes[axis];
  if (own.panels.empty() && !events.empty()) {
    own.events = some_of(session_.evaluate(events).values<double>());
  }
  const std::pair search(own.cuts.grid_cells, own.cuts.roots);
  const bool has_new_pieces = cuts.update(session_, feeds_, spare, own.cuts);
  has_changed_ |= has_new_pieces || search != std::pair(own.cuts.grid_cells, own.cuts.roots);
  return has_new_pieces || own.panels.empty();
}

void Refinement::set_rule(RuleArrays rule) {
  mesh.rule = std::move(rule);
  for (std::size_t i = 0; i < mesh.rule.size(); ++i) {
    session_.bind(quadrature.inputs[i], mesh.rule[i]);
  }
  has_changed_ = true;
}

}  // namespace stitch::fit
