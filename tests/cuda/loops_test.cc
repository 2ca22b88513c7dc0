#include <cmath>

#include "ops/src/linear_algebra/gram.h"
#include "tests/cuda/on_gpu.h"
#include "tests/docs/blocks.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;

// The sizes reach teams of one thread, of part of a warp and of a block, each whole and split.
TEST_F(OnGpu, ReductionsOverAnyAxesAreRightAtEverySize) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic, kDynamic});
  const Value y = x * x - 0.25;
  const std::vector<Value> fetches = {sum(y), sum(y, 0), sum(y, 1), max(y, 0), min(y, 1), y};
  Session gpu(graph, kOnGpu);
  Session reference(graph, kOnReference);
  for (const Shape& shape : std::vector<Shape>{{1, 1},
                                               {3, 5},
                                               {40, 33},
                                               {2, 129},
                                               {129, 2},
                                               {3, 9001},
                                               {9001, 3},
                                               {1100, 70},
                                               {70, 300}}) {
    SCOPED_TRACE(to_string(shape));
    const std::vector<Feed> feeds = {{x, random_array(shape)}};
    expect_same_arrays(gpu.run(fetches, feeds), reference.run(fetches, feeds), 1e-13);
  }
}

TEST_F(OnGpu, AGramOfVectorsBecomesSumsAndOneOfMatricesRunsOnTheCpu) {
  using Parts = std::vector<detail::Columns>;
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value peaks = exp(expand_dims(x, 1) * graph.constant(random_array({5}, 2)));
  const Parts vectors = {{x}, {sin(x)}, {x * x}};
  const std::vector<Value> few = {weighted_gram(x, vectors),
                                  weighted_gram(x, vectors, Parts{{cos(x)}})};
  const Value many = weighted_gram(1 / sum(peaks, 1), Parts{{peaks}, {x}});
  Session session(graph, kOnGpu);
  EXPECT_THAT(session.compile(few, {x}).plan(), testing::Not(HasSubstr("Gram")));
  EXPECT_THAT(session.compile({many}, {x}).plan(), testing::ContainsRegex("Gram[^\n]*on the CPU"));
  expect_as_on_cpu({few[0], few[1]}, {{x, random_array({700})}});
  expect_as_on_cpu({many * 2, sum(peaks, 0)}, {{x, random_array({700})}});
}

TEST_F(OnGpu, ViewsAndSeparatedAxesAreWalkedRightly) {
  Graph graph;
  const Value x = graph.placeholder("x", {5, 6, 7, 4});
  const Value row = graph.placeholder("row", {7, 1});
  const Value mixed = transpose(slice(x, 1, 6, 1, 2) * row) + 1;
  expect_as_on_cpu(
      {mixed, sum(mixed, {0, 2}), sum(mixed, {1, 3}), any(mixed > 1.9, 1), all(mixed > 0.1)},
      {{x, random_array(x.shape())}, {row, random_array(row.shape(), 2)}});
}

TEST_F(OnGpu, SumsAreCompensatedAndKeepInfinitiesAndNans) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  Session session(graph, kOnGpu);
  std::vector<double> terms(30'000, 1);
  for (std::size_t i = 0; i < terms.size(); i += 3) {
    terms[i] = 1e17;
    terms[i + 2] = -1e17;
  }
  const auto reduced = [&](const Value& f) {
    return session.evaluate(f, {{x, Array::view(terms)}}).item();
  };
  EXPECT_EQ(reduced(sum(x)), 10'000);
  terms[12'345] = HUGE_VAL;
  EXPECT_EQ(reduced(sum(x)), HUGE_VAL);
  terms[777] = std::nan("");
  EXPECT_TRUE(std::isnan(reduced(sum(x))));
  EXPECT_TRUE(std::isnan(reduced(max(x))));
  terms.clear();
  EXPECT_EQ(reduced(sum(x)), 0);
}

TEST_F(OnGpu, ValueGradientAndHessianAreOnePassWithTheSameBitsOnEveryRun) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Variable mean = graph.variable("mean", 0.1);
  const Variable width = graph.variable("width", 0.7);
  const Value nll = -sum(log(0.2 + exp(-square((x - mean) / width))));
  const std::vector<Value> fetches = {nll, gradient(nll, {mean, width}),
                                      hessian(nll, {mean, width})};
  const std::vector<Feed> feeds = {{x, random_array({50'001})}};

  Session session(graph, kOnGpu);
  const std::vector<Array> first = session.run(fetches, feeds);
  expect_same_arrays(first, Session(graph, kOnReference).run(fetches, feeds), 1e-13);
  const SessionStatistics before = session.statistics();
  expect_same_arrays(session.run(fetches, feeds), first, 0);
  expect_same_arrays(Session(graph, kOnGpu).run(fetches, feeds), first, 0);
  EXPECT_EQ(before.loops_compiled, 1);
  // The copy of the feed, the pass, and the merging of its blocks.
  EXPECT_EQ(session.statistics().device_launches - before.device_launches, 3);
}

TEST_F(OnGpu, LoopsTakeMoreScalarsAndSumsThanOneKernelHolds) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  Value polynomial = x;
  std::vector<Value> fetches;
  for (int i = 0; i < 600; ++i) {
    polynomial = polynomial * x + 0.001 * (i + 2);
    if (i % 6 == 5) fetches.push_back(sum(polynomial));
  }
  expect_as_on_cpu(fetches, {{x, random_array({100})}}, 1e-12);
}

TEST_F(OnGpu, ABadIndexIsNamedAndLeavesNothingWrongBehind) {
  Graph graph;
  const Value rows = graph.placeholder("rows", {2}, DType::kInt64);
  const Variable total = graph.variable("total", Array::zeros({2}));
  const Value picked = gather(graph.constant(Array::copy({10.0, 20.0, 30.0})), rows);
  const Value pinned = cached(2 * picked);
  const Value from_matrix = gather(graph.constant(random_array({3, 2})), rows);
  Session session(graph, kOnGpu);
  session.bind(rows, Array::copy<std::int64_t>({0, 7}));
  for (const Value& fetch : {picked, picked, assign(total, picked + 1), pinned, from_matrix}) {
    EXPECT_THAT([&] { session.evaluate(fetch); },
                throws_with<RunError>("index 7 is outside an axis of size 3"));
  }
  expect_close(session.get(total), {0, 0}, 0);
  session.bind(rows, Array::copy<std::int64_t>({-1, 1}));
  expect_close(session.evaluate(pinned), {60, 40}, 0);
}

TEST_F(OnGpu, ThePlanShowsWhatRunsOnTheCpuAndWhatIsCopiedForIt) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value result = sum(exp(cumsum(sin(x))));
  const std::string plan = Session(graph, kOnGpu).compile({result}, {x}).plan();
  EXPECT_THAT(plan, testing::StartsWith(block("gpu/what-runs-where.text")));
  EXPECT_THAT(plan, testing::ContainsRegex("loop[^\n]*on the GPU; copies cumsum[^\n]* to the GPU"));
  EXPECT_THAT(Session(graph, kOnGpu).compile({digamma(x)}, {x}).plan(), HasSubstr("[on the CPU]"));
  expect_as_on_cpu({result, digamma(2 + cumsum(x * x))}, {{x, random_array({9})}});
}

TEST_F(OnGpu, AScanKeepsItsArraysOnTheDevice) {
  using Values = std::vector<Value>;
  Graph graph;
  const Value rows = graph.placeholder("rows", {kDynamic, 50});
  const Variable start = graph.variable("start", random_array({50}));
  const Scanned scanned = scan({start}, {rows}, [](const Values& state, const Values& entries) {
    const Value next = tanh(state[0] + entries[0]);
    return Scanned{{next}, {next}};
  });
  const Value cost = sum(square(scanned.outputs[0]));
  const std::vector<Feed> feeds = {{rows, random_array({300, 50})}};
  expect_as_on_cpu({cost, gradient(cost, start)}, feeds, 1e-12);
  Session session(graph, kOnGpu);
  session.evaluate(cost, feeds);
  EXPECT_EQ(session.statistics().bytes_from_device, sizeof(double));
}

}  // namespace
}  // namespace stitch::test
