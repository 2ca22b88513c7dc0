#include <stitch/graph/error.h>

#include "cli/src/commands.h"
#include "cli/src/json_reports.h"
#include "cli/src/load_model.h"
#include "cli/src/output.h"

namespace stitch::cli {

ExitStatus inspect_command(const Arguments& arguments) {
  if (holds_graph(arguments.file)) return inspect_graph_command(arguments);
  if (!arguments.dot_file.empty()) throw Error("--dot draws stored graphs, not models");
  const fit::Model model = load_model(arguments);
  print(arguments.json ? to_json(model) : to_string(model));
  return ExitStatus::kDone;
}

ExitStatus convert_command(const Arguments& arguments) {
  const fit::Model model = load_model_with_data(arguments);
  write_hs3(arguments.hs3_file, model.loss, model.parameter_of_interest);
  if (arguments.json) print(to_json(fit::read_model(arguments.hs3_file)));
  return ExitStatus::kDone;
}

}  // namespace stitch::cli
