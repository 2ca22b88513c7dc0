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

constexpr std::string_view kExcludedShade = "#f1f1f1";

/// What a panel of spectra shows.
enum class Ordinate : std::uint8_t { kCounts, kLogarithmicCounts, kAsymmetry };

// An asymmetry of 0 has an interval below 0, and an empty bin has not.
bool has_data_point(const Spectrum& spectrum, std::size_t bin) {
  const double count = spectrum.counts[bin];
  return !std::isnan(count) &&
         (count != 0 || spectrum.expected[bin] != 0 || spectrum.lower[bin] < 0);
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
  if (spectrum.categories.empty()) {
    frame.draw_x_axis(has_names ? spectrum.x_title : "", spectrum.edges, spectrum.states);
  }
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

Panel draw(const Spectrum& spectrum, Ordinate ordinate, bool shows_pulls) {
  const std::size_t names = std::max(spectrum.categories.size(), spectrum.states.size());
  Panel panel(std::max(600.0, 100 + 17.0 * static_cast<double>(names)));
  draw_title(panel, spectrum.title);
  draw_legend(panel, spectrum);
  const Scale x(spectrum.edges.front(), spectrum.edges.back());
  const bool is_logarithmic = ordinate == Ordinate::kLogarithmicCounts;
  const Range limits = is_logarithmic ? spectrum.logarithmic_limits : spectrum.linear_limits;
  Frame frame(panel, 290, x, {limits.lower, limits.upper, is_logarithmic});
  for (const auto& [lower, upper] : spectrum.excluded) {
    frame.box({lower, limits.lower}, {upper, limits.upper}, kExcludedShade);
  }
  if (ordinate == Ordinate::kAsymmetry) frame.horizontal_line(0, {.stroke = kFaintInk});
  draw_model(frame, spectrum);
  draw_x_axis(frame, spectrum, !shows_pulls);
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    if (!has_data_point(spectrum, bin)) continue;
    const double centre = std::midpoint(spectrum.edges[bin], spectrum.edges[bin + 1]);
    const double scale = spectrum.scales[bin];
    frame.error_bar({centre, scale * spectrum.counts[bin]}, scale * spectrum.lower[bin],
                    scale * spectrum.upper[bin]);
  }
  frame.draw_y_axis(spectrum.y_title);
  if (shows_pulls) draw_pulls(panel, x, spectrum);
  return panel;
}

Panel draw_map(const SpectrumMap& map, const std::string& title, const std::vector<double>& values,
               const Scale& scale, Palette palette) {
  constexpr double kSide = 300;
  Panel panel(kLeftMargin + kSide + kColourBarMargin);
  draw_title(panel, title);
  Frame frame(panel, kSide, {map.x.edges.front(), map.x.edges.back()},
              {map.y.edges.front(), map.y.edges.back()}, kColourBarMargin);
  frame.colour_map(map.x.edges, map.y.edges, values, scale, palette,
                   palette == Palette::kRising ? "events / bin" : "pull");
  frame.draw_x_axis(map.x.title, map.x.edges, map.x.states);
  frame.draw_y_axis(map.y.title, map.y.edges, map.y.states);
  return panel;
}

SpectrumOptions spectrum_options(const PlotOptions& options) {
  if (options.bins > kMostBins) {
    throw ModelError(fmt::format("a plot has at most {} bins, not {}", kMostBins, options.bins));
  }
  return {.bins = options.bins,
          .max_series = kColourCount,
          .sorts_layers = true,
          .title = options.title,
          .observables = options.observables,
          .derived = options.derived,
          .cut = options.cut,
          .by = options.by,
          .sums_states = options.sums_states,
          .states = options.states};
}

Plot plot_of(const std::vector<Panel>& panels, std::size_t columns = 0) {
  if (panels.empty()) throw ModelError("the model has no channel with data to plot");
  if (columns == 0) columns = panels.size() == 3 || panels.size() > 4 ? 3 : 2;
  return {svg_document(panels, columns)};
}

Ordinate counts_on(bool is_logarithmic) {
  return is_logarithmic ? Ordinate::kLogarithmicCounts : Ordinate::kCounts;
}

Plot plot_channels(std::vector<ModelChannel> channels, const std::vector<ChannelYields>& yields,
                   const PlotOptions& options) {
  const StandardFloatMode float_mode;
  const SpectrumOptions numbers = spectrum_options(options);
  const auto own_options = options_of_channels(channels, numbers);
  if (channels.size() == 1) channels[0].name.clear();
  std::vector<Panel> panels;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    if (!own_options[i]) continue;
    for (const Spectrum& spectrum : projected_spectra(channels[i], *own_options[i])) {
      panels.push_back(
          draw(spectrum, counts_on(options.logarithmic.value_or(false)), options.shows_pulls));
    }
  }
  if (!yields.empty() && options.observables.empty()) {
    Spectrum spectrum = stacked_spectrum(yields, numbers);
    if (!spectrum.categories.empty()) spectrum.title = options.title;
    const auto [least, most] = std::ranges::minmax(spectrum.expected);
    const bool spans_decades = most > 100 * std::max(least, 0.5);
    panels.push_back(draw(spectrum, counts_on(options.logarithmic.value_or(spans_decades)),
                          options.shows_pulls));
  }
  return plot_of(panels);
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

Plot plot_fit(const ModelChannel& channel, const PlotOptions& options) {
  return plot_channels({channel}, {}, options);
}

Plot plot_fit(const Model& model, const PlotOptions& options) {
  return plot_channels(model.channels, channel_yields(model.loss), options);
}

Plot plot_asymmetry(const Density& model, const Dataset& data, const Observable& category,
                    const PlotOptions& options) {
  return plot_asymmetry({.density = model, .events = data}, category, options);
}

Plot plot_asymmetry(const ModelChannel& channel, const Observable& category,
                    const PlotOptions& options) {
  const StandardFloatMode float_mode;
  std::vector<Panel> panels;
  for (const Spectrum& spectrum : asymmetry_spectra(channel, category, spectrum_options(options))) {
    panels.push_back(draw(spectrum, Ordinate::kAsymmetry, options.shows_pulls));
  }
  return plot_of(panels);
}

Plot plot_map(const Density& model, const Dataset& data, const PlotOptions& options) {
  return plot_map({.density = model, .events = data}, options);
}

Plot plot_map(const ModelChannel& channel, const PlotOptions& options) {
  const StandardFloatMode float_mode;
  const bool is_logarithmic = options.logarithmic.value_or(false);
  std::vector<Panel> panels;
  for (const SpectrumMap& map : spectrum_maps(channel, spectrum_options(options))) {
    const Range limits = is_logarithmic ? map.logarithmic_limits : map.linear_limits;
    const Scale counts(limits.lower, limits.upper, is_logarithmic);
    const std::string start = map.title.empty() ? "" : map.title + ": ";
    panels.push_back(draw_map(map, start + "data", map.counts, counts, Palette::kRising));
    panels.push_back(draw_map(map, start + "model", map.expected, counts, Palette::kRising));
    if (!options.shows_pulls) continue;
    panels.push_back(draw_map(map, start + "pulls", map.pulls,
                              {map.pull_limits.lower, map.pull_limits.upper}, Palette::kDiverging));
  }
  return plot_of(panels, options.shows_pulls ? 3 : 2);
}

}  // namespace stitch::fit
