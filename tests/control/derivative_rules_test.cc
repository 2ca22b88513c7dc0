#include <cmath>

#include "tests/support/engines.h"
#include "tests/support/paths.h"

// Rules whose ops are not linear in their seeds, and inputs that rules leave out.

namespace stitch::test {
namespace {

using Values = std::vector<Value>;
using Solver = Value (*)(const Value& matrix, const Value& b);

Value richardson(const Value& matrix, const Value& b) {
  return while_loop(
      {0 * b}, [&](const Values& x) { return max(abs(b - matmul(matrix, x[0]))) > 1e-14; },
      [&](const Values& x) { return Values{x[0] + b - matmul(matrix, x[0])}; })[0];
}

Value conjugate_gradients(const Value& matrix, const Value& b) {
  const auto step = [&](const Values& state) {
    const Value& residual = state[1];
    const Value& direction = state[2];
    const Value image = matmul(matrix, direction);
    const Value length = sum(square(residual)) / sum(direction * image);
    const Value next = residual - length * image;
    return Values{state[0] + length * direction, next,
                  next + sum(square(next)) / sum(square(residual)) * direction};
  };
  return while_loop(
      {0 * b, b, b}, [](const Values& state) { return norm(state[1]) > 1e-14; }, step)[0];
}

Value with_jvp(Solver solver, const Value& matrix, const Value& b) {
  return custom_jvp(solver(matrix, b), {matrix, b}, [&](const Value& x, const Values& d) {
    return solver(matrix, d[1] - matmul(d[0], x));
  });
}

Value with_vjp(Solver solver, const Value& matrix, const Value& b) {
  return custom_vjp(solver(matrix, b), {matrix, b}, [&](const Value& x, const Value& cotangent) {
    const Value adjoint = solver(transpose(matrix), cotangent);
    return Values{-expand_dims(adjoint, 1) * x, adjoint};
  });
}

void expect_values(const Value& value, const std::vector<double>& expected) {
  on_each_engine(value.graph(), [&](Session& session) {
    expect_close(session.evaluate(value), expected, 1e-10, 1);
  });
}

TEST(IterativeRule, IsTransposedWhereTheSolverTakesNoTrip) {
  for (const auto solved : {with_jvp, with_vjp}) {
    Graph graph;
    // Its inverse is [[8, -4], [-2, 8]] / 7.
    const Value matrix = graph.constant(Array::copy({1.0, 0.5, 0.25, 1.0}, {2, 2}));
    const Value b = graph.variable("b", Array::zeros({2}));
    const Value x = solved(richardson, matrix, b);
    expect_values(gradient(sum(x), b), {6. / 7, 4. / 7});
    expect_values(jacobian(x, b), {8. / 7, -4. / 7, -2. / 7, 8. / 7});
    for (const double target : {0, 1}) {
      const Value cost = sum(square(x - target));
      const std::vector expected = {136. / 49, -96. / 49, -96. / 49, 160. / 49};
      expect_values(hessian(cost, b), expected);
      expect_values(jacobian(gradient(cost, b), b), expected);
    }
  }
}

TEST(IterativeRule, OfConjugateGradientsServesBothModes) {
  for (const auto solved : {with_jvp, with_vjp}) {
    Graph graph;
    const Value a = graph.variable("a", 0.0);
    // The right-hand side starts as an eigenvector, which one trip solves. x = (1 + 2a, 1 - a) / 3.
    const Value matrix = graph.constant(Array::copy({2.0, 1.0, 1.0, 2.0}, {2, 2}));
    const Value x = solved(conjugate_gradients, matrix, stack({1 + a, graph.constant(1.0)}));
    expect_taylor(sum(square(x)), a, {}, {2. / 9, 2. / 9, 10. / 9});
  }
}

TEST(IterativeRule, HasSecondDerivativesInItsMatrix) {
  for (const auto solved : {with_jvp, with_vjp}) {
    Graph graph;
    const Value a = graph.variable("a", 0.25);
    const Value matrix = eye(graph, 2) + a * (1 - eye(graph, 2));
    // x[0] = 1 / (1 - a^2).
    const Value x = solved(richardson, matrix, graph.constant(Array::copy({1.0, 0.0})));
    expect_taylor(at(x, 0), a, {}, {16. / 15, 128. / 225, 9728. / 3375});

    // One trip solves the identity, which is too few for the derivative of the rule.
    Session session(graph);
    session.set("a", 0.0);
    EXPECT_EQ(session.evaluate(gradient(at(x, 1), a)).item(), -1);
    for (const Value& second : {hessian(at(x, 0), a), gradient(gradient(at(x, 0), a), a)}) {
      EXPECT_THAT([&] { return session.evaluate(second); }, throws_with<RunError>("converged"));
    }
  }
}

TEST(IterativeRule, IsStoredWithItsDerivatives) {
  Graph graph;
  const Value a = graph.variable("a", 1.0);
  const Value x = with_vjp(richardson, 0.5 * eye(graph, 2), stack({a, a * a}));
  const TemporaryFolder folder;
  save_graph(folder.path() / "solver.stitch", graph, {{"slope", gradient(sum(square(x)), a)}});
  const Graph loaded = load_graph(folder.path() / "solver.stitch").graph;
  expect_taylor(loaded.find("slope"), loaded.find("a"), {}, {24, 56, 96});
}

TEST(IterativeRule, TakesTangentsBelowItsTolerance) {
  Graph graph;
  const Value b = graph.variable("b", Array::zeros({2}));
  const Value x = with_jvp(richardson, 0.5 * eye(graph, 2), b);
  expect_values(1e20 * jvp({x}, {b}, {b + 1e-20})[0], {2, 2});
}

TEST(IterativeRule, OfAUsersOpServesBothModes) {
  const UserOp doubled({
      .name = "doubled",
      .compute =
          [](const std::vector<Array>& in) {
            const std::span<const double> x = in[0].values<double>();
            return std::vector{Array::copy({2 * x[0], 2 * x[1]})};
          },
      .jvp =
          [](const Values& in, const Values&, const Values& tangents) {
            return Values{richardson(0.5 * eye(in[0].graph(), 2), tangents[0])};
          },
  });
  Graph graph;
  const Value a = graph.variable("a", 0.0);
  expect_taylor(sum(square(doubled({stack({a, a - 1})})[0])), a, {}, {4, -8, 16});
}

TEST(ClippingRule, IsLinearWhereItDoesNotClip) {
  Graph graph;
  const Value x = graph.variable("x", 1.0);
  const Value reverse =
      custom_vjp(x, {x}, [](const Value&, const Value& c) { return Values{clip(c, -0.5, 0.5)}; });
  const Value forward =
      custom_jvp(x, {x}, [](const Value&, const Values& t) { return clip(t[0], -0.5, 0.5); });
  expect_taylor(0.1 * square(reverse), x, {}, {0.1, 0.2, 0.2});
  expect_values(gradient(0.1 * square(forward), x), {0.2});
  expect_values(jacobian(stack({forward, forward}), x), {1, 1});
  expect_values(hessian(0.1 * square(forward), x), {0.2});
  // In its own mode a rule gives what it computes.
  expect_values(jvp({forward}, {x}, {0.25 * x})[0], {0.25});
  expect_values(jvp({forward}, {x}, {x})[0], {0.5});
  // Where it clips, the Hessian is still the derivative of the gradient.
  expect_values(gradient(square(reverse), x), {0.5});
  expect_values(hessian(square(reverse), x), {0});
}

TEST(ClippingRule, MayGuardACotangentOfZero) {
  Graph graph;
  const Value x = graph.variable("x", 0.0);
  const Value y = custom_vjp(
      3 * x, {x}, [](const Value&, const Value& c) { return Values{select(c == 0, 0, 3 * c)}; });
  expect_taylor(square(y), x, {}, {0, 0, 18});
}

TEST(NonlinearRule, ServesItsOwnModeAndRefusesTheOther) {
  Graph graph;
  const Value x = graph.variable("x", 1.0);
  const Value y = custom_vjp(x, {x}, [](const Value&, const Value& c) { return Values{sign(c)}; });
  expect_values(gradient(-3 * y, x), {-1});
  const Value halved = custom_jvp(x, {x}, [](const Value&, const Values& t) {
    return while_loop(
        {t[0]}, [](const Values& s) { return abs(s[0]) > 0.1; },
        [](const Values& s) { return Values{s[0] / 2}; })[0];
  });
  expect_values(jvp({halved}, {x}, {x})[0], {0.0625});
  for (const Value& unknown :
       {jvp({y}, {x}, {x})[0], gradient(halved, x), jacobian(stack({halved, x}), x)}) {
    EXPECT_THAT([&] { return Session(graph).evaluate(unknown); },
                throws_with<RunError>("not linear", "make it linear"));
  }
}

TEST(NonlinearRule, IsNamedByItsOwnLine) {
  Graph graph;
  const Value x = graph.variable("x", 1.0);
  const auto rule = [](const Value&, const Value& c) { return Values{sign(c)}; };
  const std::string line = "derivative_rules_test.cc:" + std::to_string(__LINE__ + 1);
  const Value y = custom_vjp(x, {x}, rule);
  const Value slope = jvp({y}, {x}, {x})[0];
  EXPECT_THAT([&] { return Session(graph).evaluate(slope); },
              testing::ThrowsMessage<RunError>(
                  testing::AllOf(testing::StartsWith("the rule of"), testing::HasSubstr(line))));
}

// Multiplies a seed by a slope, in some roundabout way.
using Product = std::function<Value(const Value& slope, const Value& seed)>;

// x^2 by a rule of each mode.
Values squares(const Value& x, const Product& product) {
  return {
      custom_jvp(x * x, {x}, [&](const Value&, const Values& t) { return product(2 * x, t[0]); }),
      custom_vjp(x * x, {x},
                 [&](const Value&, const Value& c) { return Values{product(2 * x, c)}; })};
}

TEST(ThresholdRule, HasTheSlopeThatItHasAboveItsThreshold) {
  const std::vector<Product> products = {
      [](const Value& a, const Value& t) { return select(abs(t) < 1e-30, 0, a * t); },
      [](const Value& a, const Value& t) { return select(abs(a * t) < 1e-3, 0, a * t); },
      [](const Value& a, const Value& t) { return t + select(abs(t) < 1e-6, 0, (a - 1) * t); },
      [](const Value& a, const Value& t) { return select(abs(t) < 1e-12, 0, clip(a * t, -9, 9)); },
      [](const Value& a, const Value& t) {
        return cond(abs(t) < 1e-14, [&] { return zeros_like(t); }, [&] { return a * t; });
      },
      [](const Value& a, const Value& t) {
        Value u = t;
        for (int i = 0; i < 30; ++i) {
          const Value next = t + (1 - 1 / a) * u;
          u = select(abs(next - u) > 1e-14, next, u);
        }
        return u;
      },
  };
  for (std::size_t i = 0; i < products.size(); ++i) {
    SCOPED_TRACE(i);
    Graph graph;
    const Value x = graph.variable("x", 0.625);
    for (const Value& y : squares(x, products[i])) {
      expect_taylor(square(y), x, {}, {625. / 4096, 125. / 128, 75. / 16});
      // At a minimum the cotangent is below any threshold.
      expect_taylor(square(y - 25. / 64), x, {}, {0, 0, 25. / 8});
    }
  }
}

TEST(ThresholdRule, KeepsTheCurvatureWhereItsSlopeIsZero) {
  const std::vector<Product> products = {
      [](const Value& a, const Value& t) { return select(abs(a * t) < 1e-12, 0, a * t); },
      [](const Value& a, const Value& t) { return select(a * t != 0, a * t, 0 * t); },
      [](const Value& a, const Value& t) { return a * t * cast(abs(a * t) > 1e-12, t.dtype()); },
  };
  for (const Product& product : products) {
    Graph graph;
    const Value x = graph.variable("x", 0.0);
    for (const Value& y : squares(x, product)) expect_taylor(square(y + 1), x, {}, {1, 0, 4});
  }
}

TEST(ThresholdRule, IsLinearBetweenItsThresholdAndItsClip) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  const Values y = squares(x, [](const Value& a, const Value& t) {
    return select(abs(t) < 1e-12, 0, a * clip(t, -1e-4, 1e-4));
  });
  expect_values(gradient(y[0], x), {4});
  expect_values(jvp({y[1]}, {x}, {x})[0], {8});
  expect_values(1e9 * hessian(1e-9 * square(y[1]), x), {48});
}

TEST(RoundingRule, HasItsSlopeAndNoSecondDerivativeOfZero) {
  const std::vector<Product> products = {
      [](const Value& a, const Value& t) { return round(1e12 * a * t) / 1e12; },
      [](const Value& a, const Value& t) {
        return cast(cast(1e12 * a * t, DType::kInt64), DType::kFloat64) / 1e12;
      },
  };
  for (const Product& product : products) {
    Graph graph;
    const Value x = graph.variable("x", 0.3);
    for (const Value& y : squares(x, product)) {
      expect_values(gradient(y, x), {0.6});
      expect_values(jvp({y}, {x}, {x})[0], {0.18});
      for (const Value& second : {hessian(y, x), gradient(gradient(y, x), x)}) {
        EXPECT_THAT([&] { return Session(graph).evaluate(second); },
                    throws_with<RunError>("rounds"));
      }
    }
  }
}

TEST(CurvedRule, MayTakeCentralDifferences) {
  Graph graph;
  const Value x = graph.variable("x", 0.5);
  const Value y = custom_jvp(sin(x), {x}, [&](const Value&, const Values& t) {
    return (sin(x + 1e-5 * t[0]) - sin(x - 1e-5 * t[0])) / 2e-5;
  });
  expect_values(gradient(y, x), {std::cos(0.5)});
  expect_values(jvp({y}, {x}, {2 * x})[0], {std::cos(0.5)});
  expect_values(hessian(y, x), {-std::sin(0.5)});
}

Value unrolled_conjugate_gradients(const Value& matrix, const Value& b) {
  Value x = 0 * b;
  Value residual = b;
  Value direction = b;
  for (int i = 0; i < 2; ++i) {
    const Value image = matmul(matrix, direction);
    const Value before = sum(square(residual));
    const Value length = before / (sum(direction * image) + 1e-30);
    x += length * direction;
    residual -= length * image;
    direction = residual + sum(square(residual)) / (before + 1e-30) * direction;
  }
  return x;
}

TEST(IterativeRule, HasSecondDerivativesAtAnEigenvector) {
  for (const Solver solver : {conjugate_gradients, unrolled_conjugate_gradients}) {
    for (const auto solved : {with_jvp, with_vjp}) {
      Graph graph;
      const Value a = graph.variable("a", 0.0);
      const Value matrix =
          graph.constant(Array::copy({1.0, 0.0, 0.0, 2.0}, {2, 2})) + a * (1 - eye(graph, 2));
      // x = (2, -a) / (2 - a^2).
      const Value x = solved(solver, matrix, graph.constant(Array::copy({1.0, 0.0})));
      expect_taylor(sum(x), a, {}, {1, -0.5, 1});
    }
  }
}

// Solves x = a x / 2 + 1 for each element, and its rules iterate in the same way.
Values fixed_points(const Value& a) {
  const auto iterate = [&](const Value& b) {
    return while_loop(
        {b, 0 * b}, [](const Values& u) { return max(abs(u[0] - u[1])) > 1e-14; },
        [&](const Values& u) { return Values{a * u[0] / 2 + b, u[0]}; })[0];
  };
  const Value x = 2 / (2 - a);
  return {
      custom_jvp(x, {a}, [&](const Value& y, const Values& t) { return iterate(y * t[0] / 2); }),
      custom_vjp(x, {a},
                 [&](const Value& y, const Value& c) { return Values{y * iterate(c) / 2}; })};
}

// One call of the rule for each event would take many minutes.
TEST(IterativeRule, TakesOneSweepForAllEvents) {
  constexpr std::int64_t kCount = 100'000;
  Graph graph;
  const Value a = graph.variable("a", 0.5);
  for (const Value& x : fixed_points(a + graph.constant(Array::zeros({kCount})))) {
    const std::vector<Array> found = Session(graph).run({gradient(sum(x), a), hessian(sum(x), a)});
    expect_close(found[0], {kCount * 8. / 9}, 1e-10);
    expect_close(found[1], {kCount * 32. / 27}, 1e-10);
  }
}

TEST(IterativeRule, HasNoHessianWhereItAlsoClips) {
  Graph graph;
  const Value b = graph.variable("b", Array::copy({1.0, 1.0}));
  const Value x = custom_vjp(2 * b, {b}, [&](const Value&, const Value& c) {
    return Values{richardson(0.5 * eye(graph, 2), clip(c, -5, 5))};
  });
  expect_values(hessian(sum(square(x)), b), {8, 0, 0, 8});
  expect_values(gradient(9 * sum(square(x)), b), {10, 10});
  const Value clipped = hessian(9 * sum(square(x)), b);
  EXPECT_THAT([&] { return Session(graph).evaluate(clipped); },
              throws_with<RunError>("not linear"));
}

TEST(IterativeRule, KeepsDeadExamplesOut) {
  for (const std::size_t mode : {0, 1}) {
    Graph graph;
    const Value a = graph.variable("a", 0.5);
    const Value x = vmap({a * graph.constant(Array::copy({1.0, std::nan("")}))},
                         [&](const Values& one) { return Values{fixed_points(one[0])[mode]}; })[0];
    expect_taylor(at(x, 0), a, {}, {4. / 3, 8. / 9, 32. / 27});
  }
}

TEST(ReverseRule, NeedsNoGuardForDeadElements) {
  Graph graph;
  const Value a = graph.variable("a", 1.0);
  const Value x = a * graph.constant(Array::copy({0.0, 4.0, -1.0}));
  const Value linear =
      custom_vjp(sqrt(x), {x}, [](const Value& y, const Value& c) { return Values{c / (2 * y)}; });
  const Value clipped = custom_vjp(sqrt(x), {x}, [](const Value& y, const Value& c) {
    return Values{clip(c, -9, 9) / (2 * y)};
  });
  const Value saturated = custom_vjp(sqrt(x), {x}, [](const Value& y, const Value& c) {
    return Values{clip(c / (2 * y), -9, 9)};
  });
  const Value looped = custom_vjp(sqrt(x), {x}, [](const Value& y, const Value& c) {
    const auto step = [&](const Values& u, const Values&) { return Scanned{{u[0] / sqrt(2 * y)}}; };
    return scan({c}, {}, step, {.length = 2}).state;
  });
  for (const Value& root : {linear, clipped, saturated, looped}) {
    expect_taylor(sum(select(x > 0, root, 0)), a, {}, {2, 1, -0.5});
    expect_taylor(at(root, 1), a, {}, {2, 1, -0.5});
  }
}

TEST(UnlistedInput, IsNamedInsteadOfCountingAsZero) {
  Graph graph;
  const Value a = graph.variable("a", 1.0);
  const Value b = graph.variable("b", 8.0);
  const auto root = [&](const Value& first, const Value& second) {
    return custom_jvp(cbrt(first * second), {first},
                      [&](const Value& x, const Values& t) { return second * t[0] / (3 * x * x); });
  };
  const Value batched =
      sum(vmap({stack({a})}, [&](const Values& one) { return Values{root(one[0], b)}; })[0]);
  const Value enclosed =
      checkpoint({a}, [&](const Values& in) { return Values{root(in[0], b)}; })[0];
  for (const Value& y : {root(a, b), batched, enclosed}) {
    expect_taylor(y, a, {}, {2, 2. / 3, -4. / 9});
    const auto is_refused = throws_with<GraphError>("'b'", "not among its inputs");
    EXPECT_THAT([&] { return gradient(y, b); }, is_refused);
    EXPECT_THAT([&] { return jvp({y}, {b}, {b}); }, is_refused);
    EXPECT_THAT([&] { return gradient(gradient(y, a), b); }, is_refused);
  }
  expect_values(gradient(root(a, stop_gradient(b)), b), {0});
}

TEST(UnlistedInput, IsWhatTheValueComesFromIfItReadsNoInput) {
  Graph graph;
  const Value p = graph.variable("p", 3.0);
  const auto rule = [&](const Value&, const Values& t) { return p * t[0]; };
  EXPECT_THAT([&] { return gradient(custom_jvp(p * p, {2 * p}, rule), p); },
              throws_with<GraphError>("not computed from its inputs, but from 'p'"));
  expect_taylor(custom_jvp(stop_gradient(p * p), {2 * p}, rule), p, {}, {9, 6, 2});
}

TEST(UnlistedInput, IsNotATwinOfAListedOneNorAStep) {
  Graph graph;
  const Value p = graph.variable("p", Array::copy({8.0, 3.0}));
  const auto rule = [](const Value& x, const Values& t) { return t[0] / (3 * x * x); };
  expect_values(gradient(custom_jvp(cbrt(at(p, 0)), {at(p, 0)}, rule), p), {1. / 12, 0});
  EXPECT_THROW(std::ignore = gradient(custom_jvp(cbrt(at(p, 0) * at(p, 1)), {at(p, 0)}, rule), p),
               GraphError);
  const Value straight =
      custom_jvp(round(p), {2 * p}, [](const Value&, const Values& t) { return t[0]; });
  expect_values(gradient(sum(straight), p), {2, 2});
}

}  // namespace
}  // namespace stitch::test
