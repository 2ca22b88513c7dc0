#include <stitch/ops/arithmetic.h>
#include <stitch/ops/math.h>

#include "ops/src/elementwise/entry.h"
#include "ops/src/elementwise/portable.h"

namespace stitch {

using namespace detail;

namespace {

// A remainder is a - n b for a whole n.
Partial remainder_partial(int operand, const Value& rest, const Value& a, const Value& b) {
  return operand == 0 ? Partial{} : minus_times(round((a - rest) / b));
}

}  // namespace

STITCH_OP(kFloor, floor, (x), "Rounds down.", std::floor(x), kStepwise, .cost = Cost::kCheap,
          .native = Native::kFloor, .site = Site::kWhole);

STITCH_OP(kCeil, ceil, (x), "Rounds up.", std::ceil(x), kStepwise, .cost = Cost::kCheap,
          .native = Native::kCeil, .site = Site::kWhole);

STITCH_OP(kTrunc, trunc, (x), "Rounds towards zero.", std::trunc(x), kStepwise,
          .cost = Cost::kCheap, .site = Site::kWhole);

STITCH_OP(kRound, round, (x), "Rounds halves away from zero, unlike NumPy's `round`.",
          std::round(x), kStepwise, .cost = Cost::kCheap, .site = Site::kHalf);

STITCH_OP(kRint, rint, (x), "Rounds halves to the even neighbour.", std::rint(x), kStepwise,
          .cost = Cost::kCheap, .site = Site::kHalf);

STITCH_OP(kFmod, fmod, (a, b), "The remainder that has the sign of a.",
          scalar::divide_towards_zero(a, b).remainder, remainder_partial(operand, result, a, b),
          .site = Site::kWholeRatio);

STITCH_OP(kFloorDivide, floor_divide, (a, b),
          "a / b, rounded down. For int64 operands a divisor of 0 gives 0.",
          scalar::divide_downwards(a, b).quotient, kStepwise, .takes = Takes::kNumbers,
          .cost = Cost::kCheap, .site = Site::kWholeRatio);

STITCH_OP(kRemainder, remainder, (a, b), "The remainder that has the sign of b, as Python's a % b.",
          scalar::remainder_downwards(a, b), remainder_partial(operand, result, a, b),
          .takes = Takes::kNumbers, .cost = Cost::kCheap, .site = Site::kWholeRatio);

STITCH_OP(kCopysign, copysign, (magnitude, sign), "The first operand with the sign of the second.",
          std::copysign(magnitude, sign), stitch::sign(magnitude) * stitch::sign(result),
          .cost = Cost::kCheap, .site = Site::kBreak, .fixed_operands = 1);

}  // namespace stitch
