#include <fmt/format.h>
#include <stitch/nn/optimizer.h>
#include <stitch/stitch.h>

#include <cmath>
#include <numbers>

#include "support/host/float_mode.h"

namespace stitch::nn {
namespace {

// `shape` gets the number of steps since the warm-up.
Schedule after_warmup(std::int64_t warmup_steps, Schedule shape) {
  const support::StandardFloatMode float_mode;
  if (warmup_steps < 0)
    throw Error(fmt::format("schedule: warmup_steps is {}; give 0 or more", warmup_steps));
  return [warmup = static_cast<double>(warmup_steps), shape = std::move(shape)](const Value& step) {
    const support::StandardFloatMode mode_when_called;
    return select(step < warmup, (step + 1) / warmup, shape(maximum(step - warmup, 0)));
  };
}

// `fall` goes from 1 to 0 as its argument goes from 0 to 1.
Schedule falling(std::int64_t decay_steps, double final_factor, std::int64_t warmup_steps,
                 Value (*fall)(const Value&)) {
  const support::StandardFloatMode float_mode;
  if (decay_steps <= std::max<std::int64_t>(warmup_steps, 0) || !(final_factor >= 0) ||
      std::isinf(final_factor)) {
    throw Error(
        fmt::format("schedule: decay_steps is {} and final_factor {}; give more steps than "
                    "warmup_steps, {}, and a factor of 0 or more",
                    decay_steps, final_factor, warmup_steps));
  }
  return after_warmup(warmup_steps, [=](const Value& step) {
    const Value progress = minimum(step / static_cast<double>(decay_steps - warmup_steps), 1);
    return final_factor + (1 - final_factor) * fall(progress);
  });
}

}  // namespace

Schedule constant_schedule(std::int64_t warmup_steps) {
  return after_warmup(warmup_steps, [](const Value& step) { return ones_like(step); });
}

Schedule cosine_schedule(std::int64_t decay_steps, double final_factor, std::int64_t warmup_steps) {
  return falling(decay_steps, final_factor, warmup_steps,
                 [](const Value& progress) { return (1 + cos(std::numbers::pi * progress)) / 2; });
}

Schedule linear_schedule(std::int64_t decay_steps, double final_factor, std::int64_t warmup_steps) {
  return falling(decay_steps, final_factor, warmup_steps,
                 [](const Value& progress) { return 1 - progress; });
}

Schedule exponential_schedule(std::int64_t decay_steps, double decay_rate,
                              std::int64_t warmup_steps) {
  const support::StandardFloatMode float_mode;
  if (decay_steps < 1 || !(decay_rate > 0) || decay_rate > 1) {
    throw Error(
        fmt::format("schedule: decay_steps is {} and decay_rate {}; give 1 step or more, and a "
                    "rate above 0 and up to 1",
                    decay_steps, decay_rate));
  }
  return after_warmup(warmup_steps, [=](const Value& step) {
    return pow(decay_rate, step / static_cast<double>(decay_steps));
  });
}

Schedule inverse_sqrt_schedule(std::int64_t warmup_steps) {
  const support::StandardFloatMode float_mode;
  if (warmup_steps < 1)
    throw Error(fmt::format("schedule: warmup_steps is {}; give 1 or more", warmup_steps));
  return after_warmup(warmup_steps,
                      [warmup = static_cast<double>(warmup_steps)](const Value& step) {
                        return sqrt(warmup / (warmup + step + 1));
                      });
}

}  // namespace stitch::nn
