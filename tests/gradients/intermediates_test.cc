#include <cmath>

#include "tests/support/engines.h"

// Graphs that are wide enough for a Hessian to take some of their nodes as variables.

namespace stitch::test {
namespace {

Array wavy(const Shape& shape, double middle = 0) {
  std::vector<double> values(shape.element_count());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = middle + 0.2 * std::sin(static_cast<double>(i * i + 1));
  return Array::copy(values, shape);
}

Values scalars(Graph& graph, int count) {
  Values made;
  for (int i = 0; i < count; ++i) made.push_back(graph.variable("a", 0.1 * std::cos(i)));
  return made;
}

Value total_of(const Values& terms) {
  Value total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) total += terms[i];
  return total;
}

void expect_jacobian_of_gradient(const Value& cost, const Values& parameters,
                                 const std::vector<Feed>& feeds = {}) {
  const Value reference = jacobian(gradient(cost, parameters), parameters);
  const std::vector<double> expected =
      to_doubles(Session(cost.graph(), {.engine = Engine::kReference}).evaluate(reference, feeds));
  const std::int64_t n = reference.shape()[0];
  std::vector<double> diagonal(n);
  for (std::int64_t i = 0; i < n; ++i) diagonal[i] = expected[i * (n + 1)];
  Session session(cost.graph());
  expect_close(session.evaluate(hessian(cost, parameters), feeds), expected, 1e-11);
  expect_close(session.evaluate(hessian_diagonal(cost, parameters), feeds), diagonal, 1e-11);
}

TEST(Intermediates, ServeARuleThatReadsAnotherNode) {
  Graph graph;
  const Variable p = graph.variable("p", wavy({30}));
  const Value x = slice(p, 0, 3);
  const Value slope = cos(slice(p, 0, 3));
  const Value y = custom_jvp(
      sin(x), {x}, [&](const Value&, const Values& tangents) { return slope * tangents[0]; });
  expect_jacobian_of_gradient(sum(y), {p});
}

TEST(Intermediates, MayBeParametersThatAreFed) {
  Graph graph;
  Values parameters = scalars(graph, 20);
  const Value b = 0.1 * total_of(parameters);
  parameters.push_back(b);
  expect_jacobian_of_gradient(exp(b), parameters, {{b, 0.3}});
}

TEST(Intermediates, HaveDeadRowsBehindAnExtremum) {
  Graph graph;
  const Variable p = graph.variable("p", wavy({3, 20}, 1));
  const Value signs = graph.constant(Array::copy({1.0, -1.0, 1.0}));
  const Value best = max(sqrt(expand_dims(signs, 1) * p), 1);
  expect_jacobian_of_gradient(sum(select(signs > 0, pow(best, 3), 0)), {p});
}

TEST(Intermediates, AreCutOffByAFeed) {
  Graph graph;
  const Variable w = graph.variable("w", wavy({30}));
  const Value index = graph.placeholder("index", {50}, DType::kInt64);
  const Value picked = gather(w, index);
  const Value undefined = exp(sum(sqrt(w - 1) * graph.placeholder("data", {30})));
  const Value rest = sum(exp(picked)) + sum(pow(w, 4));
  expect_jacobian_of_gradient(rest, {w}, {{picked, wavy({50})}});
  expect_jacobian_of_gradient(rest + undefined, {w}, {{picked, wavy({50})}, {undefined, 1.0}});
}

TEST(Intermediates, TakePrefixesOfOneVector) {
  Graph graph;
  const Variable w = graph.variable("w", wavy({30}));
  Values terms;
  for (const int width : {18, 20, 22, 24, 26})
    terms.push_back(matmul(graph.constant(wavy({50, width})), slice(w, 0, width)));
  expect_jacobian_of_gradient(sum(exp(total_of(terms))), {w});
}

TEST(Intermediates, MayBeSlicedOnceTheirSizeIsKnown) {
  Graph graph;
  const Variable w = graph.variable("w", wavy({30}));
  const Value rows = graph.placeholder("rows", {kDynamic, 30});
  const Value index = graph.placeholder("index", {kDynamic}, DType::kInt64);
  const Value offsets = graph.constant(wavy({50}));
  expect_jacobian_of_gradient(sum(exp(slice(matmul(rows, w) + offsets, 0, 20))), {w},
                              {{rows, wavy({50, 30})}});
  expect_jacobian_of_gradient(exp(at(gather(w, index) + offsets, 3)), {w},
                              {{index, Array::copy(std::vector<std::int64_t>(50, 7))}});
}

TEST(Intermediates, KeepTheGraphLinearInThePartsOfADynamicConcatenation) {
  const auto added_nodes = [](int count) {
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic});
    const Values parameters = scalars(graph, count);
    Values parts;
    for (const Value& parameter : parameters) parts.push_back(x * parameter);
    const Value joined = exp(concatenate(parts));
    const std::size_t before = graph.node_count();
    std::ignore = sparse_jacobian(joined, parameters);
    return graph.node_count() - before;
  };
  EXPECT_LT(added_nodes(200), 3 * added_nodes(100));
}

TEST(Hessian, OfALongCalculationInAFewParametersHasAFewNodesForEachStep) {
  constexpr int kSteps = 600;
  Graph graph;
  const Values parameters = scalars(graph, 20);
  Value cost = total_of(parameters);
  for (int i = 0; i < kSteps; ++i) cost = sin(cost + parameters[i % 20]);
  const std::size_t before = graph.node_count();
  std::ignore = sparse_hessian(cost, parameters);
  EXPECT_LT(graph.node_count() - before, 50 * kSteps);
  expect_jacobian_of_gradient(cost, parameters);
}

TEST(Hessian, OfNoElementsIsEmpty) {
  Graph graph;
  const Value p = graph.placeholder("p", {kDynamic});
  const Value matrix = hessian(sum(exp(pad(p, 1, 1))), p);
  EXPECT_EQ(Session(graph).evaluate(matrix, {{p, Array::zeros({0})}}).shape(), (Shape{0, 0}));
}

}  // namespace
}  // namespace stitch::test
