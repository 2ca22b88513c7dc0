#include "nn/src/checks.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <cmath>

#include "support/host/float_mode.h"

namespace stitch::nn::detail {

void require_at_least(std::string_view call, std::string_view setting, std::int64_t value,
                      std::int64_t least) {
  if (value >= least) return;
  throw Error(fmt::format("{}: {} must be at least {}, but is {}", call, setting, least, value));
}

void require_not_negative(std::string_view call, std::string_view setting, double value) {
  const support::StandardFloatMode float_mode;
  if (std::isfinite(value) && value >= 0) return;
  throw Error(
      fmt::format("{}: {} must be finite and not negative, but is {}", call, setting, value));
}

void require_fraction(std::string_view call, std::string_view setting, double value) {
  const support::StandardFloatMode float_mode;
  if (value >= 0 && value < 1) return;
  throw Error(fmt::format("{}: {} must be in [0, 1), but is {}", call, setting, value));
}

std::string type_of(const Value& value) {
  return fmt::format("{} {}", to_string(value.dtype()), to_string(value.shape()));
}

void refuse_shape(const Value& input, std::string_view expected) {
  throw ShapeError(fmt::format("it takes {}, but got {}", expected, type_of(input)));
}

std::int64_t feature_count(const Value& input) {
  if (!is_floating(input.dtype())) {
    throw TypeError(fmt::format("it takes floating-point values, but got {}; cast or embed them",
                                type_of(input)));
  }
  const Shape& shape = input.shape();
  if (shape.is_scalar() || shape[shape.rank() - 1] < 1) {
    refuse_shape(input, "[..., features], with a static number of features");
  }
  return shape[shape.rank() - 1];
}

std::int64_t sequence_features(const Value& input) {
  if (input.shape().rank() != 3) refuse_shape(input, "[batch, length, features]");
  return feature_count(input);
}

void require_tokens(const Value& input) {
  if (input.shape().rank() != 2) refuse_shape(input, "tokens [batch, length]");
  if (input.dtype() == DType::kInt64) return;
  throw TypeError(fmt::format("it takes int64 tokens, but got {}", type_of(input)));
}

}  // namespace stitch::nn::detail
