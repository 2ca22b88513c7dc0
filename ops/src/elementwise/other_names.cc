#include <stitch/ops/other_names.h>

#include "ops/src/primitives.h"

namespace stitch {
namespace {

using namespace detail;

Value ignoring_nan(const Primitive& extremum, const Operand& a, const Operand& b) {
  const CallSite site(a);
  const Value& sibling = require_value(extremum.name, ValueAccess::is_number(a) ? b : a);
  const Value x = value_or_literal(extremum.name, a, sibling, sibling.dtype());
  const Value y = value_or_literal(extremum.name, b, sibling, sibling.dtype());
  return apply_op(extremum, {select(isnan(x), y, x), select(isnan(y), x, y)});
}

}  // namespace

Value fmax(const Operand& a, const Operand& b) { return ignoring_nan(kMaximum, a, b); }
Value fmin(const Operand& a, const Operand& b) { return ignoring_nan(kMinimum, a, b); }

}  // namespace stitch
