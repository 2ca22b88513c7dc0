#include <cmath>
#include <numbers>

#include "tests/support/derivatives.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

using Unknowns = std::vector<Value>;
using ValueFunction = std::function<Value(const Value& parameter)>;

double number_of(const Value& value) { return Session(value.graph()).evaluate(value).item(); }

template <class... Parts>
void expect_run_fails(const Value& value, const Parts&... parts) {
  EXPECT_THAT([&] { std::ignore = Session(value.graph()).evaluate(value); },
              throws_with<SolverError>(parts...));
}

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

// y = y0 cos(w (t - t0)), as a pair of first-order equations.
TEST(Odeint, HasTheDerivativesOfAnOscillatorForwardsAndBackwards) {
  for (const double direction : {1.0, -1.0}) {
    Graph graph;
    const Value p = graph.variable("p", Array::copy({1.7, 0.6, 0.2, 1.1, 1.1, 3.0}));
    const Value w = at(p, 0);
    const Value y0 = at(p, 1);
    const Value times = direction * slice(p, 2, kEnd);
    const auto f = [&](const Value& y, const Value& /*t*/) {
      return stack({at(y, 1), -w * w * at(y, 0)});
    };
    const auto results = [&](const Value& path) {
      const Value cost = sum(sin(path));
      const Value slope = jvp({cost}, {p}, {cos(p)})[0];
      return Unknowns{path,
                      jacobian(path, p),
                      gradient(cost, p),
                      hessian(cost, p),
                      gradient(slope, p),
                      gradient(sum(square(gradient(cost, p))), p)};
    };
    const Unknowns found = results(at(odeint(f, stack({y0, 0 * y0}), times), 0, 1));
    const std::vector<Array> expected =
        Session(graph).run(results(y0 * cos(w * (times - at(times, 0)))));
    on_each_engine(graph, [&](Session& session) {
      const std::vector<Array> got = session.run(found);
      for (std::size_t i = 0; i < got.size(); ++i) {
        expect_close(got[i], to_doubles(expected[i]), 2e-7, 1);
      }
    });
  }
}

TEST(Odeint, ResolvesDerivativesThatTheSolutionDoesNotShow) {
  Graph graph;
  const Value times = graph.constant(Array::copy({0.0, 5.0}));
  const auto expect_derivatives = [&](const Value& path, const Value& p, double first,
                                      double second) {
    const Value end = at(path, 1);
    const std::vector<Array> got = Session(graph).run({gradient(end, p), hessian(end, p)});
    EXPECT_NEAR(got[0].item(), first, 1e-7 * std::abs(first) + 1e-8);
    EXPECT_NEAR(got[1].item(), second, 1e-7 * std::abs(second) + 1e-8);
  };
  // The logistic curve from its equilibrium at 0.
  const Value zero = graph.variable("zero", 0.0);
  const double growth = std::exp(5);
  expect_derivatives(odeint([](const Value& y, const Value&) { return y * (1 - y); }, zero, times),
                     zero, growth, -2 * growth * (growth - 1));
  // Forces whose amplitude is zero, to first and to second order, or nearly so.
  const auto driven = [&](const Value& amplitude) {
    return odeint([&](const Value&, const Value& t) { return amplitude * cos(9 * t); },
                  graph.constant(0.0), times);
  };
  const double response = std::sin(45) / 9;
  expect_derivatives(driven(zero), zero, response, 0);
  expect_derivatives(driven(zero * zero), zero, 0, 2 * response);
  const Value tiny = graph.variable("tiny", 1e-8);
  expect_derivatives(driven(tiny), tiny, response, 0);
}

// Integrating this backwards would amplify errors by exp(150).
TEST(Odeint, HasAStableGradientForADampedSystem) {
  Graph graph;
  const Value k = graph.variable("k", 50.0);
  const Value path = odeint([&](const Value& y, const Value&) { return 1 - k * y; },
                            graph.constant(1.0), graph.constant(Array::copy({0.0, 3.0})));
  EXPECT_NEAR(number_of(gradient(at(path, 1), k)), -1 / 2500., 1e-10);
}

TEST(Odeint, TakesAnyNumberOfTimesAndFloat32) {
  Graph graph;
  const Value given = graph.placeholder("times", {kDynamic});
  const Value y0 = graph.variable("y0", 2.0);
  const Value path = odeint([](const Value& y, const Value& t) { return -2 * t * y; },
                            cast(y0, DType::kFloat32), cast(given, DType::kFloat32));
  const Value slope = gradient(sum(path), y0);
  Session session(graph);
  expect_close(session.evaluate(path, {{given, Array::copy({0.0, 1.0})}}), {2, 2 / std::numbers::e},
               2e-5);
  expect_close(session.evaluate(slope, {{given, Array::copy({0.0, 1.0})}}),
               {1 + 1 / std::numbers::e}, 2e-5);
  expect_close(session.evaluate(slope, {{given, Array::copy(std::vector{3.0})}}), {1}, 0);
}

// y' = 1 - sqrt(y) reaches s^2 at the time -2 (s + log(1 - s)). Its sensitivities are infinite at
// 0.
TEST(Odeint, NeedsNoDerivativeForItsValue) {
  Graph graph;
  const Value one = graph.variable("one", 1.0);
  const Value times = graph.constant(Array::copy({0.0, -2 * (0.5 + std::log(0.5))}));
  const Value end = at(odeint([&](const Value& y, const Value&) { return one - sqrt(y); },
                              graph.constant(0.0), times),
                       1);
  const auto trip = [&](const Unknowns& total, const Unknowns&) {
    const Value path =
        odeint([&](const Value& y, const Value&) { return one - sqrt(y); }, 0 * total[0], times);
    return Scanned{{total[0] + at(path, 1)}};
  };
  const Value twice = scan({0 * one}, {times}, trip).state[0];
  on_each_engine(graph, [&](Session& session) {
    EXPECT_NEAR(session.evaluate(end).item(), 0.25, 1e-7);
    EXPECT_NEAR(session.evaluate(twice).item(), 0.5, 1e-7);
  });
}

// For y' = a - sqrt(y), t = -2 (s + a log(1 - s / a)) with s = sqrt(y). Differentiate at a fixed t.
TEST(Odeint, HasDerivativesInCapturesFromASingularStart) {
  Graph graph;
  const Value a = graph.variable("a", 1.0);
  const Value times = graph.constant(Array::copy({0.0, -2 * (0.5 + std::log(0.5))}));
  const Value path =
      odeint([&](const Value& y, const Value&) { return a - sqrt(y); }, graph.constant(0.0), times);
  EXPECT_NEAR(number_of(gradient(at(path, 1), a)), 1 + std::log(0.5), 1e-7);
}

class OdeSwitches : public testing::Test {
 protected:
  Value end_of(const std::function<Value(const Value&, const Value&)>& f) {
    return at(odeint(f, graph.constant(0.0), times), -1);
  }

  Graph graph;
  Value times = graph.variable("times", Array::copy({0.0, 1.0, 3.0}));
  Value rate = graph.variable("rate", 2.0);
  Variable lag = graph.variable("lag", 0.7);
};

TEST_F(OdeSwitches, ThatStayInPlaceLeaveDerivativesRight) {
  // y = rate^2 lag.
  const Value dosed =
      end_of([&](const Value&, const Value& t) { return select(t < lag, rate * rate, 0); });
  expect_close(Session(graph).evaluate(gradient(dosed, rate)), {2.8}, 1e-6);
  expect_close(Session(graph).evaluate(hessian(dosed, rate)), {1.4}, 1e-6);
  // A guard that the solution only leaves, and a jump at the start: y = (1 - exp(-rate t)) / rate.
  const Value guarded = end_of([&](const Value& y, const Value& t) {
    return cast(t > 0, DType::kFloat64) - rate * maximum(y, 0);
  });
  expect_close(Session(graph).evaluate(hessian(guarded, rate)), {0.25 - 6.25 * std::exp(-6)}, 1e-6);
}

TEST_F(OdeSwitches, ThatMoveRefuseTheDerivativesThatWouldMissThem) {
  const Value dosed =
      end_of([&](const Value&, const Value& t) { return select(t < lag, rate, 0); });
  const Value stepped = end_of([&](const Value&, const Value& t) { return floor(t * lag); });
  const Value limited = end_of([&](const Value& y, const Value&) {
    return cond(y < 1, [&] { return rate; }, [&] { return 0.999 * rate; });
  });
  // y = (3 - lag)^2 / 2.
  const Value ramped = end_of([&](const Value&, const Value& t) { return maximum(t - lag, 0); });
  // The second lag is one of the times.
  for (const double value : {0.7, 1.0}) {
    on_each_engine(graph, [&](Session& session) {
      session.set(lag, value);
      const auto expect_refused = [&](const Value& derivative, const auto&... parts) {
        EXPECT_THAT([&] { session.evaluate(derivative); }, throws_with<RunError>(parts...));
      };
      // Across a jump, a step's error is up to 330 times its estimate.
      EXPECT_NEAR(session.evaluate(dosed).item(), 2 * value, 330 * 1e-8 * 2 * value);
      expect_refused(gradient(dosed, lag), "a jump", "'lag'", "smooth");
      expect_refused(jvp({dosed}, {lag}, {rate})[0], "a jump", "'lag'");
      expect_refused(gradient(dosed, times), "a jump", "the given times");
      expect_refused(gradient(stepped, lag), "a jump");
      expect_refused(gradient(limited, rate), "a jump", "the state");
      EXPECT_NEAR(session.evaluate(gradient(ramped, lag)).item(), value - 3, 1e-6);
      expect_refused(hessian(ramped, lag), "a second derivative", "a kink", "'lag'");
      expect_refused(gradient(gradient(ramped, lag), lag), "a kink");
    });
  }
}

TEST(Odeint, FailsWithTheCause) {
  Graph graph;
  const Value one = graph.variable("one", 1.0);
  const Value times = graph.constant(Array::copy({0.0, 2.0}));
  const auto explosive = [](const Value& y, const Value&) { return y * y; };
  expect_run_fails(odeint(explosive, one, times), "odeint", "blows up");
  expect_run_fails(gradient(sum(odeint(explosive, one, times)), one), "blows up");
  expect_run_fails(odeint([](const Value& y, const Value&) { return sqrt(-y); }, one, times),
                   "not finite");
  expect_run_fails(
      odeint([](const Value& y, const Value&) { return -1e6 * y; }, one, times, {.max_steps = 200}),
      "max_steps", "stiff");
  expect_run_fails(odeint(explosive, one, graph.constant(Array::copy({0.0, 0.2, 0.1}))),
                   "increase or decrease");
  EXPECT_THAT([&] { std::ignore = odeint(explosive, one, one); },
              throws_with<ShapeError>("give a vector"));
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
