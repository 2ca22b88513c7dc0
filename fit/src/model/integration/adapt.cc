#include "fit/src/model/integration/adapt.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace stitch::fit {
namespace {

constexpr int kMaxRounds = 200;
// A panel of a tail is dropped below the first share, and comes back above the second.
constexpr double kNegligible = 1e-30;
constexpr double kNoticeable = 1e-15;

/// The error above which panels are split: the tolerance, unless too many exceed it.
double threshold(std::vector<double> errors, double tolerance, std::size_t most_splits) {
  if (most_splits >= errors.size()) return tolerance;
  const auto first_left = errors.begin() + static_cast<std::ptrdiff_t>(most_splits);
  std::ranges::nth_element(errors, first_left, std::greater<>());
  return std::max(tolerance, *first_left);
}

/// Returns the error that the order adds.
double choose_order(Panel& panel, const PanelError& estimate, double tolerance) {
  for (std::size_t i = 0; i < kLowerOrders.size(); ++i) {
    // An order is kept for longer than it would be chosen, so that rules do not keep changing.
    const double allowed = (kLowerOrders[i] == panel.order ? 10 : 1) * tolerance;
    if (kLowerOrders[i] < panel.order || estimate.at_lower_orders[i] > allowed) continue;
    panel.order = kLowerOrders[i];
    return estimate.at_lower_orders[i];
  }
  panel.order = Panel::kKronrod;
  return 0;
}

/// Takes the indices of the panels from the far end of a tail on. Returns the share of the last.
template <class Indices>
double drop_tail(std::vector<Panel>& panels, const PanelErrors& errors, Indices indices) {
  bool is_end = true;
  for (const std::size_t p : indices) {
    const double share = errors.panels[p].magnitude + errors.panels[p].error;
    Panel& panel = panels[p];
    is_end = is_end && panel.start > 0 && share < (panel.is_dropped ? kNoticeable : kNegligible);
    panel.is_dropped = is_end;
    if (panel.start == 0) break;
  }
  return errors.panels[indices.front()].magnitude;
}

}  // namespace

Accuracy adapt(std::vector<Panel>& panels, const Pieces& pieces, const SampleFunction& sample,
               const AdaptOptions& options, std::span<const Witness> witnesses) {
  PanelErrors errors;
  std::size_t row_count = 0;
  for (int round = 0;; ++round) {
    const PanelCheck check(panels, pieces, witnesses);
    const Samples samples = sample(check.places());
    row_count = samples.row_count();
    errors = options.is_table ? check.of_table(samples) : check.of_integral(samples, options.rows);

    std::vector<double> curable(panels.size());
    for (std::size_t p = 0; p < panels.size(); ++p) {
      if (Tiling::can_split(panels[p], pieces)) curable[p] = errors.panels[p].error;
    }
    const auto size = static_cast<double>(panels.size());
    const double most = std::min(static_cast<double>(options.max_panels), samples.room * size);
    const double limit =
        threshold(curable, options.tolerance, static_cast<std::size_t>(std::max(most - size, 0.0)));
    if (round == kMaxRounds || std::ranges::max(curable) <= limit) break;
    std::vector<Panel> finer;
    for (std::size_t p = 0; p < panels.size(); ++p) {
      curable[p] > limit ? options.tiling.split(panels[p], pieces, finer)
                         : finer.push_back(panels[p]);
    }
    panels = std::move(finer);
  }

  const bool is_large =
      !options.tiling.is_even && row_count * panels.size() >= options.lower_orders_from;
  for (std::size_t p = 0; p < panels.size(); ++p) {
    if (panels[p].order == 0 && !is_large) panels[p].order = Panel::kKronrod;
    errors.total += choose_order(panels[p], errors.panels[p], options.order_tolerance);
  }
  const auto indices = std::views::iota(std::size_t{0}, panels.size());
  double beyond = pieces.has_lower_tail ? drop_tail(panels, errors, indices) : 0;
  if (pieces.has_upper_tail) beyond += drop_tail(panels, errors, std::views::reverse(indices));
  return {errors.total + beyond, beyond > errors.total};
}

}  // namespace stitch::fit
