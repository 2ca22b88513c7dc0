#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "fit/src/plot/projections.h"

namespace stitch::fit::detail {
namespace {

using Sample = ChannelYields::Sample;

void add_to(std::vector<double>& sums, const std::vector<double>& values, std::size_t first = 0) {
  for (std::size_t i = 0; i < values.size(); ++i) sums[first + i] += values[i];
}

// Over all bins, from the smallest sample to the largest. The smallest are merged if colours run
// out.
std::vector<Sample> merged_samples(const std::vector<ChannelYields>& channels, std::size_t bins) {
  std::map<std::string, std::vector<double>> yields;
  std::size_t first_bin = 0;
  for (const ChannelYields& channel : channels) {
    for (const Sample& sample : channel.samples) {
      add_to(yields.try_emplace(sample.name, bins).first->second, sample.expected, first_bin);
    }
    first_bin += channel.observed.counts().size();
  }
  std::vector<Sample> samples;
  samples.reserve(yields.size());
  for (auto& [name, expected] : yields) samples.push_back({name, std::move(expected)});
  std::ranges::stable_sort(samples, std::greater(), [](const Sample& sample) {
    return std::accumulate(sample.expected.begin(), sample.expected.end(), 0.0);
  });
  while (samples.size() > kColourCount) {
    Sample& others = samples[kColourCount - 1];
    others.name = "others";
    add_to(others.expected, samples.back().expected);
    samples.pop_back();
  }
  std::ranges::reverse(samples);
  return samples;
}

}  // namespace

Spectrum stack(const std::vector<ChannelYields>& channels) {
  Spectrum spectrum{.y_title = "events / bin"};
  for (const ChannelYields& channel : channels) {
    const std::vector<double>& counts = channel.observed.counts();
    const auto lower = static_cast<double>(spectrum.counts.size());
    spectrum.counts.insert(spectrum.counts.end(), counts.begin(), counts.end());
    spectrum.categories.push_back(
        {channel.name, lower, static_cast<double>(spectrum.counts.size())});
  }
  spectrum.edges.resize(spectrum.counts.size() + 1);
  std::iota(spectrum.edges.begin(), spectrum.edges.end(), 0.0);
  if (const std::vector<Axis>& axes = channels[0].observed.axes();
      channels.size() == 1 && axes.size() == 1 && axes[0].edges() != spectrum.edges) {
    spectrum.categories.clear();
    spectrum.title = channels[0].name;
    spectrum.x_title = axes[0].name();
    spectrum.edges = axes[0].edges();
  }

  spectrum.expected.resize(spectrum.counts.size());
  for (const Sample& sample : merged_samples(channels, spectrum.counts.size())) {
    add_to(spectrum.expected, sample.expected);
    spectrum.layers.push_back({sample.name, steps(spectrum.edges, spectrum.expected)});
  }
  return spectrum;
}

}  // namespace stitch::fit::detail
