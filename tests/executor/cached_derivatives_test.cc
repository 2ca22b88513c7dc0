#include <cmath>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Pin = std::function<Value(const Value&)>;

struct Model {
  Value cost;
  std::vector<Value> parameters;
};

Array ramp(int count, double start) {
  std::vector<double> values(count);
  for (int i = 0; i < count; ++i) values[i] = start + 0.7 * std::sin(i + 1.0);
  return Array::copy(values);
}

std::vector<Value> all_derivatives(const Model& model, bool with_hessian) {
  std::vector<Value> direction;
  direction.reserve(model.parameters.size());
  for (const Value& parameter : model.parameters) direction.push_back(1.5 * ones_like(parameter));
  const Value slope = gradient(model.cost, model.parameters);
  const Value along = jvp({model.cost}, model.parameters, direction)[0];
  std::vector<Value> derivatives = {slope, along, jvp({slope}, model.parameters, direction)[0],
                                    gradient(along, model.parameters),
                                    gradient(sum(slope * slope), model.parameters)};
  if (with_hessian) derivatives.push_back(hessian(model.cost, model.parameters));
  return derivatives;
}

// Without pins the model gives the expected values. With pins they must be the same. With the whole
// cost pinned as well, they must stay so when they are first asked for after all inputs have moved.
void expect_pins_change_nothing(const std::function<Model(Graph&, const Pin&)>& build,
                                bool with_hessian = true) {
  Graph plain;
  const Model uncached = build(plain, [](const Value& value) { return value; });
  const std::vector<Array> expected =
      Session(plain, {.engine = Engine::kReference}).run(all_derivatives(uncached, with_hessian));

  Graph graph;
  int version = 0;
  const Model model =
      build(graph, [&](const Value& value) { return cached(value, [&] { return version; }); });
  const std::vector<Value> derivatives = all_derivatives(model, with_hessian);
  const Model outer = {cached(model.cost), model.parameters};
  const std::vector<Value> late = all_derivatives(outer, with_hessian);
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Array> results = session.run(derivatives);
    session.invalidate();
    session.evaluate(outer.cost);
    for (const Variable& variable : graph.variables()) {
      session.set(variable, session.evaluate(variable * 1.25));
    }
    ++version;
    const Array moved = session.evaluate(model.cost);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(i);
      expect_close(results[i], to_doubles(expected[i]), 1e-10, 1);
      expect_close(session.evaluate(late[i]), to_doubles(expected[i]), 1e-10, 1);
    }
    EXPECT_EQ(session.evaluate(model.cost).item(), moved.item());
    EXPECT_NE(session.evaluate(outer.cost).item(), moved.item());
  });
}

TEST(CachedDerivatives, OfAScalarAndOfAnArrayInFewParameters) {
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    const Value a = graph.variable("a", 0.5);
    const Value b = graph.variable("b", ramp(2, 1.0));
    const Value x = graph.constant(ramp(5, 0.0));
    const Value heights = pin(exp(a * x) * at(b, 0) + at(b, 1) * a);
    return Model{sum(log(heights * a)) - b.shape()[0] * log(pin(sum(heights * at(b, 1)))), {a, b}};
  });
}

TEST(CachedDerivatives, InManyParameters) {
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    const Value w = graph.variable("w", ramp(20, 1.0));
    const Value a = graph.variable("a", 0.5);
    return Model{log(pin(sum(exp(a * w)))) * sum(w * pin(sqrt(w) * a)), {w, a}};
  });
}

TEST(CachedDerivatives, OfLongAndShortArraysInManyScalars) {
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    std::vector<Value> scalars;
    for (const double start : to_doubles(ramp(18, 1.0))) {
      scalars.push_back(graph.variable("p", start));
    }
    const Value inner = pin(exp(0.3 * stack(scalars)) * scalars[0]);
    const Value few = pin(slice(inner * mean(inner), 0, 3));
    return Model{sum(sin(pin(inner * cumsum(inner, 0)))) * sum(square(few)), scalars};
  });
}

TEST(CachedDerivatives, OfTheStatesOfALoop) {
  for (const int count : {3, 20}) {
    expect_pins_change_nothing([&](Graph& graph, const Pin& pin) {
      const Value w = graph.variable("w", ramp(count, 0.0));
      const auto step = [&](const std::vector<Value>& state, const std::vector<Value>& entries) {
        const Value next = tanh(state[0] * mean(w) + entries[0]);
        return Scanned{{next}, {next}};
      };
      return Model{sum(exp(w * pin(scan({at(w, 0)}, {w}, step).outputs[0]))), {w}};
    });
  }
}

TEST(CachedDerivatives, TakeOnlyWhatIsAskedFor) {
  constexpr int kCount = 500;
  Graph graph;
  const Value w = graph.variable("w", ramp(kCount, 0.0));
  const Value cost = sum(square(cached(cumsum(sin(w), 0))));
  const Value total = cached(sum(square(cumsum(sin(w), 0))));
  for (const Value& asked :
       {cost, gradient(cost, w), jvp({cost}, {w}, {w})[0],
        hessian_vector_product(cost, {w}, {w})[0], hessian_vector_product(total, {w}, {w})[0]}) {
    Session session(graph);
    session.evaluate(asked);
    EXPECT_LT(session.statistics().peak_bytes, sizeof(double) * 50 * kCount);
  }
}

TEST(CachedDerivatives, RunNothingOnAHitWithTheSameCotangent) {
  Graph graph;
  const Variable w = graph.variable("w", ramp(50, 0.0));
  const Value weight = graph.placeholder("weight", {});
  int version = 0;
  const Value slope = gradient(weight * sum(cached(cumsum(w * w, 0), [&] { return version; })), w);
  Session session(graph);
  const auto last_slope = [&](double factor) {
    return to_doubles(session.evaluate(slope, {{weight, factor}})).back();
  };
  const double first = last_slope(1);
  const SessionStatistics before = session.statistics();
  session.set(w, ramp(50, 1.0));
  EXPECT_EQ(last_slope(1), first);
  EXPECT_EQ(session.statistics().calls_run, before.calls_run + 1);  // The lookup.
  EXPECT_EQ(last_slope(2), 2 * first);
  ++version;
  EXPECT_DOUBLE_EQ(last_slope(2), 2 * first + 4);
}

TEST(CachedDerivatives, GrowLinearlyWithTheOpsInside) {
  const auto nodes_for = [](int count) {
    Graph graph;
    const Value w = graph.variable("w", ramp(50, 0.0));
    Value chain = w;
    for (int i = 0; i < count; ++i) chain = sin(chain) * w;
    const Value slope = gradient(sum(square(cached(chain))), w);
    std::ignore = jvp({slope}, {w}, {w});
    std::ignore = gradient(sum(square(slope)), w);
    return graph.node_count();
  };
  EXPECT_LT(nodes_for(100), 2.2 * nodes_for(50));
}

TEST(CachedDerivatives, WhoseJacobianIsTooLargeToKeep) {
  expect_pins_change_nothing(
      [](Graph& graph, const Pin& pin) {
        const Value w = graph.variable("w", ramp(2000, 0.0));
        const Value roots = pin(sqrt(w) * mean(w * w));
        return Model{mean(select(w > 0, roots * roots * w, w)), {w}};
      },
      false);
}

TEST(CachedDerivatives, WithSizesThatARunComputes) {
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    const Value a = graph.variable("a", 0.5);
    const Value count = sum(cast(graph.constant(ramp(4, 1.0)) > 0, DType::kInt64));
    const Value w = 0.1 * cast(arange(graph, count), DType::kFloat64);
    return Model{log(pin(sum(exp(a * w)))) * sum(pin(w * w * a) * w), {w, a}};
  });
}

TEST(CachedDerivatives, InParametersThatDependOnEachOther) {
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    const Value a = graph.variable("a", 0.5);
    const Value inner = a * a + 1;
    const Value pinned = pin(inner * inner * a);
    return Model{pinned * pinned * inner, {a, inner, pinned}};
  });
}

TEST(CachedDerivatives, OfAPinnedDerivative) {
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    const Value a = graph.variable("a", 0.5);
    return Model{a * pin(gradient(log(pin(exp(a) + a * a)), a)), {a}};
  });
}

TEST(CachedDerivatives, InsideAndAroundBranchesAndLoops) {
  using Values = std::vector<Value>;
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    const Value a = graph.variable("a", 0.5);
    const auto step = [&](const Values& state, const Values& entries) -> Scanned {
      const auto pinned = [&] { return state[0] * pin(a * a * a) + entries[0]; };
      return {{cond(entries[0] > 0, pinned, [&] { return sin(state[0]); })}, {}};
    };
    return Model{a * pin(scan({a}, {graph.constant(ramp(5, 0.0))}, step).state[0]), {a}};
  });
}

TEST(CachedDerivatives, UnderVmap) {
  expect_pins_change_nothing([](Graph& graph, const Pin& pin) {
    const Value a = graph.variable("a", 0.5);
    const auto example = [&](const std::vector<Value>& row) -> std::vector<Value> {
      return {gradient(square(pin(sin(a)) * row[0]), a) * pin(a * a)};
    };
    return Model{sum(vmap({graph.constant(ramp(3, 0.0))}, example)[0]), {a}};
  });
}

TEST(CachedDerivatives, KeepAnInfiniteColumnToItself) {
  Graph graph;
  const Variable x = graph.variable("x", Array::copy({0.0, 1.0, 4.0}));
  const Value columns = slice(jacobian(cached(sqrt(x)), x), 1, kEnd, 1);
  expect_close(Session(graph).evaluate(columns), {0, 0, 0.5, 0, 0, 0.25}, 0);
}

TEST(CachedDerivatives, KeepDeadBranchesOut) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  expect_taylor(sum(select(x > 0, cached(sqrt(a * x)), 0)), a,
                {{x, Array::copy({4.0, -1.0, 0.0, 9.0})}},
                {7.0710678118654752, 1.7677669529663688, -0.4419417382415922});
  expect_taylor(select(a < 0, cached(sqrt(-a)), a), a, {}, {2, 1, 0});
}

TEST(CachedDerivatives, AreNotRecomputedForANewCotangentOrByAnotherTransform) {
  Graph graph;
  const Variable x = graph.variable("x", 2.0);
  const Value weight = graph.placeholder("weight", {});
  const Value cube = cached(x * x * x);
  on_each_engine(graph, [&](Session& session) {
    Callable slope = session.compile({gradient(weight * cube, x)}, {weight});
    EXPECT_EQ(slope({1.0})[0].item(), 12);
    session.set(x, 10.0);
    EXPECT_EQ(slope({2.0})[0].item(), 24);
    EXPECT_EQ(session.evaluate(jvp({cube}, {x}, {x})[0]).item(), 120);
    EXPECT_EQ(session.statistics().pinned_misses, 1);
    EXPECT_EQ(session.evaluate(gradient(hessian(cube, x), x)).item(), 6);
    EXPECT_EQ(session.evaluate(cube).item(), 8);
  });
}

TEST(CachedDerivatives, GrowLinearlyWithTheParameters) {
  const auto nodes_for = [](int count) {
    Graph graph;
    std::vector<Value> parameters(count);
    for (Value& parameter : parameters) parameter = graph.variable("p", 0.5);
    std::ignore = hessian(log(cached(sum(exp(stack(parameters))))), parameters);
    return graph.node_count();
  };
  EXPECT_LT(nodes_for(400), 2.2 * nodes_for(200));
}

}  // namespace
}  // namespace stitch::test
