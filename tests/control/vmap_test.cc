#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;
using Scalar = std::function<Value(const Value&)>;

Value mapped(const Value& batch, const Scalar& function) {
  return vmap({batch}, [&](const Values& example) { return Values{function(example[0])}; })[0];
}

void expect_result(const Value& value, const std::vector<Feed>& feeds,
                   const std::vector<double>& expected) {
  on_each_engine(value.graph(), [&](Session& session) {
    expect_close(session.evaluate(value, feeds), expected, 1e-13);
  });
}

/// Multiplies `x` by `a` until it is at least 10.
Value grown(const Value& x, const Scalar& times_a) {
  return while_loop(
      {x}, [](const Values& state) { return state[0] < 10; },
      [&](const Values& state) { return Values{times_a(state[0])}; })[0];
}

TEST(Vmap, MapsSeveralBatchesAndRepeatsWhatIsShared) {
  Graph graph;
  const Value rows = graph.placeholder("rows", {kDynamic, 2});
  const Value picks = graph.placeholder("picks", {kDynamic}, DType::kInt64);
  const Value w = graph.constant(Array::copy({10.0, 1.0}));
  const Values out = vmap({rows, picks}, [&](const Values& one) {
    return Values{sum(one[0] * w), gather(one[0], one[1]), w};
  });
  const std::vector<Feed> feeds = {{rows, Array::copy({1.0, 2.0, 3.0, 4.0}, {2, 2})},
                                   {picks, Array::copy<std::int64_t>({1, 0})}};
  expect_result(out[0], feeds, {12, 34});
  expect_result(out[1], feeds, {2, 3});
  expect_result(out[2], feeds, {10, 1, 10, 1});
  expect_result(out[0], {{rows, Array::zeros({0, 2})}}, {});
}

TEST(Vmap, GivesAGradientPerExample) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 3.0);
  const Value square_of_a = a * a;
  const Value slopes = mapped(x, [&](const Value& one) { return gradient(square_of_a * one, a); });
  const Feed events(x, Array::copy({1.0, 2.0}));
  expect_result(slopes, {events}, {6, 12});
  expect_result(slopes, {events, {square_of_a, 9.0}}, {0, 0});
}

TEST(Vmap, Nests) {
  Graph graph;
  const Value x = graph.constant(Array::copy({1.0, 2.0}));
  const Value y = graph.constant(Array::copy({3.0, 4.0, 5.0}));
  const Value outer =
      mapped(x, [&](const Value& a) { return mapped(y, [&](const Value& b) { return a * b; }); });
  EXPECT_EQ(outer.shape(), Shape({2, 3}));
  expect_result(outer, {}, {3, 4, 5, 6, 8, 10});
}

TEST(Vmap, TakesOneBranchPerExample) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  const Scalar plain = [&](const Value& one) { return sqrt(a * one); };
  const Scalar checked = [&](const Value& one) {
    return after(plain(one), {assert_that(one > 0, "it ran in vain")});
  };
  for (const Scalar& root : {plain, checked}) {
    const Value roots = mapped(x, [&](const Value& one) {
      return cond(one > 0, [&] { return root(one); }, [&] { return graph.constant(0.0); });
    });
    expect_taylor(sum(roots), a, {{x, Array::copy({4.0, -1.0, 0.0, 9.0})}},
                  {7.0710678118654752, 1.7677669529663688, -0.4419417382415922});
  }
}

TEST(Vmap, LetsBranchesDifferInSize) {
  Graph graph;
  const Value rows = graph.placeholder("rows", {2, kDynamic});
  const Value totals = mapped(rows, [&](const Value& row) {
    return sum(cond(sum(row) > 5, [&] { return slice(row, 1, kEnd); }, [&] { return -row; }));
  });
  expect_result(totals, {{rows, Array::copy({1.0, 2.0, 3.0, 4.0}, {2, 2})}}, {-3, 4});
}

TEST(Vmap, TakesOneBranchForAllExamples) {
  Graph graph;
  const Value x = graph.constant(Array::copy({1.0, 2.0}));
  const Value a = graph.placeholder("a", {});
  const Value y = mapped(x, [&](const Value& one) {
    return cond(a > 0, [&] { return a * one; }, [&] { return -a; });
  });
  expect_result(y, {{a, 3.0}}, {3, 6});
  expect_result(y, {{a, -3.0}}, {3, 3});
}

TEST(Vmap, LetsEachExampleMakeItsOwnTrips) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value a = graph.variable("a", 2.0);
  const Scalar plain = [&](const Value& state) { return state * a; };
  const Scalar checked = [&](const Value& state) {
    return after(state * a, {assert_that(state < 10, "it ran in vain")});
  };
  const std::vector<Feed> feeds = {{x, Array::copy({1.0, 3.0, 11.0})}};
  for (const Scalar& step : {plain, checked}) {
    // a^4 + 3 a^2 + 11
    expect_taylor(sum(mapped(x, [&](const Value& one) { return grown(one, step); })), a, feeds,
                  {39, 44, 54});
    expect_result(mapped(x, [&](const Value& one) { return gradient(grown(one, step), a); }), feeds,
                  {32, 12, 0});
    expect_result(mapped(x, [&](const Value& one) { return hessian(grown(one, step), a); }), feeds,
                  {48, 6, 0});
  }
}

TEST(Vmap, ScansEachExample) {
  Graph graph;
  const Value rows = graph.constant(Array::copy({1.0, 2.0, 3.0, 4.0, 5.0, 6.0}, {2, 3}));
  const auto multiply = [](const Values& state, const Values& at) {
    const Value next = state[0] * at[0];
    return Scanned{{next}, {next}};
  };
  const auto products = [&](const Value& row) {
    return scan({graph.constant(1.0)}, {row}, multiply).outputs[0];
  };
  expect_result(mapped(rows, products), {}, {1, 2, 6, 4, 20, 120});
  expect_result(mapped(rows, [&](const Value& row) { return gradient(sum(products(row)), row); }),
                {}, {9, 4, 2, 36, 28, 20});
}

TEST(Vmap, LoopsWhereAShapeVaries) {
  Graph graph;
  const Value counts = graph.constant(Array::copy<std::int64_t>({3, 0, 5}));
  expect_result(mapped(counts, [&](const Value& n) { return sum(arange(graph, n)); }), {},
                {3, 0, 10});
}

TEST(Vmap, ChecksItsArguments) {
  Graph graph;
  const Variable total = graph.variable("total", 0.0);
  const Value x = graph.placeholder("x", {kDynamic});
  const Value y = graph.placeholder("y", {kDynamic});
  const auto same = [](const Values& one) { return one; };
  EXPECT_THAT([&] { return vmap({}, same); }, throws_with<ShapeError>("at least one"));
  EXPECT_THAT([&] { return vmap({total}, same); }, throws_with<ShapeError>("no axis"));
  EXPECT_THAT([&] { return mapped(x, [&](const Value& one) { return assign(total, one); }); },
              throws_with<GraphError>("cannot assign"));
  const Value second = vmap({x, y}, same)[1];
  on_each_engine(graph, [&](Session& session) {
    EXPECT_THROW(session.evaluate(second, {{x, Array::zeros({2})}, {y, Array::zeros({3})}}),
                 ShapeError);
  });
}

}  // namespace
}  // namespace stitch::test
