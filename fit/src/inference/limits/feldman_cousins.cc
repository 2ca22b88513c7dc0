#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/feldman_cousins.h>

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

#include "fit/src/inference/limits/confidence_curve.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/lists.h"
#include "support/host/float_mode.h"

// The search walks outwards from each minimum of the profile until values are clearly rejected,
// then halves the steps in which the p-value crosses the level.

namespace stitch::fit {
namespace {

// In units of the reach, over which the statistic rises to its asymptotic level.
constexpr double kWalkingStep = 1.0 / 8;
constexpr double kIslandStep = 1.0 / 64;
constexpr double kFinestStep = 1.0 / 1024;
// A p-value can rise again until the data lie this many standard deviations beyond that level.
constexpr double kMarginSigmas = 1.5;

class IntervalSearch {
 public:
  using Test = limits::ConfidenceCurve::Test;

  IntervalSearch(const Loss& loss, const Parameter& parameter, const FeldmanCousinsOptions& options)
      : curve_(loss, parameter, options),
        level_(1 - options.confidence),
        sigmas_(std::numbers::sqrt2 * boost::math::erfc_inv(level_)),
        far_statistic_(std::pow(sigmas_ + kMarginSigmas, 2)),
        result_{.parameter = parameter.name(),
                .confidence = options.confidence,
                .lower = NAN,
                .upper = NAN,
                .lower_error = NAN,
                .upper_error = NAN} {}

  FeldmanCousinsInterval run(std::uint64_t most_toys) {
    if (curve_.observed().best().minimum.converged()) {
      for (const double centre : curve_.find_minima(survey_values(), far_statistic_)) {
        walk(centre, -1);
        walk(centre, 1);
      }
      for (;; curve_.allow_toys(4 * curve_.most_toys())) {
        while (refine()) continue;
        read_region();
        if (curve_.most_toys() >= most_toys || !has_vague_end()) break;
      }
    }
    result_.toys = curve_.most_toys();
    result_.best = curve_.observed().best_signal();
    report();
    return std::move(result_);
  }

 private:
  /// The error of a p-value at the level, from all toys.
  [[nodiscard]] double noise() const {
    return std::sqrt(level_ * (1 - level_) / static_cast<double>(curve_.most_toys()));
  }
  [[nodiscard]] bool has_ties() const {
    return std::ranges::any_of(curve_.tests(), [](const auto& one) { return one.second.has_ties; });
  }
  /// A straight line serves between p-values this close. Discrete data give the curve jumps.
  [[nodiscard]] double largest_smooth_step() const { return (has_ties() ? 2 : 6) * noise(); }
  // The p-value of discrete data may run almost along the level.
  [[nodiscard]] bool has_vague_end() const {
    constexpr double kLargestError = 0.03;  // In standard deviations.
    double reach = 0;
    for (const auto& [value, test] : curve_.tests()) reach = std::max(reach, test.reach);
    return has_ties() &&
           std::max(result_.lower_error, result_.upper_error) > kLargestError * reach / sigmas_;
  }

  [[nodiscard]] double limit_towards(double direction) const {
    return direction < 0 ? curve_.limits().lower : curve_.limits().upper;
  }
  [[nodiscard]] double within_limits(double value) const {
    return std::clamp(value, curve_.limits().lower, curve_.limits().upper);
  }
  [[nodiscard]] ModelError unbounded(double direction) const {
    return ModelError{
        fmt::format("feldman_cousins: the data do not bound '{}' from {}; give it a limit there",
                    result_.parameter, direction < 0 ? "below" : "above")};
  }

  /// To within a quarter, or the distance to the limit if that is less.
  double reach_of(double centre, double direction) {
    constexpr int kMostSteps = 50;
    constexpr double kLargestFactor = 4;
    const double room = std::abs(limit_towards(direction) - centre);
    const double floor = curve_.statistic(centre);
    double near = 0;
    double far = kInfinity;
    double distance = std::min(1e-4 * (centre == 0 ? 1 : std::abs(centre)), room);
    for (int step = 0; step < kMostSteps; ++step) {
      const double rise = curve_.statistic(within_limits(centre + direction * distance)) - floor;
      const double factor = sigmas_ / std::sqrt(std::max(rise, 0.0));
      if (factor > 0.8 && (factor < 1.25 || distance == room)) return distance;
      (factor > 1 ? near : far) = distance;
      // The loss has a jump there, or its domain ends.
      if (far < 1.25 * near) return near;
      distance =
          near > 0 && std::isfinite(far)
              ? std::sqrt(near * far)
              : std::min(distance * std::clamp(factor, 1 / kLargestFactor, kLargestFactor), room);
    }
    if (std::isinf(room) && std::isinf(far)) throw unbounded(direction);
    return std::isinf(far) ? room : far;
  }

  // Without limits, they also reach the mirror image of the best fit.
  std::vector<double> survey_values() {
    constexpr int kIntervals = 40;
    const double best = curve_.observed().best_signal();
    const auto end = [&](double direction) {
      if (std::isfinite(limit_towards(direction))) return limit_towards(direction);
      return best +
             direction * std::max(kIntervals * reach_of(best, direction) / 2, 3 * std::abs(best));
    };
    const Range all{end(-1), end(1)};
    std::vector<double> values;
    for (int i = 0; i <= kIntervals; ++i) {
      values.push_back(std::lerp(all.lower, all.upper, static_cast<double>(i) / kIntervals));
    }
    return values;
  }

  void walk(double centre, double direction) {
    constexpr int kEvenSteps = 12;
    constexpr int kMostSteps = 120;
    constexpr int kMostRejections = 10;
    constexpr double kGrowth = 1.3;
    const double limit = limit_towards(direction);
    if (centre == limit) return;
    const double reach = reach_of(centre, direction);
    curve_.test(centre, reach);
    double value = centre;
    double step = kWalkingStep * reach;
    for (int count = 1, rejections = 0; value != limit; ++count) {
      if (count > kMostSteps && std::isinf(limit)) throw unbounded(direction);
      if (count > kEvenSteps) step *= kGrowth;
      value = within_limits(value + direction * step);
      const Test& test = curve_.test(value, reach);
      // Failed toys must not keep it going.
      rejections = test.lowest_p_value() < level_ - noise() ? rejections + 1 : 0;
      if (rejections >= (test.statistic > far_statistic_ ? 1 : kMostRejections)) return;
    }
  }

  /// Tests more values, or gives some more toys. Returns false once there is no need to.
  bool refine() {
    const auto& tests = curve_.tests();
    const bool is_discrete = has_ties();
    const double largest_step = largest_smooth_step();
    bool has_changed = false;
    const auto values = transformed(tests, [](const auto& entry) { return entry.first; });
    for (std::size_t i = 1; i < values.size(); ++i) {
      const Test& left = tests.at(values[i - 1]);
      const Test& right = tests.at(values[i]);
      const double low = std::min(left.p_value(), right.p_value());
      const double high = std::max(left.p_value(), right.p_value());
      const double reach = std::min(left.reach, right.reach);
      const double width = (values[i] - values[i - 1]) / reach;
      const bool crosses = low <= level_ + noise() && high > level_ - noise();
      if (crosses && high - low <= largest_step) {
        has_changed |= curve_.complete(values[i - 1]);
        has_changed |= curve_.complete(values[i]);
      }
      // The p-value of discrete data is a sawtooth, whose teeth may cross the level.
      const bool may_hide_tooth = is_discrete && high > 0.6 * level_ && low < 1.4 * level_;
      const double middle = std::midpoint(values[i - 1], values[i]);
      const bool halves = (crosses && high - low > largest_step && width > 1.5 * kFinestStep) ||
                          (may_hide_tooth && width > 1.5 * kIslandStep);
      if (!halves || tests.contains(middle)) continue;
      curve_.test(middle, reach);
      has_changed = true;
    }
    return has_changed;
  }

  /// Where straight lines between the points lie above `level`.
  [[nodiscard]] std::vector<Range> region_above(double level) const {
    const std::vector<ConfidencePoint>& points = result_.curve;
    std::vector<Range> pieces;
    if (points[0].p_value > level) pieces.push_back({points[0].value, points[0].value});
    for (std::size_t i = 1; i < points.size(); ++i) {
      const ConfidencePoint& a = points[i - 1];
      const ConfidencePoint& b = points[i];
      if (a.p_value <= level && b.p_value <= level) continue;
      const auto crossing = [&] {
        return std::lerp(a.value, b.value, (level - a.p_value) / (b.p_value - a.p_value));
      };
      if (a.p_value <= level) pieces.push_back({crossing(), b.value});
      pieces.back().upper = b.p_value > level ? b.value : crossing();
    }
    return pieces;
  }

  // An end's error is half of how far it moves between levels one error of the p-value either way.
  void read_region() {
    result_.curve.clear();
    result_.pieces.clear();
    for (const auto& [value, test] : curve_.tests()) {
      const double p = test.p_value();
      const double error =
          test.toys == 0 ? 0 : std::sqrt(p * (1 - p) / static_cast<double>(test.toys));
      result_.curve.push_back({value, p, error, test.statistic, test.toys, test.failed});
    }
    const std::vector<Range> inner = region_above(level_ + noise());
    const std::vector<Range> outer = region_above(level_ - noise());
    if (inner.empty()) return;
    for (const Range& piece : region_above(level_)) {
      if (result_.pieces.empty() || is_gap({result_.pieces.back().upper, piece.lower})) {
        result_.pieces.push_back(piece);
      }
      result_.pieces.back().upper = piece.upper;
    }
    result_.lower = result_.pieces.front().lower;
    result_.upper = result_.pieces.back().upper;
    result_.lower_at_limit = result_.lower == curve_.limits().lower;
    result_.upper_at_limit = result_.upper == curve_.limits().upper;
    result_.lower_error = error_of(result_.lower, inner.front().lower - outer.front().lower);
    result_.upper_error = error_of(result_.upper, outer.back().upper - inner.back().upper);
    // Only failed toys can keep the outermost value in the region.
    if (!result_.lower_at_limit && result_.lower == result_.curve.front().value)
      result_.lower = NAN;
    if (!result_.upper_at_limit && result_.upper == result_.curve.back().value) result_.upper = NAN;
  }

  // At a jump, the end may lie anywhere between two tested values.
  [[nodiscard]] double error_of(double end, double spread) const {
    const auto above = std::ranges::upper_bound(result_.curve, end, {}, &ConfidencePoint::value);
    if (above == result_.curve.end() || end == curve_.limits().lower) return spread / 2;
    const ConfidencePoint& below = *std::prev(above);
    const bool is_jump = std::abs(above->p_value - below.p_value) > largest_smooth_step();
    return std::max(spread, is_jump ? above->value - below.value : 0) / 2;
  }

  /// Whether the p-value falls below the level there by more than chance would make it.
  [[nodiscard]] bool is_gap(Range between) const {
    return std::ranges::any_of(result_.curve, [&](const ConfidencePoint& point) {
      return between.lower <= point.value && point.value <= between.upper &&
             point.p_value < level_ - 3 * noise();
    });
  }

  void report() {
    std::vector<std::string>& warnings = result_.warnings;
    const limits::Ratios& observed = curve_.observed();
    constexpr std::size_t kMostFailuresShown = 3;
    for (const std::string& failure : observed.failures()) {
      if (warnings.size() == kMostFailuresShown) break;
      warnings.push_back(fmt::format("The fit to the data {}.", failure));
    }
    for (const auto& [kind, subject, text] : observed.best().warnings) {
      // That is what this interval is for, and it needs no errors.
      const bool is_at_limit = kind == Warning::kAtLowerLimit || kind == Warning::kAtUpperLimit;
      if ((is_at_limit && subject == result_.parameter) || kind == Warning::kOnBoundary) continue;
      warnings.push_back("In the fit to the data: " + text);
    }
    if (const std::optional<double> value = curve_.undefined_at()) {
      warnings.push_back(
          fmt::format("The model is undefined where '{}' is {:.4g}, so such values are left out.",
                      result_.parameter, *value));
    }
    const bool do_failures_matter = std::ranges::any_of(curve_.tests(), [&](const auto& entry) {
      const Test& test = entry.second;
      return test.lowest_p_value() < level_ - noise() && test.p_value() > level_ + noise();
    });
    if (const limits::ToyCount& toys = curve_.toy_count(); toys.failed > 0) {
      warnings.push_back(fmt::format(
          "A fit to {} of {} toys has failed. They count as extreme, which {}.", toys.failed,
          toys.done,
          do_failures_matter ? "makes the interval too wide" : "hardly moves the interval"));
    }
    if (result_.pieces.size() > 1) {
      const auto text = [](Range one) {
        return fmt::format("[{:.5g}, {:.5g}]", one.lower, one.upper);
      };
      warnings.push_back(
          fmt::format("The region is not one interval, but {}. The ends are those of the whole.",
                      fmt::join(transformed(result_.pieces, text), " and ")));
    }
    result_.converged = observed.failures().empty() && !do_failures_matter &&
                        !std::isnan(result_.lower) && !std::isnan(result_.upper);
  }

  limits::ConfidenceCurve curve_;
  double level_;   // 1 - confidence.
  double sigmas_;  // The half width of a Gaussian's interval.
  double far_statistic_;
  FeldmanCousinsInterval result_;
};

}  // namespace

FeldmanCousinsInterval feldman_cousins(const Loss& loss, const Parameter& parameter,
                                       const FeldmanCousinsOptions& options) {
  const support::StandardFloatMode float_mode;
  constexpr double kExtremeToys = 400;
  constexpr double kFewestExtremeToys = 10;
  constexpr std::uint64_t kMostGrowth = 16;
  require(options.confidence > 0.5 && options.confidence < 1,
          "the confidence level must lie between 0.5 and 1, but it is {}", options.confidence);
  const auto toys_for = [&](double extreme) {
    return static_cast<std::uint64_t>(std::round(extreme / (1 - options.confidence)));
  };
  FeldmanCousinsOptions settled = options;
  if (options.toys == 0) settled.toys = toys_for(kExtremeToys);
  settled.min_toys = std::max<std::uint64_t>(options.min_toys, 1);
  require(settled.toys >= toys_for(kFewestExtremeToys),
          "feldman_cousins: {} toys cannot resolve a confidence level of {}; take {} or more",
          options.toys, options.confidence, toys_for(kFewestExtremeToys));
  return IntervalSearch(loss, parameter, settled)
      .run(options.toys == 0 ? kMostGrowth * settled.toys : 0);
}

}  // namespace stitch::fit
