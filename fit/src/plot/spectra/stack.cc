#include <stitch/fit/error.h>
#include <stitch/fit/spectrum.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <unordered_map>

#include "fit/src/plot/spectra/comparison.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

double total(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void add_to(std::vector<double>& sums, const std::vector<double>& values, std::size_t first = 0) {
  for (std::size_t i = 0; i < values.size(); ++i) sums[first + i] += values[i];
}

// The samples over the bins of all channels, in the order of their layers.
std::vector<Spectrum::Series> merged_samples(const std::vector<ChannelYields>& channels,
                                             std::size_t bins, const SpectrumOptions& options) {
  // Layers are chosen before they are filled, as each channel's samples may have names of their
  // own.
  std::vector<std::string_view> names;
  std::unordered_map<std::string_view, double> totals;
  for (const ChannelYields& channel : channels) {
    for (const auto& [name, expected] : channel.samples) {
      if (!totals.contains(name)) names.push_back(name);
      totals[name] += total(expected);
    }
  }
  const std::size_t most = std::max<std::size_t>(options.max_series, 1);
  const bool is_sorted = options.sorts_layers || names.size() > most;
  if (is_sorted) {
    std::ranges::stable_sort(names, std::greater(),
                             [&](std::string_view name) { return totals.at(name); });
  }
  std::vector<Spectrum::Series> samples;
  std::unordered_map<std::string_view, std::size_t> layer_of;
  for (const std::string_view name : names) {
    if (samples.size() < most) samples.push_back({std::string(name), std::vector<double>(bins)});
    layer_of[name] = samples.size() - 1;
  }
  if (names.size() > most) samples.back().name = "others";
  std::size_t first_bin = 0;
  for (const ChannelYields& channel : channels) {
    for (const auto& [name, expected] : channel.samples) {
      add_to(samples[layer_of.at(name)].values, expected, first_bin);
    }
    first_bin += channel.observed.counts().size();
  }
  if (is_sorted) std::ranges::reverse(samples);
  return samples;
}

}  // namespace

Spectrum stacked_spectrum(const std::vector<ChannelYields>& channels,
                          const SpectrumOptions& options) {
  const support::StandardFloatMode float_mode;
  if (channels.empty())
    throw ModelError("stacked_spectrum: there is no channel; give at least one");
  Spectrum spectrum{.title = options.title, .y_title = "events / bin"};
  if (channels.size() == 1)
    spectrum.title += (options.title.empty() ? "" : ", ") + channels[0].name;
  std::vector<double> counts;
  for (const auto& [name, observed, samples] : channels) {
    const auto lower = static_cast<double>(counts.size());
    counts.insert(counts.end(), observed.counts().begin(), observed.counts().end());
    spectrum.categories.push_back({name, lower, static_cast<double>(counts.size())});
  }
  const std::size_t bins = counts.size();
  const Axis numbers(Observable("bin", 0, static_cast<double>(bins)), bins);
  const std::vector<Axis>& axes = channels[0].observed.axes();
  const bool has_own_axis = channels.size() == 1 && axes.size() == 1;
  if (has_own_axis && axes[0].edges() != numbers.edges()) spectrum.categories.clear();

  spectrum.scales.assign(bins, 1);
  spectrum.expected.resize(bins);
  spectrum.layers = merged_samples(channels, bins, options);
  for (Spectrum::Series& layer : spectrum.layers) {
    add_to(spectrum.expected, layer.values);
    layer.values = spectrum.expected;
  }
  const Axis& axis = has_own_axis ? axes[0] : numbers;
  spectrum.x_title = axis.name();
  spectrum.edges = axis.edges();
  compare(spectrum, {counts});
  return spectrum;
}

}  // namespace stitch::fit
