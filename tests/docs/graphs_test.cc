// The examples of graphs and sessions. Each test supplies the names that its blocks assume.

#include <cmath>
#include <numbers>

#include "executor/src/cpu/code_cache.h"
#include "tests/docs/docs.h"
#include "tests/support/engines.h"
#include "tutorial/top.inc"

extern "C" void run_c_blocks(double found[5]);
extern "C" void run_sparse_c_block(double found[4]);

namespace {

using test::Docs;
using test::expect_close;
using testing::ElementsAre;
using testing::HasSubstr;
using Values = std::vector<Value>;

double at_point(const Value& function, const Value& x, double value) {
  return Session(function.graph()).evaluate(function, {{x, value}}).item();
}

// What the comments on the lines that print say that they print.
std::string promised_by(const std::string& page) {
  std::istringstream lines(test::read_file(test::source_folder() / page));
  std::string promised;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("std::cout")) promised += line.substr(line.find("// ") + 3) + '\n';
  }
  return promised;
}

TEST_F(Docs, TheTutorialPrintsWhatItsCommentsSay) {
  // clang-format off
#include "tutorial/build-a-graph.inc"
#include "tutorial/run-it.inc"
#include "tutorial/run-it-2.inc"
#include "tutorial/differentiate-it.inc"
#include "tutorial/minimise-it.inc"
#include "tutorial/override-a-node.inc"
#include "tutorial/branch-and-loop.inc"
#include "tutorial/save-it.inc"
  // clang-format on
  EXPECT_EQ(printed(), promised_by("docs/graphs/tutorial.md"));
  EXPECT_EQ(slope.shape(), Shape({2}));
  EXPECT_EQ(curvature.shape(), Shape({2, 2}));
  EXPECT_EQ(by_z.shape(), z.shape());
}

TEST_F(Docs, CondTakesOneBranch) {
  const Value x = Graph().placeholder("x", {});
#include "control-flow/cond.inc"
  EXPECT_EQ(at_point(y, x, 9), 3);
  EXPECT_EQ(at_point(gradient(y, x), x, -3), -6);
}

TEST_F(Docs, TheLoopFindsASquareRoot) {
  const Value a = Graph().placeholder("a", {});
#include "control-flow/while_loop.inc"
  EXPECT_NEAR(at_point(root, a, 9), 3, 1e-12);
}

TEST_F(Docs, TheScanFilters) {
  Graph graph;
  const Value level = graph.constant(0.0);
  const Value signal = graph.constant(Array::copy({8.0, 8.0, 0.0}));
  const double gain = 0.5;
#include "control-flow/scan.inc"
  expect_close(Session(graph).evaluate(filtered.state[0]), {3}, 0);
  expect_close(Session(graph).evaluate(filtered.outputs[0]), {4, 6, 3}, 0);
}

TEST_F(Docs, TheUsersOpSolvesAirysEquation) {
  // For x > 0, from Bessel functions.
  static constexpr auto airy_ai = [](double x) {
    return std::sqrt(x / 3) * std::cyl_bessel_k(1.0 / 3, 2 * std::pow(x, 1.5) / 3) /
           std::numbers::pi;
  };
  static constexpr auto airy_ai_prime = [](double x) {
    return -x * std::cyl_bessel_k(2.0 / 3, 2 * std::pow(x, 1.5) / 3) / std::numbers::pi /
           std::numbers::sqrt3;
  };
  const Value x = Graph().placeholder("x", {});
#include "control-flow/users-ops.inc"
  const double h = 1e-4;
  EXPECT_EQ(at_point(y, x, 2), airy_ai(2));
  EXPECT_NEAR(at_point(gradient(y, x), x, 2), (airy_ai(2 + h) - airy_ai(2 - h)) / (2 * h), 1e-8);
  EXPECT_NEAR(at_point(hessian(y, x), x, 2),
              (airy_ai(2 + h) - 2 * airy_ai(2) + airy_ai(2 - h)) / (h * h), 1e-6);
}

// Each group has two rows with x = 3, and exp(eta) is 1.
TEST_F(Docs, ARegressionWithGroupsHasAnArrowForAHessian) {
  Graph graph;
  Session session(graph);
  std::vector<std::int64_t> labels(10'000);
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<std::int64_t>(i % 5000);
  const Value x = graph.constant(Array::copy(std::vector(labels.size(), 3.0)));
  const Value counts = ones_like(x);
#include "derivatives/sparse-derivatives.inc"
  std::vector<double> expected = {90'000};
  for (int i = 0; i < 5000; ++i) expected.insert(expected.end(), {6, 3});
  expect_close(entries, expected, 1e-15);
  EXPECT_EQ(h.rows.back(), 5000);
}

TEST_F(Docs, APatternFollowsANeighbourList) {
  Graph graph;
  Session session(graph);
  const Variable places = graph.variable("places", Array::zeros({100}));
  const Array neighbours = Array::copy<std::int64_t>({7, 3}, {1, 2});
#include "derivatives/patterns-from-data.inc"
  EXPECT_FALSE(stiffness.has_fixed_pattern());
  expect_close(found[0], {3, 3, 7, 7}, 0);
  expect_close(found[1], {3, 7, 3, 7}, 0);
  expect_close(found[2], {1, -1, -1, 1}, 0);
}

TEST_F(Docs, CFetchesASparseHessian) {
  std::array<double, 4> found{};
  run_sparse_c_block(found.data());
  EXPECT_THAT(found, ElementsAre(3, 2, 2, 18));
}

TEST_F(Docs, ADeadBranchAddsZero) {
  const Value x = Graph().placeholder("x", {});
#include "derivatives/dead-branches.inc"
  expect_close(Session(x.graph()).evaluate(stack({y, gradient(y, x), hessian(y, x)}), {{x, -3.0}}),
               {0, 0, 0}, 0);
}

TEST_F(Docs, CustomRulesGiveTheirDerivatives) {
  const Value a = Graph().placeholder("a", {});
  const Value found = stop_gradient(cbrt(a));
  const Value& x = a;
#include "derivatives/custom-derivatives.inc"
  EXPECT_NEAR(at_point(gradient(root, a), a, 8), 1.0 / 12, 1e-15);
  EXPECT_NEAR(at_point(hessian(root, a), a, 8), -1.0 / 144, 1e-15);
#include "derivatives/custom-derivatives-2.inc"
  EXPECT_EQ(at_point(gradient(y * y, x), x, 0.25), 0.5);
  EXPECT_EQ(at_point(gradient(y * y, x), x, 8), 1);
}

TEST_F(Docs, CheckpointsKeepTheGradient) {
  const std::vector stages(2, [](const Value& in) { return in * in; });
  const Value input = Graph().placeholder("input", {});
  Value x = input;
#include "derivatives/checkpoint.inc"
  EXPECT_EQ(at_point(gradient(x, input), input, 2), 32);
}

TEST_F(Docs, VmapGivesAGradientPerEvent) {
  Graph graph;
  const Value events = graph.constant(Array::copy({1.0, 2.0, 3.0}));
  const Variable mean = graph.variable("mean", 0.0);
  const Variable width = graph.variable("width", 1.0);
  const auto log_density = [&](const Value& x) {
    return -0.5 * square((x - mean) / width) - log(width);
  };
#include "derivatives/vmap.inc"
  EXPECT_EQ(per_event.shape(), Shape({3, 2}));
  expect_close(Session(graph).evaluate(per_event), {1, 0, 2, 3, 3, 8}, 1e-15, 1);
}

TEST_F(Docs, APinnedValueFollowsItsKey) {
  struct {
    double mean = 0, low = 0, high = 1;
  } settings;
  const Value x = Graph().placeholder("x", {});
  const Value integral = 2 * x;
#include "feeds-and-caches/pinned-values.inc"
  Session session(x.graph());
  EXPECT_EQ(session.evaluate(norm, {{x, 1.0}}).item(), 2);
  EXPECT_EQ(session.evaluate(norm, {{x, 5.0}}).item(), 2);
  settings.high = 2;
  EXPECT_EQ(session.evaluate(norm, {{x, 5.0}}).item(), 10);
}

TEST_F(Docs, AHandMadeCacheFollowsItsFlag) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const auto integral = [&] { return 2 * x; };
#include "feeds-and-caches/a-hand-made-cache.inc"
  Session session(graph);
  EXPECT_EQ(session.evaluate(norm, {{x, 1.0}}).item(), 2);
  EXPECT_EQ(session.evaluate(norm, {{x, 5.0}}).item(), 2);
  session.set(is_valid, Array::scalar(false));
  EXPECT_EQ(session.evaluate(norm, {{x, 5.0}}).item(), 10);
}

TEST_F(Docs, AFunctionServesValuesArraysAndSessions) {
  struct {
    int order = 2;
    std::array<double, 2> range = {0, 2};
    [[nodiscard]] Value build(const Value& x) const { return pow(x, order); }
  } model;
  const Value events = Graph().constant(Array::copy({1.0, 2.0}));
#include "functions/top.inc"
  expect_close(Session(events.graph()).evaluate(p), {1, 4}, 0);
  expect_close(q, {0.25, 2.25}, 0);
#include "functions/calls-on-arrays-and-concrete.inc"
  expect_close(call({Array::copy({1.0, 2.0, 3.0})})[0], {1, 4, 9}, 0);
}

TEST_F(Docs, AnAmplitudeInterferes) {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const Value mass = graph.constant(2.0);
  const Value width = graph.constant(0.25);
  const Value strength = graph.constant(3.0);
  const Value phase = graph.constant(std::numbers::pi / 2);
#include "ops/complex-numbers.inc"
  EXPECT_NEAR(at_point(intensity, x, 2), 25, 1e-13);  // |2i + 3i|^2
}

TEST_F(Docs, IndexingReadsAndClearsElements) {
  Graph graph;
  const Value table = graph.constant(Array::copy<double>({1, 2, 3, 4, 5, 6}, {2, 3}));
  const Value rows = graph.constant(Array::copy<std::int64_t>({0, 1}));
  const Value columns = 2 * rows;
  const Value start = at(rows, 1);
#include "ops/indexing.inc"
  Session session(graph);
  expect_close(session.evaluate(picked), {1, 6}, 0);
  expect_close(session.evaluate(cleared), {0, 2, 3, 4, 5, 0}, 0);
  expect_close(session.evaluate(window), {2, 3, 5, 6}, 0);
}

TEST_F(Docs, DecompositionsFindAxesAndALine) {
  Graph graph;
  const Value covariance = graph.constant(Array::copy<double>({2, 1, 1, 2}, {2, 2}));
  const Value design = graph.constant(Array::copy<double>({1, 0, 1, 1, 1, 2}, {3, 2}));
  const Value measured = graph.constant(Array::copy<double>({1, 6, 5}));
#include "ops/decompositions.inc"
  Session session(graph);
  expect_close(session.evaluate(variances), {1, 3}, 1e-14);
  expect_close(session.evaluate(axes * std::numbers::sqrt2), {1, 1, -1, 1}, 1e-14);
  expect_close(session.evaluate(coefficients), {2, 2}, 1e-14);
}

TEST_F(Docs, FourierTransformsConvolve) {
  Graph graph;
  const Value signal = graph.placeholder("signal", {kDynamic});
  const Value kernel = graph.constant(Array::copy({0.5, 0.5}));
#include "ops/fourier-transforms.inc"
  expect_close(Session(graph).evaluate(smoothed, {{signal, Array::copy<double>({2, 4, 8})}}),
               {5, 3, 6}, 1e-14);
}

TEST_F(Docs, ConvolutionAndPoolingGiveTheirShape) {
  Graph graph;
  const Value filters = graph.constant(Array::copy(std::vector(9UL * 32, 1.0), {3, 3, 1, 32}));
  const Value biases = graph.constant(Array::zeros({32}));
#include "ops/convolution-and-pooling.inc"
  const Array ones = Array::copy(std::vector(28UL * 28, 1.0), {1, 28, 28, 1});
  const Array result = Session(graph).evaluate(pooled, {{images, ones}});
  EXPECT_EQ(result.shape(), Shape({1, 14, 14, 32}));
  EXPECT_THAT(test::to_doubles(result), testing::Each(9));
}

TEST_F(Docs, RandomNumbersSmearAndSelect) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const double width = 2;
  const double efficiency = 0.8;
#include "ops/random-numbers.inc"
  const std::vector<Array> found =
      Session(graph).run({mean(square(smeared)), mean(cast(is_kept, DType::kFloat64))},
                         {{x, Array::zeros({10000})}, {seed, Array::scalar<std::int64_t>(1)}});
  EXPECT_NEAR(found[0].item(), 4, 5 * 0.057);
  EXPECT_NEAR(found[1].item(), 0.8, 5 * 0.004);
}

TEST_F(Docs, ThePlanOfALikelihoodHasOneLoop) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Variable centre = graph.variable("centre", 0.0);
  const Value nll = sum(log(1 + square(x - centre)));
  const Value slope = gradient(nll, centre);
  const Value curvature = hessian(nll, centre);
#include "sessions/options.inc"
#include "sessions/seeing-the-plan.inc"
  const std::string plan = printed();
  ASSERT_THAT(plan, HasSubstr("loop over"));
  EXPECT_EQ(plan.find("loop over"), plan.rfind("loop over")) << plan;
}

TEST_F(Docs, TheWorkedPlanIsTheOneThatIsMade) {
  if (!stitch::detail::can_compile()) GTEST_SKIP() << "this build has no LLVM";
#include "architecture/one-plan-from-expression-to-machine-code.inc"
  EXPECT_EQ(printed(), test::block("architecture/one-plan-from-expression-to-machine-code.text"));
}

TEST_F(Docs, GraphsAreStoredWithCallbacksAndPruned) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  const Value features = 2 * x;
  const Value scores = square(features);
  const Value nll = sum(scores);
  const Value slope = gradient(nll, x);
  const Array events = Array::copy({1.0, 2.0});
  const Session session(graph);
#include "stored-graphs/top.inc"
  EXPECT_EQ(value.item(), 20);

#include "stored-graphs/pruning.inc"
  const LoadedGraph pruned = load_graph("head.stitch");
  expect_close(Session(pruned.graph).evaluate("scores", {{pruned.inputs.at(0).value, events}}),
               {1, 4}, 0);

  const UserOp my_op({.name = "same", .compute = [](const std::vector<Array>& in) { return in; }});
  const auto key = [] { return Key{1}; };
  save_graph("model.stitch", graph, {{"out", cached(my_op({nll})[0], key, {.name = "norm"})}});
#include "stored-graphs/your-own-code.inc"
  EXPECT_EQ(Session(with_code.graph).evaluate("out", {{"x", events}}).item(), 20);
}

TEST_F(Docs, TheCInterfaceDifferentiatesAndPins) {
  double found[5] = {};
  run_c_blocks(found);
  EXPECT_THAT(found, ElementsAre(10, 6, 10, 10, 17));
}

}  // namespace
