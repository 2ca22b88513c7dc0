#include <Random123/philox.h>
#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/random.h>
#include <stitch/ops/special.h>

#include "ops/src/elementwise/entry.h"
#include "ops/src/shapes/sizes.h"

namespace stitch {
namespace {

// One bit less than each type holds, so that the middle of each step can be held too.
constexpr unsigned kDoubleBits = 52;
constexpr double kDoubleStep = 0x1p-52;
constexpr double kFloatStep = 0x1p-23;

// Keys and draws come from separate streams, so that neither tells anything of the other.
enum class Stream : std::uint8_t { kDraws, kKeys };

std::uint64_t philox(std::uint64_t key, std::uint64_t counter, Stream stream) {
  return r123::Philox2x64()({{counter, static_cast<std::uint64_t>(stream)}}, {{key}})[0];
}

}  // namespace

using namespace detail;

STITCH_PRIMITIVE(kRandomKey, "random_key", (key, index), philox(key, index, Stream::kKeys),
                 kStepwise, .takes = Takes::kInteger, .cuda = "philox(key, index, 1)");

STITCH_PRIMITIVE(kRandomBits, "random_bits", (key, position),
                 philox(key, position, Stream::kDraws) >> (64 - kDoubleBits), kStepwise,
                 .takes = Takes::kInteger, .cuda = "philox(key, position, 0) >> 12");

namespace {

Value unit_doubles(std::string_view call, const Operand& key, const Extents& shape, DType dtype) {
  const Value& seed = require_value(call, key);
  if (seed.dtype() != DType::kInt64 || !seed.shape().is_scalar() || !is_floating(dtype)) {
    throw TypeError(
        fmt::format("{}: it takes an int64 scalar key and a floating-point type; got {} and {}{}",
                    call, describe(node_of(seed)), to_string(dtype), CallSite::suffix()));
  }
  Value positions = index_literal(seed, 0);
  for (const Extent& size : shape) {
    positions = expand_dims(positions, -1) * extent_value(seed, size) + arange(seed.graph(), size);
  }
  return (cast(apply_op(kRandomBits, {seed, positions}), DType::kFloat64) + 0.5) * kDoubleStep;
}

}  // namespace

Value random_key(const Operand& key, const Operand& index) {
  return apply_to(kRandomKey, key, index);
}

Value random_uniform(const Operand& key, const Extents& shape, DType dtype) {
  const CallSite site(key);
  Value unit = unit_doubles("random_uniform", key, shape, dtype);
  if (dtype == DType::kFloat64) return unit;
  // A plain cast could round up to 1.
  return cast((floor(unit / kFloatStep) + 0.5) * kFloatStep, dtype);
}

Value random_normal(const Operand& key, const Extents& shape, DType dtype) {
  const CallSite site(key);
  return cast(ndtri(unit_doubles("random_normal", key, shape, dtype)), dtype);
}

}  // namespace stitch
