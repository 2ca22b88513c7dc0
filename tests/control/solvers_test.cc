#include <cmath>
#include <numbers>

#include "tests/control/solver_checks.h"

namespace stitch::test {
namespace {

using ValueFunction = std::function<Value(const Value& parameter)>;

// -u'' + speed u' on a grid with zeros beyond its ends. It is symmetric only at speed 0.
Value convection(const Value& u, const Operand& speed) {
  const Value padded = pad(u, 1, 1);
  const Value left = slice(padded, 0, -2);
  return 2 * u - left - slice(padded, 2, kEnd) + speed * (u - left);
}

TEST(FindRoot, HasTheDerivativesOfACubeRootFromAnyStart) {
  for (const double start : {0.3, 2.0, 50.0}) {
    Graph graph;
    const Value a = graph.variable("a", 8.0);
    const auto f = [&](const Value& x) { return x * x * x - a; };
    expect_taylor(find_root(f, graph.constant(start)), a, {}, {2, 1. / 12, -1. / 144});
    expect_taylor(find_root(f, graph.constant(start), 0, a), a, {}, {2, 1. / 12, -1. / 144});
  }
}

TEST(FindRoot, SolvesASystemWithAndWithoutItsMatrix) {
  for (const bool matrix_free : {false, true}) {
    Graph graph;
    const Value p = graph.placeholder("p", {3});
    const auto f = [&](const Value& x) { return convection(x, at(p, 0)) + x * x * x - p; };
    const Value root = find_root(f, zeros_like(p), {.matrix_free = matrix_free});
    const std::vector<Input> inputs = {{p, Array::copy({0.7, -1.2, 2.0})}};
    EXPECT_LT(Session(graph).evaluate(max(abs(f(root))), feeds_of(inputs)).item(), 1e-14);
    if (!matrix_free) {
      expect_right_derivatives(root, inputs);
      expect_right_batches(root, inputs);
      continue;
    }
    const Value dense = find_root(f, zeros_like(p));
    const std::vector<Array> both = Session(graph).run(
        {hessian(sum(square(root)), p), hessian(sum(square(dense)), p)}, feeds_of(inputs));
    expect_close(both[0], to_doubles(both[1]), 1e-10, 1);
  }
}

TEST(FindRoot, DoesNotDependOnUnits) {
  Graph graph;
  const Value units = graph.constant(Array::copy({1e-20, 1e15}));
  const Value root = find_root([&](const Value& x) { return 1e-30 * (square(x / units) - 2); },
                               units * graph.constant(Array::copy({30.0, 1.0})));
  expect_close(Session(graph).evaluate(root / units), {std::numbers::sqrt2, std::numbers::sqrt2},
               1e-15);
}

TEST(FindRoot, ConvergesWherePlainNewtonDoesNot) {
  Graph graph;
  const auto from = [&](double start, const ValueFunction& f) {
    return number_of(find_root(f, graph.constant(start)));
  };
  EXPECT_NEAR(from(30, [](const Value& x) { return atan(x - 1); }), 1, 1e-15);
  EXPECT_NEAR(from(-40, [](const Value& x) { return exp(x) - 2; }), std::numbers::ln2, 1e-15);
  EXPECT_NEAR(from(50, [](const Value& x) { return log(x) - 1; }), std::numbers::e, 1e-15);
  // Rounding hides this root, which is 1e-17.
  EXPECT_NEAR(from(0, [](const Value& x) { return exp(x) - 1 - 1e-17; }), 0, 1e-15);

  const auto cube = [](const Value& x) { return x * x * x; };
  EXPECT_NEAR(number_of(find_root(cube, graph.constant(1.0), -1, 2)), 0, 1e-30);
  EXPECT_NEAR(number_of(find_root(cube, graph.constant(1.0), {.atol = 1e-12})), 0, 1e-11);
  const auto steep = [](const Value& x) { return log(x) + 200; };
  EXPECT_NEAR(number_of(log(find_root(steep, graph.constant(1.0), 1e-300, 1))), -200, 1e-12);
}

TEST(FindRoot, FailsWithTheCause) {
  Graph graph;
  const Value one = graph.constant(1.0);
  const auto no_root = [](const Value& x) { return x * x + 1; };
  expect_run_fails(find_root(no_root, 0 * one), "find_root", "singular");
  expect_run_fails(find_root(no_root, 0.7 * one), "no step reduces the residual");
  expect_run_fails(find_root(no_root, one, -1, 2), "opposite signs");
  expect_run_fails(find_root([](const Value& x) { return sqrt(x) + 1; }, one), "find_root");
  expect_run_fails(find_root([](const Value& x) { return log(x); }, -one),
                   "not finite at the start");
  expect_run_fails(find_root([](const Value& x) { return exp(x); }, one), "max_steps");
  expect_run_fails(find_root([](const Value& x) { return tan(x); }, one, 1, 2), "a pole");
  expect_run_fails(find_root([](const Value& x) { return x + copysign(1, x - 0.1); }, one, -1, 2),
                   "a jump");
  // The gradient alone must not hide the failure.
  const Value a = graph.variable("a", 1.0);
  expect_run_fails(gradient(find_root([&](const Value& x) { return x * x + a; }, 0.7 * one), a),
                   "find_root");

  const Value pair = stack({one, one});
  EXPECT_THAT([&] { std::ignore = find_root([](const Value& x) { return sum(x); }, pair); },
              throws_with<ShapeError>("find_root", "shape of the unknown"));
  EXPECT_THAT([&] { std::ignore = find_root(no_root, pair, 0, 1); },
              throws_with<ShapeError>("a bracket needs a scalar"));
  EXPECT_THAT([&] { std::ignore = find_root(no_root, one, {.rtol = -1}); },
              throws_with<GraphError>("rtol is -1"));
}

// Implicit steps of a decay, which go through the subnormal numbers to 0.
TEST(Solvers, FollowAStateThatUnderflows) {
  for (const DType dtype : {DType::kFloat64, DType::kFloat32}) {
    Graph graph;
    const Value start = cast(graph.variable("start", Array::copy({1.0, 0.0, 2.0, 1.0})), dtype);
    const auto left_after = [&](const ValueFunction& step) {
      const auto trip = [&](const Unknowns& y, const Unknowns&) { return Scanned{{step(y[0])}}; };
      return number_of(max(abs(scan({start}, {arange(graph, 4000)}, trip).state[0])));
    };
    const auto damped = [](const Value& z) { return 1.3 * z + convection(z, 0); };
    const double tiny = dtype == DType::kFloat64 ? 1e-300 : 1e-35;
    EXPECT_LT(left_after([&](const Value& y) {
                return find_root([&](const Value& z) { return damped(z) - y; }, y);
              }),
              tiny);
    for (const LinearMethod method : {LinearMethod::kGmres, LinearMethod::kConjugateGradients}) {
      EXPECT_LT(
          left_after([&](const Value& y) { return linear_solve(damped, y, {.method = method}); }),
          tiny);
    }
  }
}

TEST(LinearSolve, HasRightDerivativesByBothMethods) {
  for (const LinearMethod method : {LinearMethod::kGmres, LinearMethod::kConjugateGradients}) {
    Graph graph;
    const Value p = graph.placeholder("p", {});
    const Value b = graph.placeholder("b", {2, 1});
    const auto matvec = [&](const Value& x) {
      return convection(x, method == LinearMethod::kGmres ? p : 0 * p) + p * p * x;
    };
    const Value x = linear_solve(matvec, b, {.method = method});
    const std::vector<Input> inputs = {{p, 0.8}, {b, Array::copy(std::vector{1.0, -0.4}, {2, 1})}};
    expect_right_derivatives(x, inputs);
    expect_right_batches(x, inputs);
  }
}

TEST(LinearSolve, HasRightDerivativesWhenStartedAtTheSolution) {
  Graph graph;
  const Value a = graph.variable("a", 2.0);
  const Value x = linear_solve([&](const Value& v) { return a * v; }, graph.constant(1.0),
                               {.initial = graph.constant(0.5)});
  expect_taylor(x, a, {}, {0.5, -0.25, 0.25});
}

TEST(LinearSolve, AgreesWithLuAcrossRestartsAndAtAnyScale) {
  constexpr int kSize = 300;
  Graph graph;
  const Value b = graph.placeholder("b", {kDynamic});
  const auto matvec = [](const Value& u) { return convection(u, 0.5); };
  const Value x = linear_solve(matvec, b, {.restart = 20});
  const Value expected = solve(matvec(eye(graph, kSize)), b);
  Session session(graph);
  for (const double scale : {1.0, 1e-200, 1e200, 0.0}) {
    const Array right = session.evaluate(
        scale * random_normal(graph.constant(Array::scalar<std::int64_t>(1)), {kSize}));
    const std::vector<Array> both = session.run({x, expected}, {{b, right}});
    expect_close(both[0], to_doubles(both[1]), 1e-9, scale);
  }
}

TEST(LinearSolve, SolvesASystemOnWhichShortCyclesStall) {
  constexpr int kSize = 150;
  Graph graph;
  const Value a = random_normal(graph.constant(Array::scalar<std::int64_t>(2)), {kSize, kSize});
  const Value dynamic = graph.placeholder("b", {kDynamic});
  const Array ones = Array::copy(std::vector(kSize, 1.0));
  for (const Value& b : {graph.constant(ones), dynamic}) {
    const Value x = linear_solve([&](const Value& v) { return matmul(a, v); }, b);
    expect_close(Session(graph).evaluate(matmul(a, x), {{dynamic, ones}}), to_doubles(ones), 1e-10);
  }
}

// Restarted GMRES makes no progress on a cyclic shift until its last step.
TEST(LinearSolve, SolvesAShiftOrSaysWhyNot) {
  Graph graph;
  const Value b = cast(arange(graph, 6) == 0, DType::kFloat64);
  const auto shift = [](const Value& x) {
    return concatenate({slice(x, 1, kEnd), slice(x, 0, 1)});
  };
  expect_close(Session(graph).evaluate(linear_solve(shift, b)), {0, 1, 0, 0, 0, 0}, 1e-14, 1);
  expect_run_fails(linear_solve(shift, b, {.restart = 3}), "linear_solve", "larger restart");
  expect_run_fails(linear_solve(shift, b, {.method = LinearMethod::kConjugateGradients}),
                   "positive definite");
  expect_run_fails(linear_solve(shift, b, {.max_steps = 2}), "max_steps");
  expect_run_fails(linear_solve([&](const Value& x) { return x - shift(x); }, b), "singular");
  expect_run_fails(linear_solve(shift, b / 0), "not finite");
}

// Each solves an equation whose solution is 1 / a.
class EachSolver : public testing::TestWithParam<std::string> {
 protected:
  static Value inverse_of(const Value& a) {
    const Value one = a.graph().constant(1.0);
    if (GetParam() == "newton") return find_root([&](const Value& x) { return log(a * x); }, one);
    if (GetParam() == "bracket") {
      return find_root([&](const Value& x) { return log(a * x); }, one, 1e-3, 1e3);
    }
    if (GetParam() == "linear") return linear_solve([&](const Value& x) { return a * x; }, one);
    const auto f = [&](const Value& y, const Value&) { return (1 - a) * y * y; };
    return at(odeint(f, one, stack({0 * one, one}), {.rtol = 1e-10, .atol = 1e-12}), 1);
  }

  static void expect_same_to_second_order(const Value& found, const Value& expected,
                                          const Value& p) {
    const auto orders = [&](const Value& y) {
      return Session(p.graph()).run({y, gradient(sum(y), p), hessian(sum(square(y)), p)});
    };
    const std::vector<Array> got = orders(found);
    const std::vector<Array> wanted = orders(expected);
    for (std::size_t i = 0; i < got.size(); ++i)
      expect_close(got[i], to_doubles(wanted[i]), 1e-8, 1);
  }

  Graph graph;
  Value p = graph.variable("p", Array::copy({0.8, 1.5, 3.0}));
};

TEST_P(EachSolver, WorksUnderVmap) {
  expect_same_to_second_order(
      vmap({p}, [](const Unknowns& a) { return Unknowns{inverse_of(a[0])}; })[0], 1 / p, p);
  const auto slope = [](const Unknowns& a) { return Unknowns{gradient(inverse_of(a[0]), a[0])}; };
  expect_close(Session(graph).evaluate(vmap({p}, slope)[0] * p * p), {-1, -1, -1}, 1e-8);
}

TEST_P(EachSolver, WorksInsideALoop) {
  const auto fraction = [&](const ValueFunction& invert) {
    return scan({graph.constant(0.0)}, {p},
                [&](const Unknowns& state, const Unknowns& entry) {
                  return Scanned{{invert(state[0] + entry[0])}};
                })
        .state[0];
  };
  expect_same_to_second_order(fraction(inverse_of), fraction([](const Value& a) { return 1 / a; }),
                              p);
}

TEST_P(EachSolver, WorksInsideAnEquation) {
  const Value root =
      find_root([&](const Value& x) { return inverse_of(x) - at(p, 0); }, graph.constant(1.0));
  expect_same_to_second_order(root, 1 / at(p, 0), p);
}

TEST_P(EachSolver, IsDifferentiatedAfterLoading) {
  const TemporaryFolder folder;
  save_graph(folder.path() / "solver.stitch", graph, {{"y", inverse_of(at(p, 1))}});
  const Graph loaded = load_graph(folder.path() / "solver.stitch").graph;
  expect_same_to_second_order(loaded.find("y"), 1 / at(loaded.find("p"), 1), loaded.find("p"));
}

INSTANTIATE_TEST_SUITE_P(Of, EachSolver, testing::Values("newton", "bracket", "linear", "ode"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stitch::test
