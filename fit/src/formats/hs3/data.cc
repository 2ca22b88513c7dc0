#include "fit/src/formats/hs3/data.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fit/src/model/lists.h"

namespace stitch::fit::hs3 {
namespace {

constexpr std::size_t kMaxBins = 10'000'000;

bool are_close(double a, double b, const Axis& axis) {
  constexpr double kRounding = 1e-9;
  return std::abs(a - b) <= kRounding * (axis.edges().back() - axis.edges().front());
}

Axis read_axis(const Json& json) {
  allow_fields(json, {"min", "max", "nbins", "edges", "bounds", "value"});
  if (json.has("edges") && json.has("bounds")) json.fail("has both 'edges' and 'bounds'");
  // ROOT 6.28 calls the edges "bounds".
  if (const auto edges = json.find(json.has("bounds") ? "bounds" : "edges")) {
    Axis axis(json.name(), edges->numbers());
    const Range stated = range_of(json, {axis.edges().front(), axis.edges().back()});
    const std::optional<Json> count = json.find("nbins");
    if (!are_close(stated.lower, axis.edges().front(), axis) ||
        !are_close(stated.upper, axis.edges().back(), axis) ||
        (count && count->number() != static_cast<double>(axis.bin_count()))) {
      json.fail("'min', 'max' or 'nbins' disagrees with 'edges'");
    }
    return axis;
  }
  const double count = json.at("nbins").number();
  if (count < 1 || count > kMaxBins || count != std::floor(count)) {
    json.at("nbins").fail("expected a whole number from 1 to {}", kMaxBins);
  }
  return {Observable(json.name(), json.at("min").number(), json.at("max").number()),
          static_cast<std::size_t>(count)};
}

Data read_binned(const Json& json, const Document& document) {
  Data data{.histogram = read_histogram(json, read_axes(json.at("axes")))};
  for (const Axis& axis : data.histogram->axes()) {
    // The variable's range may leave out bins. Only RooFit would also normalise beyond them.
    Range domain = document.limits_of(axis.name());
    if (!document.origin.is_roofit) {
      domain = {std::max(domain.lower, axis.edges().front()),
                std::min(domain.upper, axis.edges().back())};
    }
    const auto end = [&](double stated, double edge) {
      return std::isinf(stated) || are_close(stated, edge, axis) ? edge : stated;
    };
    data.observables.emplace_back(axis.name(), end(domain.lower, axis.edges().front()),
                                  end(domain.upper, axis.edges().back()));
  }
  return data;
}

Data read_unbinned(const Json& json, const Document& document) {
  allow_fields(json, {"axes", "entries", "weights"});
  check_axis_count(json.at("axes").size(), json.at("axes"));
  json.at("axes").require_distinct_names();
  Data data;
  for (const Json& axis : json.at("axes").nonempty_items()) {
    allow_fields(axis, {"min", "max", "value", "nbins", "edges", "bounds", "const"});
    const Range range = range_of(axis, document.limits_of(axis.name()));
    data.observables.push_back(
        axis.blame([&] { return Observable(axis.name(), range.lower, range.upper); }));
  }
  // ROOT writes null for no events.
  const std::vector<Json> rows =
      json.at("entries").is_null() ? std::vector<Json>() : json.at("entries").items();
  std::vector<std::vector<double>> values(data.observables.size());
  for (const Json& row : rows) {
    const std::vector<double> event = row.is_number() && values.size() == 1
                                          ? std::vector{row.number()}
                                          : row.numbers(values.size(), "axis");
    for (std::size_t i = 0; i < values.size(); ++i) values[i].push_back(event[i]);
  }
  data.events = dataset_of(data.observables, std::move(values));
  if (const auto weights = json.find("weights")) {
    data.events = data.events->with_weights(weights->numbers(rows.size(), "entry"));
  }
  return data;
}

Data read_one(const Json& json, const Document& document) {
  const std::string& type = type_of(json);
  if (type != "binned" && type != "unbinned") {
    json.at("type").fail("unknown data type {}; the types are unbinned, binned and point",
                         in_quotes(type));
  }
  return json.blame([&] {
    return type == "binned" ? read_binned(json, document) : read_unbinned(json, document);
  });
}

void require_same_bins(const std::vector<Axis>& axes, const Histogram& data, const Json& place) {
  const auto same = [](const Axis& a, const Axis& b) {
    return a.name() == b.name() &&
           std::ranges::equal(a.edges(), b.edges(),
                              [&](double x, double y) { return are_close(x, y, a); });
  };
  if (std::ranges::equal(axes, data.axes(), same)) return;
  const auto summary = [](const Axis& axis) {
    return fmt::format("{} bins of {} in [{}, {}]", axis.bin_count(), in_quotes(axis.name()),
                       axis.edges().front(), axis.edges().back());
  };
  place.fail("the bins differ from those of the data: here {}, but there {}",
             fmt::join(transformed(axes, summary), " by "),
             fmt::join(transformed(data.axes(), summary), " by "));
}

}  // namespace

Dataset dataset_of(const std::vector<Observable>& observables,
                   std::vector<std::vector<double>> values) {
  std::vector<Dataset::Column> columns;
  columns.reserve(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    columns.emplace_back(observables[i], std::move(values[i]));
  }
  return Dataset(std::move(columns));
}

Data read_data(const std::vector<Json>& parts, const Document& document) {
  Data whole = read_one(parts[0], document);
  if (parts.size() == 1) return whole;
  std::vector<std::vector<double>> columns(whole.observables.size());
  std::vector<double> weights;
  std::vector<double> counts(whole.histogram ? whole.histogram->counts().size() : 0);
  std::vector<double> variances = counts;
  bool is_weighted = false;
  for (const Json& json : parts) {
    const Data part = read_one(json, document);
    if (part.histogram.has_value() != whole.histogram.has_value() ||
        !std::ranges::equal(part.observables, whole.observables, {}, &Observable::name,
                            &Observable::name)) {
      json.fail("differs in its type or its axes from the other parts of its data set");
    }
    if (part.histogram) {
      const Histogram& bins = *part.histogram;
      require_same_bins(whole.histogram->axes(), bins, json);
      is_weighted |= !bins.variances().empty();
      for (std::size_t bin = 0; bin < counts.size(); ++bin) {
        counts[bin] += bins.counts()[bin];
        variances[bin] += bins.variances().empty() ? bins.counts()[bin] : bins.variances()[bin];
      }
      continue;
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      std::ranges::copy(part.events->column(whole.observables[i].name()),
                        std::back_inserter(columns[i]));
    }
    is_weighted |= part.events->is_weighted();
    std::ranges::copy(part.events->weights(), std::back_inserter(weights));
    weights.resize(columns[0].size(), 1.0);
  }
  if (whole.histogram) {
    if (!is_weighted) variances.clear();
    whole.histogram = Histogram(whole.histogram->axes(), std::move(counts), std::move(variances));
    return whole;
  }
  whole.events = dataset_of(whole.observables, std::move(columns));
  if (is_weighted) whole.events = whole.events->with_weights(std::move(weights));
  return whole;
}

Measurement read_point_data(const Json& distribution, const Json& json, const Document& document) {
  if (json.has("uncertainty")) {
    json.at("uncertainty").fail("a likelihood has no use for this; put it into the distribution");
  }
  allow_fields(json, {"value", "axes"});
  Measurement point{distribution, json.at("value").number()};
  if (json.items_at("axes").empty()) return point;
  const Json axis = json.at("axes").item(0, 1, "value");
  allow_fields(axis, {"min", "max"});
  const Range range = range_of(axis, document.limits_of(axis.name()));
  point.variable = axis.blame([&] { return Observable(axis.name(), range.lower, range.upper); });
  return point;
}

Histogram read_histogram(const Json& binned, std::vector<Axis> axes) {
  allow_fields(binned, {"axes", "contents", "errors", "uncertainty"});
  const std::size_t count = bin_count(axes);
  std::vector<double> contents = binned.at("contents").numbers(count, "bin");
  std::optional<Json> errors = binned.find("errors");
  if (const auto uncertainty = binned.find("uncertainty")) {
    allow_fields(*uncertainty, {"sigma", "correlation"});
    const std::optional<Json> correlation = uncertainty->find("correlation");
    if (correlation && (!correlation->is_number() || correlation->number() != 0)) {
      correlation->fail("correlated bins cannot be fitted as counts");
    }
    errors = uncertainty->at("sigma");
  }
  std::vector<double> variances;
  for (const Json& item : errors ? errors->items(count, "bin") : std::vector<Json>()) {
    // ROOT scales a relative error by the content, and writes null for that of an empty bin.
    const double content = contents[variances.size()];
    const double error = content == 0 && item.is_null() ? 0 : item.number();
    if (error < 0 && content >= 0) item.fail("the error is negative");
    variances.push_back(error * error);
  }
  return binned.blame(
      [&] { return Histogram(std::move(axes), std::move(contents), std::move(variances)); });
}

std::vector<Axis> read_axes(const Json& axes) {
  check_axis_count(axes.size(), axes);
  axes.require_distinct_names();
  std::vector<Axis> list;
  for (const Json& axis : axes.nonempty_items()) {
    list.push_back(axis.blame([&] { return read_axis(axis); }));
    if (bin_count(list) > kMaxBins) axes.fail("there are over {} bins", kMaxBins);
  }
  return list;
}

void check_axis_count(std::size_t count, const Json& place) {
  constexpr std::size_t kMaxAxes = 500;
  if (count > kMaxAxes) place.fail("there are over {} observables", kMaxAxes);
}

std::size_t bin_count(const std::vector<Axis>& axes) {
  std::size_t count = 1;
  for (const Axis& axis : axes) count *= axis.bin_count();
  return count;
}

Histogram binned_like(const Data& data, const std::vector<Axis>& axes, const Json& distribution,
                      Document& document) {
  if (data.histogram) {
    require_same_bins(axes, *data.histogram, distribution);
    return *data.histogram;
  }
  Histogram counts = distribution.blame([&] { return Histogram(axes, *data.events); });
  // The events of one rank would give a note that the others lack.
  if (data.events->communicator().size() > 1) return counts;
  const auto spans = transformed(axes, [](const Axis& axis) {
    return Observable(axis.name(), axis.edges().front(), axis.edges().back());
  });
  const std::size_t total = data.events->size();
  if (const std::size_t dropped = total - data.events->within(spans).size()) {
    document.note("{} of the {} events for {} are outside its bins, and left out.", dropped, total,
                  in_quotes(distribution.name()));
  }
  return counts;
}

Observable observable_named(const std::string& name, const Document& document) {
  const Range range = document.limits_of(name);
  const Variable* variable = document.variable(name);
  return (variable != nullptr ? variable->place : document.root).blame([&] {
    return Observable(name, range.lower, range.upper);
  });
}

}  // namespace stitch::fit::hs3
