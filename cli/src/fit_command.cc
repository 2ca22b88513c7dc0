#include <stitch/fit/error.h>
#include <stitch/fit/minimize.h>

#include "cli/src/commands.h"
#include "cli/src/json_reports.h"
#include "cli/src/load_model.h"
#include "cli/src/output.h"
#include "cli/src/progress.h"

namespace stitch::cli {

ExitStatus fit_command(const Arguments& arguments) {
  const fit::Model model = load_model_with_data(arguments);
  const fit::FitResult result =
      with_progress("fitting", [&] { return minimize(model.loss, arguments.fit); });
  print(arguments.json ? to_json(result, model.rows) : result.table());
  if (arguments.json) warn(result.warnings);

  if (!arguments.save_file.empty()) result.save(arguments.save_file);
  try {
    if (!arguments.plot_file.empty()) plot_fit(model, arguments.plot).save(arguments.plot_file);
  } catch (const fit::ModelError& error) {
    // A failed fit may end where the model has no shape, and that is not the user's mistake.
    if (result.converged()) throw;
    tell("warning", std::string("there is no plot: ") + error.what());
  }
  if (!arguments.hs3_file.empty()) {
    write_hs3(arguments.hs3_file, model.loss, model.parameter_of_interest);
  }
  return status_of(result.converged());
}

}  // namespace stitch::cli
