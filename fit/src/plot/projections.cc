#include "fit/src/plot/projections.h"

#include <fmt/core.h>
#include <stitch/fit/error.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "fit/src/data/shares.h"
#include "fit/src/plot/scale.h"

namespace stitch::fit::detail {
namespace {

constexpr std::size_t kCurvePoints = 400;
constexpr double kMostWholeBins = 200;

double total(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

std::vector<double> even_edges(double lower, double upper, std::size_t bins) {
  std::vector<double> edges;
  for (std::size_t i = 0; i <= bins; ++i) {
    edges.push_back(std::lerp(lower, upper, static_cast<double>(i) / static_cast<double>(bins)));
  }
  return edges;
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
      (range.upper - range.lower) / round_step((range.upper - range.lower) / wanted);
  const bool tiles = std::abs(count - std::round(count)) < 1e-6;
  return std::lround(tiles ? count : wanted);
}

// Sums the histogram over its other axes.
Histogram marginal(const Histogram& histogram, const std::string& name) {
  const std::vector<Axis>& axes = histogram.axes();
  const auto axis = std::ranges::find(axes, name, &Axis::name);
  if (axis == axes.end()) throw DataError(fmt::format("the histogram has no axis '{}'", name));
  std::size_t stride = 1;
  for (auto later = axis + 1; later != axes.end(); ++later) stride *= later->bin_count();
  const auto summed = [&](const std::vector<double>& values) {
    std::vector<double> sums(values.empty() ? 0 : axis->bin_count());
    for (std::size_t i = 0; i < values.size(); ++i) sums[i / stride % sums.size()] += values[i];
    return sums;
  };
  return {{*axis}, summed(histogram.counts()), summed(histogram.variances())};
}

// The bins as weighted events at their centres.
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
  return Dataset(std::move(columns)).with_weights(histogram.counts());
}

// Empties the bins that a loss leaves out.
Histogram within(const Histogram& histogram, const std::vector<Observable>& observables) {
  const Dataset centres = bin_centres(histogram);
  std::vector<double> counts = histogram.counts();
  std::vector<double> variances = histogram.variances();
  for (const Observable& observable : observables) {
    const std::span<const double> column = centres.column(observable.name());
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (observable.contains(column[i])) continue;
      counts[i] = 0;
      if (!variances.empty()) variances[i] = 0;
    }
  }
  return {histogram.axes(), std::move(counts), std::move(variances)};
}

Spectrum data_spectrum(const Histogram& histogram) {
  Spectrum spectrum{.x_title = histogram.axes()[0].name(),
                    .edges = histogram.axes()[0].edges(),
                    .counts = histogram.counts(),
                    .variances = histogram.variances()};
  spectrum.unit_width = HUGE_VAL;
  for (std::size_t bin = 0; bin < spectrum.counts.size(); ++bin) {
    spectrum.unit_width =
        std::min(spectrum.unit_width, spectrum.edges[bin + 1] - spectrum.edges[bin]);
  }
  spectrum.y_title = fmt::format("events / {:.4g}", spectrum.unit_width);
  return spectrum;
}

// The `heights` of a curve of that many `events` may step over a narrow peak, or give it too much
// room. A bin in which they do is drawn at its mean height instead.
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
  // By enough to move the pull of a bin with that share of the events.
  const auto differ = [&](double a, double b, double share) {
    return std::abs(events * (a - b)) > 0.2 * std::sqrt(1 + std::abs(events * share));
  };
  const double whole = probability({edges.front(), edges.back()});
  if (!differ(total(sums), whole, whole / static_cast<double>(bins))) return;
  for (std::size_t bin = 0; bin < bins; ++bin) {
    const double share = probability({edges[bin], edges[bin + 1]});
    if (!differ(sums[bin], share, share)) continue;
    std::ranges::fill(std::span(heights).subspan(bin * parts, parts),
                      share / (edges[bin + 1] - edges[bin]));
  }
}

// Evaluates the model at the middles of `parts` equal parts of each bin. They serve both to draw it
// and to integrate it.
void add_model(Spectrum& spectrum, const Density& model, const Observable& observable,
               const Dataset& given, std::size_t parts) {
  const std::vector<double>& edges = spectrum.edges;
  std::vector<double> places;
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin) {
    const std::vector<double> cuts = even_edges(edges[bin], edges[bin + 1], 2 * parts);
    for (std::size_t part = 0; part < parts; ++part) places.push_back(cuts[2 * part + 1]);
  }
  const auto add_curve = [&](std::string name, const Density& density, double events) {
    std::vector<double> values = density.projection(observable, places, given);
    const auto probability = [&](Range range) {
      const bool is_all = range.lower <= observable.lower() && observable.upper() <= range.upper;
      return is_all ? 1 : density.probability(observable, range, given);
    };
    if (parts > 1) level_unresolved_bins(values, edges, events, probability);
    Spectrum::Curve& curve = spectrum.curves.emplace_back(Spectrum::Curve{std::move(name)});
    for (std::size_t i = 0; i < places.size(); ++i) {
      curve.points.push_back({places[i], events * spectrum.unit_width * values[i]});
    }
  };

  const double events = total(spectrum.counts);
  add_curve("model", model, model.is_extended() ? model.expected_count() : events);
  spectrum.expected.resize(spectrum.counts.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const std::size_t bin = i / parts;
    const double part_width = (edges[bin + 1] - edges[bin]) / static_cast<double>(parts);
    spectrum.expected[bin] += spectrum.curves[0].points[i].y * part_width / spectrum.unit_width;
  }

  const std::vector<Density> components = model.components();
  if (components.size() < 2 || components.size() >= kColourCount) return;
  const std::vector<double> coefficients = model.coefficients();
  for (std::size_t i = 0; i < components.size(); ++i) {
    const auto is_shown = [&](const Observable& own) { return own.is(observable); };
    if (std::ranges::none_of(components[i].observables(), is_shown)) continue;
    add_curve(components[i].name(), components[i],
              coefficients[i] * (model.is_extended() ? 1 : events));
  }
}

std::size_t parts_per_bin(const Spectrum& spectrum) {
  return std::max<std::size_t>(4, kCurvePoints / spectrum.counts.size());
}

Spectrum project_events(const Density& model, const Dataset& events, const Observable& observable,
                        std::size_t bins) {
  const std::span<const double> values = events.column(observable.name());
  const std::vector<double> outline = joined(outline_of(values), events.communicator());
  Range range = visible_range(observable, outline);
  const bool is_discrete = are_counts(outline, range);
  if (is_discrete) {
    range = {std::ceil(range.lower) - 0.5, std::floor(range.upper) + 0.5};
    bins = std::lround(range.upper - range.lower);
  }
  if (bins == 0)
    bins = default_bin_count(run_of(values.size(), events.communicator()).total, range);
  const Axis axis(observable.name(), even_edges(range.lower, range.upper, bins));
  Spectrum spectrum = data_spectrum(Histogram({axis}, events));
  add_model(spectrum, model, observable, events, is_discrete ? 1 : parts_per_bin(spectrum));
  return spectrum;
}

}  // namespace

std::vector<Spectrum> project(const ModelChannel& channel, std::size_t bins) {
  const Density& model = channel.density;
  const std::vector<Observable> observables = model.observables();
  std::vector<Observable> limiting = model.conditions();
  limiting.insert(limiting.end(), observables.begin(), observables.end());

  std::vector<Spectrum> spectra;
  if (channel.events) {
    const Dataset events = channel.events->within(limiting);
    for (const Observable& observable : observables) {
      spectra.push_back(project_events(model, events, observable, bins));
    }
  } else if (channel.histogram) {
    const Histogram histogram = within(*channel.histogram, limiting);
    for (const Observable& observable : observables) {
      Spectrum& spectrum =
          spectra.emplace_back(data_spectrum(marginal(histogram, observable.name())));
      add_model(spectrum, model, observable, bin_centres(histogram), parts_per_bin(spectrum));
    }
  }
  return spectra;
}

}  // namespace stitch::fit::detail
