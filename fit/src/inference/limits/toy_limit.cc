#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>

#include "fit/src/inference/limits/calculators.h"
#include "fit/src/model/lists.h"

namespace stitch::fit::limits {
namespace {

// Between values this far apart, interpolating log CLs misses a limit by under 1 %.
constexpr double kGrowth = 1.2;
constexpr int kMostExtensions = 30;

// CLs falls about exponentially between two values of the signal.
double between(double from, double to, double fraction) {
  return from > 0 && to > 0 ? from * std::pow(to / from, fraction) : std::lerp(from, to, fraction);
}

// The model may be undefined beyond the signal's upper limit, so that limit itself is tried before
// any value past it.
double value_after(double value, const TestFits& fits) {
  const double upper = fits.settings().upper;
  return value < upper ? std::min(kGrowth * value, upper) : kGrowth * value;
}

// CLs from toys at some values of the signal. All take the same random numbers, so that the curves
// are smooth.
class Curves {
 public:
  Curves(TestFits& fits, const HypothesisOptions& options) : fits_(fits), options_(options) {}

  [[nodiscard]] const std::vector<ToyCls>& points() const { return points_; }
  [[nodiscard]] double highest() const { return points_.back().result.value; }

  /// Returns false if the model ends below `value`, as a fraction does at 1.
  bool add(double value) {
    try {
      ToyCls point = toy_cls(fits_, value, options_);
      points_.insert(first_from(value), std::move(point));
      return true;
    } catch (const ModelError&) {
      if (value <= fits_.settings().upper || points_.empty()) throw;
      return false;
    }
  }

  /// Where curve `i` of `numbers_of` first falls to `level`, in the result or in one replica.
  [[nodiscard]] double crossing(std::size_t i, double level,
                                std::optional<std::size_t> replica = std::nullopt) const {
    double last_value = 0;
    double last_cls = 1;
    for (const ToyCls& point : points_) {
      const double cls = numbers_of(replica ? point.replicas[*replica] : point.result)[i];
      if (std::isnan(cls)) continue;
      if (cls <= level) {
        const double fraction = cls > 0 ? std::log(last_cls / level) / std::log(last_cls / cls)
                                        : 1 - (level / last_cls);
        return std::lerp(last_value, point.result.value, fraction);
      }
      last_value = point.result.value;
      last_cls = cls;
    }
    return NAN;
  }

  [[nodiscard]] double crossing_error(std::size_t i, double level) const {
    std::vector<double> crossings(points_.front().replicas.size());
    for (std::size_t replica = 0; replica < crossings.size(); ++replica) {
      crossings[replica] = crossing(i, level, replica);
    }
    return jackknife_error(std::move(crossings));
  }

  /// Whether every curve has fallen to `level`, in the replicas too.
  [[nodiscard]] bool has_fallen_to(double level) const {
    const auto is_above = [level](const ClsResult& test) {
      return std::ranges::any_of(numbers_of(test), [level](double cls) { return cls > level; });
    };
    return !is_above(points_.back().result) &&
           std::ranges::none_of(points_.back().replicas, is_above);
  }

  /// `value` is at most `highest`.
  [[nodiscard]] ClsResult interpolated(double value) const {
    const ClsResult origin{.observed = 1, .expected = {1, 1, 1, 1, 1}, .cl_sb = 1, .cl_b = 1};
    const auto next = first_from(value);
    const ClsResult& from = next == points_.begin() ? origin : std::prev(next)->result;
    const ClsResult& to = next->result;
    const double fraction = (value - from.value) / (to.value - from.value);
    ClsResult result{.value = value,
                     .observed = between(from.observed, to.observed, fraction),
                     .cl_b = between(from.cl_b, to.cl_b, fraction),
                     .test_statistic = fits_.observed().exclusion(value),
                     .toys = to.toys,
                     .observed_error = std::lerp(from.observed_error, to.observed_error, fraction),
                     .cl_sb_error = std::lerp(from.cl_sb_error, to.cl_sb_error, fraction),
                     .cl_b_error = std::lerp(from.cl_b_error, to.cl_b_error, fraction)};
    result.cl_sb = result.observed * result.cl_b;
    for (std::size_t i = 0; i < result.expected.size(); ++i) {
      result.expected[i] = between(from.expected[i], to.expected[i], fraction);
      result.expected_errors[i] =
          std::lerp(from.expected_errors[i], to.expected_errors[i], fraction);
    }
    return result;
  }

  [[nodiscard]] std::vector<ToyCls>::const_iterator first_from(double value) const {
    return std::ranges::lower_bound(points_, value, {},
                                    [](const ToyCls& point) { return point.result.value; });
  }

 private:
  TestFits& fits_;
  const HypothesisOptions& options_;
  std::vector<ToyCls> points_;
};

// From the last value that the counting bound keeps from being excluded, to the highest asymptotic
// limit.
std::vector<double> values_past_bound(TestFits& fits, const UpperLimit& limit) {
  double value = std::fmin(limit.observed, limit.expected.front());
  const double level = 1 - limit.confidence;
  for (int i = 0; i < kMostExtensions && bound_above(fits, kGrowth * value, level); ++i) {
    value *= kGrowth;
  }
  std::vector<double> values{value};
  while (values.back() < std::fmax(limit.observed, limit.expected.back())) {
    values.push_back(value_after(values.back(), fits));
  }
  return values;
}

void read_limits(const Curves& curves, UpperLimit& limit) {
  const double level = 1 - limit.confidence;
  for (std::size_t i = 0; i < limit.expected.size(); ++i) {
    limit.expected[i] = curves.crossing(i, level);
    limit.expected_errors[i] = curves.crossing_error(i, level);
  }
  limit.observed = curves.crossing(limit.expected.size(), level);
  limit.observed_error = curves.crossing_error(limit.expected.size(), level);
  // Only the first point past the observed limit can have a warning that bears on it.
  const auto past = curves.first_from(limit.observed);
  if (std::isnan(limit.observed) || past == curves.points().end()) return;
  std::ranges::copy(past->result.warnings, std::back_inserter(limit.warnings));
}

// Toys at each point of a fine scan would take many times as long as the limits did.
void interpolate_scan(Curves& curves, std::size_t count, UpperLimit& limit) {
  const std::vector<double> values = scan_values(limit, count);
  if (values.empty()) return;
  const double lowest = curves.points().front().result.value;
  for (const double fraction : {0.25, 0.5, 0.75}) curves.add(fraction * lowest);
  if (values.back() > curves.highest()) curves.add(values.back());
  for (const double value : values) {
    if (value <= curves.highest()) limit.scan.push_back(curves.interpolated(value));
  }
}

}  // namespace

void find_toy_limits(TestFits& fits, const LimitOptions& options, const HypothesisOptions& test,
                     UpperLimit& limit) {
  constexpr std::size_t kDefaultPoints = 12;
  const bool is_asked_for = options.test.toys > 0;
  const std::vector<double> values =
      is_asked_for
          ? scan_values(limit, options.scan_points == 0 ? kDefaultPoints : options.scan_points)
          : values_past_bound(fits, limit);
  if (values.empty()) return;
  limit.toys = test.toys;
  fits.toys.total = 2 * test.toys * values.size();

  Curves curves(fits, test);
  bool can_go_on = true;
  for (const double value : values) can_go_on = can_go_on && curves.add(value);
  for (int i = 0; can_go_on && i < kMostExtensions; ++i) {
    can_go_on = !curves.has_fallen_to(1 - limit.confidence) &&
                curves.add(value_after(curves.highest(), fits));
  }
  read_limits(curves, limit);
  if (is_asked_for) {
    limit.scan = transformed(curves.points(), &ToyCls::result);
  } else {
    interpolate_scan(curves, options.scan_points, limit);
  }
}

}  // namespace stitch::fit::limits
