#include <stitch/ops/registry.h>

#include <cmath>
#include <limits>
#include <set>

#include "graph/src/primitive.h"
#include "tests/cuda/on_gpu.h"
#include "tests/ops/cases.h"

namespace stitch::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kShares = 8;

class EveryOpOnGpu : public OnGpu, public testing::WithParamInterface<int> {};

void check_example(const Build& build, const Example& example, bool with_gradients) {
  const std::vector<Input> inputs = make_inputs(example.inputs, Sizes::kDynamic);
  std::vector<Value> fetches = {build(nodes_in(inputs))};
  for (const Input& input : inputs) {
    const bool has_gradient =
        input.value.dtype() == DType::kFloat64 && example.result.dtype() == DType::kFloat64;
    if (with_gradients && has_gradient) fetches.push_back(gradient(sum(fetches[0]), input.node));
  }
  const Graph graph = fetches[0].graph();
  std::vector<Array> expected = Session(graph, kOnReference).run(fetches, feeds_of(inputs));
  expected[0] = example.result;
  expect_same_arrays(Session(graph, kOnGpu).run(fetches, feeds_of(inputs)), expected, 1e-13);
}

TEST_P(EveryOpOnGpu, AgreesWithNumPyAndHasTheGradientsOfTheCpu) {
  int number = 0;
  for (const auto& [name, build] : op_cases()) {
    if (number++ % kShares != GetParam()) continue;
    SCOPED_TRACE(name);
    const std::vector<Example>& examples = op_examples().at(name);
    for (const Example& example : examples) {
      EXPECT_NO_THROW(check_example(build, example, &example == examples.data()));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryOpOnGpu, testing::Range(0, kShares));

TEST_F(OnGpu, SparseProductsTakeTheirOperandsFromTheDevice) {
  Graph graph;
  const Value rows = graph.placeholder("rows", {kDynamic}, DType::kInt64);
  const Value p = graph.placeholder("p", {kDynamic});
  const Value shape = graph.constant(Array::copy(std::vector<std::int64_t>{2, 3}));
  const SparseValue matrix{
      .shape = {2, 3}, .values = exp(p), .computed = {rows, arange(graph, size(rows)), shape}};
  const Value cost = sum(sin(matmul(matrix, square(p))));
  const std::vector<Value> fetches = {cost, gradient(cost, p), hessian(cost, p)};
  Session gpu(graph, kOnGpu);
  Session cpu(graph, kOnReference);
  for (const std::int64_t row : {0, 1}) {
    const Array bound = Array::copy(std::vector<std::int64_t>{row, 1, 0});
    gpu.bind(rows, bound);
    cpu.bind(rows, bound);
    for (const double first : {0.5, -1.0}) {
      const std::vector<Feed> feeds = {{p, Array::copy({first, 0.25, 1.0})}};
      expect_same_arrays(gpu.run(fetches, feeds), cpu.run(fetches, feeds), 1e-12);
    }
  }
}

TEST(ElementwiseOps, HaveACudaFormExceptThoseThatTheManualLists) {
  std::set<std::string_view> lacking;
  for (const detail::Primitive* op : detail::Primitive::all()) {
    // The derivatives of a function are named after it.
    const bool is_derivative =
        op->name.starts_with("gammainc_") || op->name.starts_with("betainc_");
    if (op->elementwise.is_cpu_only && !is_derivative) lacking.insert(op->name);
  }
  EXPECT_THAT(lacking, testing::ElementsAre("bessel_i", "bessel_ie", "bessel_j", "bessel_ke",
                                            "beta_density", "betainc", "gamma_density", "gammainc",
                                            "gammaincc", "legendre", "polygamma"));
}

// Each result is compared relatively, so that tails count.
void expect_relatively_as_on_cpu(const std::vector<Value>& fetches, const std::vector<Feed>& feeds,
                                 double tolerance, double smallest) {
  const Graph graph = fetches[0].graph();
  const std::vector<Array> actual = Session(graph, kOnGpu).run(fetches, feeds);
  const std::vector<Array> expected = Session(graph, kOnReference).run(fetches, feeds);
  for (std::size_t i = 0; i < fetches.size(); ++i) {
    SCOPED_TRACE("fetch " + std::to_string(i));
    expect_close(actual[i], to_doubles(expected[i]), tolerance, smallest);
  }
}

TEST_F(OnGpu, FunctionsHaveTheSpecialValuesOfTheCpu) {
  const std::vector<double> points = {0,    -0.0, 1,   -1,        0.5,        -0.5,
                                      2.5,  -3.5, 30,  -30,       1e-30,      -1e-30,
                                      1e30, -800, 800, kInfinity, -kInfinity, std::nan("")};
  for (const DType dtype : {DType::kFloat64, DType::kFloat32}) {
    Graph graph;
    const Value given = graph.placeholder("x", {kDynamic});
    const Value x = cast(given, dtype);
    std::vector<Value> fetches = {cast(x, DType::kInt64), cast(x, DType::kBool)};
    const Value column = expand_dims(x, 1);
    for (const detail::Primitive* op : detail::Primitive::all()) {
      const ElementwiseFunction* f = find_elementwise(op->name);
      // One function that the GPU lacks would send the whole loop to the CPU.
      if (f == nullptr || f->arity > 2 || op->elementwise.is_cpu_only) continue;
      fetches.push_back(
          f->call(std::span<const Operand>(std::array<Operand, 2>{column, x}).last(f->arity)));
    }
    const bool is_double = dtype == DType::kFloat64;
    expect_relatively_as_on_cpu(fetches, {{given, Array::view(points)}}, is_double ? 1e-14 : 2e-6,
                                is_double ? 1e-300 : 1e-35);
  }
}

TEST_F(OnGpu, IntegersWrapAroundAndDivideAsOnTheCpu) {
  constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
  const std::vector<std::int64_t> numbers = {0, 1, -1, 7, -7, 3, kLeast, -(kLeast + 1)};
  Graph graph;
  const Value b = graph.placeholder("b", {kDynamic}, DType::kInt64);
  const Value a = expand_dims(b, 1);
  const std::vector<Value> fetches = {
      a + b,      a - b,         a * b,         floor_divide(a, b), remainder(a, b), -a * b,
      abs(a * b), maximum(a, b), sum(a * b, 0), max(a - b, 1),      random_key(a, b)};
  const std::vector<Feed> feeds = {{b, Array::view(numbers)}};
  const std::vector<Array> actual = Session(graph, kOnGpu).run(fetches, feeds);
  const std::vector<Array> expected = Session(graph, kOnReference).run(fetches, feeds);
  for (std::size_t i = 0; i < fetches.size(); ++i) {
    EXPECT_TRUE(
        std::ranges::equal(actual[i].values<std::int64_t>(), expected[i].values<std::int64_t>()))
        << "fetch " << i;
  }
}

// tests/ops/tails_test.cc holds the CPU's to mpmath's.
TEST_F(OnGpu, TheFaddeevaFunctionIsRightOverThePlane) {
  std::vector<double> across = {0, 1e-9, 1e3, -1e8, 1e200, kInfinity};
  for (int i = -90; i <= 90; ++i) across.push_back(0.1037 * i);
  const std::vector<double> up = {0, 1e-12, 1e-5, 0.01, 0.2, 0.7, 1.5, 3, 6.1, 6.2, 7.9, 20, 1e6};
  Graph graph;
  const Value x = graph.placeholder("x", {across.size()});
  const std::vector<Feed> feeds = {{x, Array::view(across)}};
  const Value y = expand_dims(graph.constant(Array::view(up)), 1);
  const Value grid_x = x + 0 * y;
  const Complex w = faddeeva(Complex{grid_x, y + zeros_like(x)});
  // The real part is the Voigt profile, whose far tail a likelihood takes the logarithm of.
  expect_relatively_as_on_cpu({w.real}, feeds, 1e-12, 1e-300);
  const Complex below = faddeeva(Complex{clip(grid_x, -9, 9), -minimum(y, 1.5) + zeros_like(x)});
  const Value slope = gradient(sum(w.real), grid_x);
  expect_as_on_cpu({w.imag, below.real, below.imag, slope, gradient(sum(slope), grid_x)}, feeds,
                   1e-12);
}

TEST_F(OnGpu, MatrixProductsTakeTransposesAndBatches) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{3, 4}, {4, 5}},       {{2, 3, 4}, {4, 5}},          {{3, 4}, {2, 4, 5}}, {{1, 7}, {7, 1}},
      {{2, 3, 4}, {2, 4, 1}}, {{2, 1, 3, 4}, {1, 6, 4, 5}}, {{3, 0}, {0, 5}}};
  for (const auto& [left, right] : cases) {
    SCOPED_TRACE(to_string(left) + " by " + to_string(right));
    Graph graph;
    const Value a = graph.placeholder("a", left);
    const Value b = graph.placeholder("b", right);
    const std::vector<Feed> feeds = {{a, random_array(left, 1)}, {b, random_array(right, 2)}};
    const Value product = matmul(a, b);
    const Value cost = sum(product * product);
    expect_as_on_cpu({product, gradient(cost, a), gradient(cost, b)}, feeds);
    expect_as_on_cpu({matmul(cast(a, DType::kFloat32), cast(b, DType::kFloat32))}, feeds, 1e-5);
  }
}

TEST_F(OnGpu, RepeatedIndicesAddUpHoweverManyShareARow) {
  for (const std::int64_t count : {5, 300, 40'000}) {
    std::vector<std::int64_t> rows(count);
    for (std::int64_t i = 0; i < count; ++i) rows[i] = i * i % 7 - 3;
    for (const Shape& shape : {Shape{4}, Shape{4, 3}, Shape{4, 40}}) {
      Graph graph;
      const Value table = graph.placeholder("table", shape);
      const Value picked = gather(table, graph.constant(Array::view(rows)));
      // The CPU adds these up one by one without compensation.
      expect_as_on_cpu({gradient(sum(picked * picked), table)}, {{table, random_array(shape)}},
                       1e-11);
    }
  }
}

}  // namespace
}  // namespace stitch::test
