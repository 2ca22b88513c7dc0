#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/plot.h>
#include <stitch/fit/spectrum.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/host/float_mode.h"
#include "support/svg/frame.h"

namespace stitch::fit {
namespace {

using namespace support;

constexpr std::size_t kMostHistograms = 16;
constexpr std::size_t kParametersPerRow = 60;
constexpr std::size_t kMostRows = 10;

Panel pull_histogram(const std::string& name, const Pulls& pulls) {
  const Spectrum spectrum = pull_spectrum(pulls);
  const std::vector<double>& bell = spectrum.curves[0].values;
  const double outliers = static_cast<double>(pulls.values.size()) -
                          std::reduce(spectrum.counts.begin(), spectrum.counts.end());
  Panel panel(370);
  Legend legend(panel);
  legend.add_text(fmt::format("{} toys{}", pulls.values.size(),
                              outliers > 0 ? fmt::format(", {} off the axis", outliers) : ""));
  if (pulls.values.size() > 1) {
    legend.add_text(fmt::format("mean {:.2f} \u00B1 {:.2f}, width {:.2f} \u00B1 {:.2f}", pulls.mean,
                                pulls.mean_error, pulls.width, pulls.width_error));
  }
  const double highest = std::max({std::ranges::max(bell), std::ranges::max(spectrum.counts), 1.0});
  Frame frame(panel, 180, {spectrum.edges.front(), spectrum.edges.back()}, {0, 1.1 * highest});
  frame.bars(spectrum.edges, spectrum.counts, colour(0));
  frame.curve(points_of(spectrum.positions, bell), {.stroke = kInk, .width = 1.5});
  frame.draw_x_axis("pull of " + name);
  frame.draw_y_axis("toys");
  return panel;
}

// A row of the parameters whose pulls are furthest from a unit Gaussian.
std::vector<std::string> least_gaussian(const ToyStudy& study) {
  const auto size_of = [](double part) { return std::isnan(part) ? 0 : std::abs(part); };
  std::vector<std::pair<double, std::string_view>> ranked;
  for (const std::string& name : study.names) {
    const Pulls pulls = study.pulls(name);
    ranked.emplace_back(-size_of(pulls.mean) - size_of(pulls.width - 1), name);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> names(kParametersPerRow);
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = ranked[i].second;
  return names;
}

Panel pull_summary(const ToyStudy& study, std::span<const std::string> names,
                   const std::string& title = {}) {
  constexpr double kStep = 16;
  double reach = 2.5;
  std::vector<Pulls> pulls;
  for (const std::string& name : names) {
    const Pulls& last = pulls.emplace_back(study.pulls(name));
    reach = std::max(reach, 1.1 * (std::abs(last.mean) + last.width));
  }
  const auto count = static_cast<double>(names.size());
  Panel panel(kLeftMargin + kStep * count + kRightMargin);
  if (!title.empty()) Legend(panel).add_text(title);
  Frame frame(panel, 200, {-0.5, count - 0.5}, {-reach, reach});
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
  const StandardFloatMode float_mode;
  const std::span<const std::string> names = study.names;
  if (names.empty()) throw ModelError("the toy study has no free parameter to plot");
  std::vector<Panel> panels;
  if (names.size() <= kMostHistograms) {
    for (const std::string& name : names) panels.push_back(pull_histogram(name, study.pulls(name)));
    return {svg_document(panels, names.size() == 4 ? 2 : (names.size() > 9 ? 4 : 3))};
  }
  const std::size_t rows = (names.size() + kParametersPerRow - 1) / kParametersPerRow;
  if (rows > kMostRows) {
    panels.push_back(pull_summary(study, least_gaussian(study),
                                  fmt::format("the {} of {} furthest from a unit Gaussian",
                                              kParametersPerRow, names.size())));
    return {svg_document(panels, 1)};
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t first = row * names.size() / rows;
    panels.push_back(
        pull_summary(study, names.subspan(first, (row + 1) * names.size() / rows - first)));
  }
  return {svg_document(panels, 1)};
}

}  // namespace stitch::fit
