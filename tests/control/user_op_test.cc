#include <cmath>
#include <stdexcept>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using Values = std::vector<Value>;
using Arrays = std::vector<Array>;

UserOpDefinition scalar_op(const std::string& name, const std::function<double(double)>& function) {
  return {.name = name, .compute = [=](const Arrays& inputs) {
            Array result = inputs[0];
            for (double& x : result.mutable_values<double>()) x = function(x);
            return Arrays{result};
          }};
}

TEST(UserOp, IsTwiceDifferentiableByEitherRule) {
  const auto rule = [](const Values&, const Values& results, const Values& seeds) {
    return Values{2 * results[0] * seeds[0]};
  };
  for (const auto mode : {&UserOpDefinition::jvp, &UserOpDefinition::vjp}) {
    UserOpDefinition definition = scalar_op("exp2x", [](double x) { return std::exp(2 * x); });
    definition.*mode = rule;
    Graph graph;
    const Value x = graph.variable("x", 0.5);
    expect_taylor(UserOp(definition)({x})[0], x, {}, {M_E, 2 * M_E, 4 * M_E});
  }
}

TEST(UserOp, MayUseItselfInItsRuleAndTakeIntegers) {
  // The n-th derivative of the sine.
  const UserOp sine({
      .name = "sine",
      .compute =
          [](const Arrays& in) { return Arrays{std::sin(in[0].item() + in[1].item() * M_PI_2)}; },
      .jvp = [&sine](
                 const Values& in, const Values&,
                 const Values& seeds) { return Values{sine({in[0], in[1] + 1})[0] * seeds[0]}; },
  });
  Graph graph;
  const Value x = graph.variable("x", 1.0);
  const Value y = sine({x, graph.constant(Array::scalar<std::int64_t>(0))})[0];
  expect_taylor(gradient(y, x), x, {}, {std::cos(1), -std::sin(1), -std::cos(1)});

  const Value angles = graph.variable("angles", Array::zeros({20}));
  const Value zero = graph.constant(Array::scalar<std::int64_t>(0));
  const Value cost = sine({sum(angles) + 1, zero})[0];
  expect_close(Session(graph).evaluate(hessian(cost, angles)),
               std::vector<double>(400, -std::sin(1)), 1e-13);
}

TEST(UserOp, GivesSeveralResultsOfSizesThatItChooses) {
  const UserOp positives({
      .name = "positives",
      .compute =
          [](const Arrays& in) {
            std::vector<double> kept;
            for (const double x : in[0].values<double>()) {
              if (x > 0) kept.push_back(x);
            }
            return Arrays{Array::copy(kept), Array::scalar(kept.empty())};
          },
      .result_types =
          [](const std::vector<ValueType>&) {
            return std::vector<ValueType>{{{kDynamic}}, {{}, DType::kBool}};
          },
  });
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Values kept = positives({x});
  on_each_engine(graph, [&](Session& session) {
    const Arrays out = session.run({mean(kept[0]), kept[1]}, {{x, Array::copy({2.0, -1.0, 4.0})}});
    EXPECT_EQ(out[0].item(), 3);
    EXPECT_EQ(out[1].item(), 0);
  });
}

TEST(UserOp, RunsOncePerExampleUnderVmap) {
  const UserOp cube(scalar_op("cube", [](double x) { return x * x * x; }));
  Graph graph;
  const Value y = vmap({graph.constant(Array::copy({2.0, 3.0}))},
                       [&](const Values& one) { return cube(one); })[0];
  on_each_engine(graph, [&](Session& session) { expect_close(session.evaluate(y), {8, 27}, 0); });
}

TEST(UserOp, IsSkippedAndMergedOnlyIfItIsPure) {
  for (const bool is_pure : {true, false}) {
    int calls = 0;
    UserOpDefinition definition = scalar_op("count", [&](double) { return ++calls; });
    definition.is_pure = is_pure;
    const UserOp count(definition);
    Graph graph;
    const Value x = graph.variable("x", 1.0);
    const auto branch = [&] { return count({x})[0] + count({x})[0]; };
    const Value y = branch() + cond(x > 0, branch, branch);
    Session session(graph);
    session.evaluate(y);
    session.evaluate(y);
    EXPECT_EQ(calls, is_pure ? 2 : 8);
  }
}

TEST(UserOp, PassesOnItsExceptionAndLeavesTheSessionUsable) {
  const UserOp root(scalar_op("root", [](double x) {
    if (x < 0) throw std::domain_error("negative");
    return std::sqrt(x);
  }));
  Graph graph;
  const Variable x = graph.variable("x", 16.0);
  const Variable runs = graph.variable("runs", 0.0);
  const auto step = [&](const Values& state, const Values&) { return Scanned{root(state)}; };
  const Value y = after(scan({x}, {}, step, {.length = 2}).state[0], {assign(runs, runs + 1)});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate(y).item(), 2);
    session.set(x, -1.0);
    EXPECT_THROW(session.evaluate(y), std::domain_error);
    EXPECT_THROW(session.evaluate(y), std::domain_error);
    session.set(x, 81.0);
    EXPECT_EQ(session.evaluate(y).item(), 3);
    EXPECT_EQ(session.get(runs).item(), 2);
  });
}

TEST(UserOp, MustGiveWhatItDeclares) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const auto giving = [&](const Arrays& results) {
    const Value y = UserOp({"liar", [=](const Arrays&) { return results; }})({x})[0];
    return [=] { Session(graph).evaluate(y + x, {{x, Array::zeros({2})}}); };
  };
  EXPECT_THAT(giving({}), throws_with<ShapeError>("'liar'", "0 results"));
  EXPECT_THAT(giving({Array::zeros({3})}), throws_with<ShapeError>("float64[3]", "float64[2]"));
  EXPECT_THAT(giving({Array::zeros({2}, DType::kInt64)}), throws_with<TypeError>("int64[2]"));
}

TEST(UserOp, ChecksItsDefinition) {
  Graph graph;
  const Value x = graph.variable("x", 1.0);
  UserOpDefinition definition = scalar_op("opaque", [](double) { return 0; });
  EXPECT_THAT([&] { return gradient(UserOp(definition)({x})[0], x); },
              throws_with<GraphError>("'opaque'", "no derivative rule"));
  definition.jvp = [](const Values&, const Values&, const Values& t) { return Values{stack(t)}; };
  EXPECT_THAT([&] { return gradient(UserOp(definition)({x})[0], x); },
              throws_with<ShapeError>("opaque", "its rule"));
  EXPECT_THROW(std::ignore = UserOp(definition)({}), GraphError);
  EXPECT_THROW(UserOp({.name = "no_code"}), GraphError);
}

}  // namespace
}  // namespace stitch::test
