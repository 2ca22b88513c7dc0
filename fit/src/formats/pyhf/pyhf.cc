#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "fit/src/formats/readers.h"
#include "fit/src/likelihood/histfactory/builder.h"
#include "fit/src/model/lists.h"

namespace stitch::fit::files {
namespace {

using hist::ParameterSet;
using hist::Role;

void add_modifier(const HistFactory::Sample& sample, std::size_t bins, const Json& modifier) {
  modifier.allow_keys({"name", "type", "data"});
  const std::string& name = modifier.name();
  const std::string& type = modifier.at("type").string();
  if (type == "normsys") {
    const Json data = modifier.at("data");
    data.allow_keys({"lo", "hi"});
    sample.normsys(name, data.at("lo").number(), data.at("hi").number());
  } else if (type == "histosys") {
    const Json data = modifier.at("data");
    data.allow_keys({"lo_data", "hi_data"});
    sample.histosys(name, data.at("lo_data").numbers(bins, "bin"),
                    data.at("hi_data").numbers(bins, "bin"));
  } else if (type == "shapesys") {
    sample.shapesys(name, modifier.at("data").numbers(bins, "bin"));
  } else if (type == "staterror") {
    // Tools that scale a relative error by the yield write a negative one for a negative sample.
    std::vector<double> errors = modifier.at("data").numbers(bins, "bin");
    for (double& error : errors) error = std::abs(error);
    sample.staterror(name, errors);
  } else if (type != "normfactor" && type != "shapefactor" && type != "lumi") {
    modifier.at("type").fail(
        "unknown modifier type {}; the types are normfactor, lumi, normsys, histosys, "
        "shapefactor, shapesys and staterror",
        in_quotes(type));
  } else if (const auto data = modifier.find("data")) {
    data->fail("a {} takes no data; write null", type);
  } else if (type == "lumi") {
    sample.lumi(1, name);  // The measurement has to give its error.
  } else {
    type == "normfactor" ? sample.normfactor(name) : sample.shapefactor(name);
  }
}

void add_sample(const HistFactory::Channel& channel, std::size_t bins, const Json& json,
                std::vector<std::string>& notes) {
  json.allow_keys({"name", "data", "modifiers"});
  const HistFactory::Sample sample = json.blame(
      [&] { return channel.sample(json.name(), json.at("data").numbers(bins, "observed bin")); });
  std::map<std::pair<std::string_view, std::string_view>, Json> seen;
  for (const Json& modifier : json.at("modifiers").items()) {
    const auto [first, is_new] =
        seen.try_emplace({modifier.at("type").string(), modifier.name()}, modifier);
    if (is_new) {
      modifier.blame([&] { add_modifier(sample, bins, modifier); });
    } else if (first->second.canonical_text() == modifier.canonical_text()) {
      notes.push_back(fmt::format("The sample {} lists the modifier {} twice; it counts once.",
                                  in_quotes(json.name()), in_quotes(modifier.name())));
    } else {
      modifier.fail("the sample already has a modifier of this name and type; remove one");
    }
  }
}

void check_size(const Json& channels) {
  ModelSize size;
  std::set<std::pair<std::string_view, std::string_view>> sets;
  for (const Json& channel : channels.items()) {
    for (const Json& sample : channel.items_at("samples")) {
      for (const Json& modifier : sample.items_at("modifiers")) {
        const std::size_t bins = sample.at("data").size();
        size.modified_bins.add(bins, modifier);
        const std::string& type = modifier.at("type").string();
        const bool is_per_bin = type == "staterror" || type == "shapesys" || type == "shapefactor";
        if (is_per_bin) check_bin_name(modifier.name(), modifier);
        // A staterror has parameters of its own in each channel.
        const std::string_view owner = type == "staterror" ? channel.name() : std::string_view();
        if (sets.emplace(modifier.name(), owner).second)
          size.parameters.add(is_per_bin ? bins : 1, modifier);
      }
    }
  }
}

void add_channels(const HistFactory& model, const Json& workspace,
                  std::vector<std::string>& notes) {
  const Json observations = workspace.at("observations");
  workspace.at("channels").require_distinct_names();
  std::map<std::string, Json> unused = workspace.named_items_at("observations");
  check_size(workspace.at("channels"));

  struct Pending {
    Json json;
    HistFactory::Channel channel;
    std::size_t bins;
  };
  // pyhf numbers the parameters of a staterror that spans channels in the order of their names.
  std::map<std::string_view, Pending> by_name;
  for (const Json& json : workspace.at("channels").nonempty_items()) {
    json.allow_keys({"name", "samples"});
    const auto found = unused.extract(json.name());
    const Json observation = found ? found.mapped() : observations.item_named(json.name());
    observation.allow_keys({"name", "data"});
    const std::vector<double> counts = observation.at("data").numbers();
    const auto channel = observation.blame([&] { return model.channel(json.name(), counts); });
    by_name.emplace(json.name(), Pending{json, channel, counts.size()});
  }
  for (const auto& [name, pending] : by_name) {
    for (const Json& sample : pending.json.at("samples").nonempty_items()) {
      add_sample(pending.channel, pending.bins, sample, notes);
    }
  }
  for (const auto& [name, observation] : unused) {
    notes.push_back(fmt::format("The observation {} belongs to no channel.", in_quotes(name)));
  }
}

void configure_constraint(ParameterSet& set, const Json& config) {
  const std::size_t count = set.parameters.size();
  const std::string_view scale_key = set.role == Role::kShapeSys ? "factors" : "sigmas";
  const bool has_own_scale = !set.scales.empty() && set.role != Role::kSystematic;
  for (const std::string_view key : {"auxdata", "sigmas", "factors"}) {
    const bool applies = key == "auxdata" ? !set.scales.empty() : has_own_scale && key == scale_key;
    if (config.has(key) && !applies) config.at(key).fail("this modifier has no use for this key");
  }
  if (set.role == Role::kLumi || config.has("auxdata")) {
    set.measured = config.at("auxdata").numbers(count, "parameter");
    if (set.role == Role::kShapeSys) hist::check_counts(set.measured);
  }
  if (set.role == Role::kLumi || config.has(scale_key)) {
    set.scales = config.at(scale_key).numbers(count, "parameter");
    if (std::ranges::min(set.scales) <= 0) config.at(scale_key).fail("these must be positive");
  }
}

void configure(ParameterSet& set, const Json& config) {
  configure_constraint(set, config);
  const std::size_t count = set.parameters.size();
  std::vector<double> starts = set.role == Role::kLumi ? set.measured : std::vector<double>();
  if (const auto inits = config.find("inits")) starts = inits->numbers(count, "parameter");
  std::vector<Json> bounds;
  if (const auto list = config.find("bounds")) bounds = list->items(count, "parameter");

  for (std::size_t i = 0; i < count; ++i) {
    const Parameter& parameter = set.parameters[i];
    const std::vector<double> limits = bounds.empty()
                                           ? std::vector{parameter.lower(), parameter.upper()}
                                           : bounds[i].numbers(2, "end");
    parameter.set_limits(-kInfinity, kInfinity);
    if (!starts.empty()) parameter.set_value(starts[i]);
    parameter.set_limits(limits[0], limits[1]);
    if (bounds.empty()) make_limits_soft(parameter);
    if (const auto fixed = config.find("fixed")) {
      fixed->boolean() ? parameter.fix() : parameter.release();
    }
  }
}

// Returns the names that are configured, but belong to no modifier.
std::vector<std::string> configure_all(detail::HistFactoryState& state, const Json& config) {
  std::vector<std::string> strays;
  const std::map<std::string, Json> configured = config.named_items_at("parameters");
  for (const Json& entry : config.items_at("parameters")) {
    entry.allow_keys({"name", "inits", "bounds", "fixed", "auxdata", "sigmas", "factors"});
    const auto set = state.sets.find(entry.name());
    if (set == state.sets.end()) {
      strays.push_back(entry.name());
    } else {
      entry.blame([&] { configure(set->second, entry); });
    }
  }
  for (const auto& [name, set] : state.sets) {
    if (set.role != Role::kLumi || configured.contains(name)) continue;
    config.fail(
        "the lumi modifier {} needs an entry with 'auxdata' and 'sigmas' in "
        "'parameters'",
        in_quotes(name));
  }
  return strays;
}

std::optional<Parameter> parameter_of_interest(const detail::HistFactoryState& state,
                                               const Json& config,
                                               const std::vector<std::string>& strays) {
  const std::optional<Json> poi = config.find("poi");
  // Published background-only workspaces configure the signal strength that a patch will add.
  if (!poi || poi->string().empty() || std::ranges::count(strays, poi->string()) > 0) {
    return std::nullopt;
  }
  for (const std::string& name : {poi->string(), poi->string() + "[0]"}) {
    const auto found = state.parameters.find(name);
    if (found == state.parameters.end()) continue;
    if (name == poi->string() || !state.parameters.contains(poi->string() + "[1]")) {
      return found->second;
    }
    poi->fail("this modifier has a parameter per bin; name one of them, as in " + in_quotes(name));
  }
  poi->fail(
      "no modifier is named {}; apply the patch that adds the signal, or write "
      "\"\" for no parameter of interest",
      in_quotes(poi->string()));
}

// Unlike anything else, a measurement may be named "".
Json chosen_measurement(const Json& measurements, const std::string& wanted,
                        std::vector<std::string>& notes) {
  const std::vector<Json> all = measurements.nonempty_items();
  measurements.require_distinct_names();
  if (!wanted.empty()) return measurements.item_named(wanted);
  const auto names = transformed(all, [](const Json& one) { return one.at("name").string(); });
  if (all.size() > 1) {
    notes.push_back(fmt::format("Of {}, this is {}.", in_quotes(names), in_quotes(names[0])));
  }
  return all[0];
}

// pyhf fixes the factor of a bin whose yield is negative, whatever its error.
void note_negative_bins(const detail::HistFactoryState& state, std::vector<std::string>& notes) {
  std::vector<std::string> names;
  for (const auto& [name, set] : state.sets) {
    for (std::size_t i = 0; i < set.yields.size(); ++i) {
      if (set.yields[i] < 0 && set.variances[i] > 0 && set.parameters[i].is_fixed()) {
        names.push_back(set.parameters[i].name());
      }
    }
  }
  if (names.empty()) return;
  notes.push_back(fmt::format("As in pyhf, a bin with a negative yield has no error: {} fixed.",
                              in_quotes(names) + (names.size() == 1 ? " is" : " are")));
}

}  // namespace

void check_pyhf_version(const Json& file) {
  const std::optional<Json> version = file.find("version");
  if (version && version->string() != "1.0.0") {
    version->fail("the version is {}, but only 1.0.0 is known", in_quotes(version->string()));
  }
}

Model read_pyhf(const Json& workspace, const ModelOptions& options) {
  check_pyhf_version(workspace);
  workspace.allow_keys({"channels", "observations", "measurements", "version"});
  if (!options.conditional.empty()) workspace.fail("a pyhf workspace has nothing conditional");
  std::vector<std::string> notes;
  const HistFactory builder;
  add_channels(builder, workspace, notes);

  const Json measurement =
      chosen_measurement(workspace.at("measurements"), options.measurement, notes);
  measurement.allow_keys({"name", "config"});
  const Json config = measurement.at("config");
  config.allow_keys({"poi", "parameters"});
  detail::HistFactoryState& state = detail::HistFactoryState::of(builder);
  const std::vector<std::string> strays = configure_all(state, config);
  if (!strays.empty()) {
    notes.push_back(
        fmt::format("The measurement configures {}, which no modifier uses.", in_quotes(strays)));
  }

  note_negative_bins(state, notes);

  std::optional<RowCounts> rows;
  if (!options.data.empty()) rows = replace_counts(state.spec, options);
  return {.loss = state.loss_with_constraints(std::move(state.spec)),
          .parameter_of_interest = parameter_of_interest(state, config, strays),
          .rows = rows,
          .format = "pyhf workspace",
          .measurement = measurement.at("name").string(),
          .notes = std::move(notes)};
}

}  // namespace stitch::fit::files
