#include "control/src/rule_checks.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/random.h>
#include <stitch/ops/reductions.h>

#include "graph/src/apply.h"

namespace stitch::detail {

Value irregular_like(const Value& like, std::size_t seed) {
  const Value key = index_literal(like, static_cast<std::int64_t>(seed));
  return -0.2 - 0.4 * random_uniform(key, extents(like), like.dtype());
}

Value largest(const Value& x) {
  return stop_gradient(maximum(max(select(isfinite(x), abs(x), 0)), 0));
}

Value agree(const Value& a, const Value& b, const Value& allowed) {
  return all(abs(a - b) <= allowed || (!isfinite(a) && !isfinite(b)));
}

Values provided_that(Values values, const Values& conditions, std::string_view message) {
  Values checks;
  for (const Value& condition : conditions) checks.push_back(assert_that(condition, message));
  for (Value& value : values) {
    if (!value.empty()) value = after(value, checks);
  }
  return values;
}

}  // namespace stitch::detail
