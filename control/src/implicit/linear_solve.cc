#include "control/src/implicit/linear_solve.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>

#include <cmath>

#include "control/src/body_batching.h"
#include "control/src/body_derivatives.h"
#include "control/src/body_types.h"
#include "control/src/trace.h"
#include "gradients/src/arguments.h"
#include "gradients/src/masks.h"
#include "graph/src/reject.h"
#include "ops/src/primitives.h"

// The iteration is ordinary loops, and a marker on its result holds the operator. Each derivative
// of the marker is another marked solve, which is why a custom derivative cannot stand in for it:
// its rule would have to hold itself.

namespace stitch {
namespace detail {
namespace {

constexpr std::size_t kFirstCapture = 2;

Type infer_linear_solution(const Application& op) {
  if (op.input_count() < kFirstCapture) op.fail("an operand is missing");
  if (op.attributes().bodies.size() != 1) op.fail("it takes one body");
  const Subgraph& matvec = checked_body(op, 0, operand_types(op, 1));
  if (!is_floating(op.dtype(0)) || !fits(op.type(0), op.type(1)) || matvec.results.size() != 1 ||
      !fits(types_of(matvec.results)[0], op.type(0))) {
    op.fail_shape("the operator must keep the type and shape of the solution");
  }
  const Array& rtol = op.attributes().array;
  if (op.integer(0) < 0 || op.integer(0) > static_cast<int>(LinearMethod::kConjugateGradients) ||
      op.integer(1) < 0 || op.integer(2) < 0 || op.integer(2) > kMaxRestart ||
      rtol.dtype() != DType::kFloat64 || rtol.size() != 1 || !std::isfinite(rtol.item())) {
    op.fail("a setting is out of range");
  }
  return op.type(0);
}

Equation operator_of(const Operation& op) {
  return {op.node().attributes->bodies[0], part_of(inputs_of(op.node()), kFirstCapture)};
}

Value solve_again(const Operation& op, const ArrayMap& matvec, const Value& b) {
  const Attributes& own = *op.node().attributes;
  const CallSite site(op.node().where);
  constexpr std::string_view kPrefix = "a derivative of ";
  return solve_linear(
      own.text.starts_with(kPrefix) ? own.text : std::string(kPrefix) + own.text, matvec,
      conform(b, op.output), {},
      {static_cast<LinearMethod>(own.ints[0]), own.array.item(), own.ints[1], own.ints[2]});
}

// A dx = db - dA x.
Value linear_solution_jvp(const JvpContext& op) {
  const Equation matvec = operator_of(op);
  const Values of_captures = part_of(op.tangents, kFirstCapture);
  Value change = op.tangents[1];
  if (!without_holes(of_captures).empty()) {
    change = plus(change, -matvec.tangent({op.output}, {Value()}, of_captures));
  }
  if (change.empty()) return {};
  return solve_again(op, [&](const Value& v) { return matvec.tangent({op.output}, {v}); }, change);
}

// The adjoint solves the transposed system, and is the cotangent of b.
std::vector<Masked> linear_solution_vjp(const VjpContext& op) {
  const Equation matvec = operator_of(op);
  const Values arguments = joined(Values{op.output}, matvec.captures);
  const auto pull = [&](const std::vector<Want>& wants, const Value& cotangent) {
    return pull_through(*matvec.body, op.output.graph(), arguments, wants,
                        std::array{Masked{cotangent}});
  };
  std::vector<Want> of_solution(arguments.size(), Want::kNothing);
  of_solution[0] = Want::kCotangent;
  const auto transposed = [&](const Value& v) { return or_zero(pull(of_solution, v)[0].value, v); };
  const Value adjoint = solve_again(op, transposed, op.cotangents[0]);

  std::vector<Want> of_captures = wants_of(op, 1);
  of_captures[0] = Want::kNothing;
  std::vector<Masked> cotangents(1);
  append(cotangents, pull(of_captures, -adjoint));
  cotangents[1] = {adjoint};
  return cotangents;
}

// Each example is a system of its own, with its own tolerance.
Value batch_linear_solution(const BatchContext& op) {
  const auto mark = [&](const Values& operands) {
    return Values{apply_op(*op.node().op,
                           joined(Values{stop_gradient(operands[0])}, part_of(operands, 1)),
                           op.node().attributes)};
  };
  return map_examples(mark, op.operands, op.is_batched, op.batch_size)[0];
}

// Operands: the solution, cut off from derivatives, b, the captures of the operator, which is the
// body. ints: the method, the most steps, the restart. `array` is rtol, and `text` names the call.
const Primitive kLinearSolution({
    .name = "linear_solution",
    .role = Role::kIdentity,
    .infer = infer_linear_solution,
    .jvp = linear_solution_jvp,
    .batch = batch_linear_solution,
    .tuple = {.masked_vjp = linear_solution_vjp},
});

Values convergence_checks(const std::string& call, const KrylovOutcome& outcome,
                          LinearMethod method) {
  const bool is_gmres = method == LinearMethod::kGmres;
  const Value is_settled = outcome.has_converged || !outcome.is_finite;
  return {solver_check(outcome.is_finite, call,
                       "the right-hand side, or what the operator gives, is not finite"),
          solver_check(is_settled || outcome.has_steps_left, call,
                       is_gmres ? "GMRES has not converged within max_steps; raise it or restart, "
                                  "or scale the equations alike"
                                : "conjugate gradients have not converged within max_steps; raise "
                                  "it, or use GMRES if the operator is not symmetric"),
          solver_check(is_settled || !outcome.has_steps_left, call,
                       is_gmres ? "the residual of GMRES has stopped falling: the operator is "
                                  "singular or not linear, or it needs a larger restart"
                                : "the residual of conjugate gradients has stopped falling: the "
                                  "operator is not linear, symmetric and positive definite; use "
                                  "GMRES")};
}

}  // namespace

Value solve_linear(const std::string& call, const ArrayMap& function, const Value& b,
                   const Value& initial, const KrylovSettings& settings) {
  const Equation matvec =
      Equation::trace(call, {b}, [&](const Values& x) { return function(x[0]); });
  const InternalNodes internal;
  const KrylovOutcome outcome =
      iterate_krylov([&](const Value& x) { return matvec({x}); }, b, initial, settings);
  const Value x = after(outcome.x, convergence_checks(call, outcome, settings.method));
  return apply_op(
      kLinearSolution, joined(Values{stop_gradient(conform(x, b)), b}, matvec.captures),
      with({.ints = {static_cast<int>(settings.method), settings.max_steps, settings.restart},
            .text = call,
            .array = Array::scalar(settings.rtol),
            .bodies = {matvec.body}}));
}

}  // namespace detail

using namespace detail;

Value linear_solve(const ArrayMap& matvec, const Operand& b, const LinearSolveOptions& options) {
  const std::string call = "linear_solve";
  const CallSite site(b);
  const Value right = require_real(call, "b", b);
  KrylovSettings settings = KrylovSettings::of(right.dtype());
  settings.method = options.method;
  if (options.rtol) settings.rtol = require_tolerance(call, "rtol", *options.rtol);
  if (options.max_steps) settings.max_steps = require_count(call, "max_steps", *options.max_steps);
  if (options.restart) {
    settings.restart = require_count(call, "restart", *options.restart, kMaxRestart);
  }
  if (!options.initial.empty()) {
    require_in_graph(call, {&options.initial, 1}, right.graph());
    require_fit(call, "the start must have the type and shape of b", options.initial, right);
  }
  const auto users = [&](const Value& x) { return call_user(call, matvec, x); };
  return published(solve_linear(call, users, right, options.initial, settings), right);
}

}  // namespace stitch
