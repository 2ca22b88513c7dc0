#include "cli/src/arguments.h"

#include <stitch/graph/error.h>

#include <CLI/CLI.hpp>
#include <sstream>

#include "cli/src/commands.h"
#include "cli/src/output.h"
#include "cli/src/words.h"

namespace stitch::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  stitch fit model.json --data events.csv --plot fit.svg
  stitch limit workspace.json --patch signal.json --json
  stitch toys model.json --toys 1000 --seed 1 --plot pulls.svg
  stitch train network.toml --set train.steps=500

`stitch COMMAND --help` lists a command's options.
Exit status: 0 done, 1 a fit, test or training failed, 2 bad input, 130 interrupted.)";

// Declares the commands and their options, which write into `arguments`.
class Parser {
 public:
  explicit Parser(Arguments& arguments) : arguments_(arguments) {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "stitch " STITCH_VERSION);
    app_.footer(kFooter);
    app_.get_formatter()->column_width(28);
    add_fit();
    add_scan();
    add_tests();
    add_interval();
    add_toys();
    add_tools();
    add_run();
    add_train();
  }

  CLI::App& app() { return app_; }

 private:
  void add_fit() {
    model_command("fit", "Fit a model and print its parameters with their errors", fit_command);
    fit_options();
    errors_option();
    covariance_option();
    flag("--goodness", arguments_.goodness, "Also give chi-squared and p-value of a binned fit");
    output_options("Draw data, model, components and pulls");
    whole("--bins", arguments_.plot.bins, 1, 1000, "Bins in the plot of unbinned data");
    choice<std::optional<bool>>("--scale", arguments_.plot.logarithmic,
                                {{"linear", false}, {"log", true}}, "The plot's axis of counts");
    text("--title", arguments_.plot.title, "TEXT", "The plot's title");
    list("--label", arguments_.labels, "NAME=TEXT[UNIT]", "What the plot calls an observable");
    list("--plot-axis", arguments_.plot_axes, "NAME", "Plot this observable, and not all");
    list("--plot-cut", arguments_.plot_cuts, "NAME=LOW:HIGH,...",
         "Plot only this part of data and model");
    flag("--show-blinded", arguments_.shows_blinded,
         "Draw the plot though the model is blinded; it shows the true fit");
    text("--save", arguments_.save_file, "FILE", "Save the result as JSON, for --start");
    text("--write-hs3", arguments_.hs3_file, "FILE", "Write the fitted model and its data as HS3");
  }

  void add_scan() {
    model_command("scan", "Profile the likelihood along one parameter", scan_command);
    group_ = "Scan";
    text("--parameter", arguments_.parameter, "NAME", "By default the parameter of interest");
    real("--from", arguments_.from,
         "The first value; by default 3 standard deviations below the best");
    real("--to", arguments_.to, "The last value; by default 3 standard deviations above");
    whole("--points", arguments_.points, 2, 100'000, "How many values (default 41)");
    fit_options();
    errors_option();
    output_options("Draw the profile");
  }

  void add_tests() {
    model_command("cls", "Test one value of the signal: observed and expected CLs", cls_command);
    test_options();
    real("--mu", arguments_.mu, "The value to test (default 1)");
    statistic_option();
    fit_options();
    output_options("");

    model_command("limit", "Find the CLs upper limit and its expected band", limit_command);
    test_options();
    real("--confidence", arguments_.confidence, "The confidence level (default 0.95)");
    whole("--points", arguments_.points, 2, 10'000, "Also give CLs at this many values");
    statistic_option();
    fit_options();
    output_options("Draw CLs with its bands");

    model_command("significance", "Find the significance of an excess", significance_command);
    test_options();
    real("--mu", arguments_.mu, "The signal to expect; by default its value in the model or --set");
    fit_options();
    output_options("");
  }

  void add_interval() {
    model_command("interval", "Find a Feldman-Cousins interval with toys", interval_command);
    command_->footer("The parameter's limits are its physical bounds; --limits changes them.");
    group_ = "Interval";
    text("--parameter", arguments_.parameter, "NAME", "By default the parameter of interest");
    real("--confidence", arguments_.confidence, "The confidence level (default 0.9)");
    whole("--toys", arguments_.toys, 1, kMostToys,
          "For each value near an end (default 400 / (1 - confidence))");
    whole("--min-toys", arguments_.min_toys, 1, kMostToys, "For any other value (default 64)");
    seed_option();
    fit_options();
    output_options("");
  }

  void add_toys() {
    model_command("toys", "Simulate and fit many data sets, and report pulls", toys_command);
    command_->footer("Ctrl-C stops the study, and reports and saves the toys done so far.");
    group_ = "Toys";
    whole("--toys", arguments_.toys, 1, kMostToys, "How many (default 1000)");
    seed_option();
    whole("--first", arguments_.first_toy, 0, kMostWhole,
          "The first toy's number, to split a study");
    whole("--events", arguments_.events, 1, 1'000'000'000,
          "Events per toy, if the model has no yield");
    flag("--from-fit", arguments_.toys_from_fit,
         "Simulate at the best fit, not at the start values");
    fit_options();
    errors_option();
    study_output_options();

    command("merge", "Join the toys that several jobs have saved", merge_command);
    positional("FILES", arguments_.files, "Files from `stitch toys --save`");
    study_output_options();
  }

  void add_tools() {
    model_command("bench", "Time value, gradient, Hessian and fit", bench_command);
    fit_options();
    errors_option();
    covariance_option();
    output_options("");

    model_command("inspect", "Describe a model or a stored graph", inspect_command);
    output_options("");
    text("--dot", arguments_.dot_file, "FILE", "Write a stored graph for Graphviz");

    model_command("convert", "Write a model and its data as HS3", convert_command);
    positional("OUTPUT", arguments_.hs3_file, "The file to write");
    output_options("");
  }

  void add_run() {
    command("run", "Run a stored graph on .npy feeds", run_command);
    positional("GRAPH", arguments_.file, "A file from save_graph");
    list("--feed", arguments_.feeds, "NAME=FILE|NUMBER", "The value of an input or any other node");
    list("--fetch", arguments_.fetches, "NAME", "A node to compute; by default all outputs");
    output_options("");
    text("--output", arguments_.output_folder, "FOLDER", "Write each result there as NAME.npy");
  }

  void add_train() {
    command("train", "Train a neural network, or resume its training", train_command);
    command_->footer("Ctrl-C stops after this step, and saves a checkpoint.");
    positional("CONFIG", arguments_.file, "A TOML file: model, data, optimizer, train");
    list("--set", arguments_.changes.set, "KEY=VALUE", "Change a setting, as in train.steps=500");
    output_options("");
    text("--output", arguments_.output_folder, "FOLDER",
         "In place of train.output (default runs/CONFIG)");
  }

  void command(const std::string& name, const std::string& purpose,
               ExitStatus (*function)(const Arguments&)) {
    command_ = app_.add_subcommand(name, purpose)->group("Commands");
    command_->footer("");
    command_->callback([this, function] { arguments_.command = function; });
    group_ = "Options";
    whole("--threads", arguments_.threads, 1, 1024,
          "The most threads to use (default: one per CPU)");
    choice("--device", arguments_.fit.session.device,
           {{"cpu", Device::kCpu}, {"cuda", Device::kCuda}}, "Where to compute (default cpu)");
  }

  void model_command(const std::string& name, const std::string& purpose,
                     ExitStatus (*function)(const Arguments&)) {
    command(name, purpose, function);
    positional("MODEL", arguments_.file, "An HS3 file or a pyhf workspace");
    model_options();
    data_options();
    parameter_options();
  }

  void model_options() {
    group_ = "Model";
    each("--patch", "FILE", "Apply a JSON patch or a pyhf patch set",
         [this](const std::string& file) { arguments_.model.patches.emplace_back(file); });
    text("--patch-name", arguments_.model.patch_name, "NAME", "The patch to take from a patch set");
    text("--measurement", arguments_.model.measurement, "NAME",
         "A measurement, analysis or likelihood");
    choice("--dialect", arguments_.model.dialect,
           {{"standard", fit::Dialect::kStandard}, {"roofit", fit::Dialect::kRooFit}},
           "How to read HS3; by default as its metadata say");
    list("--conditional", arguments_.model.conditional, "NAME",
         "An HS3 distribution that is conditional, or the observable that is its condition");
    flag("--as-written", arguments_.model.as_written,
         "Take an HS3 file as it stands, though its export may have lost a part");
  }

  void data_options() {
    fit::DataOptions& data = arguments_.model.data_options;
    group_ = "Data";
    text("--data", arguments_.model.data, "FILE",
         "A CSV or .npy file, instead of the model's own data");
    text("--weight", data.weight, "COLUMN", "Event weights: a column or a formula");
    text("--select", data.selection, "FORMULA", "Keep the rows that pass, as in \"pt > 20\"");
    each("--column", "NAME=COLUMN", "Take an observable from another column or a formula",
         [&data](const std::string& word) {
           const auto [name, column] = split_assignment("--column", word, "NAME=COLUMN");
           data.columns[name] = column;
         });
    call("--names", "A,B,...", "Name the columns of a file without a header",
         [&data](const std::string& list) { data.table.names = split(list, ','); });
    call("--separator", "CHAR", "Between fields; also tab or blanks. Found if not given",
         [&data](const std::string& word) { data.table.separator = separator_of(word); });
    choice("--decimal-mark", data.table.decimal_mark, {{".", '.'}, {",", ','}},
           "Found if not given");
    flag("--drop-missing", data.table.drop_missing, "Drop rows with an empty, NaN or inf value");
    list("--range", arguments_.ranges, "NAME=LOW:HIGH,...",
         "Fit only there, as in side bands; yields stay those of the whole range");
  }

  void parameter_options() {
    ParameterChanges& changes = arguments_.changes;
    group_ = "Parameters (a NAME may end in *)";
    text("--start", changes.start_file, "FILE", "Take values from a saved fit");
    list("--set", changes.set, "NAME=VALUE", "Change a start value");
    list("--fix", changes.fix, "NAME[=VALUE]", "Hold a parameter constant");
    list("--free", changes.free, "NAME", "Let a constant parameter vary");
    list("--limits", changes.limits, "NAME=LOW:HIGH", "Change limits; an end may be left out");
    group_ = "Blinding";
    list("--blind", arguments_.blind, "NAME=SCALE",
         "Hide a fitted value by an offset of up to SCALE, as NAME_blinded");
    list("--blind-sign", arguments_.blind_signs, "NAME", "Hide its sign too");
    text("--secret", arguments_.secret, "TEXT", "What offsets and signs follow from");
  }

  void fit_options() {
    group_ = "Fit";
    choice("--method", arguments_.fit.method,
           {{"newton", fit::Method::kNewton}, {"lbfgs", fit::Method::kLbfgs}}, "By default newton");
    real("--tolerance", arguments_.fit.tolerance,
         "How near the NLL must be to its minimum (default 1e-9)");
    whole("--max-evaluations", arguments_.fit.max_evaluations, 1, 1'000'000'000,
          "Give up after this many");
    whole("--starts", arguments_.fit.starts, 1, 10'000,
          "Also start from N - 1 random points, and keep the lowest minimum");
    whole("--start-seed", arguments_.fit.start_seed, 0, kMostWhole, "Of those points (default 0)");
  }

  void errors_option() {
    using enum fit::ErrorMethod;
    choice("--errors", arguments_.fit.errors,
           {{"hesse", kHesse}, {"sandwich", kSandwich}, {"profile", kProfile}, {"none", kNone}},
           "By default sandwich for weighted data, else hesse; profile is MINOS");
  }

  void covariance_option() {
    choice("--covariance", arguments_.fit.covariance,
           {{"full", fit::Covariance::kFull}, {"none", fit::Covariance::kNone}},
           "The whole matrix, or only errors; by default full up to 4000 parameters");
  }

  void test_options() {
    group_ = "Test";
    text("--parameter", arguments_.parameter, "NAME", "By default the parameter of interest");
    whole("--toys", arguments_.toys, 1, kMostToys,
          "Use this many toys per hypothesis, not formulas");
    flag("--asymptotic", arguments_.asymptotic,
         "Use the formulas even for few events, as pyhf does");
    seed_option();
  }

  void statistic_option() {
    choice("--statistic", arguments_.statistic,
           {{"qtilde", fit::TestStatistic::kQTilde}, {"q", fit::TestStatistic::kQ}},
           "The test statistic (default qtilde)");
  }

  void seed_option() { whole("--seed", arguments_.seed, 0, kMostWhole, "Of the toys (default 0)"); }

  void output_options(const std::string& plot_purpose) {
    group_ = "Output";
    flag("--json", arguments_.json, "Print the result as JSON");
    if (!plot_purpose.empty()) text("--plot", arguments_.plot_file, "FILE.svg", plot_purpose);
  }

  void study_output_options() {
    output_options("Draw the distributions of the pulls");
    text("--save", arguments_.save_file, "FILE",
         "Save every toy's fit as JSON, for `stitch merge`");
  }

  using Action = std::function<void(const std::string&)>;

  void call(const std::string& name, const std::string& form, const std::string& help,
            const Action& action) {
    const auto checked = [name, action](const std::string& word) {
      if (word.empty()) throw Error(name + " is given an empty value");
      action(word);
    };
    command_->add_option_function<std::string>(name, checked, help)->type_name(form)->group(group_);
  }

  void each(const std::string& name, const std::string& form, const std::string& help,
            const Action& action) {
    const auto for_all = [action](const std::vector<std::string>& words) {
      for (const std::string& word : words) action(word);
    };
    command_->add_option_function<std::vector<std::string>>(name, for_all, help)
        ->allow_extra_args(false)
        ->type_name(form)
        ->group(group_);
  }

  void list(const std::string& name, std::vector<std::string>& target, const std::string& form,
            const std::string& help) {
    each(name, form, help, [&target](const std::string& word) { target.push_back(word); });
  }

  void flag(const std::string& name, bool& target, const std::string& help) {
    command_->add_flag(name, target, help)->group(group_);
  }

  template <class T>
  void positional(const std::string& name, T& target, const std::string& help) {
    command_->add_option(name, target, help)->required()->type_name("");
  }

  template <class T>
  void text(const std::string& name, T& target, const std::string& form, const std::string& help) {
    call(name, form, help, [&target](const std::string& word) { target = word; });
  }

  template <class T>
  void real(const std::string& name, T& target, const std::string& help) {
    call(name, "X", help,
         [&target, name](const std::string& word) { target = finite_number(name, word); });
  }

  template <class T>
  void whole(const std::string& name, T& target, std::uint64_t least, std::uint64_t most,
             const std::string& help) {
    call(name, "N", help, [=, &target](const std::string& word) {
      target = static_cast<T>(whole_number(name, word, least, most));
    });
  }

  template <class T>
  void choice(const std::string& name, T& target,
              const std::vector<std::pair<std::string, T>>& choices, const std::string& help) {
    std::string form;
    for (const auto& entry : choices) form += (form.empty() ? "" : "|") + entry.first;
    call(name, form, help, [=, &target](const std::string& word) {
      const auto found = std::ranges::find(choices, CLI::detail::to_lower(word),
                                           &std::pair<std::string, T>::first);
      if (found == choices.end()) throw Error(name + " takes " + form + ", not '" + word + "'");
      target = found->second;
    });
  }

  static constexpr std::uint64_t kMostToys = 100'000'000;
  static constexpr std::uint64_t kMostWhole = std::numeric_limits<std::uint64_t>::max();

  Arguments& arguments_;
  CLI::App app_{"Fast likelihood fits of HS3 models and pyhf workspaces.", "stitch"};
  CLI::App* command_ = nullptr;
  std::string group_;
};

}  // namespace

std::variant<Arguments, ExitStatus> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  Parser parser(arguments);
  try {
    parser.app().parse(count, words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    parser.app().exit(request, text);
    print(text.str());
    return ExitStatus::kDone;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = parser.app().get_subcommands();
    throw Error(std::string(error.what()) + "; see `stitch " +
                (chosen.empty() ? "" : chosen[0]->get_name() + " ") + "--help`");
  }
  if (arguments.command == nullptr) {
    std::cerr << parser.app().help();
    return ExitStatus::kBadInput;
  }
  arguments.fit.session.threads = arguments.threads;
  return arguments;
}

}  // namespace stitch::cli
