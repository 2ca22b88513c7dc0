#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/frontend/stored_graph.h>

#include <algorithm>
#include <set>

#include "cli/src/commands.h"
#include "cli/src/output.h"
#include "cli/src/words.h"

namespace stitch::cli {
namespace {

using fit::Parameter;

[[noreturn]] void throw_unknown(const fit::Loss& loss, std::string_view option,
                                std::string_view name) {
  constexpr std::size_t kMostShown = 20;
  std::vector<std::string> names;
  for (const Parameter& parameter : loss.parameters()) names.push_back(parameter.name());
  if (names.empty()) names = {"none"};
  throw fit::ModelError(
      fmt::format("{}: the model has no parameter '{}'; it has {}{}", option, name,
                  fmt::join(std::span(names).first(std::min(names.size(), kMostShown)), ", "),
                  names.size() > kMostShown ? " and more (see `stitch inspect`)" : ""));
}

// A name stands for its per-bin parameters too, and one that ends in * for all that start with it.
std::vector<Parameter> matching(const fit::Loss& loss, std::string_view option,
                                const std::string& pattern) {
  const std::string prefix =
      pattern.ends_with('*') ? pattern.substr(0, pattern.size() - 1) : pattern + "[";
  std::vector<Parameter> parameters = loss.parameters();
  std::erase_if(parameters, [&](const Parameter& parameter) {
    return parameter.name() != pattern && !parameter.name().starts_with(prefix);
  });
  if (parameters.empty()) throw_unknown(loss, option, pattern);
  return parameters;
}

fit::Range ends_of(std::string_view option, const std::string& word) {
  const std::vector<std::string> ends = split(word, ':');
  if (ends.size() != 2) throw Error(fmt::format("{} needs LOW:HIGH, not '{}'", option, word));
  fit::Range limits;
  if (!ends[0].empty() && ends[0] != "-inf") limits.lower = finite_number(option, ends[0]);
  if (!ends[1].empty() && ends[1] != "inf") limits.upper = finite_number(option, ends[1]);
  return limits;
}

std::map<std::string, fit::Blinding> blindings_of(const Arguments& arguments) {
  if (arguments.blind.empty() != arguments.secret.empty()) {
    throw Error("--blind NAME=SCALE and --secret TEXT need each other");
  }
  std::map<std::string, fit::Blinding> blindings;
  for (const std::string& word : arguments.blind) {
    const auto [name, scale] = split_assignment("--blind", word, "NAME=SCALE");
    const fit::Blinding blinding{arguments.secret, finite_number("--blind", scale)};
    if (!blindings.emplace(name, blinding).second)
      throw Error("--blind names '" + name + "' twice");
  }
  for (const std::string& name : arguments.blind_signs) {
    if (!blindings.contains(name)) throw Error("--blind-sign needs --blind " + name + "=SCALE too");
    blindings[name].hides_sign = true;
  }
  return blindings;
}

void change_parameters(const fit::Loss& loss, const ParameterChanges& changes) {
  // Limits that change are lifted first and set last, since a new value may lie outside the old
  // limits, and the old value outside the new ones.
  std::vector<std::pair<Parameter, fit::Range>> new_limits;
  for (const std::string& word : changes.limits) {
    const auto [name, ends] = split_assignment("--limits", word, "NAME=LOW:HIGH");
    for (const Parameter& parameter : matching(loss, "--limits", name)) {
      new_limits.emplace_back(parameter, ends_of("--limits", ends));
      parameter.set_limits(-fit::kInfinity, fit::kInfinity);
    }
  }
  if (!changes.start_file.empty()) {
    const fit::FitResult start = fit::FitResult::load(changes.start_file);
    std::set<std::string> names;
    for (const Parameter& parameter : loss.parameters()) names.insert(parameter.name());
    for (const fit::FittedParameter& saved : start.parameters) {
      if (!names.contains(saved.name)) throw_unknown(loss, "--start", saved.name);
    }
    start.apply(loss);
  }

  const auto assign = [&](std::string_view option, const std::string& word) {
    const auto [name, value] = split_assignment(option, word, "NAME=VALUE");
    for (const Parameter& parameter : matching(loss, option, name)) {
      parameter.set_value(finite_number(option, value));
    }
    return name;
  };
  for (const std::string& word : changes.set) assign("--set", word);
  for (const std::string& word : changes.fix) {
    const std::string name = word.find('=') == std::string::npos ? word : assign("--fix", word);
    for (const Parameter& parameter : matching(loss, "--fix", name)) parameter.fix();
  }
  for (const std::string& name : changes.free) {
    for (const Parameter& parameter : matching(loss, "--free", name)) parameter.release();
  }
  for (const auto& [parameter, limits] : new_limits)
    parameter.set_limits(limits.lower, limits.upper);
}

void check_data_options(const fit::ModelOptions& options) {
  const fit::DataOptions& data = options.data_options;
  const fit::TableOptions& table = data.table;
  const bool any_given = !data.weight.empty() || !data.selection.empty() || !data.columns.empty() ||
                         !table.names.empty() || table.separator != 0 || table.decimal_mark != 0 ||
                         table.drop_missing;
  if (any_given && options.data.empty()) {
    throw Error(
        "--weight, --select and the other options for data apply to a file given with --data");
  }
}

}  // namespace

fit::FitRange fit_range_of(std::string_view option, const std::vector<std::string>& words) {
  fit::FitRange::Intervals intervals;
  for (const std::string& word : words) {
    const auto [name, list] = split_assignment(option, word, "NAME=LOW:HIGH,...");
    for (const std::string& part : split(list, ',')) {
      // A single number is a state of a category.
      intervals[name].push_back(
          ends_of(option, is_number(part) ? fmt::format("{0}:{0}", part) : part));
    }
  }
  return fit::FitRange(std::move(intervals));
}

bool holds_graph(const std::string& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && is_graph_file(file);
}

fit::Model load_model(const Arguments& arguments) {
  if (holds_graph(arguments.file)) {
    throw FileError(arguments.file + ": this is a stored graph, not a model; see `stitch run`");
  }
  check_data_options(arguments.model);
  fit::ModelOptions options = arguments.model;
  options.range = fit_range_of("--range", arguments.ranges);
  options.blind = blindings_of(arguments);
  if (!arguments.hs3_file.empty() && !(arguments.ranges.empty() && arguments.blind.empty())) {
    throw Error(
        "an HS3 file holds neither a fit range nor blinding; write it without --range and --blind");
  }
  fit::Model model = fit::read_model(arguments.file, options);
  if (model.rows) tell("note", arguments.model.data.string() + ": " + to_string(*model.rows));
  for (const std::string& note : model.notes) tell("note", note);
  change_parameters(model.loss, arguments.changes);
  return model;
}

fit::Model load_model_with_data(const Arguments& arguments) {
  fit::Model model = load_model(arguments);
  if (!model.has_data)
    throw FileError(arguments.file + ": the model has no data; give --data FILE");
  return model;
}

fit::Parameter chosen_parameter(const Arguments& arguments, const fit::Model& model) {
  if (arguments.parameter.empty()) {
    if (model.parameter_of_interest) return *model.parameter_of_interest;
    throw FileError(arguments.file + ": no parameter of interest is named; give --parameter NAME");
  }
  for (const Parameter& parameter : model.loss.parameters()) {
    if (parameter.name() == arguments.parameter) return parameter;
  }
  throw_unknown(model.loss, "--parameter", arguments.parameter);
}

}  // namespace stitch::cli
