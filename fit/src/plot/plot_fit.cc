#include <fmt/core.h>
#include <stitch/fit/error.h>
#include <stitch/fit/plot.h>

#include <algorithm>

#include "fit/src/plot/projections.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

using detail::Panel;
using detail::Spectrum;

constexpr std::size_t kMostBins = 1000;

bool spans_decades(const std::vector<double>& yields) {
  const auto [least, most] = std::ranges::minmax(yields);
  return most > 100 * std::max(least, 0.5);
}

Plot plot_channels(const std::vector<ModelChannel>& channels,
                   const std::vector<ChannelYields>& yields, const PlotOptions& options) {
  if (options.bins > kMostBins) {
    throw ModelError(fmt::format("a plot has at most {} bins, not {}", kMostBins, options.bins));
  }
  std::vector<Panel> panels;
  for (const ModelChannel& channel : channels) {
    for (Spectrum& spectrum : detail::project(channel, options.bins)) {
      if (channels.size() > 1) spectrum.title = channel.name;
      panels.push_back(draw(spectrum, options.logarithmic.value_or(false)));
    }
  }
  if (!yields.empty()) {
    const Spectrum spectrum = detail::stack(yields);
    panels.push_back(
        draw(spectrum, options.logarithmic.value_or(spans_decades(spectrum.expected))));
  }
  if (panels.empty()) throw ModelError("the model has no channel with data to plot");
  return arrange(panels, panels.size() > 4 ? 3 : 2);
}

}  // namespace

Plot plot_fit(const Density& model, const Dataset& data, const PlotOptions& options) {
  const support::StandardFloatMode float_mode;
  return plot_channels({{.density = model, .events = data}}, {}, options);
}

Plot plot_fit(const Density& model, const Histogram& data, const PlotOptions& options) {
  const support::StandardFloatMode float_mode;
  return plot_channels({{.density = model, .histogram = data}}, {}, options);
}

Plot plot_fit(const Model& model, const PlotOptions& options) {
  const support::StandardFloatMode float_mode;
  return plot_channels(model.channels, channel_yields(model.loss), options);
}

}  // namespace stitch::fit
