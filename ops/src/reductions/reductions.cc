#include <fmt/format.h>
#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "graph/src/arrays/array_access.h"
#include "ops/src/elementwise/elementwise.h"
#include "ops/src/primitives.h"
#include "ops/src/reductions/compensated_sum.h"
#include "ops/src/reductions/reduction.h"

namespace stitch {
namespace detail {
namespace {

template <class Reduce>
Array evaluate_runs(const Evaluation& op, Reduce reduce) {
  const ReductionRuns runs(op);
  Array result = Array::uninitialized(runs.result_shape, op.node.dtype());
  dispatch(op.node.dtype(), [&]<class T>(T) {
    const T* run = runs.elements.values<T>().data();
    for (T& out : result.mutable_values<T>()) {
      out = reduce(std::span(run, runs.run_length));
      run += runs.run_length;
    }
  });
  return result;
}

Array evaluate_sum(const Evaluation& op) {
  return evaluate_runs(op, []<class T>(std::span<const T> run) {
    if constexpr (std::is_floating_point_v<T>) {
      CompensatedSum total;
      for (const T term : run) total.add(term);
      return T(total.value());
    } else {
      // Integers wrap around.
      std::uint64_t total = 0;
      for (const T term : run) total += term;
      return T(total);
    }
  });
}

template <bool kIsMax>
Array evaluate_extremum(const Evaluation& op) {
  return evaluate_runs(op, []<class T>(std::span<const T> run) {
    T best = extremum_identity<T>(kIsMax);
    for (const T x : run) {
      if ((kIsMax ? x > best : x < best) || std::isnan(static_cast<double>(x))) best = x;
    }
    return best;
  });
}

Type infer_sum(const Application& op) {
  if (op.dtype(0) == DType::kBool) op.fail_type("to count bool values, cast() them to int64 first");
  return infer_reduction(op);
}

Value transpose_sum(const Operation& op, const Value& cotangent, std::size_t /*operand*/) {
  const Value aligned =
      cotangent.shape().is_scalar() ? cotangent : restore_axes(cotangent, op.node().ints());
  return broadcast_to(aligned, extents(op.input(0)));
}

Value extremum_jvp(const JvpContext& op) {
  const Value x = op.input(0);
  // A result that is fed with `reuse` may differ from the winner in its last bit. The planner
  // merges the two otherwise.
  const Value best = apply_op(*op.node().op, {x}, op.node().attributes);
  const Value is_winner = x == restore_axes(best, op.node().ints()) || isnan(x);
  const auto reduced = [&](const Value& v) { return apply_op(kSum, {v}, op.node().attributes); };
  const Value winners = maximum(reduced(cast(is_winner, x.dtype())), 1);
  return reduced(select(is_winner, op.tangents[0], 0)) / winners;
}

Value reduce_bools(std::string_view call, const Primitive& op, const Operand& x, const Axes& axes,
                   KeepDims keep) {
  const CallSite site(x);
  const Value& value = require_value(call, x);
  if (value.dtype() != DType::kBool) {
    throw TypeError(fmt::format("{}: {} must be bool, such as x > 0{}", call,
                                describe(node_of(value)), CallSite::suffix()));
  }
  return apply_reduction(op, x, axes, keep);
}

}  // namespace

const Primitive kSum({
    .name = "sum",
    .role = Role::kMovement,
    .infer = infer_sum,
    .evaluate = evaluate_sum,
    .jvp = linear_jvp,
    .transpose = transpose_sum,
    .batch = batch_reduction,
});

const Primitive kMax({
    .name = "max",
    .infer = infer_reduction,
    .evaluate = evaluate_extremum<true>,
    .jvp = extremum_jvp,
    .batch = batch_reduction,
});

const Primitive kMin({
    .name = "min",
    .infer = infer_reduction,
    .evaluate = evaluate_extremum<false>,
    .jvp = extremum_jvp,
    .batch = batch_reduction,
});

}  // namespace detail

using namespace detail;

Value sum(const Operand& x, const Axes& axes, KeepDims keep) {
  return apply_reduction(kSum, x, axes, keep);
}

Value mean(const Operand& x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const Value& value = require_floating("mean", x);
  Value count = index_literal(value, 1);
  for (const std::int64_t axis : resolve_axes("mean", value, axes)) {
    count *= size(value, static_cast<int>(axis));
  }
  return sum(value, axes, keep) / cast(count, value.dtype());
}

Value max(const Operand& x, const Axes& axes, KeepDims keep) {
  return apply_reduction(kMax, x, axes, keep);
}

Value min(const Operand& x, const Axes& axes, KeepDims keep) {
  return apply_reduction(kMin, x, axes, keep);
}

Value logsumexp(const Operand& x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const Value& value = require_floating("logsumexp", x);
  const std::vector<std::int64_t> resolved = resolve_axes("logsumexp", value, axes);
  const Value largest = stop_gradient(max(value, axes));
  const Value shift = select(isfinite(largest), largest, 0);
  const Value reduced = shift + log(sum(exp(value - restore_axes(shift, resolved)), axes));
  return keep == KeepDims::kYes ? restore_axes(reduced, resolved) : reduced;
}

Value norm(const Operand& x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  return sqrt(sum(square(require_floating("norm", x)), axes, keep));
}

Value any(const Operand& x, const Axes& axes, KeepDims keep) {
  return reduce_bools("any", kMax, x, axes, keep);
}

Value all(const Operand& x, const Axes& axes, KeepDims keep) {
  return reduce_bools("all", kMin, x, axes, keep);
}

}  // namespace stitch
