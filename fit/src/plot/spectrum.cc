#include "fit/src/plot/spectrum.h"

#include <algorithm>
#include <cmath>

#include "fit/src/plot/frame.h"

namespace stitch::fit::detail {
namespace {

constexpr double kMainHeight = 290;
constexpr double kPullHeight = 84;
constexpr double kFrameGap = 12;

struct Measurement {
  Point point;
  double lower = 0;
  double upper = 0;
};

// An end of Garwood's 68 % interval, in the approximation of Wilson and Hilferty.
double poisson_end(double count, double side) {
  return count * std::pow(1 - 1 / (9 * count) + side / (3 * std::sqrt(count)), 3);
}

std::vector<Measurement> measurements(const Spectrum& spectrum) {
  std::vector<Measurement> result;
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    const double count = spectrum.counts[bin];
    if (count == 0 && spectrum.expected[bin] == 0) continue;
    double lower = count > 0.25 ? poisson_end(count, -1) : 0;
    double upper = poisson_end(std::max(count, 0.0) + 1, 1);
    if (!spectrum.variances.empty()) {
      lower = count - std::sqrt(spectrum.variances[bin]);
      upper = count + std::sqrt(spectrum.variances[bin]);
    }
    const double width = spectrum.edges[bin + 1] - spectrum.edges[bin];
    const double factor = spectrum.unit_width > 0 ? spectrum.unit_width / width : 1;
    result.push_back(
        {{spectrum.edges[bin] + width / 2, factor * count}, factor * lower, factor * upper});
  }
  return result;
}

Scale count_scale(const Spectrum& spectrum, std::span<const Measurement> data,
                  bool is_logarithmic) {
  double lowest = 0;
  double highest = 0;
  double least_count = HUGE_VAL;
  for (const Measurement& measurement : data) {
    lowest = std::min(lowest, measurement.lower);
    highest = std::max(highest, measurement.upper);
    if (measurement.point.y > 0) least_count = std::min(least_count, measurement.point.y);
  }
  // A pole of the density must not flatten the data.
  const double cap = highest > 0 ? 3 * highest : HUGE_VAL;
  for (const auto* curves : {&spectrum.curves, &spectrum.layers}) {
    for (const Spectrum::Curve& curve : *curves) {
      for (const Point point : curve.points) {
        highest = std::max(highest, std::min(point.y, cap));
        lowest = std::min(lowest, std::max(point.y, -cap));
      }
    }
  }
  if (is_logarithmic) return {0.2 * std::min(least_count, highest), 2.5 * highest, true};
  return {1.08 * lowest, 1.08 * highest};
}

Style curve_style(std::size_t index) {
  return {.stroke = colour(index), .width = index == 0 ? 2.2 : 1.7, .is_dashed = index > 0};
}

// The top layer has the first colour.
std::string_view layer_colour(const Spectrum& spectrum, std::size_t index) {
  return colour(spectrum.layers.size() - 1 - index);
}

Legend legend_of(const Spectrum& spectrum, double width) {
  Legend legend(width);
  if (!spectrum.title.empty()) legend.add_text(spectrum.title + ":");
  legend.add_marker("data");
  for (std::size_t i = 0; i < spectrum.curves.size(); ++i) {
    legend.add(spectrum.curves[i].name, curve_style(i));
  }
  for (std::size_t i = spectrum.layers.size(); i-- > 0;) {
    legend.add(spectrum.layers[i].name, {.fill = layer_colour(spectrum, i)});
  }
  return legend;
}

void draw_model(Frame& frame, const Spectrum& spectrum) {
  const std::vector<Point> floor = {{spectrum.edges.front(), 0}, {spectrum.edges.back(), 0}};
  for (std::size_t i = 0; i < spectrum.layers.size(); ++i) {
    frame.band(i == 0 ? floor : spectrum.layers[i - 1].points, spectrum.layers[i].points,
               layer_colour(spectrum, i));
  }
  if (!spectrum.layers.empty()) frame.curve(spectrum.layers.back().points, {.stroke = kInk});
  for (std::size_t i = spectrum.curves.size(); i-- > 0;) {
    frame.curve(spectrum.curves[i].points, curve_style(i));
  }
}

void draw_x_axis(Frame& frame, const Spectrum& spectrum, bool has_names) {
  if (spectrum.categories.empty()) frame.draw_x_axis(has_names ? spectrum.x_title : "");
  for (const auto& [name, lower, upper] : spectrum.categories) {
    frame.vertical_line(lower, {.stroke = kFaintInk, .width = 0.5});
    if (has_names) frame.draw_category((lower + upper) / 2, name);
  }
}

void draw_pulls(Panel& panel, double top, const Scale& x, const Spectrum& spectrum) {
  std::vector<double> pulls;
  double reach = 3;
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    const double value = pull(spectrum, bin);
    pulls.push_back(std::isnan(value) ? 0 : value);
    if (std::isfinite(value)) reach = std::max(reach, std::abs(value));
  }
  Frame frame(panel, top, kPullHeight, x, {-1.15 * reach, 1.15 * reach});
  frame.box({x.lower(), -2}, {x.upper(), 2}, "#eee");
  frame.band(std::vector<Point>{{x.lower(), 0}, {x.upper(), 0}}, steps(spectrum.edges, pulls),
             colour(0));
  frame.horizontal_line(0, {.stroke = kInk, .width = 0.5});
  draw_x_axis(frame, spectrum, true);
  frame.draw_y_axis("pull");
}

}  // namespace

std::vector<Point> steps(std::span<const double> edges, std::span<const double> heights) {
  std::vector<Point> points;
  for (std::size_t bin = 0; bin < heights.size(); ++bin) {
    points.insert(points.end(), {{edges[bin], heights[bin]}, {edges[bin + 1], heights[bin]}});
  }
  return points;
}

double pull(const Spectrum& spectrum, std::size_t bin) {
  const double count = spectrum.counts[bin];
  const double excess = count - spectrum.expected[bin];
  if (!spectrum.variances.empty()) {
    return spectrum.variances[bin] > 0 ? excess / std::sqrt(spectrum.variances[bin]) : NAN;
  }
  const double log_term = count == 0 ? 0 : count * std::log(count / spectrum.expected[bin]);
  return std::copysign(std::sqrt(std::max(2 * (log_term - excess), 0.0)), excess);
}

Panel draw(const Spectrum& spectrum, bool is_logarithmic) {
  const double width =
      std::max(600.0, 100 + 17.0 * static_cast<double>(spectrum.categories.size()));
  double bottom_margin = kBottomMargin;
  for (const Spectrum::Category& category : spectrum.categories) {
    bottom_margin = std::max(bottom_margin, 12 + 0.85 * text_width(category.name));
  }
  const Legend legend = legend_of(spectrum, width);
  const double pull_top = legend.bottom() + kMainHeight + kFrameGap;
  Panel panel(width, pull_top + kPullHeight + bottom_margin);
  legend.draw(panel);

  const std::vector<Measurement> data = measurements(spectrum);
  const Scale x(spectrum.edges.front(), spectrum.edges.back());
  Frame frame(panel, legend.bottom(), kMainHeight, x, count_scale(spectrum, data, is_logarithmic));
  draw_model(frame, spectrum);
  draw_x_axis(frame, spectrum, false);
  for (const auto& [point, lower, upper] : data) frame.error_bar(point, lower, upper);
  frame.draw_y_axis(spectrum.y_title);
  draw_pulls(panel, pull_top, x, spectrum);
  return panel;
}

}  // namespace stitch::fit::detail
