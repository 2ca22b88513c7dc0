#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/spectrum.h>

#include <algorithm>
#include <cmath>

#include "fit/src/plot/spectra/comparison.h"
#include "fit/src/plot/spectra/projector.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kMostMapBins = 300;

double bins_for_map(double events) { return std::clamp(std::sqrt(events / 15), 8.0, 50.0); }

SpectrumMap map_of(const Selection& selection, const std::vector<Binning>& axes) {
  const BinContents data = contents_of(selection, axes);
  Projector projector(selection, axes);
  SpectrumMap map{.title = selection.title(observables_along(axes)),
                  .x = {axes[0].title(), axes[0].edges, axes[0].states},
                  .y = {axes[1].title(), axes[1].edges, axes[1].states},
                  .counts = data.counts,
                  .expected = projector.in_bins(projector.whole())};
  Range counts{0, 0};
  double least = HUGE_VAL;
  double reach = 3;
  for (std::size_t bin = 0; bin < data.counts.size(); ++bin) {
    double& count = map.counts[bin];
    double& expected = map.expected[bin];
    double& pull = map.pulls.emplace_back(pull_of(data, bin, expected));
    if (axes[0].is_excluded[bin / axes[1].size()] || axes[1].is_excluded[bin % axes[1].size()] ||
        (count == 0 && expected == 0)) {
      count = expected = pull = NAN;
      continue;
    }
    counts = {std::min({counts.lower, count, expected}), std::max({counts.upper, count, expected})};
    if (count > 0) least = std::min(least, count);
    if (std::isfinite(pull)) reach = std::max(reach, std::min(std::ceil(std::abs(pull)), 5.0));
  }
  if (counts.lower == counts.upper) counts.upper = 1;
  map.linear_limits = counts;
  map.logarithmic_limits = logarithmic_limits_of(0.5 * least, counts.upper, data);
  map.pull_limits = {-reach, reach};
  return map;
}

}  // namespace

std::vector<SpectrumMap> spectrum_maps(const ModelChannel& channel,
                                       const SpectrumOptions& options) {
  const support::StandardFloatMode float_mode;
  if (options.bins > kMostMapBins) {
    throw ModelError(
        fmt::format("a map has at most {} bins on each axis, not {}", kMostMapBins, options.bins));
  }
  std::vector<SpectrumMap> maps;
  for (const Selection& selection : selections_of(channel, options)) {
    std::vector<Observable> shown = selection.shown;
    if (options.observables.empty()) {
      // The order in which a formula uses s12 and s13 means nothing.
      std::ranges::sort(shown, {},
                        [](const Observable& x) { return std::pair(x.is_category(), x.name()); });
      if (shown.size() > 2)
        std::erase_if(shown, [](const Observable& x) { return x.is_category(); });
    }
    if (shown.size() != 2 || shown[0].name() == shown[1].name()) {
      throw ModelError("a map needs two different axes; name them in `observables`");
    }
    maps.push_back(map_of(selection, transformed(shown, [&](const Observable& x) {
                            return binning_of(selection, x, options.bins, bins_for_map);
                          })));
  }
  return maps;
}

}  // namespace stitch::fit
