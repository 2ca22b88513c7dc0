#include "tests/cuda/on_gpu.h"
#include "tests/support/paths.h"

// What sessions do beside plain runs, with arrays that live on the device.

namespace stitch::test {
namespace {

using Values = std::vector<Value>;
using Arrays = std::vector<Array>;

class FeaturesOnGpu : public OnGpu {
 protected:
  Graph graph_;
  Value x_ = graph_.placeholder("x", {kDynamic});
  Variable w_ = graph_.variable("w", Array::copy({1.0, 2.0, 3.0}));
};

TEST_F(FeaturesOnGpu, ATracedFunctionTakesArraysOfAnySize) {
  const Function squares([](const Values& a) { return Values{a[0] * a[0], a[0]}; },
                         {.session = kOnGpu});
  const Arrays first = squares(Arrays{Array::copy({1.0, 2.0})});
  expect_close(squares(Arrays{first[0]})[0], {1, 16}, 0);
  expect_close(squares(Arrays{Array::copy({3.0})})[0], {9}, 0);
  expect_close(first[1], {1, 2}, 0);
}

TEST_F(FeaturesOnGpu, ACachedValueAndItsSlopeKeepTheirPointWhileTheVariableMoves) {
  const Value pinned = cached(w_ * w_);
  const Value slope = gradient(sum(pinned), w_);
  const Value doubling = assign(w_, w_ + w_);
  Session session(graph_, kOnGpu);
  session.evaluate(doubling);
  expect_close(session.evaluate(pinned), {4, 16, 36}, 0);
  for (int i = 0; i < 2; ++i) session.evaluate(doubling);
  expect_close(session.evaluate(slope), {4, 8, 12}, 0);
  session.invalidate();
  expect_close(session.evaluate(pinned), {64, 256, 576}, 0);

  Session checking(graph_, {.check_cached = true, .device = Device::kCuda});
  for (int i = 0; i < 2; ++i) expect_close(checking.evaluate(pinned), {1, 4, 9}, 0);
  checking.evaluate(doubling);
  EXPECT_THAT([&] { checking.evaluate(pinned); }, throws_with<RunError>("stale"));
}

TEST_F(FeaturesOnGpu, AFeedOverridesANodeOrAVariableForOneRun) {
  const Value inner = w_ * w_;
  const Value cost = sum(inner * w_);
  const Value slope = gradient(cost, w_);
  const Array ones = Array::copy({1.0, 1.0, 1.0});
  Session session(graph_, kOnGpu);
  expect_close(session.evaluate(slope, {{inner, ones}}), {1, 1, 1}, 0);
  expect_close(session.evaluate(slope, {reuse(inner, ones)}), {3, 9, 19}, 0);
  expect_close(session.evaluate(slope, {{w_, ones}}), {3, 3, 3}, 0);
  expect_close(session.evaluate(slope), {3, 12, 27}, 0);
}

TEST_F(FeaturesOnGpu, BranchesLoopsAndMapsHaveTheValuesAndSlopesOfTheCpu) {
  const Value chosen = cond(sum(x_) > 0, [&] { return x_ * x_; }, [&] { return Value(x_); });
  const Value grown = while_loop(
      {x_}, [](const Values& s) { return sum(s[0] * s[0]) < 1000; },
      [](const Values& s) { return Values{s[0] + s[0]}; })[0];
  const Value mapped = vmap({x_}, [&](const Values& entry) {
    return Values{cond(entry[0] > 0, [&] { return sum(entry[0] * w_); }, [&] { return entry[0]; })};
  })[0];
  const Value cost = sum(chosen + grown + mapped);
  for (const Array& x :
       {Array::copy({1.0, -0.5, 2.0}), Array::copy({-3.0, 1.0}), Array::copy({50.0})}) {
    expect_as_on_cpu({chosen, grown, mapped, gradient(cost, x_), gradient(cost, w_)}, {{x_, x}});
  }
}

TEST_F(FeaturesOnGpu, AJacobianIsJoinedFromChunksOfDirections) {
  // The branch is not taken, but its size makes the chunks small.
  const auto costly = [&] {
    return Values{sum(expand_dims(cast(arange(graph_, 1 << 20), DType::kFloat64), 1) * x_, 0)};
  };
  const Value y = cond(sum(w_) < 0, costly, [&] { return Values{x_ * x_ * sum(x_)}; })[0];
  const Value matrix = jacobian(y, x_);
  Session session(graph_, kOnGpu);
  Callable call = session.compile({matrix}, {x_});
  expect_same_arrays({call({random_array({20})})[0]},
                     Session(graph_, kOnReference).run({matrix}, {{x_, random_array({20})}}),
                     1e-13);
  EXPECT_THAT(call.plan(), testing::HasSubstr("call_in_chunks"));
}

TEST_F(FeaturesOnGpu, VariablesAreSavedFromTheDeviceAndRestoredToIt) {
  const TemporaryFolder folder;
  const Value doubling = assign(w_, w_ + w_);
  Session session(graph_, kOnGpu);
  session.evaluate(doubling);
  save_variables(folder.path() / "variables", session);
  save_graph(folder.path() / "graph", session);
  expect_close(session.evaluate(doubling), {4, 8, 12}, 0);
  restore_variables(folder.path() / "variables", session);
  expect_close(session.evaluate(doubling), {4, 8, 12}, 0);
  expect_close(Session(load_graph(folder.path() / "graph").graph).get("w"), {2, 4, 6}, 0);
}

TEST_F(FeaturesOnGpu, ACancelledRunAssignsNothingAndTheNextOneIsRight) {
  Session session(graph_, {.cache_bytes = 0, .device = Device::kCuda});
  bool cancels = true;
  const UserOp pass_on({.name = "pass_on", .compute = [&](const Arrays& inputs) {
                          if (cancels) session.cancel();
                          return Arrays{inputs[0].owned()};
                        }});
  const Value passed = pass_on({w_ + w_})[0];
  const Value update = assign(w_, passed * passed);
  EXPECT_THROW(session.evaluate(update), Cancelled);
  expect_close(session.get(w_), {1, 2, 3}, 0);
  cancels = false;
  expect_close(session.evaluate(update), {4, 16, 36}, 0);
}

TEST_F(FeaturesOnGpu, AProfileHasEveryStep) {
  Session session(graph_, {.profile = true, .device = Device::kCuda});
  expect_close(session.evaluate(cumsum(w_ * w_)), {1, 5, 14}, 0);
  using Event = Profile::Event;
  EXPECT_THAT(session.profile().events,
              testing::ElementsAre(testing::Field(&Event::step, testing::HasSubstr("loop")),
                                   testing::Field(&Event::step, testing::HasSubstr("cumsum"))));
}

}  // namespace
}  // namespace stitch::test
