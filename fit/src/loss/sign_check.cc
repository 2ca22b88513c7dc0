#include "fit/src/loss/sign_check.h"

#include <algorithm>
#include <cmath>

#include "fit/src/model/probe.h"

namespace stitch::fit {

SignCheck::SignCheck(Stitcher& stitcher, const Density& model, std::vector<Value> columns,
                     Value heights)
    : model_(model), columns_(std::move(columns)), heights_(std::move(heights)) {
  const detail::DensityNode& root = node_of(model);
  const std::vector<Observable> observables = model.observables();
  const auto is_discrete = [&](const Observable& x) { return root.is_discrete(x.name()); };
  if (std::ranges::any_of(observables, is_discrete)) return;
  for (const Observable& x : observables) domains_.push_back(root.domain(stitcher, x));
  for (const detail::DensityNode* node : root.tree()) {
    has_positive_shapes_ = has_positive_shapes_ && !node->has_signed_shape();
    for (const Quantity& coefficient : node->coefficients()) {
      has_positive_shapes_ = has_positive_shapes_ && coefficient.observables().empty();
      if (has_positive_shapes_) coefficients_.push_back(stitcher(coefficient));
    }
  }
}

bool SignCheck::has_positive_form(Session& session) const {
  if (!has_positive_shapes_) return false;
  return coefficients_.empty() || std::ranges::all_of(session.run(coefficients_), [](const Array& c) {
           return c.item() >= 0;
         });
}

std::optional<NegativePart> SignCheck::operator()(
    Session& session, const std::vector<std::span<const double>>& events) const {
  const bool lacks_conditions = columns_.size() > domains_.size() && events[0].empty();
  if (domains_.empty() || lacks_conditions || has_positive_form(session)) return std::nullopt;

  std::vector<Panels> axes;
  axes.reserve(domains_.size());
  for (const Domain& domain : domains_) {
    axes.push_back(domains_.size() == 1 ? domain.fine_panels(session)
                                        : domain.coarse_panels(session));
  }
  Rule rule = rule_at_level(axes, 0, 0).value();
  const std::size_t size = rule.weights.size();
  for (std::size_t a = domains_.size(); a < columns_.size(); ++a) {
    std::vector<double>& column = rule.nodes.emplace_back(size);
    for (std::size_t n = 0; n < size; ++n) column[n] = events[a][n % events[a].size()];
  }
  const std::vector<std::span<const double>> nodes(rule.nodes.begin(), rule.nodes.end());
  std::vector<Feed> feeds;
  feeds.reserve(nodes.size());
  for (std::size_t a = 0; a < nodes.size(); ++a) feeds.emplace_back(columns_[a], Array::view(nodes[a]));
  const Array result = session.evaluate(heights_, feeds);
  const std::span<const double> heights = result.values<double>();

  double positive = 0;
  double negative = 0;
  std::size_t lowest = 0;
  for (std::size_t n = 0; n < size; ++n) {
    if (!std::isfinite(heights[n])) continue;
    (heights[n] < 0 ? negative : positive) += std::abs(heights[n]) * rule.weights[n];
    if (!(heights[n] >= heights[lowest])) lowest = n;
  }
  if (negative == 0) return std::nullopt;
  return NegativePart{.density = model_.name(),
                      .place = describe_row(node_of(model_).coordinates(), nodes, lowest),
                      .share = negative / (positive + negative)};
}

}  // namespace stitch::fit
