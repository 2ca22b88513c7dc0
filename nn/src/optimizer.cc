#include <fmt/format.h>
#include <stitch/nn/optimizer.h>
#include <stitch/ops/all_reduce.h>
#include <stitch/ops/rows.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"

namespace stitch::nn {

using namespace detail;

namespace {

// A table of up to this many elements is updated whole, under a mask. A batch often names more rows
// than it has, so gathering those would cost more.
constexpr std::int64_t kLargestMaskedTable = 1 << 17;

// Lets a vector broadcast over the rows of `table`.
Value per_row(Value vector, const Value& table) {
  while (vector.shape().rank() < table.shape().rank()) vector = expand_dims(vector, -1);
  return vector;
}

// The part of a weight that a step changes: all of it, or the rows that were used. Rules see only
// this part of the weight and of their state, so each serves dense and sparse gradients alike.
struct WeightPart {
  // A variable of zeros that belongs to this weight.
  [[nodiscard]] Variable make_state(std::string_view name, const Shape& shape) const {
    return weight.graph().variable(fmt::format("optimizer/{}/{}", weight.name(), name),
                                   Array::zeros(shape, weight.dtype()));
  }

  // This and `write` take a variable with as many rows as the weight.
  [[nodiscard]] Value read(const Variable& variable) const {
    return rows.empty() ? Value(variable) : gather(variable, rows);
  }

  void write(const Variable& variable, const Value& value) {
    if (!rows.empty()) {
      updates.push_back(assign_rows(variable, rows, value));
    } else if (!is_row_used.empty()) {
      updates.push_back(assign(variable, select(per_row(is_row_used, variable), value, variable)));
    } else {
      updates.push_back(assign(variable, value));
    }
  }

  // Makes state of the weight's shape, and gives and stores its next value.
  Value advance(std::string_view name, const std::function<Value(const Value&)>& next) {
    const Variable state = make_state(name, weight.shape());
    Value value = next(read(state));
    write(state, value);
    return value;
  }

  // Of the whole gradient, as a float64.
  [[nodiscard]] Value squared_norm() const {
    // Squares of a float32 gradient may overflow just when clipping is needed.
    const Value squares = square(cast(gradient, DType::kFloat64));
    return sum(rows.empty() ? squares : select(per_row(is_first_of_its_row, squares), squares, 0));
  }

  Variable weight;
  Value gradient;
  // The assignments so far.
  std::vector<Value> updates;

  // If not empty, the part is these rows. A row that repeats has its whole gradient each time.
  Value rows;
  Value is_first_of_its_row;
  // If not empty, the part is all of the weight, but only these rows are written.
  Value is_row_used;
};

std::optional<SparseGradient> gradient_by_rows(const Value& cost, const Variable& weight) {
  if (weight.shape().is_scalar()) return std::nullopt;
  try {
    return sparse_gradient(cost, weight);
  } catch (const GraphError&) {
    return std::nullopt;  // The cost reads it in another way too.
  }
}

void take_rows(WeightPart& part, const SparseGradient& sparse) {
  const Value firsts = first_occurrences(sparse.indices);
  part.rows = sparse.indices;
  part.is_first_of_its_row = firsts == arange(firsts.graph(), size(firsts, 0));
  part.gradient = gather(scatter_add(zeros_like(sparse.rows), firsts, sparse.rows), firsts);
}

// Replaces `cost` by its sum over the ranks. A vector that is kept whole gets no `rows`.
std::vector<WeightPart> differentiate(Value& cost, const std::vector<Variable>& weights,
                                      const Communicator& ranks, bool keeps_vectors_whole) {
  const std::vector<Value> dense = gradients(cost, weights);
  std::vector<WeightPart> parts;
  std::vector<Value*> summed = {&cost};
  parts.reserve(weights.size());
  for (const Variable& weight : weights) {
    const Value& whole = dense[parts.size()];
    WeightPart& part = parts.emplace_back(WeightPart{.weight = weight, .gradient = whole});
    summed.push_back(&part.gradient);
    const std::optional<SparseGradient> sparse = gradient_by_rows(cost, weight);
    if (!sparse) continue;
    const bool stays_whole =
        ranks.size() > 1 || (keeps_vectors_whole && weight.shape().rank() == 1);
    if (!stays_whole && weight.shape().element_count() > kLargestMaskedTable) {
      take_rows(part, *sparse);
      continue;
    }
    const Value no_uses = broadcast_to(cost.graph().constant(0.0), {weight.shape()[0]});
    part.is_row_used = scatter_add(no_uses, sparse->indices, 1);
    summed.push_back(&part.is_row_used);
  }
  if (ranks.size() > 1) {
    std::vector<Value> own(summed.size());
    std::ranges::transform(summed, own.begin(), [](const Value* value) { return *value; });
    const std::vector<Value> sums = all_reduce(own, ranks);
    for (std::size_t i = 0; i < sums.size(); ++i) *summed[i] = sums[i];
  }
  for (WeightPart& part : parts) {
    if (!part.is_row_used.empty()) part.is_row_used = part.is_row_used > 0;
  }
  return parts;
}

struct RuleSettings {
  double momentum;
  double decay;
  double epsilon;
  Value step;  // The float64 number of this step, from 1.
};

Value moving_average(WeightPart& part, std::string_view name, double kept, const Value& sample) {
  return part.advance(name, [&](const Value& last) { return kept * last + (1 - kept) * sample; });
}

// An epsilon that is 0 in the weight's type would give 0 / 0 for a weight without gradient.
Value over_root(const Value& x, const Value& squares, const RuleSettings& s) {
  const double least = x.dtype() == DType::kFloat32 ? std::numeric_limits<float>::min() : 0;
  return x / (sqrt(squares) + std::max(s.epsilon, least));
}

Value sgd(WeightPart& part, const RuleSettings& /*settings*/) { return part.gradient; }

Value momentum(WeightPart& part, const RuleSettings& s) {
  return part.advance("velocity",
                      [&](const Value& last) { return s.momentum * last + part.gradient; });
}

Value adagrad(WeightPart& part, const RuleSettings& s) {
  const Value total =
      part.advance("squares", [&](const Value& last) { return last + square(part.gradient); });
  return over_root(part.gradient, total, s);
}

Value rmsprop(WeightPart& part, const RuleSettings& s) {
  return over_root(part.gradient, moving_average(part, "square", s.decay, square(part.gradient)),
                   s);
}

Value adam(WeightPart& part, const RuleSettings& s) {
  const auto unbiased = [&](std::string_view name, double kept, const Value& sample) {
    return moving_average(part, name, kept, sample) *
           cast(1 / (1 - pow(kept, s.step)), sample.dtype());
  };
  const Value mean = unbiased("mean", s.momentum, part.gradient);
  return over_root(mean, unbiased("square", s.decay, square(part.gradient)), s);
}

// Anil, Gupta, Koren and Singer, "Memory-efficient adaptive optimization" (2019), SM3-II: Adagrad's
// sums of squares are bounded by their maxima along each axis, and only those are kept.
Value sm3_direction(WeightPart& part, const RuleSettings& s) {
  const Shape& shape = part.weight.shape();
  if (shape.rank() < 2) return adagrad(part, s);
  std::vector<Variable> maxima;
  Value bound;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    std::vector<std::int64_t> sizes(shape.rank(), 1);
    sizes[axis] = shape[axis];
    maxima.push_back(part.make_state(fmt::format("squares{}", axis), Shape(sizes)));
    const Value last = axis == 0 ? part.read(maxima.back()) : Value(maxima.back());
    bound = bound.empty() ? last : minimum(bound, last);
  }
  const Value total = bound + square(part.gradient);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Value largest = total;
    for (int other = 0; other < shape.rank(); ++other) {
      if (other != axis) largest = expand_dims(max(largest, other), other);
    }
    if (axis == 0) {
      part.write(maxima[0], largest);
    } else {
      part.updates.push_back(assign(maxima[axis], maximum(maxima[axis], largest)));
    }
  }
  return over_root(part.gradient, total, s);
}

Value sm3(WeightPart& part, const RuleSettings& s) {
  const Value direction = sm3_direction(part, s);
  return s.momentum == 0 ? direction : moving_average(part, "mean", s.momentum, direction);
}

// What an optimiser does with a gradient.
struct UpdateRule {
  std::string_view name;
  // What is taken off the weight at a learning rate of 1. It keeps its own state through `part`.
  Value (*direction)(WeightPart& part, const RuleSettings& settings);
  // The defaults of the options that it has.
  std::optional<double> momentum;
  std::optional<double> decay;
  std::optional<double> epsilon;
};

constexpr std::array kRules = {
    UpdateRule{"sgd", sgd},
    UpdateRule{"momentum", momentum, 0.9},
    UpdateRule{"adagrad", adagrad, {}, {}, 1e-8},
    UpdateRule{"rmsprop", rmsprop, {}, 0.9, 1e-8},
    UpdateRule{"adam", adam, 0.9, 0.999, 1e-8},
    UpdateRule{"sm3", sm3, 0.9, {}, 1e-8},
};

const UpdateRule& rule_named(std::string_view name) {
  std::array<std::string_view, kRules.size()> names;
  std::ranges::transform(kRules, names.begin(), &UpdateRule::name);
  return kRules[position_of(name, names, "there is no optimiser")];
}

OptimizerOptions checked(OptimizerOptions options) {
  const UpdateRule& rule = rule_named(options.name);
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

void detail::require_optimizer(std::string_view name) { rule_named(name); }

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

  const UpdateRule& rule = rule_named(options_.name);
  const RuleSettings settings{options_.momentum.value_or(0), options_.decay.value_or(0),
                              options_.epsilon.value_or(0), cast(step_ + 1, DType::kFloat64)};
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
