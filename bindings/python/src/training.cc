#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>
#include <stitch/nn.h>

#include <utility>

#include "bindings/python/src/arguments.h"

namespace stitch::python {
namespace {

using Names = std::vector<std::string>;

// The nodes come first, and the settings after them.
const Table<Value> kFormulas = {
    {"constant", [](In a) { return nn::constant_schedule(a[1])(a[0].value()); }},
    {"cosine", [](In a) { return nn::cosine_schedule(a[1], a[2], a[3])(a[0].value()); }},
    {"linear", [](In a) { return nn::linear_schedule(a[1], a[2], a[3])(a[0].value()); }},
    {"exponential", [](In a) { return nn::exponential_schedule(a[1], a[2], a[3])(a[0].value()); }},
    {"inverse_sqrt", [](In a) { return nn::inverse_sqrt_schedule(a[1])(a[0].value()); }},
    {"within", [](In a) { return nn::within(a[2], a[3])(Variable(a[0].value()), a[1].value()); }},
    {"max_norm", [](In a) { return nn::max_norm(a[2])(Variable(a[0].value()), a[1].value()); }},
    {"cross_entropy", [](In a) { return nn::cross_entropy(a[0].values(), a[1].values()); }},
    {"accuracy", [](In a) { return nn::accuracy(a[0].values(), a[1].values()); }},
    {"squared_error", [](In a) { return nn::squared_error(a[0].values(), a[1].values()); }},
};

Value formula(std::string_view name, const nb::tuple& arguments) {
  return kFormulas.at(name)({arguments});
}

// From a table, and a schedule and a constraint that may be None.
nn::OptimizerOptions optimizer_from(const nb::tuple& given) {
  nn::OptimizerOptions options = nn::optimizer_options(nb::cast<nn::OptionTable>(given[0]));
  if (!given[1].is_none()) options.schedule = Callback<Value>(given[1]);
  if (!given[2].is_none()) {
    options.constraint = [call = Callback<Value>(given[2])](const Value& weight,
                                                            const Value& updated) {
      return call(weight, updated);
    };
  }
  return options;
}

nb::tuple make_optimizer(const Graph& graph, const nb::tuple& options) {
  const nn::Optimizer optimizer(graph, optimizer_from(options));
  return nb::make_tuple(nn::Optimizer(optimizer), Value(optimizer.step()),
                        Value(optimizer.learning_rate()));
}

Value minimize_cost(const nn::Optimizer& optimizer, const Value& cost, const Values& weights) {
  return optimizer.minimize(cost, std::vector<Variable>(weights.begin(), weights.end()));
}

// The arrays are views, which last as long as `given`.
nn::Examples examples_from(nb::handle given) {
  nn::Examples examples{nb::cast<std::vector<Array>>(given[0]),
                        nb::cast<std::vector<Array>>(given[1])};
  if (!given[2].is_none()) examples.weights = nb::cast<Array>(given[2]);
  return examples;
}

nn::TrainOptions train_options(const nb::dict& given) {
  const auto get = [&](const char* name) { return Argument{given[name]}; };
  using Pairs = std::vector<std::pair<std::string, nb::object>>;
  nn::TrainOptions options{
      .steps = get("steps"),
      .batch_size = get("batch_size"),
      .seed = get("seed"),
      .loss = Callback<Value>(given["loss"]),
      .optimizer = optimizer_from(get("optimizer").as<nb::tuple>()),
      .eval_every = get("eval_every"),
      .checkpoint_every = get("checkpoint_every").as<std::optional<std::int64_t>>(),
      .checkpoints_kept = get("checkpoints_kept"),
      .input_names = get("input_names").as<Names>(),
      .output_names = get("output_names").as<Names>(),
      .dynamic_length = get("dynamic_length"),
      .verbose = get("verbose"),
      .session = get("session").as<SessionOptions>()};
  for (const auto& [name, measure] : get("metrics").as<Pairs>()) {
    options.metrics.push_back({name, Callback<Value>(measure)});
  }
  if (given["start_file"].is_none()) return options;
  options.start_from = nn::StartFrom{get("start_file").as<Path>()};
  for (const auto& [path, from] : get("start_parts").as<Pairs>()) {
    options.start_from->parts.push_back({path, nb::cast<std::string>(from)});
  }
  return options;
}

// Python sets `stop` in a signal handler, so a step without a callback needs no GIL.
nn::TrainResult train_model(const Path& folder, const nn::Layer& model, nb::handle examples,
                            const nb::dict& given, const Array& stop) {
  nn::TrainInputs inputs;
  nb::object batch;
  if (PyCallable_Check(examples.ptr()) != 0) {
    inputs.train = [&](std::int64_t step, std::uint64_t seed) {
      const Locked gil;
      batch = examples(step, seed);
      return examples_from(batch);
    };
  } else {
    inputs.train = examples_from(examples);
  }
  if (!given["eval"].is_none()) inputs.eval = examples_from(given["eval"]);

  nn::TrainOptions options = train_options(given);
  const nb::object report = given["progress"];
  std::optional<std::size_t> rows_sent;
  options.progress = [&](const nn::TrainProgress& now) {
    if (!report.is_none()) {
      const Locked gil;
      const nn::History& history = now.history;
      const bool is_known = std::exchange(rows_sent, history.rows.size()) == history.rows.size();
      report(now.step, now.loss, now.was_evaluated, is_known ? nb::none() : nb::cast(history));
    }
    return !stop.values<bool>()[0];
  };

  return without_gil([&] { return nn::train(folder, model, inputs, options); });
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<nn::Optimizer>(module, "Optimizer").def("minimize", minimize_cost, kAtUserLine);
  module.def("nn_formula", formula, kAtUserLine);
  module.def("optimizer", make_optimizer, kAtUserLine);
  module.def("train", train_model, kAtUserLine);
}

}  // namespace stitch::python
