#include <fmt/core.h>
#include <stitch/fit/densities.h>
#include <stitch/fit/error.h>
#include <stitch/fit/spectrum.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <unordered_map>

#include "fit/src/likelihood/reducer.h"
#include "support/host/float_mode.h"
#include "support/svg/scale.h"

namespace stitch::fit {
namespace {

constexpr std::size_t kCurvePoints = 400;
constexpr double kMostWholeBins = 200;

double total(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void add_to(std::vector<double>& sums, const std::vector<double>& values, std::size_t first = 0) {
  for (std::size_t i = 0; i < values.size(); ++i) sums[first + i] += values[i];
}

// An end of Garwood's 68 % interval, in the approximation of Wilson and Hilferty.
double poisson_end(double count, double side) {
  return std::max(count * std::pow(1 - 1 / (9 * count) + side / (3 * std::sqrt(count)), 3), 0.0);
}

// Sets all that follows from the data of one axis and the model's expectation in its bins.
void compare(Spectrum& spectrum, const Histogram& data) {
  spectrum.x_title = data.axes()[0].name();
  spectrum.edges = data.axes()[0].edges();
  spectrum.counts = data.counts();
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    const double count = spectrum.counts[bin];
    const double excess = count - spectrum.expected[bin];
    if (data.variances().empty()) {
      const double log_term = count == 0 ? 0 : count * std::log(count / spectrum.expected[bin]);
      const double deviance = std::max(2 * (log_term - excess), 0.0);
      spectrum.lower.push_back(count > 0 ? poisson_end(count, -1) : count);
      spectrum.upper.push_back(poisson_end(std::max(count, 0.0) + 1, 1));
      spectrum.pulls.push_back(std::copysign(std::sqrt(deviance), excess));
    } else {
      const double error = std::sqrt(data.variances()[bin]);
      spectrum.lower.push_back(count - error);
      spectrum.upper.push_back(count + error);
      spectrum.pulls.push_back(error > 0 ? excess / error : NAN);
    }
  }
}

// The extremes and a value that is not whole, if there are such. They suffice to choose an axis.
std::vector<double> outline_of(std::span<const double> values) {
  if (values.empty()) return {};
  const auto [least, most] = std::ranges::minmax(values);
  const auto fraction = std::ranges::find_if(values, [](double x) { return x != std::floor(x); });
  return {least, most, fraction == values.end() ? least : *fraction};
}

// The observable's range, with the data's extremes for its infinite ends.
Range visible_range(const Observable& observable, std::span<const double> values) {
  Range range{observable.lower(), observable.upper()};
  if (std::isinf(range.lower)) {
    range.lower = values.empty() ? std::min(range.upper - 1, 0.0) : std::ranges::min(values);
  }
  if (std::isinf(range.upper)) range.upper = values.empty() ? 0 : std::ranges::max(values);
  if (range.upper <= range.lower) range.upper = range.lower + std::max(1.0, std::abs(range.lower));
  return range;
}

bool are_counts(std::span<const double> values, Range range) {
  return !values.empty() && range.upper - range.lower <= kMostWholeBins &&
         std::ranges::all_of(values, [](double x) { return x == std::floor(x); });
}

// Bins of a round width if such tile the range.
std::size_t default_bin_count(std::size_t events, Range range) {
  const double wanted = std::clamp(1.5 * std::sqrt(static_cast<double>(events)), 10.0, 100.0);
  const double count =
      (range.upper - range.lower) / support::round_step((range.upper - range.lower) / wanted);
  const bool tiles = std::abs(count - std::round(count)) < 1e-6;
  return std::lround(tiles ? count : wanted);
}

// An event at the centre of each bin.
Dataset bin_centres(const Histogram& histogram) {
  std::vector<Dataset::Column> columns;
  std::size_t stride = histogram.counts().size();
  for (const Axis& axis : histogram.axes()) {
    stride /= axis.bin_count();
    std::vector<double> centres(histogram.counts().size());
    for (std::size_t i = 0; i < centres.size(); ++i) {
      const std::size_t bin = i / stride % axis.bin_count();
      centres[i] = std::midpoint(axis.edges()[bin], axis.edges()[bin + 1]);
    }
    columns.emplace_back(axis.name(), std::move(centres));
  }
  return Dataset(std::move(columns));
}

// The points of a curve may miss a narrow peak, or hit it and overstate its area. Where they
// misjudge a bin's probability, that bin is drawn flat, at its true mean density.
void level_unresolved_bins(std::vector<double>& heights, const std::vector<double>& edges,
                           double events, const std::function<double(Range)>& probability) {
  const std::size_t bins = edges.size() - 1;
  const std::size_t parts = heights.size() / bins;
  std::vector<double> sums;
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const double mean =
        total(std::span(heights).subspan(bin * parts, parts)) / static_cast<double>(parts);
    sums.push_back(mean * (edges[bin + 1] - edges[bin]));
  }
  // Whether the difference would visibly move the pull of a bin of probability `size`.
  const auto differ = [&](double a, double b, double size) {
    return std::abs(events * (a - b)) > 0.2 * std::sqrt(1 + std::abs(events * size));
  };
  const double whole = probability({edges.front(), edges.back()});
  if (!differ(total(sums), whole, whole / static_cast<double>(bins))) return;
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const double exact = probability({edges[bin], edges[bin + 1]});
    if (!differ(sums[bin], exact, exact)) continue;
    std::ranges::fill(std::span(heights).subspan(bin * parts, parts),
                      exact / (edges[bin + 1] - edges[bin]));
  }
}

// Evaluates the model at the middles of equal parts of each bin, which serve both to draw it and to
// integrate it. A discrete observable has one whole number, and so one part, in each bin.
Spectrum project(const Density& model, const Observable& observable, const Histogram& data,
                 const Dataset& given, std::size_t max_series, bool is_discrete = false) {
  const std::vector<double>& edges = data.axes()[0].edges();
  const std::size_t bins = data.counts().size();
  const std::size_t parts = is_discrete ? 1 : std::max<std::size_t>(4, kCurvePoints / bins);
  std::vector<double> widths(bins);
  std::transform(edges.begin() + 1, edges.end(), edges.begin(), widths.begin(), std::minus());
  const double unit = std::ranges::min(widths);
  Spectrum spectrum{.y_title = fmt::format("events / {:.4g}", unit)};
  for (std::size_t i = 0; i < bins * parts; ++i) {
    const double middle = (static_cast<double>(i % parts) + 0.5) / static_cast<double>(parts);
    spectrum.positions.push_back(edges[i / parts] + middle * widths[i / parts]);
  }

  const auto add_curve = [&](std::string name, const Density& density, double events) {
    std::vector<double> values = density.projection(observable, spectrum.positions, given);
    const auto probability = [&](Range range) {
      const bool is_all = range.lower <= observable.lower() && observable.upper() <= range.upper;
      return is_all ? 1 : density.probability(observable, range, given);
    };
    if (!is_discrete) level_unresolved_bins(values, edges, events, probability);
    for (double& value : values) value *= events * unit;
    spectrum.curves.push_back({std::move(name), std::move(values)});
  };
  const double events = total(data.counts());
  add_curve("model", model, model.is_extended() ? model.expected_count() : events);
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const double sum = total(std::span(spectrum.curves[0].values).subspan(bin * parts, parts));
    const double scale = spectrum.scales.emplace_back(unit / widths[bin]);
    spectrum.expected.push_back(sum / static_cast<double>(parts) / scale);
  }
  compare(spectrum, data);

  const std::vector<Density> components = model.components();
  if (components.size() < 2 || components.size() >= max_series) return spectrum;
  const std::vector<double> coefficients = model.coefficients();
  for (std::size_t i = 0; i < components.size(); ++i) {
    if (std::ranges::count(components[i].observables(), observable.name(), &Observable::name) > 0) {
      add_curve(components[i].name(), components[i],
                coefficients[i] * (model.is_extended() ? 1 : events));
    }
  }
  return spectrum;
}

Spectrum project_events(const Density& model, const Observable& observable, const Dataset& events,
                        SpectrumOptions options) {
  const std::span<const double> values = events.column(observable.name());
  const std::vector<double> outline = Reducer(events.communicator()).joined(outline_of(values));
  Range range = visible_range(observable, outline);
  const bool is_discrete = are_counts(outline, range);
  if (is_discrete) {
    range = {std::ceil(range.lower) - 0.5, std::floor(range.upper) + 0.5};
    options.bins = std::lround(range.upper - range.lower);
  } else if (options.bins == 0) {
    const std::size_t count = Reducer(events.communicator()).rows(values.size()).total;
    options.bins = default_bin_count(count, range);
  }
  const Axis axis(Observable(observable.name(), range.lower, range.upper), options.bins);
  return project(model, observable, {{axis}, events}, events, options.max_series, is_discrete);
}

// Sums over the other axes. As in a loss, a bin counts if its centre lies within `limits`.
Spectrum project_bins(const Density& model, const Observable& observable, const Histogram& data,
                      const std::vector<Observable>& limits, std::size_t max_series) {
  const auto axis = std::ranges::find(data.axes(), observable.name(), &Axis::name);
  if (axis == data.axes().end()) {
    throw DataError(fmt::format("the histogram has no axis '{}'", observable.name()));
  }
  const Dataset centres = bin_centres(data);
  const Dataset events = centres.with_weights(data.counts()).within(limits);
  std::vector<double> variances = data.variances();
  if (!variances.empty()) {
    variances = Histogram({*axis}, centres.with_weights(variances).within(limits)).counts();
  }
  const Histogram marginal({*axis}, Histogram({*axis}, events).counts(), variances);
  return project(model, observable, marginal, events, max_series);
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

std::vector<Spectrum> projected_spectra(const ModelChannel& channel,
                                        const SpectrumOptions& options) {
  const support::StandardFloatMode float_mode;
  if (!channel.events && !channel.histogram) return {};
  const Density& model = channel.density;
  const std::vector<Observable> observables = model.observables();
  std::vector<Observable> limits = model.conditions();
  limits.insert(limits.end(), observables.begin(), observables.end());
  const Dataset events = channel.events ? channel.events->within(limits) : Dataset();

  std::vector<Spectrum> spectra;
  for (const Observable& x : observables) {
    spectra.push_back(channel.events
                          ? project_events(model, x, events, options)
                          : project_bins(model, x, *channel.histogram, limits, options.max_series));
    spectra.back().title = channel.name;
  }
  return spectra;
}

Spectrum stacked_spectrum(const std::vector<ChannelYields>& channels,
                          const SpectrumOptions& options) {
  const support::StandardFloatMode float_mode;
  if (channels.empty())
    throw ModelError("stacked_spectrum: there is no channel; give at least one");
  Spectrum spectrum{.title = channels.size() == 1 ? channels[0].name : "",
                    .y_title = "events / bin"};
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
  compare(spectrum, {{has_own_axis ? axes[0] : numbers}, counts});
  return spectrum;
}

Spectrum pull_spectrum(const Pulls& pulls) {
  const support::StandardFloatMode float_mode;
  const Observable pull("pull", -5, 5);
  std::vector<double> values = pulls.values;
  std::erase_if(values, [&](double value) { return !pull.contains(value); });
  const Histogram data({Axis(pull, pulls.values.size() < 500 ? 20 : 40)}, Dataset(pull, values));
  return project(gaussian(pull, 0.0, 1.0), pull, data, {}, 1);
}

}  // namespace stitch::fit
