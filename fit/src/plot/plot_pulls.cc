#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/plot.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fit/src/plot/frame.h"
#include "fit/src/plot/spectrum.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

using namespace detail;

constexpr std::size_t kMostHistograms = 16;
constexpr std::size_t kParametersPerRow = 60;
constexpr double kReach = 5;

Panel pull_histogram(const std::string& name, const Pulls& pulls) {
  const std::size_t bins = pulls.values.size() < 500 ? 20 : 40;
  const double bin_width = 2 * kReach / static_cast<double>(bins);
  std::vector<double> edges(bins + 1);
  for (std::size_t i = 0; i <= bins; ++i) edges[i] = static_cast<double>(i) * bin_width - kReach;
  std::vector<double> counts(bins);
  std::size_t beyond = 0;
  for (const double pull : pulls.values) {
    if (std::abs(pull) < kReach) {
      ++counts[std::min(static_cast<std::size_t>((pull + kReach) / bin_width), bins - 1)];
    } else {
      ++beyond;
    }
  }

  const double peak =
      static_cast<double>(pulls.values.size()) * bin_width / std::sqrt(2 * std::numbers::pi);
  std::vector<Point> bell;
  for (int i = -50; i <= 50; ++i) {
    const double x = kReach * i / 50;
    bell.push_back({x, peak * std::exp(-x * x / 2)});
  }

  constexpr double kWidth = 370;
  constexpr double kTop = 50;
  constexpr double kHeight = 180;
  Panel panel(kWidth, kTop + kHeight + kBottomMargin);
  std::string count = fmt::format("{} toys", pulls.values.size());
  if (beyond > 0) count += fmt::format(", {} off the axis", beyond);
  panel.text({kLeftMargin, 22}, count);
  if (pulls.values.size() > 1) {
    panel.text({kLeftMargin, 40},
               fmt::format("mean {:.2f} \u00B1 {:.2f}, width {:.2f} \u00B1 {:.2f}", pulls.mean,
                           pulls.mean_error, pulls.width, pulls.width_error));
  }
  const double highest = std::max({peak, std::ranges::max(counts), 1.0});
  Frame frame(panel, kTop, kHeight, {-kReach, kReach}, {0, 1.1 * highest});
  frame.band(std::vector<Point>{{-kReach, 0}, {kReach, 0}}, steps(edges, counts), colour(0));
  frame.curve(bell, {.stroke = kInk, .width = 1.5});
  frame.draw_x_axis("pull of " + name);
  frame.draw_y_axis("toys");
  return panel;
}

Panel pull_summary(const ToyStudy& study, std::span<const std::string> names) {
  constexpr double kTop = 16;
  constexpr double kHeight = 200;
  constexpr double kStep = 16;
  double name_width = 0;
  double reach = 2.5;
  std::vector<Pulls> pulls;
  for (const std::string& name : names) {
    name_width = std::max(name_width, 0.85 * text_width(name));
    const Pulls& last = pulls.emplace_back(study.pulls(name));
    reach = std::max(reach, 1.1 * (std::abs(last.mean) + last.width));
  }
  const auto count = static_cast<double>(names.size());
  Panel panel(kLeftMargin + kStep * count + kRightMargin, kTop + kHeight + name_width + 12);
  Frame frame(panel, kTop, kHeight, {-0.5, count - 0.5}, {-reach, reach});
  frame.box({-0.5, -1}, {count, 1}, "#dbe9f7");
  frame.horizontal_line(0, {.stroke = kFaintInk});
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Point point{static_cast<double>(i), pulls[i].mean};
    frame.error_bar(point, point.y - pulls[i].width, point.y + pulls[i].width);
    frame.draw_category(point.x, names[i]);
  }
  frame.draw_y_axis("pull: mean and width");
  return panel;
}

}  // namespace

Plot plot_pulls(const ToyStudy& study) {
  const support::StandardFloatMode float_mode;
  const std::span<const std::string> names = study.names;
  if (names.empty()) throw ModelError("the toy study has no free parameter to plot");
  std::vector<Panel> panels;
  if (names.size() <= kMostHistograms) {
    for (const std::string& name : names) panels.push_back(pull_histogram(name, study.pulls(name)));
    return arrange(panels, names.size() == 4 ? 2 : (names.size() > 9 ? 4 : 3));
  }
  const std::size_t rows = (names.size() + kParametersPerRow - 1) / kParametersPerRow;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t first = row * names.size() / rows;
    panels.push_back(
        pull_summary(study, names.subspan(first, (row + 1) * names.size() / rows - first)));
  }
  return arrange(panels, 1);
}

}  // namespace stitch::fit
