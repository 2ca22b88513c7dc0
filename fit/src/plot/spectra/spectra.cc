#include <stitch/fit/densities.h>
#include <stitch/fit/spectrum.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/plot/spectra/comparison.h"
#include "fit/src/plot/spectra/projector.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

// The midpoint rule's error falls with the square of the number of points, and the data's relative
// error with the root of the number of events.
std::size_t curve_points_for(const BinContents& data) {
  const double events = std::abs(std::reduce(data.counts.begin(), data.counts.end()));
  return std::lround(400 * std::clamp(std::pow(events / 1e5, 0.25), 1.0, 4.0));
}

double bins_for_spectrum(double events) { return std::clamp(1.5 * std::sqrt(events), 10.0, 100.0); }

std::vector<Range> excluded_stretches(const Binning& axis) {
  std::vector<Range> stretches;
  for (std::size_t bin = 0; bin < axis.size(); ++bin) {
    if (!axis.is_excluded[bin]) continue;
    if (bin == 0 || !axis.is_excluded[bin - 1]) stretches.push_back({axis.edges[bin]});
    stretches.back().upper = axis.edges[bin + 1];
  }
  return stretches;
}

}  // namespace

// A density is evaluated at the middles of equal parts of each bin, which serve both to draw it and
// to integrate it. A model that is only known in bins has a point at each end of each.
Spectrum projected(const Selection& selection, const Binning& axis, std::size_t max_series) {
  Projector projector(selection, {axis});
  const BinContents data = contents_of(selection, {axis});
  const bool has_curve = projector.has_curve();
  const std::size_t parts =
      has_curve ? std::max<std::size_t>(4, curve_points_for(data) / axis.size()) : 2;
  Spectrum spectrum{.title = selection.title({axis.x}),
                    .x_title = axis.title(),
                    .y_title = axis.count_title(),
                    .edges = axis.edges,
                    .states = axis.states,
                    .excluded = excluded_stretches(axis)};
  for (std::size_t i = 0; i < axis.size() * parts; ++i) {
    const auto part = static_cast<double>(i % parts);
    const double fraction = has_curve ? (part + 0.5) / static_cast<double>(parts) : part;
    spectrum.positions.push_back(
        std::lerp(axis.edges[i / parts], axis.edges[i / parts + 1], fraction));
  }

  std::vector<Summand> summands = {projector.whole()};
  if (max_series > 2) {
    std::vector<Summand> components = projector.components();
    if (components.size() > 1 && components.size() < max_series) summands = std::move(components);
  }
  spectrum.curves.push_back({"model", std::vector<double>(spectrum.positions.size())});
  for (const Summand& summand : summands) {
    const std::vector<double> events =
        has_curve ? projector.in_parts(summand, parts) : projector.in_bins(summand);
    std::vector<double> values(spectrum.positions.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double per_bin = has_curve ? events[i] * static_cast<double>(parts) : events[i / parts];
      values[i] = per_bin * axis.scale(i / parts);
      spectrum.curves[0].values[i] += values[i];
    }
    if (summands.size() > 1) spectrum.curves.push_back({summand.density.name(), std::move(values)});
  }
  for (std::size_t bin = 0; bin < axis.size(); ++bin) {
    const auto own = std::span(spectrum.curves[0].values).subspan(bin * parts, parts);
    const double mean = std::accumulate(own.begin(), own.end(), 0.0) / static_cast<double>(parts);
    const double scale = spectrum.scales.emplace_back(axis.scale(bin));
    spectrum.expected.push_back(axis.is_excluded[bin] ? 0 : mean / scale);
  }
  compare(spectrum, data);
  for (std::size_t bin = 0; bin < axis.size(); ++bin) {
    if (axis.is_excluded[bin]) spectrum.pulls[bin] = NAN;
  }
  return spectrum;
}

std::vector<Spectrum> projected_spectra(const ModelChannel& channel,
                                        const SpectrumOptions& options) {
  const support::StandardFloatMode float_mode;
  std::vector<Spectrum> spectra;
  for (const Selection& selection : selections_of(channel, options)) {
    for (const Observable& x : selection.shown) {
      const Binning axis = binning_of(selection, x, options.bins, bins_for_spectrum);
      spectra.push_back(projected(selection, axis, options.max_series));
    }
  }
  return spectra;
}

Spectrum pull_spectrum(const Pulls& pulls) {
  const support::StandardFloatMode float_mode;
  const Observable pull("pull", -5, 5);
  std::vector<double> values = pulls.values;
  std::erase_if(values, [&](double value) { return !pull.contains(value); });
  const Histogram data({Axis(pull, pulls.values.size() < 500 ? 20 : 40)}, Dataset(pull, values));
  return projected_spectra({.density = gaussian(pull, 0.0, 1.0), .histogram = data}).at(0);
}

}  // namespace stitch::fit
