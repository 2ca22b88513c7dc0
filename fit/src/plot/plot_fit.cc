#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/plot.h>
#include <stitch/fit/spectrum.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/files/output_file.h"
#include "support/host/float_mode.h"
#include "support/svg/frame.h"

namespace stitch::fit {
namespace {

using namespace support;

constexpr std::size_t kMostBins = 1000;

bool has_data_point(const Spectrum& spectrum, std::size_t bin) {
  return spectrum.counts[bin] != 0 || spectrum.expected[bin] != 0;
}

Scale count_scale(const Spectrum& spectrum, bool is_logarithmic) {
  double lowest = 0;
  double highest = 0;
  double least_count = HUGE_VAL;
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    if (!has_data_point(spectrum, bin)) continue;
    const double scale = spectrum.scales[bin];
    lowest = std::min(lowest, scale * spectrum.lower[bin]);
    highest = std::max(highest, scale * spectrum.upper[bin]);
    if (spectrum.counts[bin] > 0) least_count = std::min(least_count, scale * spectrum.counts[bin]);
  }
  // A pole of the density must not flatten the data.
  const double cap = highest > 0 ? 3 * highest : HUGE_VAL;
  for (const auto& [name, values] : spectrum.layers.empty() ? spectrum.curves : spectrum.layers) {
    for (const double value : values) {
      highest = std::max(highest, std::min(value, cap));
      lowest = std::min(lowest, std::max(value, -cap));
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

void draw_legend(Panel& panel, const Spectrum& spectrum) {
  Legend legend(panel);
  if (!spectrum.title.empty() && spectrum.categories.empty()) legend.add_text(spectrum.title + ":");
  legend.add_marker("data");
  for (std::size_t i = 0; i < spectrum.curves.size(); ++i) {
    legend.add(spectrum.curves[i].name, curve_style(i));
  }
  for (std::size_t i = spectrum.layers.size(); i-- > 0;) {
    legend.add(spectrum.layers[i].name, {.fill = layer_colour(spectrum, i)});
  }
}

void draw_model(Frame& frame, const Spectrum& spectrum) {
  std::vector<Point> floor = {{spectrum.edges.front(), 0}, {spectrum.edges.back(), 0}};
  for (std::size_t i = 0; i < spectrum.layers.size(); ++i) {
    std::vector<Point> top = steps(spectrum.edges, spectrum.layers[i].values);
    frame.band(floor, top, layer_colour(spectrum, i));
    floor = std::move(top);
  }
  if (!spectrum.layers.empty()) frame.curve(floor, {.stroke = kInk});
  for (std::size_t i = spectrum.curves.size(); i-- > 0;) {
    frame.curve(points_of(spectrum.positions, spectrum.curves[i].values), curve_style(i));
  }
}

void draw_x_axis(Frame& frame, const Spectrum& spectrum, bool has_names) {
  if (spectrum.categories.empty()) frame.draw_x_axis(has_names ? spectrum.x_title : "");
  for (const auto& [name, lower, upper] : spectrum.categories) {
    frame.vertical_line(lower, {.stroke = kFaintInk, .width = 0.5});
    if (has_names) frame.draw_category((lower + upper) / 2, name);
  }
}

void draw_pulls(Panel& panel, const Scale& x, const Spectrum& spectrum) {
  std::vector<double> pulls = spectrum.pulls;
  double reach = 3;
  for (double& pull : pulls) {
    if (std::isnan(pull)) pull = 0;
    if (std::isfinite(pull)) reach = std::max(reach, std::abs(pull));
  }
  Frame frame(panel, 84, x, {-1.15 * reach, 1.15 * reach});
  frame.box({x.lower(), -2}, {x.upper(), 2}, "#eee");
  frame.bars(spectrum.edges, pulls, colour(0));
  frame.horizontal_line(0, {.stroke = kInk, .width = 0.5});
  draw_x_axis(frame, spectrum, true);
  frame.draw_y_axis("pull");
}

Panel draw(const Spectrum& spectrum, bool is_logarithmic) {
  Panel panel(std::max(600.0, 100 + 17.0 * static_cast<double>(spectrum.categories.size())));
  draw_legend(panel, spectrum);
  const Scale x(spectrum.edges.front(), spectrum.edges.back());
  Frame frame(panel, 290, x, count_scale(spectrum, is_logarithmic));
  draw_model(frame, spectrum);
  draw_x_axis(frame, spectrum, false);
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    if (!has_data_point(spectrum, bin)) continue;
    const double centre = std::midpoint(spectrum.edges[bin], spectrum.edges[bin + 1]);
    const double scale = spectrum.scales[bin];
    frame.error_bar({centre, scale * spectrum.counts[bin]}, scale * spectrum.lower[bin],
                    scale * spectrum.upper[bin]);
  }
  frame.draw_y_axis(spectrum.y_title);
  draw_pulls(panel, x, spectrum);
  return panel;
}

Plot plot_channels(const std::vector<ModelChannel>& channels,
                   const std::vector<ChannelYields>& yields, const PlotOptions& options) {
  const StandardFloatMode float_mode;
  if (options.bins > kMostBins) {
    throw ModelError(fmt::format("a plot has at most {} bins, not {}", kMostBins, options.bins));
  }
  const SpectrumOptions numbers{
      .bins = options.bins, .max_series = kColourCount, .sorts_layers = true};
  std::vector<Panel> panels;
  for (const ModelChannel& channel : channels) {
    for (Spectrum& spectrum : projected_spectra(channel, numbers)) {
      if (channels.size() == 1) spectrum.title.clear();
      panels.push_back(draw(spectrum, options.logarithmic.value_or(false)));
    }
  }
  if (!yields.empty()) {
    const Spectrum spectrum = stacked_spectrum(yields, numbers);
    const auto [least, most] = std::ranges::minmax(spectrum.expected);
    const bool spans_decades = most > 100 * std::max(least, 0.5);
    panels.push_back(draw(spectrum, options.logarithmic.value_or(spans_decades)));
  }
  if (panels.empty()) throw ModelError("the model has no channel with data to plot");
  return {svg_document(panels, panels.size() > 4 ? 3 : 2)};
}

}  // namespace

void Plot::save(const std::filesystem::path& path) const {
  support::write_file<FileError>(path, {svg});
}

Plot plot_fit(const Density& model, const Dataset& data, const PlotOptions& options) {
  return plot_channels({{.density = model, .events = data}}, {}, options);
}

Plot plot_fit(const Density& model, const Histogram& data, const PlotOptions& options) {
  return plot_channels({{.density = model, .histogram = data}}, {}, options);
}

Plot plot_fit(const Model& model, const PlotOptions& options) {
  return plot_channels(model.channels, channel_yields(model.loss), options);
}

}  // namespace stitch::fit
