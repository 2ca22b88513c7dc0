#include "tests/executor/random_graph.h"

#include <stitch/ops/registry.h>

#include <cmath>

#include "graph/src/primitive.h"

// The ops of a random graph beyond the basic ones.

namespace stitch::test {
namespace {

using Unary = Value (*)(const Operand&);
using Binary = Value (*)(const Operand&, const Operand&);
using Values = std::vector<Value>;

constexpr auto kRoughUnary = std::to_array<Unary>({ceil, trunc, round, rint});
constexpr auto kRoughBinary = std::to_array<Binary>({fmod, copysign, remainder, floor_divide});

Value inside(const Value& x) { return 0.5 + 0.3 * sin(x); }

// Whether it is smooth and of order one for operands between 0.2 and 0.8.
bool suits_inside(const ElementwiseFunction& function) {
  const detail::Primitive* op = detail::Primitive::find(function.name);
  if (op != nullptr && op->elementwise.site < detail::Site::kNowhere) return false;
  for (const std::string_view start : {"logical_", "fmax", "fmin", "stop_gradient"}) {
    if (function.name.starts_with(start)) return false;
  }
  Graph graph;
  const Value y = function.call(
      std::vector<Operand>(function.arity, graph.constant(Array::copy({0.2, 0.5, 0.8}))));
  return y.dtype() == DType::kFloat64 &&
         Session(graph, {.engine = Engine::kReference}).evaluate(max(abs(y))).item() < 10;
}

const std::vector<const ElementwiseFunction*>& smooth_functions() {
  static const auto functions = [] {
    std::vector<const ElementwiseFunction*> all = elementwise_functions();
    std::erase_if(all, [](const auto* f) { return f->arity > 2 || !suits_inside(*f); });
    return all;
  }();
  return functions;
}

const UserOp& user_sine() {
  static const UserOp op({
      .name = "sine",
      .compute =
          [](const std::vector<Array>& inputs) {
            Array result = inputs[0];
            for (double& x : result.mutable_values<double>()) x = std::sin(x);
            return std::vector{result};
          },
      .jvp = [](const Values& inputs, const Values&,
                const Values& seeds) { return Values{seeds[0] * cos(inputs[0])}; },
  });
  return op;
}

}  // namespace

Value RandomGraph::special_op(const Value& a) {
  const Value b = partner(a);
  switch (pick(is_smooth_ ? 6 : 8)) {
    case 0:
    case 1:
    case 2:
    case 3: {
      const ElementwiseFunction& function = *smooth_functions()[pick(smooth_functions().size())];
      const std::array<Operand, 2> operands = {inside(a), inside(b)};
      return tanh(function.call(std::span(operands).first(function.arity)));
    }
    case 4:
      return acosh(1 + inside(a)) * bessel_k(1.5, 1 + inside(b)) - polygamma(1, 2 + inside(a));
    case 5:
      return norm(faddeeva(exp(Complex{inside(a), inside(b)})));
    case 6:
      return kRoughUnary[pick(kRoughUnary.size())](2.713 * a + 0.0131) * b / 3;
    default:
      return kRoughBinary[pick(kRoughBinary.size())](a + 0.0173, 0.317 + zeros_like(b)) / 4;
  }
}

Value RandomGraph::array_op(const Value& a) {
  const Value row = flatten(a);
  const Value& vector = variables[2];
  const Value knots = graph.constant(Array::copy({-0.713, 0.137, 0.559}));
  const Value table = expand_dims(row, 1) * vector;
  const Value positive = 0.02 * matmul(transpose(table), table) + eye(graph, 3);
  const auto like_a = [&](const Value& flat) { return reshape(flat, extents(a)); };
  switch (pick(is_smooth_ ? 8 : 12)) {
    case 0:
      return tanh(like_a(cumsum(row)) / 8);
    case 1:
      return like_a(prod(1 + table / 3, 1)) - 1;
    case 2:
      return like_a(logsumexp(table, 1));
    case 3:
      return like_a(slice(pad(row, 1, 2, 0, 0.5), 0, -3));
    case 4:
      return like_a(einsum("ij,j->i", {table, vector})) / 3;
    case 5:
      return solve(positive, vector);
    case 6:
      return triangular_solve(cholesky(positive), vector) * tanh(logdet(positive));
    case 7:
      return a *
             tanh(random_normal(graph.constant(Array::scalar<std::int64_t>(pick(9))), extents(a)));
    case 8:
      return interp(a, knots, vector);
    case 9:
      return gather(vector, minimum(searchsorted(knots, a), 2));
    case 10:
      return tanh(sum(compress(row > 0.137, row)) / 8) * a;
    default:
      return gather(vector, argmax(vector * knots)) * a;
  }
}

Value RandomGraph::control_op(const Value& a) {
  const Value& rate = variables[pick(2)];
  const auto step = [&](const Value& state) { return tanh(state * rate + a); };
  switch (pick(7)) {
    case 0:
      return cond(variables[pick(2)] > 0.137, [&] { return step(a); }, [&] { return cos(a); });
    case 1:
      return while_loop(
          {a, graph.constant(0.0)}, [](const Values& state) { return state[1] < 3; },
          [&](const Values& state) { return Values{step(state[0]), state[1] + 1}; })[0];
    case 2: {
      const auto body = [&](const Values& state, const Values& entries) {
        return Scanned{{tanh(state[0] * rate + entries[0])}, {state[0]}};
      };
      return reshape(scan({rate}, {flatten(a)}, body, {.reverse = pick(2) == 0}).outputs[0],
                     extents(a));
    }
    case 3:
      return checkpoint({a},
                        [&](const Values& inputs) { return Values{step(step(inputs[0]))}; })[0];
    case 4:
      return reshape(
          vmap({flatten(a)},
               [&](const Values& x) { return Values{sum(sin(x[0] * variables[2])) / 3}; })[0],
          extents(a));
    case 5:
      return custom_jvp(tanh(a), {a}, [](const Value& result, const Values& tangents) {
        return tangents[0] * (1 - square(result));
      });
    default:
      return user_sine()({a})[0];
  }
}

}  // namespace stitch::test
