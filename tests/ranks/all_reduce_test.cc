#include <stitch/ops/all_reduce.h>

#include <cmath>
#include <numeric>

#include "tests/support/engines.h"
#include "tests/support/paths.h"
#include "tests/support/thread_ranks.h"

namespace stitch::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Numbers = std::vector<double>;

TEST(Communicator, SumsAndGathersAnyNumberOfValues) {
  on_ranks(3, [](const Communicator& ranks) {
    Numbers many(1000, ranks.rank() + 1);
    EXPECT_EQ(transport_calls_in([&] { ranks.sum(many, {.reserve = 1000}); }), 2);
    EXPECT_EQ(transport_calls_in([&] { ranks.sum(many); }), 1);
    EXPECT_THAT(many, Each(18));
    const std::vector<Numbers> parts = ranks.gather(Numbers(ranks.rank(), -0.0));
    ASSERT_THAT(parts, ElementsAre(Numbers(), Numbers(1), Numbers(2)));
    EXPECT_TRUE(std::signbit(parts[1][0]));
  });
  EXPECT_THAT([] { Communicator(2, 2, [](auto) {}); }, throws_with<Error>("no rank 2"));
}

TEST(Communicator, PassesAFailureToRanksAtAnyDepthAndGoesOn) {
  on_ranks(3, [](const Communicator& ranks) {
    Numbers values(500, 1);
    const auto work = [&] {
      if (ranks.rank() == 1) throw std::range_error("no luck, naïvely");
      try {
        ranks.together([&] { ranks.sum(values); });
      } catch (const RankError& error) {
        throw FileError(std::string("reworded: ") + error.what());
      }
    };
    for (int attempt = 0; attempt < 2; ++attempt) {
      try {
        ranks.together(work);
        ADD_FAILURE();
      } catch (const std::exception& error) {
        EXPECT_STREQ(error.what(), ranks.rank() == 1 ? "no luck, naïvely"
                                                     : "reworded: on rank 1: no luck, naïvely");
      }
    }
    ranks.sum(values);
    EXPECT_THAT(values, Each(3));
  });
}

TEST(Communicator, ReportsRanksThatAreOutOfStep) {
  on_ranks(3, [](const Communicator& ranks) {
    Numbers values(ranks.rank() == 2 ? 700 : 600);
    EXPECT_THROW(ranks.sum(values), RankError);
    const auto one_more_call = [&] {
      if (ranks.rank() == 0) ranks.sum({});
    };
    EXPECT_THROW(ranks.together(one_more_call), RankError);
  });
}

const Numbers kEvents = {0.3, 1.1, 0.7, 2.0, 1.6, 0.2, 0.9};

// The second rank has no events.
std::span<const double> share_of(std::span<const double> all, const Communicator& ranks) {
  if (ranks.size() == 1) return all;
  const std::array starts = {0, 2, 2, 7};
  return all.subspan(starts[ranks.rank()], starts[ranks.rank() + 1] - starts[ranks.rank()]);
}

using Total = std::function<Value(const Value&)>;
using Cost = std::function<Value(const Value& x, const Value& a, const Value& w, const Total&)>;

struct Derivatives {
  Derivatives(const Cost& cost_of, const Total& total, int weights) {
    const Variable a = graph.variable("a", 0.4);
    Numbers start(weights);
    std::iota(start.begin(), start.end(), 1.0);
    const Variable w = graph.variable("w", Array::copy(start));
    const Value cost = cost_of(x, a, w, total);
    const Value one = graph.constant(1.0);
    const Value slopes = gradient(cost, {a, w});
    shared = {cost,
              slopes,
              hessian(cost, {a, w}),
              hessian_diagonal(cost, {a, w}),
              jacobian(slopes, {a, w}),
              jvp({cost}, {a}, {one})[0],
              gradient(gradient(cost, a), w),
              gradient(jvp({cost}, {a}, {one})[0], w),
              hessian_vector_product(cost, {a, w}, {one, w})[1],
              vjp({gradient(cost, x)}, {a}, {x})[0]};
    per_event = {gradient(cost, x), jacobian(gradient(cost, x), a)};
  }

  Graph graph;
  Value x = graph.placeholder("x", {kDynamic});
  std::vector<Value> shared;
  std::vector<Value> per_event;
};

// The oracle is the same program with all events and no all_reduce.
void expect_derivatives_as_on_one_rank(const Cost& cost, int weights = 2) {
  const Derivatives whole(cost, [](const Value& part) { return part; }, weights);
  Session oracle(whole.graph, {.engine = Engine::kReference});
  oracle.bind(whole.x, Array::view(kEvents));
  const std::vector<Array> shared = oracle.run(whole.shared);
  const std::vector<Array> per_event = oracle.run(whole.per_event);

  on_ranks(3, [&](const Communicator& ranks) {
    const Derivatives split(
        cost, [&](const Value& part) { return all_reduce(part, ranks); }, weights);
    on_each_engine(split.graph, [&](Session& session) {
      session.bind(split.x, Array::view(share_of(kEvents, ranks)));
      const std::vector<Array> results = session.run(split.shared);
      for (std::size_t i = 0; i < shared.size(); ++i) {
        SCOPED_TRACE("result " + std::to_string(i));
        expect_close(results[i], to_doubles(shared[i]), 1e-12, 1);
        expect_same_on_all_ranks(ranks, to_doubles(results[i]));
      }
      for (std::size_t i = 0; i < per_event.size(); ++i) {
        const std::span<const double> own = share_of(per_event[i].values<double>(), ranks);
        expect_close(session.evaluate(split.per_event[i]), {own.begin(), own.end()}, 1e-12, 1);
      }
    });
  });
}

Value penalised(const Value& x, const Value& a, const Value& w, const Total& total) {
  return log(total(sum(exp(a * x) * sum(sin(w) + 1.0)))) * a + sum(square(w)) * a;
}

TEST(AllReduce, CountsSharedTermsOnceInEveryDerivative) {
  expect_derivatives_as_on_one_rank(penalised);
}

TEST(AllReduce, GivesTheBatchedHessianOfManyParameters) {
  expect_derivatives_as_on_one_rank(penalised, 20);
}

TEST(AllReduce, TakesNoChunksOfDirectionsThroughASumOverRanks) {
  on_ranks(2, [](const Communicator& ranks) {
    Graph graph;
    const Value x = graph.placeholder("x", {kDynamic});
    const Value w = graph.variable("w", Array::zeros({40}));
    const Value matrix = jacobian(all_reduce(sum(expand_dims(x, 1) * w, 0), ranks), w);
    // Only the first rank has so many events that it would take chunks.
    const std::vector<double> events(ranks.rank() == 0 ? 30'000 : 1, 1.0);
    std::vector<double> expected(std::size_t{40} * 40);
    for (std::size_t i = 0; i < expected.size(); i += 41) expected[i] = 30'001;
    expect_close(Session(graph).evaluate(matrix, {{x, Array::view(events)}}), expected, 0);
  });
}

TEST(AllReduce, DifferentiatesASumThatFlowsBackIntoTheEvents) {
  expect_derivatives_as_on_one_rank(
      [](const Value& x, const Value& a, const Value& w, const Total& total) {
        const Value centre = total(sum(sin(a * x)) * w) / 7.0;
        return total(sum(pow(x * at(w, 0) - sum(centre), 4.0))) + prod(centre);
      });
}

TEST(AllReduce, KeepsABranchThatIsLiveOnAnyRankAndDropsOneThatIsDeadOnAll) {
  expect_derivatives_as_on_one_rank(
      [](const Value& x, const Value& a, const Value& w, const Total& total) {
        const Value scale = total(sum(exp(a * x)));
        const Value undefined = total(sum(sqrt(-a * x)));
        return total(sum(select(x > 1.5, square(scale) * x * sum(w), 0.0))) +
               select(a < 0.0, undefined, 0.0);
      });
}

TEST(AllReduce, DifferentiatesInsideLoopsAndBranches) {
  expect_derivatives_as_on_one_rank(
      [](const Value& x, const Value& a, const Value& w, const Total& total) {
        const auto step = [&](const std::vector<Value>& state, const std::vector<Value>& item) {
          return Scanned{{total(sum(sin(state[0] * x))) * item[0] / 7.0}};
        };
        const Value end = scan({a}, {w}, step).state[0];
        return cond(a > 0.0, [&] { return total(sum(cos(end * x))); }, [&] { return -end; });
      });
}

TEST(AllReduce, SendsSeveralValuesInOneCall) {
  on_ranks(2, [](const Communicator& ranks) {
    Graph graph;
    const Value own = graph.constant(Array::copy({1.0, ranks.rank() + 1.0}));
    const std::vector<Value> sums = all_reduce({cast(own, DType::kFloat32), sum(own)}, ranks);
    std::vector<Array> results;
    EXPECT_EQ(transport_calls_in([&] { results = Session(graph).run(sums); }), 1);
    EXPECT_THAT(results[0].values<float>(), ElementsAre(2, 3));
    EXPECT_EQ(results[1].item(), 5);
  });
}

TEST(AllReduce, RunsWhenOnlyAnotherRanksInputHasChanged) {
  on_ranks(2, [](const Communicator& ranks) {
    Graph graph;
    const Variable own = graph.variable("own", Array::zeros({100}));
    const Value total = sum(exp(all_reduce(own, ranks)));
    on_each_engine(graph, [&](Session& session) {
      for (const double level : {0.0, 1.0, 2.0}) {
        if (ranks.rank() == 1) session.set(own, Array::copy(Numbers(100, level)));
        expect_close(session.evaluate(total), {100 * std::exp(level)}, 1e-14);
      }
    });
  });
}

TEST(AllReduce, IsNotFoldedAwayOnOneRank) {
  on_ranks(2, [](const Communicator& ranks) {
    Graph graph;
    const Value is_first = graph.constant(ranks.rank()) == 0.0;
    const Value result = select(is_first, all_reduce(graph.constant(3.0), ranks), -1.0);
    on_each_engine(graph, [&](Session& session) {
      EXPECT_EQ(session.evaluate(result).item(), ranks.rank() == 0 ? 6 : -1);
    });
  });
}

// On the first rank, the first sum waits for part of a loop, and the second is a constant.
TEST(AllReduce, KeepsItsOrderWhereThePlansDiffer) {
  on_ranks(2, [](const Communicator& ranks) {
    Graph graph;
    const Array ones = Array::copy(Numbers(100, 1.0));
    const Value x = ranks.rank() == 0 ? Value(graph.variable("x", ones)) : graph.constant(ones);
    const Value twice = 2.0 * x;
    const Value first = all_reduce(sum(twice), ranks);
    const Value second = all_reduce(graph.constant(1.0), ranks);
    const Value rest = sum(twice * first);
    on_each_engine(graph, [&](Session& session) {
      expect_close(session.evaluate(stack({first, second, rest})), {400, 2, 80000}, 0);
    });
  });
}

TEST(AllReduce, SharesTheFailureOfARun) {
  on_ranks(2, [](const Communicator& ranks) {
    Graph graph;
    const Value x = graph.placeholder("x", {});
    const Value total = all_reduce(x * cast(assert_that(x < 1.0, "too large"), x.dtype()), ranks);
    const auto run = [&] { Session(graph).run({total}, {{x, 1.0 * ranks.rank()}}); };
    EXPECT_THAT([&] { ranks.together(run); }, throws_with<Error>("too large"));
  });
}

TEST(AllReduce, RefusesWhatCannotWork) {
  const Communicator ranks(0, 2, [](auto) {});
  const Communicator others(0, 2, [](auto) {});
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Variable a = graph.variable("a", Array::zeros({3}));
  const Value total = all_reduce(sum(x) * sum(a), ranks);
  const TemporaryFolder folder;
  EXPECT_THAT([&] { save_graph(folder.path() / "g", graph, {{"total", total}}); },
              throws_with<GraphError>("all_reduce", "after loading"));
  EXPECT_THAT([&] { Session(graph).run({cached(total)}, {{x, Array::view(kEvents)}}); },
              throws_with<GraphError>("cached", "all_reduce"));
  EXPECT_THAT([&] { return hessian(total, x); }, throws_with<GraphError>("each rank's own"));
  EXPECT_THAT([&] { return sparse_gradient(all_reduce(sum(a), ranks), a); },
              throws_with<GraphError>("all_reduce"));
  EXPECT_THAT([&] { return gradient(all_reduce(total, others), a); },
              throws_with<GraphError>("two communicators"));
  EXPECT_THAT([&] { return all_reduce(size(x), ranks); }, throws_with<TypeError>("cast"));
}

}  // namespace
}  // namespace stitch::test
