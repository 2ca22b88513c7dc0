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

}  // namespace

Refinement::Refinement(const Quadrature& integral, Session& session, Mesh& its_mesh)
    : quadrature(integral),
      mesh(its_mesh),
      is_deep(depth_of(integral) + (integral.has_rows() ? 1 : 0) > 2),
      session_(session),
      max_nodes_(integral.has_rows() && integral.options.rows == Rows::kEach ? kMaxNodesWithRows
                                                                             : kMaxNodes) {}

bool Refinement::run() {
  quadrature.axes.size() == 1 ? refine_line(*this) : refine_cubature(*this);
  if (!quadrature.has_lost_edge.empty() && mesh.has_lost_edge != shows_lost_edge(mesh)) {
    mesh.has_lost_edge = !mesh.has_lost_edge;
    session_.bind(quadrature.has_lost_edge, Array::scalar(mesh.has_lost_edge));
    has_changed_ = true;
  }
  return has_changed_;
}

Samples Refinement::sample(const RuleArrays& rule) {
  std::vector<Feed> feeds = feeds_;
  for (std::size_t i = 0; i < rule.size(); ++i) feeds.emplace_back(quadrature.inputs[i], rule[i]);
  nodes_ = 0;
  for (std::size_t i = 0; i < mesh.inner.size(); ++i) {
    Refinement inner(*quadrature.inner[i], session_, mesh.inner[i]);
    inner.feeds_ = feeds;
    inner.max_nodes_ = max_nodes_;
    inner.is_deep = is_deep;
    has_changed_ |= inner.run();
    nodes_ = std::max(nodes_, inner.nodes_);
  }
  std::vector<Array> results = session_.run({quadrature.samples, quadrature.scales}, feeds);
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
