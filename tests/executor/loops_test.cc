#include <cmath>
#include <numeric>

#include "tests/support/engines.h"
#include "tests/support/threads.h"

namespace stitch::test {
namespace {

Array counting(const Shape& shape) {
  Array array = Array::uninitialized(shape);
  std::iota(array.mutable_values<double>().begin(), array.mutable_values<double>().end(), 0.0);
  return array;
}

void expect_as_reference(const std::vector<Value>& fetches, const std::vector<Feed>& feeds,
                         double tolerance) {
  const Graph graph = fetches[0].graph();
  const std::vector<Array> expected =
      Session(graph, {.engine = Engine::kReference}).run(fetches, feeds);
  for (const Engine engine : {Engine::kInterpreted, Engine::kCompiled}) {
    const std::vector<Array> actual = Session(graph, {.engine = engine}).run(fetches, feeds);
    for (std::size_t i = 0; i < fetches.size(); ++i) {
      SCOPED_TRACE("fetch " + std::to_string(i));
      EXPECT_EQ(actual[i].shape(), expected[i].shape());
      EXPECT_EQ(actual[i].dtype(), expected[i].dtype());
      expect_close(actual[i], to_doubles(expected[i]), tolerance);
    }
  }
}

TEST(Loops, SumTenMillionTenthsExactlyOnAnyNumberOfThreads) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value total = sum(x);
  const Value columns = sum(reshape(x, {-1, 20}), 0);
  const std::vector<double> tenths(10'000'000, 0.1);
  for (const int threads : {1, 2, 3, 8}) {
    const ThreadAllowance allowance(threads);
    const auto sums =
        Session(graph, {.threads = threads}).run({total, columns}, {{x, Array::view(tenths)}});
    EXPECT_EQ(sums[0].item(), 1e6);
    EXPECT_THAT(sums[1].values<double>(), testing::Each(5e4));
  }
}

TEST(Loops, KeepWhatLargeTermsCancelAndPassInfinities) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(sum(x), {{x, Array::copy({1e16, 1.0, -1e16})}}).item(), 1);
    EXPECT_EQ(session.evaluate(sum(x), {{x, Array::copy({1.0, HUGE_VAL, 2.0})}}).item(), HUGE_VAL);
    EXPECT_TRUE(
        std::isnan(session.evaluate(sum(x), {{x, Array::copy({-HUGE_VAL, HUGE_VAL})}}).item()));
  });
}

// Idle lanes hold zeros, whose logarithm would spoil every result.
TEST(Loops, IgnoreIdleLanesAtEverySize) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const std::vector<Value> fetches = {sum(log(x)), min(x), all(x > 0), x + 1};
  on_each_engine(graph, [&](Session& session) {
    for (int count = 1; count < 140; ++count) {
      const std::vector<double> twos(count, 2.0);
      const std::vector<Array> results = session.run(fetches, {{x, Array::view(twos)}});
      ASSERT_NEAR(results[0].item(), count * std::log(2.0), 1e-12);
      ASSERT_EQ(results[1].item(), 2);
      ASSERT_EQ(results[2].item(), 1);
      ASSERT_EQ(to_doubles(results[3]), std::vector<double>(count, 3.0));
    }
  });
}

// Machine code multiplies the operands instead, which must neither overflow nor round more.
TEST(Loops, SumLogarithmsOfAnySizeToTheLastDigits) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const std::vector<Value> fetches = {sum(log(x)), sum(x * 0 + log(x * 2) - 1)};
  Session session(graph, {.engine = Engine::kCompiled});
  for (const double base : {1e300, 1e-310, 1.999, 1.414, 0.708, 1 + 1e-9, 1 - 1e-9}) {
    std::vector<double> values(100'003);
    long double exact = 0;
    for (std::size_t i = 0; i < 1000; ++i) {
      long double block = 0;
      for (std::size_t k = i; k < values.size(); k += 1000)
        block += logl(values[k] = base * (1 + 1e-12 * static_cast<double>(k % 97)));
      exact += block;
    }
    const std::vector<Array> sums = session.run(fetches, {{x, Array::view(values)}});
    EXPECT_DOUBLE_EQ(sums[0].item(), static_cast<double>(exact)) << base;
    EXPECT_NEAR(sums[1].item() / static_cast<double>(exact + values.size() * (logl(2) - 1)), 1,
                1e-13);
  }
}

TEST(Loops, SumLogarithmsOfSpecialValues) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  std::vector<double> values(100, 3.0);
  for (const double first : {0.0, -0.0, -1.0, HUGE_VAL, -HUGE_VAL, double{NAN}}) {
    for (const double second : {0.0, -1.0, 1.0, HUGE_VAL}) {
      values[0] = first;
      values[64] = second;
      expect_as_reference({sum(log(x))}, {{x, Array::view(values)}}, 0);
      expect_as_reference({sum(log(x) - 1), sum(x), sum(x * x)}, {{x, Array::view(values)}}, 1e-15);
    }
  }
}

TEST(Loops, SumLogarithmsAndTermsThatCancelThemBesideAnyNumberOfOtherSums) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  constexpr double kShift = 11.9;
  std::vector<double> values(100'003);
  long double exact = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = 1e5 + static_cast<double>(i * 7919 % values.size());
    exact += logl(values[i]) - kShift;
  }
  Session session(graph, {.engine = Engine::kCompiled});
  std::vector<Value> fetches = {sum(log(x) - kShift)};
  for (Value term = 1 / x; fetches.size() < 8; term = term * x + 1) {
    // Rounding each logarithm would leave about 2e-13.
    EXPECT_NEAR(session.run(fetches, {{x, Array::view(values)}})[0].item(),
                static_cast<double>(exact), 2e-12)
        << fetches.size();
    fetches.push_back(sum(term));
  }
}

// With many sums, the registers of a value add to one register.
TEST(Loops, IgnoreIdleLanesOfManySums) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  std::vector<Value> fetches = {sum(log(x) + x)};
  for (Value term = 1 / x; fetches.size() < 12; term = term * x + 1) fetches.push_back(sum(term));
  for (int count = 1; count < 70; ++count) {
    expect_as_reference(fetches, {{x, Array::copy(std::vector<double>(count, 1.5))}}, 1e-15);
  }
}

TEST(Loops, ReduceAlongAnyAxesOfArraysLargeEnoughToSplit) {
  for (const Shape& shape : {Shape{300, 70, 20}, Shape{3, 50'000, 2}, Shape{1, 2, 200'000}}) {
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic, kDynamic, kDynamic});
    const Value y = sqrt(x + 1);
    expect_as_reference(
        {sum(y, 0), sum(y, 1), max(y, 2), sum(y, {0, 2}), min(y, {0, 1}), transpose(y, {2, 0, 1})},
        {{x, counting(shape)}}, 1e-15);
  }
}

TEST(Loops, ReduceOuterProductsWhicheverAxisIsLonger) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value y = graph.placeholder("y", {kDynamic});
  const Value z = sqrt(expand_dims(x, 1) + y);
  for (const auto& [rows, columns] : {std::pair(17, 19), {5003, 21}, {21, 5003}, {301, 299}}) {
    const std::vector<Feed> feeds = {{x, counting({rows})}, {y, counting({columns})}};
    expect_as_reference({sum(z, 0), max(z * 2, 0)}, feeds, 1e-14);
    expect_as_reference({sum(z, 1), sum(z)}, feeds, 1e-14);
  }
}

// Values of every type cross the cuts, from the first terms to the last sums.
std::vector<Value> long_kernel(const Value& x, int terms) {
  const Value table = x.graph().constant(Array::copy({1.0, 2.0, 3.0}));
  std::vector<Value> parts;
  Value total = x;
  for (int k = 0; k < terms; ++k) {
    const Value z = x * (1e-3 * (k + 2));
    const Value whole = remainder(cast(z, DType::kInt64), 3);
    const Value single = sqrt(cast(z, DType::kFloat32));
    const Value flag = single > 1;
    total += select(flag, cast(single, DType::kFloat64), gather(table, whole));
    parts.insert(parts.end(), {whole, single, flag});
  }
  std::vector<Value> fetches = {total, max(total * 2)};
  for (const Value& part : parts)
    fetches.push_back(sum(cast(part, DType::kFloat64) * total, fetches.size() % 5 == 0 ? 0 : -1));
  return fetches;
}

TEST(Loops, RunALongKernelInStages) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const std::vector<Value> fetches = long_kernel(x, 100);
  EXPECT_THAT(Session(graph).compile(fetches, {x}).plan(), testing::HasSubstr(" stages"));
  for (const int count : {1, 31, 1500})
    expect_as_reference(fetches, {{x, counting({count})}}, 1e-14);
  const Value matrix = graph.placeholder("matrix", {kDynamic, kDynamic});
  expect_as_reference(long_kernel(matrix, 100), {{matrix, counting({3, 531})}}, 1e-14);
}

TEST(Loops, CompileTheStagesOfRepeatedTermsOnce) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  std::vector<Variable> means;
  Value density = x;
  for (int k = 0; k < 2000; ++k) {
    means.push_back(graph.variable("mean", 0.01 * k));
    density += 1 / (square(x - means.back()) + 1);
  }
  const Value cost = sum(log(density));
  const std::vector<Value> fetches = {cost, gradient(cost, means)};
  const std::uint64_t before = code_cache_statistics().compiled;
  expect_as_reference(fetches, {{x, counting({40})}}, 1e-9);
  EXPECT_LT(code_cache_statistics().compiled - before, 15);
}

TEST(Loops, ComputeInEveryType) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic, 2});
  const Value single = cast(x, DType::kFloat32);
  const Value whole = cast(x, DType::kInt64) - 50;
  const Value flags = whole * whole < 99 || whole == 70;
  expect_as_reference(
      {exp(single / 64) + erf(single), sum(log(single + 2), 0), max(single, 1),
       sum(whole * abs(whole)), min(sign(whole) * maximum(whole, -7), 0), flags, any(flags, 0),
       all(!flags, 1), select(flags, whole, -whole), cast(flags, DType::kFloat32),
       cast(whole, DType::kBool) != flags, gather(flatten(flags), whole)},
      {{x, counting({75, 2})}}, 1e-6);
}

TEST(Loops, TreatSpecialValuesAsTheReferenceDoes) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value row = expand_dims(x, 0);
  const Value column = expand_dims(x, 1);
  expect_as_reference(
      {maximum(row, column), minimum(row, column), row <= column, row != column, sign(x), floor(x),
       ceil(x), cast(x, DType::kInt64), cast(x, DType::kBool), isfinite(x), max(x), min(x)},
      {{x, Array::copy<double>({NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, 1e300, -2.5, 0x1p63})}}, 0);
}

TEST(Loops, NameAnIndexThatIsOutOfRange) {
  Graph graph;
  const Value table = graph.placeholder("table", {kDynamic});
  const Value indices = graph.placeholder("indices", {kDynamic}, DType::kInt64);
  const Value total = sum(gather(table, indices));
  std::vector<std::int64_t> positions(100, -3);
  on_each_engine(graph, [&](Session& session) {
    const std::vector<Feed> feeds = {{table, Array::copy({1.0, 2.0, 3.0})},
                                     {indices, Array::view(positions)}};
    positions[77] = 3;
    EXPECT_THAT([&] { session.evaluate(total, feeds); },
                throws_with<RunError>("table", "index 3 is outside"));
    positions[77] = 2;
    EXPECT_EQ(session.evaluate(total, feeds).item(), 102);
  });
}

}  // namespace
}  // namespace stitch::test
