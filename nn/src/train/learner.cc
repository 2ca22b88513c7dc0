#include "nn/src/train/learner.h"

#include <fmt/core.h>
#include <stitch/stitch.h>

#include <cmath>
#include <set>

#include "nn/src/checks.h"
#include "nn/src/train/examples.h"

namespace stitch::nn::detail {
namespace {

constexpr std::int64_t kLongestAnswer = 256;

std::vector<std::string> names_for(const std::vector<std::string>& given, std::string_view kind,
                                   std::size_t count) {
  if (!given.empty() && given.size() != count) {
    throw Error(fmt::format("train: {0}_names has {1} names, but the model has {2} {0}s", kind,
                            given.size(), count));
  }
  std::vector<std::string> names = given;
  while (names.size() < count) {
    names.push_back(count == 1 ? std::string(kind) : fmt::format("{}_{}", kind, names.size()));
  }
  return names;
}

bool is_sequence(const Array& input) {
  return input.shape().rank() >= (input.dtype() == DType::kInt64 ? 2 : 3);
}

// A term of weight 0 counts as 0, even if it is NaN. That takes a mask, which the gradient carries
// through every layer. But `without_weightless` has already removed such examples from a training
// step's batch, unless it has no others, so there one flag for the whole batch is enough.
Value weighted(std::string_view name, Value terms, Value weights, bool is_step = false) {
  const bool has_one_flag = is_step && weights.shape().rank() == 1;
  if (terms.empty() || terms.shape().is_scalar()) {
    throw ShapeError(fmt::format("train: {} must give a number for each example, not one", name));
  }
  if (!sizes_agree(terms.shape(), weights.shape())) {
    throw ShapeError(fmt::format("train: {} has shape {}, but the weights of its examples {}", name,
                                 to_string(terms.shape()), to_string(weights.shape())));
  }
  if (!is_floating(terms.dtype())) terms = cast(terms, DType::kFloat64);
  while (terms.shape().rank() > weights.shape().rank()) terms = mean(terms, -1);
  while (weights.shape().rank() > terms.shape().rank()) weights = sum(weights, -1);
  Value products = weights * cast(terms, DType::kFloat64);
  // A static batch size means that no example has weight 0; see Batches::fixed_size.
  if (has_one_flag && weights.shape().is_static()) return products;
  return select(has_one_flag ? any(weights != 0) : weights != 0, products, 0);
}

}  // namespace

void add_to(Totals& totals, std::span<const double> more) {
  totals.resize(more.size());
  for (std::size_t i = 0; i < more.size(); ++i) totals[i] += more[i];
}

Learner::Learner(const Layer& model, const Examples& sample, std::optional<std::int64_t> batch_size,
                 const TrainOptions& options)
    : options_(options),
      ranks_(options.communicator),
      input_names_(names_for(options.input_names, "input", model.input_count())),
      output_names_(names_for(options.output_names, "output", model.output_count())),
      network_(graph_, model, options.seed),
      session_(graph_, options.session) {
  if (sample.inputs.size() != model.input_count()) {
    throw Error(fmt::format("train: the model takes {} inputs, but the examples have {}",
                            model.input_count(), sample.inputs.size()));
  }
  const Optimizer optimizer(graph_, options.optimizer);
  const Value seed = graph_.constant(Array::scalar(static_cast<std::int64_t>(options.seed)));
  evaluation_ = build("", sample, kDynamic, {.random_key = seed});

  probe_ = build("probe/", sample, kDynamic, {.mode = Mode::kTrain, .random_key = seed});
  answers_ = probe_.applied.outputs;
  answers_.insert(answers_.begin(), probe_.loss_terms);
  for (Value& answer : answers_) answer = cast(answer, DType::kFloat64);

  const int rank = ranks_.rank();
  const Value key = random_key(random_key(seed, optimizer.step()), rank);
  const std::int64_t own_size =
      batch_size ? first_example(*batch_size, rank + 1) - first_example(*batch_size, rank)
                 : kDynamic;
  Pass pass = build("batch/", sample, own_size, {.mode = Mode::kTrain, .random_key = key},
                    /*is_step=*/true);
  const Value scale = pass.feeds.emplace_back(graph_.placeholder("batch/scale", {}));
  Values effects = pass.applied.state_updates;
  effects.push_back(optimizer.minimize(pass.loss * scale, network_.weights(), ranks_));
  step_ = session_.compile({after(pass.totals, effects), optimizer.learning_rate()}, pass.feeds);

  std::set<std::string> taken;
  for (const Variable& variable : graph_.variables()) taken.insert(variable.name());
  for (const auto* names : {&input_names_, &output_names_}) {
    for (const std::string& name : *names) {
      if (!name.empty() && taken.insert(name).second) continue;
      throw Error(
          fmt::format("train: each input and output needs a name of its own, not '{}'", name));
    }
  }
}

Learner::Pass Learner::build(const std::string& prefix, const Examples& sample,
                             std::int64_t batch_size, const ApplyOptions& how, bool is_step) {
  Pass pass;
  const auto feed = [&](const std::string& name, const Array& array, bool has_dynamic_length) {
    const Shape shape = with_rows(array, batch_size, options_.dynamic_length && has_dynamic_length);
    return pass.feeds.emplace_back(graph_.placeholder(prefix + name, shape, array.dtype()));
  };
  for (const Array& input : sample.inputs) {
    pass.inputs.push_back(feed(input_names_[pass.inputs.size()], input, is_sequence(input)));
  }
  pass.applied = network_.apply(pass.inputs, how);
  const Values& outputs = pass.applied.outputs;
  const bool gives_sequence =
      !outputs.empty() && outputs[0].shape().rank() > 1 && outputs[0].shape()[1] == kDynamic;
  Values targets;
  for (const Array& target : sample.targets) {
    targets.push_back(feed(fmt::format("target_{}", targets.size()), target, gives_sequence));
  }
  const Value weights = feed("weights", *sample.weights, gives_sequence);

  pass.loss_terms = weighted("the loss", options_.loss(outputs, targets), weights, is_step);
  pass.loss = sum(pass.loss_terms);
  Values totals = {sum(weights), pass.loss};
  for (const auto& [name, measure] : options_.metrics) {
    totals.push_back(
        sum(weighted("the metric '" + name + "'", measure(outputs, targets), weights)));
  }
  pass.totals = stack(totals);
  return pass;
}

std::int64_t Learner::first_example(std::int64_t count, int rank) const {
  if (count >= ranks_.size()) return count * rank / ranks_.size();
  throw Error(fmt::format("train: {} ranks cannot share a batch of {}; give each an example",
                          ranks_.size(), count));
}

Learner::Step Learner::learn(const Examples& batch) {
  // The loss is divided by the sum of absolute weights. A signed sum could be 0, or reverse the
  // gradient.
  double magnitude = 0;
  for (const double weight : batch.weights->values<double>()) magnitude += std::abs(weight);
  const std::int64_t count = count_of(batch);
  const std::int64_t first = first_example(count, ranks_.rank());
  const std::int64_t end = first_example(count, ranks_.rank() + 1);
  std::vector<Array> feeds = arrays_of(part_of(batch, first, end));
  feeds.emplace_back(magnitude > 0 ? 1 / magnitude : 0);

  const std::span<const Array> results = (*step_)(feeds);
  Step step{.learning_rate = results[1].item()};
  add_to(step.totals, results[0].values<double>());
  if (ranks_.size() > 1) sum_over_ranks(step.totals, static_cast<double>(end - first) / count);
  return step;
}

// It also averages the model's state, each rank counting by its `fraction` of the batch. All ranks
// then hold the same state, and the first one's checkpoint serves for all.
void Learner::sum_over_ranks(Totals& totals, double fraction) {
  const auto for_each_state = [&](const auto& visit) {
    for (const Variable& variable : network_.state()) {
      Array array = session_.get(variable);
      if (array.dtype() == DType::kFloat32) visit(array.mutable_values<float>());
      if (array.dtype() == DType::kFloat64) visit(array.mutable_values<double>());
      session_.set(variable, array);
    }
  };
  const std::size_t total_count = totals.size();
  for_each_state([&](auto values) {
    for (const double value : values) totals.push_back(fraction * value);
  });
  ranks_.sum(totals, {.purpose = "a step of training"});
  std::size_t next = total_count;
  for_each_state([&](auto values) {
    for (auto& value : values) value = totals[next++];
  });
  totals.resize(total_count);
}

void Learner::require_fit(const Examples& examples) const {
  const std::vector<Array> arrays = arrays_of(examples);
  if (examples.inputs.size() != evaluation_.inputs.size() ||
      arrays.size() != evaluation_.feeds.size()) {
    throw Error("train: all examples need as many inputs and targets as the first batch has");
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Value& feed = evaluation_.feeds[i];
    const bool has_dynamic_length = feed.shape().rank() > 1 && feed.shape()[1] == kDynamic;
    if (arrays[i].dtype() == feed.dtype() &&
        with_rows(arrays[i], kDynamic, has_dynamic_length) == feed.shape()) {
      continue;
    }
    throw ShapeError(
        fmt::format("train: '{}' is {} in the first batch, but {} in a later one or for evaluation",
                    feed.name(), type_of(feed), type_of(arrays[i])));
  }
}

Totals Learner::evaluate(const Examples& examples) {
  Callable measure = session_.compile({evaluation_.totals}, evaluation_.feeds);
  Totals totals(options_.metrics.size() + 2);
  const std::int64_t count = count_of(examples);
  const std::int64_t batch = std::min(options_.batch_size, count);
  for (std::int64_t first = batch * ranks_.rank(); first < count; first += batch * ranks_.size()) {
    add_to(totals, measure(arrays_of(part_of(examples, first, first + batch)))[0].values<double>());
  }
  ranks_.sum(totals, {.purpose = "an evaluation"});
  return totals;
}

std::vector<std::vector<double>> Learner::answers(const Examples& examples) {
  Callable answer = session_.compile(answers_, probe_.feeds);
  std::vector<std::vector<double>> numbers;
  for (const Array& array : answer(arrays_of(examples))) {
    const std::span<const double> values = array.values<double>();
    numbers.emplace_back(values.begin(),
                         values.begin() + std::min(std::ssize(values), kLongestAnswer));
  }
  return numbers;
}

void Learner::set(const ArraysByPath& variables) {
  for (const auto& [path, array] : variables) session_.set(path, array);
}

void Learner::save_model(const std::filesystem::path& file) const {
  const PrunedGraph model = prune(evaluation_.inputs, evaluation_.applied.outputs);
  Session session(model.graph);
  for (const Variable& variable : model.graph.variables()) {
    session.set(variable, session_.get(variable.name()));
  }
  std::vector<NamedValue> outputs;
  outputs.reserve(model.outputs.size());
  for (const Value& output : model.outputs)
    outputs.push_back({output_names_[outputs.size()], output});
  save_graph(file, session, outputs);
}

}  // namespace stitch::nn::detail
