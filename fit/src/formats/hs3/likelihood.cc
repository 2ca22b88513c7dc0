#include <fmt/format.h>

#include <algorithm>

#include "fit/src/formats/hs3/bare_model.h"
#include "fit/src/formats/hs3/constraints.h"
#include "fit/src/formats/hs3/densities/distributions.h"
#include "fit/src/formats/hs3/histfactory_reader.h"
#include "fit/src/formats/hs3/simultaneous.h"
#include "fit/src/formats/hs3/traces.h"
#include "fit/src/likelihood/density_in_range.h"
#include "fit/src/likelihood/reducer.h"
#include "fit/src/model/density_node.h"
#include "support/tables/columns.h"

namespace stitch::fit {
namespace hs3 {
namespace {

// A distribution, and the data set that was observed for it.
struct Pair {
  Json distribution;
  Data data;
  // Where the file has `data`. Without it, they only say what the observables are.
  std::optional<Json> source;
};

// Weighting by another column says that the rows are events.
bool holds_bin_counts(const ModelOptions& options) {
  const DataOptions& data = options.data_options;
  const support::ColumnIndex columns(read_column_names(options.data, data.table));
  const auto found = columns.find("count");
  return !found.empty() && (data.weight.empty() || columns.find(data.weight) == found);
}

Histogram read_bin_counts(const std::vector<Axis>& axes, const ModelOptions& options,
                          RowCounts& rows) {
  const auto observables =
      transformed(axes, [](const Axis& axis) { return Observable(axis.name()); });
  DataOptions data = options.data_options;
  if (data.weight.empty()) data.weight = "count";
  const Dataset table = read_dataset(options.data, observables, data, &rows);
  const Histogram rows_in_bins(axes, table.with_weights(std::vector(table.size(), 1.0)));
  const std::size_t bins = bin_count(axes);
  const auto filled = static_cast<std::size_t>(std::ranges::count(rows_in_bins.counts(), 1.0));
  if (filled != bins || table.size() != bins) {
    throw FileError(fmt::format(
        "{}: a table with the column 'count' needs one row at the centre of each of the model's {} "
        "bins, but it has {} rows, and {} bins have just one; if the rows are events, rename that "
        "column",
        options.data.string(), bins, table.size(), filled));
  }
  if (std::ranges::min(table.weights()) < 0) {
    throw FileError(fmt::format("{}: a count is negative", options.data.string()));
  }
  return {axes, Histogram(axes, table).counts()};
}

class LikelihoodReader {
 public:
  LikelihoodReader(const Json& root, const ModelOptions& options)
      : options_(options), document_(root, options), histfactory_(document_) {}

  Model read() {
    read_pairs();
    for (const Pair& pair : pairs_) {
      for (const Observable& x : pair.data.observables) {
        document_.observables.emplace(x.name(), x.ranges()[0]);
      }
    }
    for (Pair& pair : pairs_) add_channel(pair);
    histfactory_.finish();
    take_replacement_counts();
    const Loss loss = total_loss();
    check_leftovers(loss);
    return {.loss = loss,
            .parameter_of_interest = parameter_of_interest(loss),
            .channels = std::move(channels_),
            .has_data = pairs_.empty() || pairs_[0].source || !options_.data.empty(),
            .rows = std::move(rows_),
            .format = document_.origin.is_roofit ? "HS3 (RooFit dialect)" : "HS3 (standard)",
            .measurement = document_.likelihood
                               ? document_.analysis.value_or(*document_.likelihood).name()
                               : "",
            .notes = std::move(document_.notes)};
  }

 private:
  void read_pairs() {
    if (!document_.likelihood) return read_bare_pairs(options_.measurement);
    const Json& likelihood = *document_.likelihood;
    allow_fields(likelihood, {"distributions", "data", "aux_distributions"});
    const std::vector<Json> references = likelihood.at("distributions").nonempty_items();
    const std::vector<Json> data = likelihood.at("data").items(references.size(), "distribution");
    // ROOT writes 0 where it has found no data set for a ModelConfig. That is no measured value.
    const auto is_zero = [](const Json& item) { return item.is_number() && item.number() == 0; };
    if (document_.origin.is_export() && std::ranges::all_of(data, is_zero)) {
      if (data.size() == 1) return read_bare_pairs(references[0].string());
      likelihood.at("data").fail(
          "RooFit has found no data for these channels; import the data set into the workspace, "
          "and export again");
    }
    constraints_ = constraints_of_model_config(document_);
    for (std::size_t i = 0; i < data.size(); ++i) {
      const Json& distribution = document_.distribution(references[i]);
      if (data[i].is_number()) {
        measurements_.push_back({distribution, data[i].number()});
      } else {
        add_pair(distribution, std::vector(1, resolve(document_.data_sets, data[i], "data set")));
      }
    }
  }

  // For the model named `wanted`, or the only one, if no likelihood gives it data.
  void read_bare_pairs(const std::string& wanted) {
    if (const std::optional<Simultaneous> model = find_simultaneous(document_, wanted)) {
      constraints_ = model->constraints;
      for (const auto& [member, data] : model->channels) add_pair(member, std::vector(1, data));
      return;
    }
    const Json distribution = sole_distribution(document_, wanted);
    const std::vector<Json> sets = document_.root.items_at("data");
    if (sets.size() == 1) return add_pair(distribution, sets);
    if (sets.size() > 1 && options_.data.empty()) {
      if (!has_one_split_data_set(document_)) {
        document_.root.at("data").fail(
            "there are several data sets, and no likelihood to say which");
      }
      document_.note("The data have categories, which the model does not use.");
      return add_pair(distribution, sets);
    }
    Data& blank = pairs_.emplace_back(Pair{distribution}).data;
    if (type_of(distribution) == "histfactory_dist") return;
    blank.observables = find_observables(document_, distribution, options_);
    blank.events =
        dataset_of(blank.observables, std::vector<std::vector<double>>(blank.observables.size()));
  }

  // Channels may share a data set, but each has its own copy.
  void add_pair(const Json& distribution, const std::vector<Json>& parts) {
    const Json& json = parts[0];
    if (type_of(json) == "point") {
      return measurements_.push_back(read_point_data(distribution, json, document_));
    }
    Data data = read_data(parts, document_);
    document_.size.terms.add(data.observables.size(), json);
    document_.size.numbers.add(data.histogram ? data.histogram->counts().size()
                                              : data.events->size() * data.observables.size(),
                               json);
    pairs_.push_back({distribution, std::move(data), json});
  }

  void add_channel(Pair& pair) {
    std::map<std::string, Quantity> observables;
    for (const Observable& x : pair.data.observables) observables.emplace(x.name(), x);
    Scope scope(document_, std::move(observables));
    DistributionReader reader(scope);
    const Part& part = reader(pair.distribution);
    for (const auto& [name, json] : part.constraints) constraints_.push_back(json);
    if (part.histfactory) {
      return histfactory_.add_channel(*part.histfactory, pair.source ? &pair.data : nullptr);
    }
    if (!part.density) pair.distribution.fail("depends on none of the observables of its data");
    if (!options_.data.empty()) take_replacement_data(part, pair.data);
    if (pair.source && options_.data.empty()) {
      check_unused_axes(document_, *pair.source, pair.data, *part.density);
    }
    note_possible_conditions(pair.distribution, part);
    pair.distribution.blame([&] { add_density(pair, part); });
  }

  void note_possible_conditions(const Json& distribution, const Part& part) {
    const NameSet& names = part.likely_conditions;
    if (names.empty() || document_.origin.is_own || options_.as_written) return;
    if (names.size() == part.density->observables().size()) {
      return document_.note(
          "The shapes in {} are normalised over {} together. If one of those is a condition, name "
          "it (--conditional OBSERVABLE).",
          in_quotes(distribution.name()), in_quotes(names));
    }
    document_.note(
        "The shapes in {} are normalised over {} too. If that is a condition, such as a per-event "
        "error, say so (--conditional {}).",
        in_quotes(distribution.name()), in_quotes(*names.begin()), *names.begin());
  }

  void check_leftovers(const Loss& loss) {
    for (const auto& [name, is_used] : document_.conditional) {
      if (is_used) continue;
      document_.root.fail(
          "{} is named as conditional, but is neither a distribution of the likelihood that could "
          "have a condition, nor an observable that could be one",
          in_quotes(name));
    }
    check_unused_ranges(document_);
    // Of several distributions that nothing uses, a file without categories needs one chosen.
    check_unused_constraints(document_, loss,
                             document_.likelihood || !options_.measurement.empty());
    // HistFactory's modifiers imply variables that they do not mention.
    if (channels_.size() == pairs_.size() + measurements_.size()) {
      check_unused_variables(document_, channels_);
    }
  }

  void add_density(const Pair& pair, const Part& part) {
    ModelChannel channel{pair.distribution.name(), *part.density, {}, pair.data.histogram};
    channel.range = range_for(channel.density, options_.range);
    if (!part.axes.empty()) {
      channel.histogram = binned_like(pair.data, part.axes, pair.distribution, document_);
    }
    if (channel.histogram) {
      if (channel.range.is_everything()) {
        note_bins_out_of_range(document_, pair.data, *channel.histogram);
      }
      channel.histogram = channel.range.select(*channel.histogram);
      losses_.push_back(binned_nll(channel.density, *channel.histogram, channel.range,
                                   part.is_integrated ? BinRule::kIntegral : BinRule::kCentre));
    } else if (part.is_integrated) {
      pair.distribution.fail("describes counts in bins, but its data are not binned");
    } else {
      const Communicator& ranks = options_.communicator;
      const Dataset& read = *pair.data.events;
      const Dataset share =
          channel.range.select(read.communicator().is(ranks) ? read : read.split(ranks));
      channel.events = share.within(node_of(channel.density).coordinates());
      const std::size_t total = Reducer(ranks).rows(share.size()).total;
      if (const std::size_t dropped = total - Reducer(ranks).rows(channel.events->size()).total) {
        document_.note("{} of the {} events for {} are out of range, and left out.", dropped, total,
                       in_quotes(pair.distribution.name()));
      }
      losses_.push_back(unbinned_nll(channel.density, *channel.events, channel.range));
    }
    channels_.push_back(std::move(channel));
  }

  [[noreturn]] void fail_several_channels() const {
    document_.root.fail("{} can replace the data of one channel, but there are several",
                        options_.data.string());
  }

  // Data that the file has in bins stay in those bins.
  void take_replacement_data(const Part& part, Data& data) {
    if (rows_) fail_several_channels();
    const std::vector<Axis> axes = data.histogram ? data.histogram->axes() : part.axes;
    if (!axes.empty() && holds_bin_counts(options_)) {
      data.histogram = read_bin_counts(axes, options_, rows_.emplace());
      data.events.reset();
      return document_.note("The column 'count' is read as the counts of the model's bins.");
    }
    const std::vector<Observable> used = node_of(*part.density).coordinates();
    std::vector<Observable> in_order = without(data.observables, without(data.observables, used));
    data.events = files::read_replacement(in_order, options_, rows_.emplace());
    if (!data.histogram) return;
    data.histogram = Histogram(data.histogram->axes(), *data.events);
    data.events.reset();
    document_.note(
        "The events are counted in the bins of the file's own data. If the rows are bins, name the "
        "column of their contents 'count'.");
  }

  void take_replacement_counts() {
    if (options_.data.empty()) return;
    if (histfactory_.spec.channels.empty()) {
      if (!rows_) document_.root.fail("has no channel whose data could be replaced");
      return;
    }
    if (rows_) fail_several_channels();
    rows_ = files::replace_counts(histfactory_.spec, options_);
  }

  Loss total_loss() {
    const auto add_parameters = [&](const std::vector<Parameter>& parameters) {
      for (const Parameter& one : parameters) document_.channel_parameters.insert(one.name());
    };
    for (const Loss& loss : losses_) add_parameters(loss.parameters());
    add_parameters(parameters_of(histfactory_.spec.inputs));

    std::ranges::copy(histfactory_.named_constraints, std::back_inserter(constraints_));
    const auto add_listed = [&](const std::optional<Json>& owner, std::string_view key) {
      if (!owner) return;
      for (const Json& name : owner->items_at(key)) {
        constraints_.push_back(document_.distribution(name));
      }
    };
    add_listed(document_.likelihood, "aux_distributions");
    add_listed(document_.analysis, "aux_likelihood_terms");
    const std::vector<Loss> constraints =
        read_constraints(measurements_, constraints_, document_, histfactory_.spec);

    if (!histfactory_.spec.channels.empty()) {
      losses_.push_back(hist::make_loss(std::move(histfactory_.spec)));
    }
    std::ranges::copy(constraints, std::back_inserter(losses_));
    if (losses_.empty()) document_.root.fail("the likelihood has no term");
    // By halves, since each sum copies the terms of its parts.
    return reduced<Loss>(losses_, std::plus());
  }

  std::optional<Parameter> parameter_of_interest(const Loss& loss) {
    std::map<std::string, Parameter> parameters;
    for (const Parameter& parameter : loss.parameters())
      parameters.emplace(parameter.name(), parameter);
    if (!document_.analysis) return std::nullopt;
    std::optional<Parameter> first;
    for (const Json& name : document_.analysis->items_at("parameters_of_interest")) {
      const auto found = parameters.find(name.string());
      if (found != parameters.end()) {
        if (!first) first = found->second;
      } else if (document_.is_defined(name.string())) {
        document_.note("The likelihood has no parameter {}, which is listed as of interest.",
                       in_quotes(name.string()));
      } else {
        name.fail("{} is not defined", in_quotes(name.string()));
      }
    }
    return first;
  }

  const ModelOptions& options_;
  Document document_;
  HistFactoryReader histfactory_;
  std::vector<Pair> pairs_;
  std::vector<Measurement> measurements_;
  std::vector<Json> constraints_;
  std::vector<Loss> losses_;
  std::vector<ModelChannel> channels_;
  std::optional<RowCounts> rows_;
};

}  // namespace
}  // namespace hs3

Model files::read_hs3(const Json& root, const ModelOptions& options) {
  return hs3::LikelihoodReader(root, options).read();
}

}  // namespace stitch::fit
