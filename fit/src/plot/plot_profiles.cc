#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/plot.h>

#include <algorithm>
#include <cmath>

#include "support/host/float_mode.h"
#include "support/svg/frame.h"

namespace stitch::fit {
namespace {

using namespace support;

constexpr double kProfileHeight = 330;

// Enough digits to tell the ends apart.
std::string describe(const Interval& interval) {
  const double size = std::max(std::abs(interval.lower), std::abs(interval.upper));
  const double extra = std::log10(size / (interval.upper - interval.lower));
  const int digits =
      3 + (std::isfinite(extra) ? std::clamp(static_cast<int>(extra) + 1, 1, 12) : 0);
  return fmt::format("interval [{:.{}g}, {:.{}g}]", interval.lower, digits, interval.upper, digits);
}

}  // namespace

Plot plot_scan(const std::string& parameter, const std::vector<ScanPoint>& points,
               const std::optional<Interval>& interval) {
  const StandardFloatMode float_mode;
  if (points.empty()) throw ModelError("the scan has no points to plot");
  std::vector<Point> profile;
  Range rise{0, 0.6};
  for (const ScanPoint& point : points) {
    profile.push_back({point.value, point.delta_nll});
    if (!std::isfinite(point.delta_nll)) continue;
    rise = {std::min(rise.lower, point.delta_nll), std::max(rise.upper, point.delta_nll)};
  }
  std::ranges::sort(profile, {}, &Point::x);

  const Style line{.stroke = colour(0), .width = 2.2};
  constexpr std::string_view kShade = "#dbe9f7";
  const bool has_interval = interval && interval->lower <= interval->upper;
  Panel panel;
  Legend legend(panel);
  legend.add("profile", line);
  if (has_interval) legend.add(describe(*interval), {.fill = kShade});

  const Scale y(1.05 * rise.lower, 1.05 * rise.upper);
  Frame frame(panel, kProfileHeight, {profile.front().x, profile.back().x}, y);
  if (has_interval) frame.box({interval->lower, y.lower()}, {interval->upper, y.upper()}, kShade);
  for (const double level : {0.5, 2.0, 4.5}) {
    frame.horizontal_line(level, {.stroke = kFaintInk, .is_dashed = true});
  }
  frame.curve(profile, line);
  for (const auto& [value, delta_nll, converged] : points) {
    frame.marker({value, delta_nll}, {.stroke = kInk, .fill = converged ? kInk : "#fff"});
  }
  frame.draw_x_axis(parameter);
  frame.draw_y_axis("\u0394NLL");
  return {svg_document({&panel, 1}, 1)};
}

Plot plot_limit(const UpperLimit& limit) {
  const StandardFloatMode float_mode;
  if (limit.scan.size() < 2) throw ModelError("the limit has no scan to plot; set scan_points");
  std::vector<Point> observed;
  std::array<std::vector<Point>, std::tuple_size_v<Band>> expected;
  for (const ClsResult& test : limit.scan) {
    observed.push_back({test.value, test.observed});
    for (std::size_t i = 0; i < expected.size(); ++i) {
      expected[i].push_back({test.value, test.expected[i]});
    }
  }

  constexpr Style kObserved{.stroke = kInk, .width = 2};
  constexpr Style kMedian{.stroke = kInk, .width = 1.5, .is_dashed = true};
  constexpr std::string_view kInnerBand = "#6cc067";
  constexpr std::string_view kOuterBand = "#f9e04c";
  const Style level{.stroke = colour(2), .width = 1.5};
  Panel panel;
  Legend legend(panel);
  legend.add(fmt::format("observed: {:.3g}", limit.observed), kObserved);
  legend.add(fmt::format("expected: {:.3g}", limit.expected[2]), kMedian);
  legend.add(fmt::format("{:.4g} % CL", 100 * limit.confidence), level);
  legend.add("\u00B11\u03C3", {.fill = kInnerBand});
  legend.add("\u00B12\u03C3", {.fill = kOuterBand});

  Frame frame(panel, kProfileHeight, {observed.front().x, observed.back().x}, {0, 1.05});
  frame.band(expected[0], expected[4], kOuterBand);
  frame.band(expected[1], expected[3], kInnerBand);
  frame.horizontal_line(1 - limit.confidence, level);
  frame.curve(expected[2], kMedian);
  frame.curve(observed, kObserved);
  frame.marker({limit.observed, 1 - limit.confidence});
  frame.draw_x_axis(limit.parameter);
  frame.draw_y_axis("CLs");
  return {svg_document({&panel, 1}, 1)};
}

}  // namespace stitch::fit
