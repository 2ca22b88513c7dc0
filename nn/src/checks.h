#pragma once

#include <stitch/graph/value.h>

#include <cfloat>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace stitch::nn::detail {

/// The numbers from `least` to `most`, and how a message asks for one.
struct Allowed {
  double least;
  double most;
  std::string_view wording;
};
inline constexpr Allowed kNotNegative{0, DBL_MAX, "0 or a positive number"};
inline constexpr Allowed kPositive{DBL_TRUE_MIN, DBL_MAX, "a positive number"};
inline constexpr Allowed kFraction{0, 1 - DBL_EPSILON / 2, "a number from 0 to below 1"};

// Checks of settings. They throw Error, which names the `call` and the `setting`. They work in any
// floating-point mode, so a function that only checks and stores its settings needs no guard.

void require_at_least(std::string_view call, std::string_view setting, std::int64_t value,
                      std::int64_t least);
/// A setting that is not given passes.
void require_in(std::string_view call, std::string_view setting, std::optional<double> value,
                const Allowed& allowed);

/// Throws Error, with `complaint` and the nearest name, unless `name` is among `names`.
std::size_t position_of(std::string_view name, std::span<const std::string_view> names,
                        std::string_view complaint);
/// The same for the name of an optimiser.
void require_optimizer(std::string_view name);

/// Of a Value or an Array, for example "float32 [?, 3]".
template <class Typed>
std::string type_of(const Typed& typed) {
  return std::string(to_string(typed.dtype())) + " " + to_string(typed.shape());
}
/// Whether the axes that both have are of equal sizes, where those are known.
bool sizes_agree(const Shape& a, const Shape& b);

// Checks of inputs. The network adds the layer's path to what they throw.

/// Throws ShapeError: "it takes `expected`, but got ...".
[[noreturn]] void refuse_shape(const Value& input, std::string_view expected);
/// Throws TypeError, in the same words.
[[noreturn]] void refuse_type(const Value& input, std::string_view expected);
/// The static size of the last axis of a floating-point value.
std::int64_t feature_count(const Value& input);
/// The same, of a value [batch, length, features].
std::int64_t sequence_features(const Value& input);
/// int64 [batch, length].
void require_tokens(const Value& input);

}  // namespace stitch::nn::detail
