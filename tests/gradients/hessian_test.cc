#include <cmath>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;

Array waves(const Shape& shape, double phase = 0) {
  Array array = Array::uninitialized(shape);
  for (double& x : array.mutable_values<double>()) x = 1.5 + std::sin(phase += 1);
  return array;
}

Value tangled(const Values& parameters) {
  Value total = parameters[0].graph().constant(0.5);
  for (const Value& p : parameters) {
    total = sin(total) * sum(p * p) + mean(select(p > 1, log(p - 1), exp(p * total) / 1000));
    total = total / (1 + abs(total)) + max(p);
  }
  return total;
}

/// Row by row, by reverse mode twice.
std::vector<double> slow_hessian(const Value& cost, const Values& parameters,
                                 const std::vector<Feed>& feeds) {
  const Value slopes = gradient(cost, parameters);
  Session session(cost.graph(), {.engine = Engine::kReference});
  std::vector<double> entries;
  for (std::size_t i = 0, count = session.evaluate(slopes, feeds).size(); i < count; ++i) {
    const Value row = gradient(at(slopes, static_cast<std::int64_t>(i)), parameters);
    for (const double entry : to_doubles(session.evaluate(row, feeds))) entries.push_back(entry);
  }
  return entries;
}

/// Also with many idle parameters, which make the Hessian a batched one.
void expect_right_hessians(const Value& cost, const Values& parameters,
                           const std::vector<Feed>& feeds = {}) {
  const std::vector<double> expected = slow_hessian(cost, parameters, feeds);
  const auto count = static_cast<std::int64_t>(std::sqrt(expected.size()));
  std::vector<double> diagonal(count);
  for (std::int64_t i = 0; i < count; ++i) diagonal[i] = expected[i * (count + 1)];

  Values padded = parameters;
  padded.push_back(cost.graph().variable("idle", Array::zeros({70})));
  const Values fetches = {
      hessian(cost, parameters), slice(slice(hessian(cost, padded), 0, count), 0, count, 1),
      jacobian(gradient(cost, parameters), parameters), hessian_diagonal(cost, parameters),
      slice(hessian_diagonal(cost, padded), 0, count)};
  on_each_engine(cost.graph(), [&](Session& session) {
    const std::vector<Array> results = session.run(fetches, feeds);
    for (std::size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE("fetch " + std::to_string(i));
      expect_close(results[i], i < 3 ? expected : diagonal, 1e-10, 1e-2);
    }
  });
}

TEST(Hessian, IsRightForScalarsVectorsAndMatrices) {
  Graph graph;
  const Values parameters = {graph.variable("s", 0.7), graph.variable("v", waves({3})),
                             graph.variable("m", waves({2, 2}, 0.3))};
  expect_right_hessians(tangled(parameters), parameters);
  EXPECT_EQ(hessian(tangled(parameters), parameters[2]).shape(), Shape({2, 2, 2, 2}));
  EXPECT_EQ(hessian_diagonal(tangled(parameters), parameters[2]).shape(), Shape({2, 2}));
}

TEST(Hessian, IsRightForDynamicSizes) {
  Graph graph;
  const Values parameters = {graph.placeholder("m", {kDynamic, 2}), graph.variable("s", 0.7),
                             graph.placeholder("v", {kDynamic})};
  expect_right_hessians(tangled(parameters), parameters,
                        {{parameters[0], waves({2, 2})}, {parameters[2], waves({3}, 0.3)}});
}

TEST(Hessian, IsRightForInteriorNodes) {
  Graph graph;
  const Value x = graph.variable("x", waves({2}));
  const Value y = sqrt(x) * sum(x);
  const Value cost = tangled({y, x});
  expect_right_hessians(cost, {y});
  expect_right_hessians(cost, {x, y});
}

TEST(Hessian, IsRightThroughLoopsAndBranches) {
  Graph graph;
  const Values parameters = {graph.variable("s", 0.7), graph.variable("v", waves({4}))};
  const auto step = [&](const Values& state, const Values& at) {
    const Value next = cond(
        at[0] > 1, [&] { return tangled({state[0], at[0]}); },
        [&] { return state[0] * parameters[0]; });
    return Scanned{{next}, {next * at[0]}};
  };
  const Scanned result = scan({parameters[0]}, {parameters[1]}, step);
  const Value halved = while_loop(
      {sum(result.outputs[0])}, [](const Values& s) { return s[0] > 1; },
      [&](const Values& s) { return Values{s[0] * parameters[0]}; })[0];
  expect_right_hessians(halved * result.state[0], parameters);
}

TEST(Hessian, CanBeDifferentiated) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  const Value many = graph.variable("many", Array::zeros({70}));
  const Value cost = pow(x, 5) * exp(sum(many));
  expect_taylor(hessian(cost, x), x, {}, {160, 240, 240});
  expect_taylor(at(at(hessian(cost, {x, many}), 0), 0), x, {}, {160, 240, 240});
}

TEST(Hessian, TimesAVectorNeedsNoMatrix) {
  Graph graph;
  const Value a = graph.variable("a", 2.0);
  const Value v = graph.variable("v", Array::copy({1.0, 3.0}));
  const Values product =
      hessian_vector_product(a * a * sum(v * v), {a, v},
                             {graph.constant(1.0), graph.constant(Array::copy({10.0, 100.0}))});
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(product[0]), {2500}, 0);
    expect_close(session.evaluate(product[1]), {88, 824}, 0);
  });
}

/// The nodes that `transform` adds for a chain over `count` scalars.
std::size_t added_nodes(int count,
                        const std::function<void(const Value&, const Values&)>& transform) {
  Graph graph;
  Values parameters;
  Value cost = graph.constant(0.0);
  for (int i = 0; i < count; ++i) {
    parameters.push_back(graph.variable("p", 1.0));
    cost = sin(cost + parameters.back());
  }
  const std::size_t before = graph.node_count();
  transform(cost, parameters);
  return graph.node_count() - before;
}

TEST(Hessian, GrowsLinearlyWithHundredsOfParameters) {
  const auto transform = [](const Value& cost, const Values& p) { std::ignore = hessian(cost, p); };
  EXPECT_LT(added_nodes(500, transform), 2.1 * added_nodes(250, transform));
  EXPECT_LT(added_nodes(2000, transform), 4.1 * added_nodes(500, transform));
}

TEST(Hessian, TakesAParameterThatDependsOnAnother) {
  Graph graph;
  const Value a = graph.variable("a", 0.5);
  const Value y = exp(a);
  const Value cost = y * y * y + a * y;
  const double e = std::exp(0.5);
  const double mixed = 6 * e * e + 1;
  const std::vector<double> expected = {9 * e * e * e + 2.5 * e, mixed, mixed, 6 * e};
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(hessian(cost, {a, y})), expected, 1e-13);
    expect_close(session.evaluate(jacobian(gradient(cost, {a, y}), {a, y})), expected, 1e-13);
  });
}

}  // namespace
}  // namespace stitch::test
