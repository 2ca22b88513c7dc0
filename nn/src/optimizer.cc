#include <fmt/format.h>
#include <stitch/nn/optimizer.h>
#include <stitch/stitch.h>

#include <cmath>
#include <set>

#include "nn/src/checks.h"
#include "nn/src/update_rules.h"
#include "support/host/float_mode.h"

namespace stitch::nn {

using namespace detail;

namespace {

OptimizerOptions checked(OptimizerOptions options) {
  const UpdateRule& rule = UpdateRule::named(options.name);
  const auto complete = [&](std::string_view option, std::optional<double>& value,
                            std::optional<double> usual, const Allowed& allowed) {
    if (value && !usual)
      throw Error(fmt::format("optimizer: '{}' has no option {}; leave it out", rule.name, option));
    require_in("optimizer", option, value, allowed);
    value = value ? value : usual;
  };
  complete("momentum", options.momentum, rule.momentum, kFraction);
  complete("decay", options.decay, rule.decay, kFraction);
  complete("epsilon", options.epsilon, rule.epsilon, kPositive);
  require_in("optimizer", "learning_rate", options.learning_rate, kNotNegative);
  require_in("optimizer", "weight_decay", options.weight_decay, kNotNegative);
  require_in("optimizer", "clip_value", options.clip_value, kPositive);
  require_in("optimizer", "clip_norm", options.clip_norm, kPositive);
  return options;
}

// State is stored by the name of its weight.
void require_distinct_names(const std::vector<Variable>& weights) {
  std::set<std::string> names;
  for (const Variable& weight : weights) {
    if (names.insert(weight.name()).second) continue;
    throw GraphError(fmt::format(
        "optimizer: two weights are named '{}'; list each once, under a name of its own",
        weight.name()));
  }
}

void clip_gradients(std::vector<WeightPart>& parts, const OptimizerOptions& options) {
  if (const std::optional<double> limit = options.clip_value) {
    for (WeightPart& part : parts) part.gradient = clip(part.gradient, -*limit, *limit);
  }
  if (!options.clip_norm) return;
  Value squares;
  for (const WeightPart& part : parts)
    squares = squares.empty() ? part.squared_norm() : squares + part.squared_norm();
  const Value factor = *options.clip_norm / maximum(sqrt(squares), *options.clip_norm);
  for (WeightPart& part : parts) part.gradient *= cast(factor, part.gradient.dtype());
}

Value constrained(const Constraint& constraint, const Variable& weight, const Value& updated) {
  Value allowed = constraint(weight, updated);
  const Shape& shape = updated.shape();
  bool fits = !allowed.empty() && allowed.shape().rank() == shape.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis)
    fits = allowed.shape()[axis] == shape[axis] || allowed.shape()[axis] == kDynamic;
  if (fits) return allowed;
  throw ShapeError(
      fmt::format("optimizer: the constraint on '{}' must give the shape {} of its second "
                  "argument, which after a sparse gradient may hold only the rows used",
                  weight.name(), to_string(shape)));
}

void write_weight(WeightPart& part, const Value& next, const Constraint& constraint) {
  const Variable& weight = part.weight;
  if (!constraint) return part.write(weight, next);
  if (weight.shape().rank() != 1 || part.is_row_used.empty())
    return part.write(weight, constrained(constraint, weight, next));
  // A vector's rows are single elements, but a constraint such as max_norm needs them all.
  const Value whole = select(part.is_row_used, next, weight);
  part.updates.push_back(assign(weight, constrained(constraint, weight, whole)));
}

}  // namespace

Constraint within(double lower, double upper) {
  require_in("within", "lower", lower, {-HUGE_VAL, HUGE_VAL, "a number"});
  require_in("within", "upper", upper, {lower, HUGE_VAL, "a number that is not below lower"});
  return
      [=](const Variable& /*weight*/, const Value& updated) { return clip(updated, lower, upper); };
}

Constraint max_norm(double limit) {
  require_in("optimizer", "max_norm", limit, kPositive);
  return [=](const Variable& /*weight*/, const Value& updated) {
    if (updated.shape().is_scalar()) return clip(updated, -limit, limit);
    return updated * expand_dims(limit / maximum(sqrt(sum(square(updated), -1)), limit), -1);
  };
}

Optimizer::Optimizer(const Graph& graph, OptimizerOptions options)
    : options_(checked(std::move(options))),
      step_(Graph(graph).variable("optimizer/step", Array::scalar<std::int64_t>(0))),
      learning_rate_(Graph(graph).constant(options_.learning_rate)) {
  if (!options_.schedule) return;
  const Value factor = options_.schedule(cast(step_, DType::kFloat64));
  if (!factor.shape().is_scalar()) {
    throw ShapeError(fmt::format("optimizer: the schedule gave the shape {}; it must give a scalar",
                                 to_string(factor.shape())));
  }
  learning_rate_ *= factor;
}

Value Optimizer::minimize(const Value& cost, const std::vector<Variable>& weights,
                          const Communicator& ranks) const {
  const support::StandardFloatMode float_mode;
  if (weights.empty())
    throw GraphError("optimizer: there are no weights to change; give at least one");
  require_distinct_names(weights);
  Value total = cost;
  std::vector<WeightPart> parts =
      differentiate(total, weights, ranks, /*keeps_vectors_whole=*/options_.constraint != nullptr);
  clip_gradients(parts, options_);

  const UpdateRule& rule = UpdateRule::named(options_.name);
  const UpdateRule::Settings settings{options_.momentum.value_or(0), options_.decay.value_or(0),
                                      options_.epsilon.value_or(0),
                                      cast(step_ + 1, DType::kFloat64)};
  std::vector<Value> updates = {assign(step_, step_ + 1)};
  for (WeightPart& part : parts) {
    const Value last = part.read(part.weight);
    Value direction = rule.direction(part, settings);
    if (options_.weight_decay != 0) direction += options_.weight_decay * last;
    const Value next = last - cast(learning_rate_, last.dtype()) * direction;
    write_weight(part, next, options_.constraint);
    updates.insert(updates.end(), part.updates.begin(), part.updates.end());
  }
  return after(total, updates);
}

}  // namespace stitch::nn
