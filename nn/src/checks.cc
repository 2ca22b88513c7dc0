#include "nn/src/checks.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <algorithm>

#include "support/host/float_mode.h"
#include "support/text/suggestion.h"

namespace stitch::nn::detail {

void require_at_least(std::string_view call, std::string_view setting, std::int64_t value,
                      std::int64_t least) {
  if (value >= least) return;
  throw Error(fmt::format("{}: {} is {}; give {} or more", call, setting, value, least));
}

void require_in(std::string_view call, std::string_view setting, std::optional<double> value,
                const Allowed& allowed) {
  const support::StandardFloatMode float_mode;
  if (!value || (*value >= allowed.least && *value <= allowed.most)) return;
  throw Error(fmt::format("{}: {} is {}; give {}", call, setting, *value, allowed.wording));
}

std::size_t position_of(std::string_view name, std::span<const std::string_view> names,
                        std::string_view complaint) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  throw Error(fmt::format("{} '{}'; {}", complaint, name, support::suggestion(name, names)));
}

bool sizes_agree(const Shape& a, const Shape& b) {
  for (int axis = 0; axis < std::min(a.rank(), b.rank()); ++axis) {
    if (a[axis] != b[axis] && a[axis] != kDynamic && b[axis] != kDynamic) return false;
  }
  return true;
}

void refuse_shape(const Value& input, std::string_view expected) {
  throw ShapeError(fmt::format("it takes {}, but got {}", expected, type_of(input)));
}

void refuse_type(const Value& input, std::string_view expected) {
  throw TypeError(fmt::format("it takes {}, but got {}", expected, type_of(input)));
}

std::int64_t feature_count(const Value& input) {
  if (!is_floating(input.dtype()))
    refuse_type(input, "floating-point values (cast or embed others)");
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
  if (input.dtype() != DType::kInt64) refuse_type(input, "int64 tokens");
}

}  // namespace stitch::nn::detail
