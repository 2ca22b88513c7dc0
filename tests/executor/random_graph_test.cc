#include "tests/executor/random_graph.h"

#include "tests/support/engines.h"
#include "tests/support/threads.h"

namespace stitch::test {
namespace {

constexpr double kTolerance = 1e-10;

void expect_same(const std::vector<Array>& actual, const std::vector<Array>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE("fetch " + std::to_string(i));
    ASSERT_EQ(actual[i].shape(), expected[i].shape());
    expect_close(actual[i], to_doubles(expected[i]), kTolerance, 1);
  }
}

std::vector<Value> fetches_with_derivatives(RandomGraph& random) {
  return {random.cost,
          gradient(random.cost, random.variables),
          hessian(random.cost, random.variables),
          random.any_value(),
          gradient(random.cost, random.any_value()),
          random.any_value()};
}

void compare_with_reference(Engine engine, unsigned seeds) {
  for (unsigned seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomGraph random(seed, 25, false);
    const std::vector<Value> fetches = fetches_with_derivatives(random);
    Session reference(random.graph, {.engine = Engine::kReference});
    Session session(random.graph, {.engine = engine});
    for (const std::int64_t events : {67, 0, 1, 300}) {
      SCOPED_TRACE(std::to_string(events) + " events");
      const std::vector<Feed> feeds = random.random_feeds(events);
      expect_same(session.run(fetches, feeds), reference.run(fetches, feeds));
    }
  }
}

TEST(RandomGraphs, AreInterpretedAsTheReferenceEvaluatesThem) {
  compare_with_reference(Engine::kInterpreted, 400);
}

TEST(RandomGraphs, AreCompiledAsTheReferenceEvaluatesThem) {
  compare_with_reference(Engine::kCompiled, 25);
}

TEST(RandomGraphs, HaveDerivativesThatMatchFiniteDifferences) {
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomGraph random(seed, 25, true);
    const Variable& parameter = random.variables[random.pick(2)];
    const std::vector<Value> parameters = {parameter, random.variables[2]};
    const Value slopes = gradient(random.cost, parameters);
    const std::vector<Feed> feeds = random.random_feeds(5);
    Session session(random.graph, {.engine = Engine::kInterpreted});
    const std::vector<Array> exact =
        session.run({at(slopes, 0), at(hessian(random.cost, parameters), 0)}, feeds);

    constexpr double kStep = 1e-5;
    const Value probe = concatenate({flatten(random.cost), slopes});
    const double centre = session.get(parameter).item();
    session.set(parameter, centre + kStep);
    std::vector<double> differences = to_doubles(session.evaluate(probe, feeds));
    session.set(parameter, centre - kStep);
    const std::vector<double> below = to_doubles(session.evaluate(probe, feeds));
    for (std::size_t i = 0; i < below.size(); ++i)
      differences[i] = (differences[i] - below[i]) / (2 * kStep);
    expect_close(exact[0], {differences[0]}, 1e-6, 1);
    expect_close(exact[1], {differences.begin() + 1, differences.end()}, 1e-6, 1);
  }
}

// Each step changes one input, or overrides or reuses one node, and the caches must keep up.
TEST(RandomGraphs, FollowEveryChangeWhateverTheCacheBudget) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    constexpr std::int64_t kEvents = 40;
    RandomGraph random(seed, 25, false, seed % 5 < 2);
    const std::vector<Value> fetches = fetches_with_derivatives(random);
    const std::size_t budget = std::array<std::size_t, 3>{0, 2000, 1 << 20}[seed % 3];
    Session reference(random.graph, {.engine = Engine::kReference});
    Session session(random.graph, {.engine = Engine::kInterpreted, .cache_bytes = budget});
    const auto bind = [&](const Feed& feed) {
      reference.bind(feed.node, feed.value);
      session.bind(feed.node, feed.value);
    };
    std::ranges::for_each(random.random_feeds(kEvents), bind);

    for (int step = 0; step < 10; ++step) {
      SCOPED_TRACE("step " + std::to_string(step));
      std::vector<Feed> feeds;
      const Variable& variable = random.variables[random.pick(3)];
      const Value node = random.any_value();
      const int change = random.pick(7);
      if (change < 3) {
        reference.set(variable, random.random_array(variable.shape(), 0));
        session.set(variable, reference.get(variable));
      } else if (change == 3) {
        bind(random.random_feeds(kEvents)[random.pick(5)]);
      } else if (change == 4) {
        feeds.emplace_back(node, random.random_array(node.shape(), kEvents));
      } else if (change == 5) {
        feeds.push_back(reuse(node, reference.evaluate(node)));
      }
      // The key follows the inputs, as a user's must, and the reference keeps no pinned value.
      *random.key += change <= 4 ? 1 : 0;
      reference.invalidate();
      expect_same(session.run(fetches, feeds), reference.run(fetches, feeds));
      *random.key += change == 4 ? 1 : 0;
    }
  }
}

TEST(RandomGraphs, HaveTheSameBitsOnAnyNumberOfThreads) {
  std::uint64_t parallel_loops = 0;
  for (unsigned seed = 0; seed < 6; ++seed) {
    RandomGraph random(seed, 15, false);
    const std::vector<Value> fetches = fetches_with_derivatives(random);
    const std::vector<Feed> feeds = random.random_feeds(30'011);
    const std::vector<Array> serial = Session(random.graph, {.threads = 1}).run(fetches, feeds);
    expect_same(serial, Session(random.graph, {.engine = Engine::kReference}).run(fetches, feeds));
    for (const int threads : {2, 3, 8}) {
      const ThreadAllowance allowance(threads);
      Session session(random.graph, {.threads = threads});
      const std::vector<Array> results = session.run(fetches, feeds);
      parallel_loops += session.statistics().loops_parallel;
      for (std::size_t i = 0; i < results.size(); ++i) {
        EXPECT_EQ(std::memcmp(results[i].data(), serial[i].data(), serial[i].byte_count()), 0)
            << "seed " << seed << ", fetch " << i << ", " << threads << " threads";
      }
    }
  }
  EXPECT_GT(parallel_loops, 0);
}

}  // namespace
}  // namespace stitch::test
