#include "control/src/user_rules/user_op.h"
#include "graph/src/apply.h"
#include "graph/src/lists.h"
#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using namespace detail;

TEST(PinInABody, IsKeptAcrossRunsWithItsDerivative) {
  Graph graph;
  const Variable x = graph.variable("x", 2.0);
  const auto step = [&](const Values& state, const Values&) {
    return Scanned{{state[0] + cached(x * x * x, [] { return Key(); })}};
  };
  const Value y = scan({graph.constant(0.0)}, {}, step, {.length = 2}).state[0];
  const Values fetches = {y, gradient(y, x), hessian(y, x)};
  on_each_engine(graph, [&](Session& session) {
    for (const double value : {2.0, 5.0}) {
      session.set(x, value);
      const std::vector<Array> out = session.run(fetches);
      EXPECT_THAT((std::array{out[0].item(), out[1].item(), out[2].item()}),
                  testing::ElementsAre(16, 24, 24));
    }
  });
}

TEST(PinInABody, MayNotDependOnTheState) {
  Graph graph;
  const Value x = graph.variable("x", 2.0);
  const auto step = [&](const Values& state, const Values&) {
    const auto branch = [&] { return cached(state[0] * x, [] { return Key(); }); };
    return Scanned{{cond(x > 0, branch, branch)}};
  };
  EXPECT_THAT([&] { return scan({x}, {}, step, {.length = 2}); },
              throws_with<GraphError>("cached value", "depends on an argument"));
}

/// Each way of damaging a node that a file might hold.
std::vector<Attributes> damaged_settings(const Attributes& whole) {
  std::vector<Attributes> damaged;
  const auto copy = [&]() -> Attributes& { return damaged.emplace_back(whole); };
  copy().bodies.clear();
  copy().bodies.resize(3, whole.bodies[0]);
  copy().bodies[0] = std::make_shared<const Subgraph>();
  if (!whole.ints.empty()) {
    copy().ints.pop_back();
    copy().ints[0] = -1;
    copy().ints[0] = 99;
  }
  return damaged;
}

TEST(ShapeRules, RefuseDamagedOpsWithBodies) {
  Graph graph;
  const Value x = graph.placeholder("x", {2});
  const auto negate = [](const Values& in) { return Values{-in[0]}; };
  const Values tuples = {
      cond(
          sum(x) > 0, [&] { return -x; }, [&] { return x * x; }),
      checkpoint({x}, negate)[0],
      while_loop(
          {x}, [](const Values& state) { return sum(state[0]) > 0; }, negate)[0],
      scan({}, {x}, [&](const Values&, const Values& at) { return Scanned{{}, negate(at)}; })
          .outputs[0],
  };
  Values nodes = {
      custom_jvp(x, {x}, [](const Value&, const Values& t) { return t[0]; }),
      custom_vjp(x, {x}, [](const Value&, const Value& c) { return Values{c}; }),
  };
  for (const Value& result : tuples) nodes.push_back(input_of(result, 0));

  for (const Value& value : nodes) {
    const Node& node = node_of(value);
    SCOPED_TRACE(node.op->name);
    Values operands = inputs_of(node);
    for (const Attributes& settings : damaged_settings(*node.attributes)) {
      EXPECT_THROW(apply_op(*node.op, operands, with(settings)), Error);
    }
    EXPECT_THROW(apply_op(*node.op, operands), Error);
    operands.back() = graph.placeholder("other", {3, 3});
    EXPECT_THROW(apply_op(*node.op, operands, node.attributes), Error);
    operands.pop_back();
    EXPECT_THROW(apply_op(graph, *node.op, operands, node.attributes), Error);
  }
  EXPECT_THROW(apply_op(kUserOp, {x}, with({.text = "lost"})), GraphError);
}

}  // namespace
}  // namespace stitch::test
