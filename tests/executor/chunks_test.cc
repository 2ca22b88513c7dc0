// Batches of directions that are too large to hold, which a session takes in chunks.

#include <numeric>

#include "gradients/src/sparse/probing.h"
#include "ops/src/sparse/entries.h"
#include "tests/support/engines.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

// y[i] = x[i]^2 + sum(x), through arrays that take kWhole for all directions together.
class Chunks : public testing::Test {
 protected:
  static constexpr std::int64_t kCount = 100;
  static constexpr std::int64_t kRepeats = 1024;
  static constexpr std::size_t kWhole = kCount * kCount * kRepeats * sizeof(double);

  static Value squares(const Value& of) {
    const Value weights = of.graph().constant(
        Array::copy(std::vector<double>(kRepeats, 1.0 / kRepeats), {kRepeats, 1}));
    Value terms = weights * (of * of);
    for (int i = 0; i < 4; ++i) terms = terms * 2 - terms;
    return at(cumsum(terms, 0), -1);
  }
  static Value curved(const Value& of) { return squares(of) + sum(of); }

  static Array counting() {
    std::vector<double> values(kCount);
    std::iota(values.begin(), values.end(), 1);
    return Array::copy(values);
  }

  /// `scale` times 2 x[i] on the diagonal, and `offset` added everywhere.
  static std::vector<double> slopes(double scale = 1, double offset = 1) {
    std::vector<double> matrix(kCount * kCount, offset);
    for (int i = 0; i < kCount; ++i) matrix[i * (kCount + 1)] += scale * 2 * (i + 1);
    return matrix;
  }

  static void expect_in_chunks(const Value& result, const std::vector<Feed>& feeds,
                               const std::vector<double>& expected) {
    Session session(result.graph(), {.cache_bytes = 0});
    expect_close(session.evaluate(result, feeds), expected, 1e-13);
    EXPECT_LT(session.statistics().peak_bytes, kWhole);
  }

  Graph graph;
  Value x = graph.variable("x", counting());
};

TEST_F(Chunks, BoundTheMemoryOfAJacobianInBothModes) {
  expect_in_chunks(jacobian(curved(x), x), {}, slopes());
  std::vector<double> all_but_last_row = slopes();
  all_but_last_row.resize(kCount * (kCount - 1));
  expect_in_chunks(jacobian(slice(curved(x), 0, -1), x), {}, all_but_last_row);
}

TEST_F(Chunks, BoundTheMemoryOfAHessianThroughALoop) {
  const auto step = [&](const std::vector<Value>& state, const std::vector<Value>& /*entries*/) {
    return Scanned{{state[0] + sum(squares(x) * x) / 6}, {}};
  };
  const Value cost = scan({graph.constant(0.0)}, {}, step, {.length = 2}).state[0];
  expect_in_chunks(hessian(cost, x), {}, slopes(1, 0));
  expect_in_chunks(hessian_diagonal(cost, x) / 2, {}, to_doubles(counting()));
}

TEST_F(Chunks, FollowTheSizesOfEachRun) {
  const Value any_size = graph.placeholder("any_size", {kDynamic});
  Session session(graph, {.cache_bytes = 0});
  Callable call = session.compile({jacobian(curved(any_size), any_size)}, {any_size});
  for (int i = 0; i < 2; ++i) {
    expect_close(call({Array::copy({1.0, 2.0})})[0], {3, 1, 1, 5}, 1e-13);
    EXPECT_THAT(call.plan(), testing::Not(testing::HasSubstr("call_in_chunks")));
    expect_close(call({counting()})[0], slopes(), 1e-13);
    EXPECT_THAT(call.plan(), testing::HasSubstr("call_in_chunks"));
    EXPECT_EQ(call({Array::zeros({0})})[0].shape(), Shape({0, 0}));
  }
  EXPECT_LT(session.statistics().peak_bytes, kWhole);
}

TEST_F(Chunks, SeeTheFeedsOfInnerNodes) {
  const Value inner = squares(x);
  const Value total = sum(x);
  const Value matrix = jacobian(inner + total, x);
  expect_in_chunks(matrix, {{total, 1.0}}, slopes(1, 0));
  expect_in_chunks(matrix, {{inner, counting()}}, slopes(0, 1));
  expect_in_chunks(matrix, {reuse(total, 5050.0)}, slopes());
}

TEST_F(Chunks, CanBeDifferentiated) {
  const Value matrix = jacobian(curved(x), x);
  Session session(graph);
  const std::vector<Array> results =
      session.run({matrix, jvp({matrix}, {x}, {x})[0], gradient(sum(matrix), x)});
  expect_close(results[0], slopes(), 1e-13);
  expect_close(results[1], slopes(1, 0), 1e-13);
  expect_close(results[2], std::vector<double>(kCount, 2), 1e-13);
}

TEST_F(Chunks, StayUnderVmapAndInsideALoop) {
  const Value points = stack({x, 2 * x});
  std::vector<double> expected = slopes();
  for (const double entry : slopes(2)) expected.push_back(entry);
  const auto example = [](const std::vector<Value>& point) {
    return std::vector{jacobian(curved(point[0]), point[0])};
  };
  expect_in_chunks(vmap({points}, example)[0], {}, expected);
  const auto step = [&](const std::vector<Value>& /*state*/, const std::vector<Value>& point) {
    return Scanned{{}, example(point)};
  };
  expect_in_chunks(scan({}, {points}, step).outputs[0], {}, expected);
}

TEST_F(Chunks, StayThroughACacheAndAFile) {
  expect_in_chunks(jacobian(cached(curved(x)), x), {}, slopes());
  const Value matrix = jacobian(curved(x), x);
  expect_in_chunks(cached(matrix), {}, slopes());

  const TemporaryFolder folder;
  save_graph(folder.path() / "jacobian", graph, {{"matrix", matrix}});
  expect_in_chunks(load_graph(folder.path() / "jacobian").graph.find("matrix"), {}, slopes());
}

TEST_F(Chunks, RunTheChecksOfARule) {
  const Value limit = graph.placeholder("limit", {});
  const auto rule = [&](const Value& /*result*/, const std::vector<Value>& tangents) {
    const Value spread = cumsum(graph.constant(Array::zeros({4 * kRepeats, 1})) + tangents[0], 0);
    return after(2 * x * tangents[0], {assert_that(spread * x < limit, "too steep")});
  };
  const Value matrix = jacobian(custom_jvp(x * x, {x}, rule), x);
  Session session(graph, {.cache_bytes = 0});
  expect_close(session.evaluate(matrix, {{limit, 1e9}}), slopes(1, 0), 1e-13);
  EXPECT_LT(session.statistics().peak_bytes, 2 * kWhole);
  // Only the last direction fails.
  const double last = 4 * kRepeats * kCount;
  EXPECT_THAT([&] { return session.evaluate(matrix, {{limit, last}}); },
              throws_with<RunError>("too steep"));
}

TEST_F(Chunks, PickTheEntriesOfTheirColoursAndColourOnce) {
  std::vector<std::int64_t> lower;
  std::vector<double> expected;
  for (int i = 0; i < kCount; ++i) {
    for (int j = 0; j <= i; ++j) {
      lower.push_back(detail::key_of(i, j));
      expected.push_back(2 * (j + 1));
    }
  }
  const Value sums = cumsum(squares(x), 0);
  const auto product = [&](std::span<const detail::Masked> direction) {
    return jvp({sums}, {x}, {direction[0].value})[0];
  };
  const Value keys = graph.placeholder("keys", {kDynamic}, DType::kInt64);
  const Value entries = detail::probe_entries(product, {&x, 1}, keys, keys, false);

  Session session(graph, {.cache_bytes = 0, .profile = true});
  session.bind(keys, Array::copy(lower));
  for (int i = 0; i < 2; ++i)
    expect_close(session.evaluate(entries, {{x, counting()}}), expected, 1e-13);
  EXPECT_LT(session.statistics().peak_bytes, kWhole);
  const auto is_colouring = [](const Profile::Event& event) {
    return event.step.find("colour_columns") != std::string::npos;
  };
  EXPECT_EQ(std::ranges::count_if(session.profile().events, is_colouring), 1);
}

}  // namespace
}  // namespace stitch::test
