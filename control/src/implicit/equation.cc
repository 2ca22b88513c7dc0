#include "control/src/implicit/equation.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/reductions.h>

#include <cmath>
#include <limits>

#include "control/src/body_derivatives.h"
#include "control/src/body_types.h"
#include "control/src/hoisted_reads.h"
#include "control/src/inlining.h"
#include "gradients/src/masks.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"
#include "ops/src/refusal.h"

namespace stitch::detail {

Equation Equation::trace(std::string_view call, const Values& arguments,
                         const std::function<Value(const Values&)>& function) {
  Trace trace(arguments[0].graph(), types_of(arguments));
  trace.results = {function(trace.parameters)};
  require_in_graph(call, trace.results, trace.graph);
  require_fit(call, "the function must give the type and shape of the unknown", trace.results[0],
              arguments[0]);
  require_no_assignment(call, trace, "assign outside the function");
  const Closure closure = with_hoisted_reads(close(call, {&trace, 1}));
  return {closure.bodies[0], closure.captures};
}

Value Equation::operator()(const Values& arguments) const {
  return conform(inline_body(*body, arguments[0].graph(), joined(arguments, captures))[0],
                 arguments[0]);
}

Value Equation::tangent(const Values& arguments, const Values& of_arguments,
                        Values of_captures) const {
  of_captures.resize(captures.size());
  const Pushed pushed = push_through(*body, arguments[0].graph(), joined(arguments, captures),
                                     without_masks(joined(of_arguments, of_captures)));
  return conform(or_zero(pushed.tangents[0].value, arguments[0]), arguments[0]);
}

Values Equation::real_captures() const {
  return transformed(
      captures, [](const Value& value) { return is_floating(value.dtype()) ? value : Value(); });
}

Value require_real(std::string_view call, std::string_view what, const Operand& operand) {
  const Value& value = require_value(call, operand);
  if (is_floating(value.dtype())) return value;
  reject<TypeError>("{}: {} must be floating-point, but is {}; convert it with cast()", call, what,
                    describe(node_of(value)));
}

double require_tolerance(std::string_view call, std::string_view name, double tolerance) {
  if (std::isfinite(tolerance) && tolerance >= 0) return tolerance;
  reject<GraphError>("{}: {} is {}; give a finite number that is not negative", call, name,
                     tolerance);
}

std::int64_t require_count(std::string_view call, std::string_view name, std::int64_t count,
                           std::int64_t most) {
  if (count >= 1 && count <= most) return count;
  reject<GraphError>("{}: {} is {}; give a number from 1 to {}", call, name, count, most);
}

Value solver_check(const Value& condition, std::string_view call, std::string_view problem) {
  return refuse_unless(condition, fmt::format("{}: {}{}", call, problem, CallSite::suffix()),
                       Refusal::kNoSolution);
}

double machine_epsilon(DType dtype) {
  return dtype == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                  : std::numeric_limits<float>::epsilon();
}

double underflow_limit(DType dtype) {
  return dtype == DType::kFloat64 ? std::numeric_limits<double>::min()
                                  : std::numeric_limits<float>::min();
}

Value max_norm(const Value& x) { return x.shape().is_scalar() ? abs(x) : maximum(max(abs(x)), 0); }

Value safe_norm(const Value& x) {
  if (x.shape().is_scalar()) return abs(x);
  const Value size = max_norm(x);
  return select(size > 0 && isfinite(size), size * norm(x / size), size);
}

Value finite_or_zero(const Value& x) { return select(isfinite(x), x, 0); }

}  // namespace stitch::detail
