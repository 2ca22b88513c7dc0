#include "fit/src/plot/spectra/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/fit/complex_quantity.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/likelihood/reducer.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

constexpr double kMostSingleValues = 1e6;
constexpr std::size_t kMostSelections = 100;

std::string joined_text(std::vector<std::string> parts) {
  std::erase(parts, "");
  return fmt::to_string(fmt::join(parts, ", "));
}

Observable coordinate_of(const Density& model, const std::string& name,
                         const std::vector<DerivedObservable>& derived = {}) {
  std::vector<Observable> all = node_of(model).coordinates();
  for (const DerivedObservable& one : derived) all.push_back(one.observable);
  const auto found = std::ranges::find(all, name, &Observable::name);
  if (found != all.end()) return *found;
  throw node_of(model).error(fmt::format("the plot names '{}', but it depends only on {}", name,
                                         transformed(all, &Observable::name)));
}

std::vector<State> states_in(const Observable& category, const FitRange& cut) {
  std::vector<State> states = category.states();
  std::erase_if(states,
                [&](const State& one) { return !cut.contains(category.name(), one.value); });
  return states;
}

// Such as "5.2 < m < 5.3 GeV" or "year = 2017 or 2018". Ends that the observable has anyway go
// without saying.
std::string cut_text(const Observable& x, const FitRange& cut) {
  const std::vector<Range> ranges = cut.ranges_of(x);
  if (ranges == x.ranges()) return {};
  if (x.is_category()) {
    const auto labels = transformed(states_in(x, cut), [](const State& one) { return one.label; });
    return fmt::format("{} = {}", x.label(), fmt::join(labels, " or "));
  }
  const auto clause = [&](Range one) {
    if (one.lower == one.upper) return fmt::format("{} = {:.8g}", x.label(), one.lower);
    if (one.lower <= x.lower()) return fmt::format("{} \u2264 {:.8g}", x.label(), one.upper);
    if (one.upper >= x.upper()) return fmt::format("{} \u2265 {:.8g}", x.label(), one.lower);
    return fmt::format("{:.8g} \u2264 {} \u2264 {:.8g}", one.lower, x.label(), one.upper);
  };
  return fmt::format("{}{}{}", fmt::join(transformed(ranges, clause), " or "),
                     x.unit().empty() ? "" : " ", x.unit());
}

void require_something_left(const Density& model, const Observable& x, const FitRange& cut) {
  const bool has_single_values = x.is_category() || node_of(model).is_discrete(x.name()) ||
                                 !has_name(model.observables(), x.name());
  const auto holds_events = [&](Range one) { return has_single_values || one.lower < one.upper; };
  if (std::ranges::any_of(cut.ranges_of(x), holds_events)) return;
  throw ModelError(
      fmt::format("the plot's cut, {}, leaves nothing of '{}'", to_string(cut), x.name()));
}

/// An axis of a histogram, with the value that stands for each bin: its centre, or else its first
/// state or whole number.
struct BinValues {
  BinValues(const Density& model, const Axis& of) : axis(of) {
    const std::vector<Observable> all = node_of(model).coordinates();
    const auto found = std::ranges::find(all, axis.name(), &Observable::name);
    if (found != all.end()) x = *found;
    const std::vector<double>& edges = axis.edges();
    is_discrete = x && takes_single_values(model, *x, {edges.front(), edges.back()});
    for (std::size_t bin = 0; bin < axis.bin_count(); ++bin) {
      const auto held = is_discrete ? values_in_bin(*x, edges, bin) : std::vector<double>();
      values.push_back(held.empty() ? std::midpoint(edges[bin], edges[bin + 1]) : held[0]);
    }
  }

  /// The bins that count, as in a loss.
  [[nodiscard]] FitRange widened(const FitRange& range) const {
    if (!x) return {};
    std::vector<Range> bins;
    for (std::size_t bin = 0; bin < values.size(); ++bin) {
      if (!x->contains(values[bin]) || !range.contains(x->name(), values[bin])) continue;
      const auto held = is_discrete ? values_in_bin(*x, axis.edges(), bin) : std::vector<double>();
      if (!is_discrete) bins.push_back({axis.edges()[bin], axis.edges()[bin + 1]});
      if (!held.empty()) bins.push_back({held.front(), held.back()});
    }
    if (!bins.empty()) return {*x, std::move(bins)};
    throw DataError(fmt::format("no bin of '{}' has its centre in the range to plot", x->name()));
  }

  Axis axis;
  std::optional<Observable> x;
  bool is_discrete = false;
  std::vector<double> values;
};

void take_histogram(Selection& selection, const Histogram& histogram) {
  for (const Observable& x : node_of(selection.model).coordinates()) {
    if (std::ranges::count(histogram.axes(), x.name(), &Axis::name) > 0) continue;
    throw DataError(fmt::format("the histogram has no axis '{}'", x.name()));
  }
  std::vector<Dataset::Column> columns;
  FitRange fit_range;
  FitRange cut;
  std::size_t stride = histogram.counts().size();
  for (const Axis& axis : histogram.axes()) {
    const BinValues bins(selection.model, axis);
    fit_range = fit_range & bins.widened(selection.fit_range);
    cut = cut & bins.widened(selection.cut);
    stride /= axis.bin_count();
    std::vector<double> column(histogram.counts().size());
    for (std::size_t i = 0; i < column.size(); ++i) {
      column[i] = bins.values[i / stride % axis.bin_count()];
    }
    columns.emplace_back(axis.name(), std::move(column));
  }
  selection.is_weighted = !histogram.variances().empty();
  if (selection.is_weighted) columns.emplace_back(kVarianceColumn, histogram.variances());
  selection.events = Dataset(std::move(columns)).with_weights(histogram.counts());
  selection.axes = histogram.axes();
  selection.fit_range = std::move(fit_range);
  selection.cut = std::move(cut);
}

void check_derived(const ModelChannel& channel, const std::vector<DerivedObservable>& derived) {
  for (const auto& [x, value] : derived) {
    if (!channel.events) throw DataError("a derived observable needs events, not a histogram");
    if (has_name(node_of(channel.density).coordinates(), x.name())) {
      throw ModelError(fmt::format(
          "the model has an observable '{}'; give the derived one another name", x.name()));
    }
    for (const Observable& used : value.observables()) coordinate_of(channel.density, used.name());
  }
}

Selection whole_selection(const ModelChannel& channel, const SpectrumOptions& options) {
  const Density& model = channel.density;
  node_of(model).check_tree();
  check_derived(channel, options.derived);
  Selection selection{.model = model,
                      .fit_range = channel.range,
                      .cut = channel.range & options.cut,
                      .heading = joined_text({options.title, channel.name}),
                      .derived = options.derived};
  for (const auto& [name, intervals] : selection.cut.intervals()) {
    selection.cut_observables.push_back(coordinate_of(model, name, options.derived));
    require_something_left(model, selection.cut_observables.back(), selection.cut);
  }
  if (channel.events) {
    selection.events = *channel.events;
    selection.is_weighted = channel.events->is_weighted();
  } else {
    take_histogram(selection, channel.histogram.value());
  }
  selection.events = with_derived(
      selection.fit_range.select(selection.events.within(node_of(model).coordinates())),
      options.derived);
  for (const Observable& x : options.observables) {
    selection.shown.push_back(coordinate_of(model, x.name(), options.derived));
  }
  if (!selection.shown.empty()) return selection;
  selection.shown = model.observables();
  for (const DerivedObservable& one : options.derived) selection.shown.push_back(one.observable);
  return selection;
}

void add_states(const Selection& selection, const std::optional<Observable>& by, bool sums_states,
                const std::string& whole, std::vector<Selection>& all) {
  std::optional<Observable> category = by;
  if (!sums_states && is_simultaneous(selection.model)) {
    const Observable own = describe(selection.model).arguments[0].observables()[0];
    if (own.name() != whole && !has_name(selection.shown, own.name())) category = own;
  }
  if (!category) {
    all.push_back(selection);
    if (all.size() <= kMostSelections) return;
    throw ModelError(fmt::format(
        "a plot shows at most {} states apart; choose some with a cut, or set `sums_states`",
        kMostSelections));
  }
  for (const State& state : states_in(*category, selection.cut)) {
    Selection part = selection.of_state(*category, state.value);
    part.heading = joined_text({part.heading, state_title(*category, state)});
    const bool is_by = by && by->name() == category->name();
    add_states(part, is_by ? std::nullopt : by, sums_states || part.model.is(selection.model),
               whole, all);
  }
}

}  // namespace

std::string Selection::title(const std::vector<Observable>& own_axes) const {
  std::vector<std::string> parts = {heading};
  for (const Observable& x : without(cut_observables, own_axes)) parts.push_back(cut_text(x, cut));
  return joined_text(std::move(parts));
}

Selection Selection::of_state(const Observable& category, double value) const {
  const FitRange slice = FitRange::states(category, {value});
  Selection part = *this;
  part.cut = cut & slice;
  part.cut_observables = without(cut_observables, {category});
  if (!is_simultaneous(model) || describe(model).arguments[0].name() != category.name())
    return part;

  // The state's own density has components to show, and its own events give its conditions. Without
  // such events, those of all states must do.
  const Dataset own = slice.select(events);
  const bool has_events = Reducer(own.communicator()).any(own.size() > 0);
  if (!has_events && model.is_extended() && !model.conditions().empty()) return part;
  part.model = describe(model).parts[&state_of(category, value) - category.states().data()];
  part.events = own;
  return part;
}

std::vector<Selection> selections_of(const ModelChannel& channel, const SpectrumOptions& options,
                                     const std::string& whole) {
  if (!channel.events && !channel.histogram) return {};
  Selection selection = whole_selection(channel, options);
  std::optional<Observable> by;
  if (options.by) by = category_of(channel.density, options.by->name());
  // A category that is asked for as an axis is not split, and by default one that is split or has
  // one state left is no axis.
  const std::vector<Observable> shown = selection.shown;
  if (options.observables.empty()) selection.shown.clear();
  std::vector<Selection> all;
  add_states(selection, by, options.sums_states, whole, all);
  const Reducer ranks(selection.events.communicator());
  const std::size_t count = ranks.rows(selection.cut.select(selection.events).size()).total;
  for (Selection& one : all) {
    one.typical_count = static_cast<double>(count) / static_cast<double>(all.size());
    if (!options.observables.empty()) continue;
    std::ranges::copy_if(shown, std::back_inserter(one.shown), [&](const Observable& x) {
      return !x.is_category() || states_in(x, one.cut).size() > 1;
    });
    if (one.shown.empty()) one.shown = shown;
  }
  return all;
}

std::vector<std::optional<SpectrumOptions>> options_of_channels(
    const std::vector<ModelChannel>& channels, const SpectrumOptions& options) {
  std::vector<Observable> named = options.observables;
  for (const auto& [name, intervals] : options.cut.intervals()) named.emplace_back(name);
  if (options.by) named.push_back(*options.by);
  for (const DerivedObservable& one : options.derived) named.push_back(one.observable);

  std::vector<Observable> unknown = named;
  std::vector<std::optional<SpectrumOptions>> all;
  for (const ModelChannel& channel : channels) {
    std::vector<Observable> known = node_of(channel.density).coordinates();
    SpectrumOptions own = options;
    if (channels.size() > 1) {
      std::erase_if(own.derived, [&](const DerivedObservable& one) {
        return !without(one.value.observables(), known).empty();
      });
    }
    for (const DerivedObservable& one : own.derived) known.push_back(one.observable);
    const std::vector<Observable> foreign = without(named, known);
    unknown = without(unknown, known);
    own.observables = without(options.observables, foreign);
    own.cut = without_names(options.cut, foreign);
    if (own.by && has_name(foreign, own.by->name())) own.by.reset();
    const bool is_shown = options.observables.empty() || !own.observables.empty();
    all.push_back(is_shown ? std::optional(own) : std::nullopt);
  }
  if (unknown.empty()) return all;
  if (channels.size() == 1) coordinate_of(channels[0].density, unknown[0].name());
  throw ModelError(
      fmt::format("the plot names '{}', on which no channel's density depends", unknown[0].name()));
}

Observable category_of(const Density& model, const std::string& name) {
  Observable category = coordinate_of(model, name);
  if (category.is_category()) return category;
  throw node_of(model).error(fmt::format("'{}' has no states; make it a Category", name));
}

const State& state_of(const Observable& category, double value) {
  const auto found = std::ranges::find(category.states(), value, &State::value);
  if (found != category.states().end()) return *found;
  throw ModelError(fmt::format("'{}' has no state of the value {}", category.name(), value));
}

std::string state_title(const Observable& category, const State& state) {
  if (state.label != fmt::to_string(state.value)) return state.label;
  return fmt::format("{} = {}", category.label(), state.label);
}

FitRange in_state(const Observable& category, double value) {
  return FitRange::states(category, {state_of(category, value).value});
}

FitRange in_state(const Observable& category, std::string_view label) {
  const auto found = std::ranges::find(category.states(), label, &State::label);
  if (found != category.states().end()) return in_state(category, found->value);
  throw ModelError(fmt::format("'{}' has no state of the label '{}'", category.name(), label));
}

Dataset with_derived(const Dataset& events, const std::vector<DerivedObservable>& derived) {
  if (derived.empty()) return events;
  const auto copy_of = [](std::span<const double> all) {
    return std::vector(all.begin(), all.end());
  };
  std::vector<Dataset::Column> columns;
  columns.reserve(derived.size() + events.names().size());
  for (const auto& [x, value] : derived) columns.emplace_back(x, values_at(value, events));
  for (const std::string& name : events.names()) {
    if (std::ranges::count(columns, name, &Dataset::Column::name) > 0) continue;
    columns.emplace_back(name, copy_of(events.column(name)));
  }
  const Dataset more = Dataset(std::move(columns)).as_share(events.communicator());
  return events.is_weighted() ? more.with_weights(copy_of(events.weights())) : more;
}

bool is_simultaneous(const Density& density) { return describe(density).kind == "simultaneous"; }

FitRange without_names(const FitRange& range, const std::vector<Observable>& observables) {
  FitRange::Intervals rest = range.intervals();
  for (const Observable& x : observables) rest.erase(x.name());
  return FitRange(std::move(rest));
}

std::vector<double> values_in_bin(const Observable& x, const std::vector<double>& edges,
                                  std::size_t bin) {
  std::vector<double> values = transformed(x.ranges(), [](Range one) { return one.lower; });
  if (!x.is_category()) {
    values.resize(static_cast<std::size_t>(edges[bin + 1] - edges[bin]) + 1);
    std::iota(values.begin(), values.end(), std::ceil(std::max(edges[bin], 0.0)));
  }
  std::erase_if(values, [&](double value) {
    const bool is_on_last_edge = bin + 2 == edges.size() && value == edges.back();
    return !x.contains(value) || value < edges[bin] ||
           (value >= edges[bin + 1] && !is_on_last_edge);
  });
  return values;
}

bool takes_single_values(const Density& model, const Observable& x, Range stretch) {
  return x.is_category() || (node_of(model).is_discrete(x.name()) &&
                             stretch.upper - stretch.lower <= kMostSingleValues);
}

}  // namespace stitch::fit
