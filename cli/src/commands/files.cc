#include <fmt/core.h>
#include <stitch/graph/dot.h>
#include <stitch/graph/error.h>

#include "cli/src/commands.h"
#include "cli/src/json_reports.h"
#include "cli/src/load_model.h"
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

}  // namespace

ExitStatus inspect_command(const Arguments& arguments) {
  if (holds_graph(arguments.file)) {
    const GraphFileSummary summary = inspect_graph(arguments.file);
    if (!arguments.dot_file.empty()) {
      support::write_file<FileError>(arguments.dot_file,
                                     {to_dot(load_graph(arguments.file).graph)});
    }
    print(arguments.json ? to_json(summary) : summary_table(summary));
  } else {
    if (!arguments.dot_file.empty()) throw Error("--dot draws stored graphs, not models");
    const fit::Model model = load_model(arguments);
    print(arguments.json ? to_json(model) : to_string(model));
  }
  return ExitStatus::kDone;
}

ExitStatus convert_command(const Arguments& arguments) {
  const fit::Model model = load_model_with_data(arguments);
  write_hs3(arguments.hs3_file, model.loss, model.parameter_of_interest);
  if (arguments.json) print(to_json(fit::read_model(arguments.hs3_file)));
  return ExitStatus::kDone;
}

}  // namespace stitch::cli
