#include <cmath>
#include <numbers>

#include "tests/control/solver_checks.h"

namespace stitch::test {
namespace {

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

// From its equilibrium k, the logistic curve forgets its start, and with it all but k.
TEST(Odeint, TakesStableStepsWhereSensitivitiesHaveComeToRest) {
  Graph graph;
  const Value p = graph.variable("p", Array::copy({1.0, 2.0}));
  const Value q = cast(p, DType::kFloat32);
  const auto f = [&](const Value& y, const Value&) { return at(q, 0) * y * (1 - y / at(q, 1)); };
  const Value path = odeint(f, cast(graph.constant(2.0), DType::kFloat32),
                            cast(graph.constant(Array::copy({0.0, 300.0})), DType::kFloat32));
  expect_close(Session(graph).evaluate(hessian(at(path, 1), p)), {0, 0, 0, 0}, 1e-5, 1);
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

// y' = [t < lag] - y from 1 gives exp(lag - t). The usual error estimate misses one jump in five.
TEST_F(OdeSwitches, AreCrossedWithinTheTolerance) {
  const auto f = [&](const Value& y, const Value& t) { return cast(t < lag, y.dtype()) - y; };
  const Value path = odeint(f, graph.constant(1.0), times, {.rtol = 1e-5, .atol = 1e-6});
  Session session(graph);
  for (int i = 1; i < 100; ++i) {
    session.set(lag, 0.01 * i);
    EXPECT_NEAR(session.evaluate(path).values<double>()[2], std::exp(0.01 * i - 3), 1e-5);
  }
}

TEST_F(OdeSwitches, StayInPlaceWhenTheTimesMove) {
  const Value first = at(times, 0);
  const Value last = at(times, 2);
  const auto expect_same = [&](const Value& found, const Value& expected) {
    const auto orders = [&](const Value& y) {
      return Session(graph).run({gradient(y, {times, rate}), hessian(y, {times, rate})});
    };
    for (int order = 0; order < 2; ++order)
      expect_close(orders(found)[order], to_doubles(orders(expected)[order]), 1e-6, 1);
  };
  expect_same(end_of([&](const Value& y, const Value& t) { return select(t < lag, rate, 0) - y; }),
              rate * (exp(lag) - exp(first)) * exp(-last));
  expect_same(end_of([&](const Value&, const Value& t) { return rate * abs(t - lag); }),
              rate * (square(lag - first) + square(last - lag)) / 2);
}

TEST_F(OdeSwitches, AreFoundBesideOtherJumpsLargeForcesAndLargeTimes) {
  const Value offset = graph.variable("offset", 1e-12);
  const auto expect_refused = [&](const Value& derivative) {
    EXPECT_THAT([&] { Session(graph).evaluate(derivative); }, throws_with<RunError>("a jump"));
  };
  const auto on_until = [](const Value& t, const Operand& end) { return cast(t < end, t.dtype()); };
  for (const double other : {0.7, 0.7 + 1e-9, 0.8}) {
    const auto f = [&](const Value& y, const Value& t) {
      return on_until(t, 0.7 + offset) + 20 * on_until(t, other) - y;
    };
    expect_refused(gradient(end_of(f), offset));
  }
  const auto forced = [&](const Value& y, const Value& t) {
    return on_until(t, lag) + 1e4 * sin(5 * t) - y;
  };
  expect_refused(gradient(end_of(forced), lag));
  const Value years = cast(times + 2000, DType::kFloat32);
  const auto late = [&](const Value& y, const Value& t) {
    return on_until(t - 2000, cast(lag, DType::kFloat32)) - y;
  };
  expect_refused(gradient(sum(odeint(late, at(years, 0) * 0, years)), lag));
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
      EXPECT_NEAR(session.evaluate(dosed).item(), 2 * value, 2e-8);
      expect_refused(gradient(dosed, lag), "a jump", "'lag'", "smooth");
      expect_refused(jvp({dosed}, {lag}, {rate})[0], "a jump", "'lag'");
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

}  // namespace
}  // namespace stitch::test
