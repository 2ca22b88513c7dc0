#include <fmt/format.h>
#include <stitch/nn/optimizer.h>
#include <stitch/stitch.h>

#include <cmath>
#include <numbers>

#include "nn/src/checks.h"
#include "support/host/float_mode.h"

namespace stitch::nn {

using namespace detail;

namespace {

// `shape` gets the number of steps since the warm-up.
Schedule after_warmup(std::int64_t warmup_steps, Schedule shape) {
  require_at_least("schedule", "warmup_steps", warmup_steps, 0);
  return [warmup_steps, shape = std::move(shape)](const Value& step) {
    const support::StandardFloatMode float_mode;
    const auto warmup = static_cast<double>(warmup_steps);
    return select(step < warmup, (step + 1) / warmup, shape(maximum(step - warmup, 0)));
  };
}

// `decay` goes from 1 to 0 as its argument goes from 0 to 1.
Schedule decaying(std::int64_t decay_steps, double final_factor, std::int64_t warmup_steps,
                  Value (*decay)(const Value&)) {
  require_in("schedule", "final_factor", final_factor, kNotNegative);
  if (decay_steps <= warmup_steps) {
    throw Error(fmt::format("schedule: decay_steps is {}; give more than warmup_steps, {}",
                            decay_steps, warmup_steps));
  }
  return after_warmup(warmup_steps, [=](const Value& step) {
    const Value progress = minimum(step / static_cast<double>(decay_steps - warmup_steps), 1);
    return final_factor + (1 - final_factor) * decay(progress);
  });
}

}  // namespace

Schedule constant_schedule(std::int64_t warmup_steps) {
  return after_warmup(warmup_steps, [](const Value& step) { return ones_like(step); });
}

Schedule cosine_schedule(std::int64_t decay_steps, double final_factor, std::int64_t warmup_steps) {
  return decaying(decay_steps, final_factor, warmup_steps,
                  [](const Value& progress) { return (1 + cos(std::numbers::pi * progress)) / 2; });
}

Schedule linear_schedule(std::int64_t decay_steps, double final_factor, std::int64_t warmup_steps) {
  return decaying(decay_steps, final_factor, warmup_steps,
                  [](const Value& progress) { return 1 - progress; });
}

Schedule exponential_schedule(std::int64_t decay_steps, double decay_rate,
                              std::int64_t warmup_steps) {
  require_at_least("schedule", "decay_steps", decay_steps, 1);
  require_in("schedule", "decay_rate", decay_rate, {DBL_TRUE_MIN, 1, "a rate above 0 and up to 1"});
  return after_warmup(warmup_steps, [=](const Value& step) {
    return pow(decay_rate, step / static_cast<double>(decay_steps));
  });
}

Schedule inverse_sqrt_schedule(std::int64_t warmup_steps) {
  require_at_least("schedule", "warmup_steps", warmup_steps, 1);
  return after_warmup(warmup_steps, [=](const Value& step) {
    const auto warmup = static_cast<double>(warmup_steps);
    return sqrt(warmup / (warmup + step + 1));
  });
}

}  // namespace stitch::nn
