#include <fmt/format.h>
#include <stitch/nn/optimizer.h>
#include <stitch/stitch.h>

#include <cmath>
#include <set>

#include "nn/src/update_rules.h"
#include "support/host/float_mode.h"

namespace stitch::nn {
namespace {

void require(bool holds, std::string_view option, double value, std::string_view wanted) {
  if (!holds) throw Error(fmt::format("optimizer: {} is {}; give {}", option, value, wanted));
}

void require_positive(std::string_view option, std::optional<double> value) {
  const support::StandardFloatMode float_mode;
  if (value) require(*value > 0 && std::isfinite(*value), option, *value, "a positive number");
}

OptimizerOptions checked(OptimizerOptions options) {
  const support::StandardFloatMode float_mode;
  const UpdateRule& rule = UpdateRule::named(options.name);
  const auto complete = [&](std::string_view option, std::optional<double>& value,
                            std::optional<double> usual) {
    if (value && !usual)
      throw Error(fmt::format("optimizer: '{}' has no option {}; leave it out", rule.name, option));
    value = value ? value : usual;
  };
  complete("momentum", options.momentum, rule.momentum);
  complete("decay", options.decay, rule.decay);
  complete("epsilon", options.epsilon, rule.epsilon);
  for (const auto& [option, value] :
       {std::pair("momentum", options.momentum), {"decay", options.decay}}) {
    if (value) require(*value >= 0 && *value < 1, option, *value, "a number from 0 to below 1");
  }
  for (const auto& [option, value] : {std::pair("learning_rate", options.learning_rate),
                                      {"weight_decay", options.weight_decay}}) {
    require(value >= 0 && std::isfinite(value), option, value, "0 or a positive number");
  }
  require_positive("epsilon", options.epsilon);
  require_positive("clip_value", options.clip_value);
  require_positive("clip_norm", options.clip_norm);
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
  const support::StandardFloatMode float_mode;
  if (!(lower <= upper))
    throw Error(
        fmt::format("within: the limits are {} and {}; give the lower one first", lower, upper));
  return
      [=](const Variable& /*weight*/, const Value& updated) { return clip(updated, lower, upper); };
}

Constraint max_norm(double limit) {
  const support::StandardFloatMode float_mode;
  require_positive("max_norm", limit);
  return [=](const Variable& /*weight*/, const Value& updated) {
    if (updated.shape().is_scalar()) return clip(updated, -limit, limit);
    return updated * expand_dims(limit / maximum(sqrt(sum(square(updated), -1)), limit), -1);
  };
}

Optimizer::Optimizer(const Graph& graph, OptimizerOptions options)
    : options_(checked(std::move(options))),
      step_(Graph(graph).variable("optimizer/step", Array::scalar<std::int64_t>(0))),
      learning_rate_(Graph(graph).constant(options_.learning_rate)) {
  const support::StandardFloatMode float_mode;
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
