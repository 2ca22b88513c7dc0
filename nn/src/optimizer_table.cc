#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/nn/optimizer.h>

#include <array>
#include <cmath>

#include "nn/src/checks.h"
#include "nn/src/update_rules.h"
#include "support/host/float_mode.h"

namespace stitch::nn {
namespace {

constexpr auto kKeys = std::to_array<std::string_view>(
    {"name", "learning_rate", "momentum", "decay", "epsilon", "weight_decay", "clip_value",
     "clip_norm", "schedule", "warmup_steps", "decay_steps", "final_factor", "decay_rate",
     "max_norm", "lower", "upper"});
constexpr auto kSchedules = std::to_array<std::string_view>(
    {"constant", "cosine", "linear", "exponential", "inverse_sqrt"});

// Each entry is taken once, so that what is left at the end has no effect.
class Entries {
 public:
  explicit Entries(OptionTable table) : left_(std::move(table)) {
    for (const auto& entry : left_)
      detail::position_of(entry.first, kKeys, "optimizer: there is no option");
  }

  template <class T>
  std::optional<T> take(const std::string& key) {
    const auto entry = left_.extract(key);
    if (entry.empty()) return std::nullopt;
    if (const T* value = std::get_if<T>(&entry.mapped())) return *value;
    throw Error(fmt::format("optimizer: {} must be a {}", key,
                            std::is_same_v<T, double> ? "number" : "name"));
  }

  double needed(const std::string& key, std::string_view schedule) {
    if (const std::optional<double> value = take<double>(key)) return *value;
    throw Error(fmt::format("optimizer: the schedule '{}' needs {}", schedule, key));
  }

  void require_all_taken(std::string_view schedule) const {
    if (left_.empty()) return;
    throw Error(
        fmt::format("optimizer: the schedule '{}' has no option {}; leave it out, or set schedule",
                    schedule, left_.begin()->first));
  }

 private:
  OptionTable left_;
};

std::int64_t steps(std::string_view key, double value) {
  if (std::abs(value) < 0x1p53 && std::trunc(value) == value)
    return static_cast<std::int64_t>(value);
  throw Error(fmt::format("optimizer: {} is {}; give a whole number", key, value));
}

Schedule take_schedule(Entries& entries, const std::string& name) {
  detail::position_of(name, kSchedules, "optimizer: there is no schedule");
  const std::int64_t warmup =
      steps("warmup_steps", entries.take<double>("warmup_steps").value_or(0));
  if (name == "constant") return constant_schedule(warmup);
  if (name == "inverse_sqrt") return inverse_sqrt_schedule(warmup);
  const std::int64_t decay = steps("decay_steps", entries.needed("decay_steps", name));
  if (name == "exponential")
    return exponential_schedule(decay, entries.needed("decay_rate", name), warmup);
  const double final_factor = entries.take<double>("final_factor").value_or(0);
  return (name == "cosine" ? cosine_schedule : linear_schedule)(decay, final_factor, warmup);
}

Constraint take_constraint(Entries& entries) {
  const std::optional<double> norm = entries.take<double>("max_norm");
  const std::optional<double> lower = entries.take<double>("lower");
  const std::optional<double> upper = entries.take<double>("upper");
  if (!lower && !upper) return norm ? max_norm(*norm) : Constraint();
  if (norm)
    throw Error("optimizer: max_norm cannot go with lower or upper; give one kind of constraint");
  return within(lower.value_or(-HUGE_VAL), upper.value_or(HUGE_VAL));
}

}  // namespace

OptimizerOptions optimizer_options(const OptionTable& table) {
  const support::StandardFloatMode float_mode;
  Entries entries(table);
  OptimizerOptions options;
  options.name = UpdateRule::named(entries.take<std::string>("name").value_or(options.name)).name;
  options.learning_rate = entries.take<double>("learning_rate").value_or(options.learning_rate);
  options.momentum = entries.take<double>("momentum");
  options.decay = entries.take<double>("decay");
  options.epsilon = entries.take<double>("epsilon");
  options.weight_decay = entries.take<double>("weight_decay").value_or(0);
  options.clip_value = entries.take<double>("clip_value");
  options.clip_norm = entries.take<double>("clip_norm");
  options.constraint = take_constraint(entries);
  const std::string schedule = entries.take<std::string>("schedule").value_or("constant");
  options.schedule = take_schedule(entries, schedule);
  entries.require_all_taken(schedule);
  return options;
}

}  // namespace stitch::nn
