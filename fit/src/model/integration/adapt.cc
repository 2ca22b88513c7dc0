#include "fit/src/model/integration/adapt.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>

#include "fit/src/model/integration/rules.h"

// Estimates the error of each panel from its 15 Kronrod nodes. The embedded Gauss rule shows what
// those nodes see. What they step over shows at further points, where the integrand is compared
// with the polynomial through them: at both ends of the panel, which is where a cut puts a peak,
// and at any witnesses.

namespace stitch::fit {
namespace {

constexpr std::size_t kNodes = Panel::kKronrod;
using Weights = std::array<double, kNodes>;

// How close to a cut the integrand is checked, as a fraction of the piece. Any closer, and the
// rounding of the cut might put the point on its other side. A tail has no length of its own.
constexpr double kNearCut = 0x1p-40;
constexpr double kNearCutInTail = 0x1p-80;
// Where a table ends at a zero, its logarithm has no polynomial, and only its area matters.
constexpr double kEndOfTableWeight = 1e3;

/// The fraction at which to check next to one end of a piece. A piece may be vastly longer than
/// that end is large, if another cut is far away. A peak of an ordinary width must still show.
double near_cut_of(const Pieces& pieces, std::int64_t piece, bool is_upper) {
  constexpr double kResolutionAtZero = 1e-100;
  if (pieces.is_tail(piece)) return kNearCutInTail;
  const double resolution = pieces.resolutions[piece][is_upper ? 1 : 0];
  return resolution < kResolutionAtZero ? kNearCut
                                        : std::clamp(0x1p10 * resolution, kNearCutInTail, kNearCut);
}

// Four sums, which the compiler can keep in one vector.
double dot(const Weights& a, const Weights& b) {
  std::array<double, 4> sums = {a[12] * b[12], a[13] * b[13], a[14] * b[14], 0};
  for (std::size_t k = 0; k < 12; k += 4) {
    for (std::size_t i = 0; i < 4; ++i) sums[i] += a[k + i] * b[k + i];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

Weights magnitudes_of(Weights values) {
  for (double& value : values) value = std::abs(value);
  return values;
}

/// The Gauss rule of that order on the polynomial through the nodes, less the Kronrod rule.
Weights excess_of_gauss(int order) {
  const Rule rule = gauss_rule({{0, 1}}, order);
  Weights weights{};
  for (std::size_t j = 0; j < rule.weights.size(); ++j) {
    const Weights at_node = kronrod_interpolation(rule.nodes[0][j]);
    for (std::size_t k = 0; k < kNodes; ++k) weights[k] += rule.weights[j] * at_node[k];
  }
  for (std::size_t k = 0; k < kNodes; ++k) weights[k] -= unit_rule(kNodes).weights[k];
  return weights;
}

/// The weights of the Kronrod nodes in each rule that an estimate compares.
struct ErrorRules {
  ErrorRules() {
    std::ranges::copy(unit_rule(kNodes).weights, kronrod.begin());
    std::ranges::transform(kLowerOrders, lower.begin(), excess_of_gauss);
  }

  Weights kronrod{};
  Weights embedded = excess_of_gauss(kNodes / 2);
  std::array<Weights, kLowerOrders.size()> lower{};
};

const ErrorRules& error_rules() {
  static const ErrorRules kRules;
  return kRules;
}

/// All are relative, and the largest over the rows.
struct PanelError {
  double error = 0;
  double magnitude = 0;
  std::array<double, kLowerOrders.size()> at_lower_orders{};
};

struct PanelErrors {
  std::vector<PanelError> panels;
  double total = 0;
};

/// The points at which to sample some panels, and the estimates from those samples.
class PanelCheck {
 public:
  /// `witnesses` are sorted.
  PanelCheck(const std::vector<Panel>& panels, const Pieces& pieces,
             std::span<const Witness> witnesses) {
    for (const Panel& panel : panels) {
      const bool is_tail = pieces.is_tail(panel.piece);
      const bool is_whole = !is_tail && panel.end == 1;
      Part part{places_.size(), extras_.size(), 0, is_tail, panel.start == 0};
      for (const double t : unit_rule(kNodes).nodes[0]) {
        places_.push_back(panel.at(t));
        jacobians_.push_back(panel.jacobian(t));
      }
      const double near_cut =
          std::min(near_cut_of(pieces, panel.piece, panel.is_from_upper), 0x1p-24 * panel.end);
      add_extra(panel, panel.start == 0 ? panel.coordinate_of(near_cut) : 0);
      const double near_end = is_whole ? near_cut_of(pieces, panel.piece, true) : 0;
      add_extra(panel, 1 - near_end);
      if (is_whole) places_.back() = {panel.piece, true, near_end};

      const bool is_mirrored = panel.is_from_upper && !is_tail;
      const Witness first{panel.piece, is_mirrored ? 1 - panel.end : panel.start};
      const Witness last{panel.piece, is_mirrored ? 1 - panel.start : panel.end};
      for (auto w = std::ranges::upper_bound(witnesses, first); w != witnesses.end() && *w < last;
           ++w) {
        add_extra(panel, panel.coordinate_of(is_mirrored ? 1 - w->fraction : w->fraction));
      }
      part.extra_count = extras_.size() - part.first_extra;
      parts_.push_back(part);
    }
  }

  [[nodiscard]] const std::vector<Place>& places() const { return places_; }

  [[nodiscard]] PanelErrors of_integral(const Samples& samples, Rows rows) const {
    std::vector<double> magnitudes(samples.row_count());
    for (std::size_t r = 0; r < magnitudes.size(); ++r) {
      const std::span<const double> row = samples.row(r);
      double unseen = 0;
      for (const Part& part : parts_) {
        magnitudes[r] += magnitude(at_nodes(part, row)).sum;
        const std::size_t first = part.first_place + kNodes;
        for (std::size_t at = first; at < first + part.extra_count; ++at) {
          const double size = std::abs(row[at]) * jacobians_[at];
          if (size > unseen && std::isfinite(size)) unseen = size;
        }
      }
      magnitudes[r] = std::min(magnitudes[r], std::numeric_limits<double>::max());
      // The nodes may have missed all of it.
      if (magnitudes[r] < 1e-100 * unseen) magnitudes[r] = unseen;
    }
    const ErrorScale scale(std::move(magnitudes), samples.scales, rows);

    PanelErrors result{std::vector<PanelError>(parts_.size())};
    std::vector<double> errors(samples.row_count());
    for (std::size_t r = 0; r < errors.size(); ++r) {
      const double weight = scale.weight(r);
      const std::span<const double> row = samples.row(r);
      for (std::size_t p = 0; p < parts_.size() && weight > 0; ++p) {
        const PanelError own = estimate(parts_[p], row);
        PanelError& worst = result.panels[p];
        errors[r] += own.error;
        worst.error = std::max(worst.error, weight * own.error);
        worst.magnitude = std::max(worst.magnitude, weight * own.magnitude);
        for (std::size_t i = 0; i < kLowerOrders.size(); ++i) {
          worst.at_lower_orders[i] =
              std::max(worst.at_lower_orders[i], weight * own.at_lower_orders[i]);
        }
      }
    }
    result.total = scale.total(errors);
    return result;
  }

  /// For one row of logarithms, which are to be both interpolated and integrated.
  [[nodiscard]] PanelErrors of_table(const Samples& logs) const {
    const std::span<const double> row = logs.row(0);
    const double top = std::accumulate(row.begin(), row.end(), -HUGE_VAL,
                                       [](double a, double b) { return std::fmax(a, b); });
    std::vector<double> values(row.size());
    std::ranges::transform(row, values.begin(), [&](double log) { return std::exp(log - top); });
    PanelErrors result = of_integral({Array::view(values), {top}}, Rows::kEach);

    double whole = 0;
    for (const Part& part : parts_) whole += estimate(part, values).magnitude;
    for (std::size_t p = 0; p < parts_.size() && whole > 0; ++p) {
      const Part& part = parts_[p];
      const std::span<const double> own = row.subspan(part.first_place, kNodes + part.extra_count);
      Weights nodes{};
      std::ranges::copy(own.first(kNodes), nodes.begin());
      const double inner_miss = std::abs(dot(rules_.embedded, nodes));
      double miss = inner_miss;
      for (std::size_t e = 0; e < part.extra_count; ++e) {
        miss = std::max(
            miss, std::abs(own[kNodes + e] - dot(extras_[part.first_extra + e].weights, nodes)));
      }
      if (!std::isfinite(miss)) continue;
      // The polynomial may overshoot by several times what it misses at these points.
      const double overshoot = part.is_at_cut ? 4 * inner_miss : 4 * miss;
      const double highest = std::exp(std::min(std::ranges::max(own) - top + overshoot, 0.0));
      const double contribution = std::min(1.0, highest * jacobians_[part.first_place] / whole);
      double error = std::min(miss, 1.0) * std::sqrt(std::sqrt(contribution));
      if (part.is_at_cut)
        error = std::min(error, kEndOfTableWeight * std::min(miss, 1.0) * contribution);
      result.panels[p].error = std::max(result.panels[p].error, error);
      result.total += std::min(miss, 1.0) * contribution;
    }
    return result;
  }

 private:
  struct Extra {
    Weights weights;  // Of the polynomial there.
    double gap;       // Between the nodes around it.
  };
  struct Part {
    std::size_t first_place;
    std::size_t first_extra;
    std::size_t extra_count;
    bool is_tail;
    bool is_at_cut;
  };
  struct Magnitude {
    double sum;  // Over the finite values.
    std::ptrdiff_t undefined;
  };

  void add_extra(const Panel& panel, double t) {
    places_.push_back(panel.at(t));
    jacobians_.push_back(panel.jacobian(t));
    const double first_node = unit_rule(kNodes).nodes[0][0];
    const double gap = 0.2 * std::sqrt(std::max(t * (1 - t), 0.0));
    extras_.push_back({kronrod_interpolation(t), std::max(gap, first_node)});
  }

  [[nodiscard]] Weights at_nodes(const Part& part, std::span<const double> row) const {
    Weights values;
    for (std::size_t k = 0; k < kNodes; ++k) {
      values[k] = row[part.first_place + k] * jacobians_[part.first_place + k];
    }
    return values;
  }

  [[nodiscard]] Magnitude magnitude(Weights values) const {
    const double whole = dot(rules_.kronrod, magnitudes_of(values));
    if (std::isfinite(whole)) return {whole, 0};
    const auto is_undefined = [](double value) { return !std::isfinite(value); };
    const std::ptrdiff_t undefined = std::ranges::count_if(values, is_undefined);
    std::ranges::replace_if(values, is_undefined, 0.0);
    return {dot(rules_.kronrod, magnitudes_of(values)), undefined};
  }

  [[nodiscard]] PanelError estimate(const Part& part, std::span<const double> row) const {
    const auto value_at = [&](std::size_t k) {
      return row[part.first_place + k] * jacobians_[part.first_place + k];
    };
    const Weights values = at_nodes(part, row);
    const auto [size, undefined] = magnitude(values);
    PanelError result{.magnitude = size};
    if (part.is_tail && (undefined > 0 || !std::isfinite(value_at(kNodes + 1)))) {
      // It overflows, and must have died away before that.
      for (std::size_t at = part.first_place; at <= part.first_place + kNodes; ++at) {
        const double rest = std::abs(row[at]) * places_[at].fraction;
        if (std::isfinite(row[at])) result.error = std::max(result.error, rest);
      }
    }
    if (undefined > 0) {
      // Splitting leaves one point such as 0 / 0 behind. More are the model's fault.
      if (undefined == 1) result.error += result.magnitude;
      result.at_lower_orders.fill(result.magnitude);
      return result;
    }
    double unseen = 0;
    for (std::size_t e = 0; e < part.extra_count; ++e) {
      const Extra& extra = extras_[part.first_extra + e];
      const double miss = std::abs(value_at(kNodes + e) - dot(extra.weights, values)) * extra.gap;
      if (std::isfinite(miss)) unseen = std::max(unseen, miss);
    }
    result.error += std::abs(dot(rules_.embedded, values)) + unseen;
    for (std::size_t i = 0; i < kLowerOrders.size(); ++i) {
      result.at_lower_orders[i] = std::abs(dot(rules_.lower[i], values));
    }
    return result;
  }

  const ErrorRules& rules_ = error_rules();
  std::vector<Place> places_;
  std::vector<double> jacobians_;
  std::vector<Extra> extras_;
  std::vector<Part> parts_;
};

constexpr int kMaxRounds = 200;
// A panel of a tail is dropped below the first fraction of the integral, and comes back above the
// second.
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

/// Takes the indices of the panels from the far end of a tail on. Returns the fraction of the
/// integral that the farthest holds.
template <class Indices>
double drop_tail(std::vector<Panel>& panels, const PanelErrors& errors, Indices indices) {
  bool is_end = true;
  for (const std::size_t p : indices) {
    const double contribution = errors.panels[p].magnitude + errors.panels[p].error;
    Panel& panel = panels[p];
    is_end =
        is_end && panel.start > 0 && contribution < (panel.is_dropped ? kNoticeable : kNegligible);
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
