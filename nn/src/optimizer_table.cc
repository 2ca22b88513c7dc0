#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/nn/optimizer.h>

#include <array>
#include <cmath>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"

namespace stitch::nn {
namespace {

constexpr auto kKeys = std::to_array<std::string_view>(
    {"name", "learning_rate", "momentum", "decay", "epsilon", "weight_decay", "clip_value",
     "clip_norm", "schedule", "warmup_steps", "decay_steps", "final_factor", "decay_rate",
     "max_norm", "lower", "upper"});
constexpr auto kSchedules = std::to_array<std::string_view>(
    {"constant", "cosine", "linear", "exponential", "inverse_sqrt"});

// Each entry is taken out of the table, so that what is left at the end has no effect.
template <class T = double>
std::optional<T> take(OptionTable& left, const std::string& key) {
  const auto entry = left.extract(key);
  if (entry.empty()) return std::nullopt;
  if (const T* value = std::get_if<T>(&entry.mapped())) return *value;
  throw Error(fmt::format("optimizer: {} must be a {}", key,
                          std::is_same_v<T, double> ? "number" : "name"));
}

std::int64_t steps(std::string_view key, double value) {
  if (std::abs(value) < 0x1p53 && std::trunc(value) == value)
    return static_cast<std::int64_t>(value);
  throw Error(fmt::format("optimizer: {} is {}; give a whole number", key, value));
}

Schedule take_schedule(OptionTable& left, const std::string& name) {
  detail::position_of(name, kSchedules, "optimizer: there is no schedule");
  const std::int64_t warmup = steps("warmup_steps", take(left, "warmup_steps").value_or(0));
  if (name == "constant") return constant_schedule(warmup);
  if (name == "inverse_sqrt") return inverse_sqrt_schedule(warmup);
  const auto needed = [&](const std::string& key) {
    if (const std::optional<double> value = take(left, key)) return *value;
    throw Error(fmt::format("optimizer: the schedule '{}' needs {}", name, key));
  };
  const std::int64_t decay = steps("decay_steps", needed("decay_steps"));
  if (name == "exponential") return exponential_schedule(decay, needed("decay_rate"), warmup);
  const double final_factor = take(left, "final_factor").value_or(0);
  return (name == "cosine" ? cosine_schedule : linear_schedule)(decay, final_factor, warmup);
}

Constraint take_constraint(OptionTable& left) {
  const std::optional<double> norm = take(left, "max_norm");
  const std::optional<double> lower = take(left, "lower");
  const std::optional<double> upper = take(left, "upper");
  if (!lower && !upper) return norm ? max_norm(*norm) : Constraint();
  if (norm)
    throw Error("optimizer: max_norm cannot go with lower or upper; give one kind of constraint");
  return within(lower.value_or(-HUGE_VAL), upper.value_or(HUGE_VAL));
}

}  // namespace

OptimizerOptions optimizer_options(const OptionTable& table) {
  const support::StandardFloatMode float_mode;
  for (const auto& entry : table) {
    detail::position_of(entry.first, kKeys, "optimizer: there is no option");
  }
  OptionTable left = table;
  OptimizerOptions options;
  options.name = take<std::string>(left, "name").value_or(options.name);
  detail::require_optimizer(options.name);
  options.learning_rate = take(left, "learning_rate").value_or(options.learning_rate);
  options.momentum = take(left, "momentum");
  options.decay = take(left, "decay");
  options.epsilon = take(left, "epsilon");
  options.weight_decay = take(left, "weight_decay").value_or(0);
  options.clip_value = take(left, "clip_value");
  options.clip_norm = take(left, "clip_norm");
  options.constraint = take_constraint(left);
  const std::string schedule = take<std::string>(left, "schedule").value_or("constant");
  options.schedule = take_schedule(left, schedule);
  if (left.empty()) return options;
  throw Error(
      fmt::format("optimizer: the schedule '{}' has no option {}; leave it out, or set schedule",
                  schedule, left.begin()->first));
}

}  // namespace stitch::nn
