#include <fmt/core.h>
#include <stitch/fit/histfactory.h>
#include <stitch/frontend/stored_graph.h>
#include <stitch/graph/dot.h>
#include <stitch/graph/error.h>

#include "cli/src/commands.h"
#include "cli/src/output.h"
#include "support/files/output_file.h"

namespace stitch::cli {
namespace {

std::string summary_table(const GraphFileSummary& summary) {
  std::string text = fmt::format("Stored graph, format version {}\n", summary.format_version);
  const auto add_entries = [&](std::string_view title, const auto& entries) {
    if (!entries.empty()) text += fmt::format("\n{}\n", title);
    for (const auto& [name, dtype, shape] : entries) {
      text += fmt::format("  {:<24} {} {}\n", name, to_string(dtype), to_string(shape));
    }
  };
  add_entries("Inputs", summary.inputs);
  add_entries("Variables", summary.variables);
  add_entries("Outputs", summary.outputs);
  if (!summary.op_counts.empty()) text += "\nNodes\n";
  for (const auto& [op, count] : summary.op_counts) text += fmt::format("  {:<24} {}\n", op, count);
  for (const std::string& name : summary.user_ops) text += "It needs the user's op " + name + "\n";
  for (const std::string& name : summary.key_callbacks) {
    text += "It needs the key callback " + name + "\n";
  }
  return text;
}

Json json_of(const std::vector<GraphFileSummary::Entry>& entries) {
  Json list = Json::array();
  for (const auto& [name, dtype, shape] : entries) {
    Json sizes = Json::array();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      sizes.push_back(shape[axis] == kDynamic ? Json() : Json(shape[axis]));
    }
    list.push_back({{"name", name}, {"dtype", to_string(dtype)}, {"shape", sizes}});
  }
  return list;
}

std::string summary_json(const GraphFileSummary& summary) {
  return text_of({{"format", "stored graph"},
                  {"version", summary.format_version},
                  {"inputs", json_of(summary.inputs)},
                  {"variables", json_of(summary.variables)},
                  {"outputs", json_of(summary.outputs)},
                  {"op_counts", summary.op_counts},
                  {"user_ops", summary.user_ops},
                  {"key_callbacks", summary.key_callbacks}});
}

Json json_of(const fit::ModelChannel& channel) {
  Json json = {{"name", channel.name},
               {"density", channel.density.name()},
               {"extended", channel.density.is_extended()},
               {"observables", Json::object()}};
  for (const fit::Observable& observable : channel.density.observables()) {
    json["observables"][observable.name()] = {{"lower", observable.lower()},
                                              {"upper", observable.upper()}};
  }
  for (const auto& [name, intervals] : channel.range.intervals()) {
    for (const auto& [lower, upper] : intervals) {
      json["fit_range"][name].push_back({{"lower", lower}, {"upper", upper}});
    }
  }
  if (channel.events) json["events"] = channel.events->size();
  if (channel.histogram) json["bins"] = channel.histogram->counts().size();
  return json;
}

// Yields at a known blinded value would show the offset.
Json json_of(const fit::ChannelYields& channel, bool is_blinded) {
  Json json = {{"name", channel.name},
               {"bins", channel.observed.counts().size()},
               {"observed", channel.observed.counts()},
               {"samples", Json::object()}};
  for (const auto& sample : channel.samples)
    json["samples"][sample.name] = is_blinded ? Json() : Json(sample.expected);
  return json;
}

std::string summary_json(const fit::Model& model, bool is_blinded = false) {
  Json json = {{"format", model.format},
               {"measurement", model.measurement},
               {"parameter_of_interest", nullptr},
               {"has_data", model.has_data},
               {"events", model.loss.event_count()},
               {"channels", Json::array()},
               {"parameters", Json::object()}};
  if (const auto& signal = model.parameter_of_interest)
    json["parameter_of_interest"] = signal->name();
  for (const auto& channel : model.channels) json["channels"].push_back(json_of(channel));
  const fit::ShowBlinded true_values;
  for (const auto& channel : channel_yields(model.loss))
    json["channels"].push_back(json_of(channel, is_blinded));
  for (const fit::Parameter& parameter : model.loss.parameters()) {
    append_member(json["parameters"], parameter.name(),
                  {{"value", parameter.value()},
                   {"lower_limit", parameter.lower()},
                   {"upper_limit", parameter.upper()},
                   {"fixed", parameter.is_fixed()}});
  }
  add_rows(json, model.rows);
  return text_of(json);
}

}  // namespace

ExitStatus inspect_command(const Arguments& arguments) {
  if (holds_graph(arguments.file)) {
    const GraphFileSummary summary = inspect_graph(arguments.file);
    if (!arguments.dot_file.empty()) {
      support::write_file<FileError>(arguments.dot_file,
                                     {to_dot(load_graph(arguments.file).graph)});
    }
    print(arguments.json ? summary_json(summary) : summary_table(summary));
  } else {
    if (!arguments.dot_file.empty()) throw Error("--dot draws stored graphs, not models");
    const fit::Model model = load_model(arguments);
    print(arguments.json ? summary_json(model, !arguments.blind.empty()) : to_string(model));
  }
  return ExitStatus::kDone;
}

ExitStatus convert_command(const Arguments& arguments) {
  const fit::Model model = load_model_with_data(arguments);
  write_hs3(arguments.hs3_file, model.loss, model.parameter_of_interest);
  if (arguments.json) print(summary_json(fit::read_model(arguments.hs3_file)));
  return ExitStatus::kDone;
}

}  // namespace stitch::cli
