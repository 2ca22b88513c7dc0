#include "fit/src/likelihood/sign_check.h"

#include <stitch/ops/reductions.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/integration/cuts/survey.h"
#include "fit/src/model/integration/quadrature.h"
#include "fit/src/model/lists.h"
#include "fit/src/model/sampling/sampler.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kMostRowsAlone = 2048;
constexpr std::size_t kMostRowsOnGrid = 64;

/// Up to `count` of them, evenly spaced.
WeightedEvents some_rows(const WeightedEvents& all, std::size_t count) {
  std::vector<std::size_t> rows(std::min(count, all.weights.size()));
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = i * all.weights.size() / rows.size();
  return {rows_of(all.columns, rows),
          transformed(rows, [&](std::size_t row) { return std::abs(all.weights[row]); })};
}

}  // namespace

SignCheck::SignCheck(Stitcher& stitcher, const Density& model, std::vector<Value> columns,
                     Value heights)
    : model_(model), columns_(std::move(columns)), heights_(std::move(heights)) {
  const detail::DensityNode& root = node_of(model);
  const std::vector<Observable> observables = model.observables();
  const auto is_discrete = [&](const Observable& x) { return root.is_discrete(x.name()); };
  if (std::ranges::any_of(observables, is_discrete)) return;
  for (const Observable& x : continuous_observables(root)) axes_.push_back(root.grid(stitcher, x));
  rows_.weights = {1};
  for (const DiscreteSet& set : discrete_sets(root, true)) {
    rows_ = some_rows(crossed(rows_, some_rows(set.rows, kMostRowsAlone)),
                      axes_.empty() ? kMostRowsAlone : kMostRowsOnGrid);
  }
  for (const detail::DensityNode* node : root.tree()) {
    has_positive_shapes_ = has_positive_shapes_ && !node->has_signed_shape();
    for (const Quantity& coefficient : node->coefficients()) {
      has_positive_shapes_ = has_positive_shapes_ && coefficient.observables().empty();
      if (has_positive_shapes_) coefficients_.push_back(min(stitcher(coefficient)));
    }
  }
  if (columns_.size() > 1 || axes_.empty() ||
      std::ranges::none_of(root.tree(), &detail::DensityNode::is_custom))
    return;
  // A narrow dip of a custom shape has no hint.
  const Survey survey(stitcher,
                      {.spans = {root.span(stitcher, observables[0])},
                       .integrand = [&](const Point& at) { return root.shape(stitcher, at); }});
  for (const stitch::detail::Breakpoint& point : survey.along(0).solved) {
    if (point.feature == stitch::detail::Feature::kPeak) axes_[0].add_peaks(point.place);
  }
}

Rule SignCheck::rule_on(const std::vector<Ranges>& axes) const {
  Rule rule = axes.empty() ? Rule{{}, {1.0}} : rule_at_level(axes, 0, 0).value();
  const std::vector<Observable> continuous = continuous_observables(node_of(model_));
  WeightedEvents points{.weights = std::move(rule.weights)};
  // A density is most often lowest on an end of its range, where no rule has a node.
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    std::vector<double>& nodes = points.columns[continuous[a].name()] = std::move(rule.nodes[a]);
    const auto [first, last] = std::ranges::minmax(nodes);
    const Range span = axes_[a].span();
    if (std::isfinite(span.lower)) std::ranges::replace(nodes, first, span.lower);
    if (std::isfinite(span.upper)) std::ranges::replace(nodes, last, span.upper);
  }
  if (!rows_.columns.empty()) points = crossed(rows_, points);
  Rule all{.weights = std::move(points.weights)};
  for (const Observable& x : model_.observables())
    all.nodes.push_back(std::move(points.columns[x.name()]));
  return all;
}

SignCheck::Grid SignCheck::grid(Session& session, const Events& events) const {
  const std::vector<Observable> observables = model_.observables();
  const bool lacks_conditions = columns_.size() > observables.size() && events[0].empty();
  if (rows_.weights.empty() || lacks_conditions) return {};
  const std::vector<Ranges> axes = transformed(axes_, [&](const HintGrid& axis) {
    return axes_.size() == 1 ? axis.fine_panels(session) : axis.coarse_panels(session);
  });
  Grid grid;
  {
    const std::scoped_lock lock(last_->mutex);
    if (!last_->rule || last_->axes != axes) {
      last_->rule = rule_on(axes);
      last_->axes = axes;
    }
    grid = {*last_->rule, {}};
  }
  // Each node takes the conditions of one event, and those at the ends take the extreme ones.
  const std::size_t size = grid.weights.size();
  for (std::size_t a = observables.size(); a < columns_.size(); ++a) {
    std::vector<double>& column = grid.nodes.emplace_back(size);
    for (std::size_t n = 0; n < size; ++n) column[n] = events[a][n % events[a].size()];
    const auto [lowest, highest] = std::ranges::minmax(events[a]);
    column[0] = column[size - 1] = highest;
    if (size > 1) column[1] = column[size - 2] = lowest;
  }
  std::vector<Feed> feeds;
  feeds.reserve(columns_.size());
  for (std::size_t a = 0; a < columns_.size(); ++a) {
    feeds.emplace_back(columns_[a], Array::view(grid.nodes[a]));
  }
  grid.heights = to_vector(session.evaluate(heights_, feeds));
  return grid;
}

std::optional<NegativePart> SignCheck::negative_part(Session& session, const Events& events) const {
  const auto is_positive = [](const Array& coefficient) { return coefficient.item() >= 0; };
  const bool has_positive_form =
      has_positive_shapes_ &&
      (coefficients_.empty() || std::ranges::all_of(session.run(coefficients_), is_positive));
  if (has_positive_form) return std::nullopt;
  const Grid points = grid(session, events);
  double positive = 0;
  double negative = 0;
  std::size_t lowest = 0;
  for (std::size_t n = 0; n < points.heights.size(); ++n) {
    const double height = points.heights[n];
    if (!std::isfinite(height)) continue;
    (height < 0 ? negative : positive) += std::abs(height) * points.weights[n];
    if (!(height >= points.heights[lowest])) lowest = n;
  }
  if (negative == 0) return std::nullopt;
  return NegativePart{.density = model_.name(),
                      .place = describe_row(node_of(model_).coordinates(),
                                            {points.nodes.begin(), points.nodes.end()}, lowest),
                      .fraction = negative / (positive + negative)};
}

std::vector<std::vector<double>> SignCheck::positive_points(Session& session,
                                                            const Events& events) const {
  std::vector<std::vector<double>> columns(columns_.size());
  if (has_positive_shapes_ && coefficients_.empty()) return columns;
  const Grid points = grid(session, events);
  for (std::size_t n = 0; n < points.heights.size(); ++n) {
    if (!std::isnormal(points.heights[n]) || points.heights[n] < 0) continue;
    for (std::size_t a = 0; a < columns.size(); ++a) columns[a].push_back(points.nodes[a][n]);
  }
  return columns;
}

}  // namespace stitch::fit
