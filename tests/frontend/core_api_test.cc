#include <gmock/gmock.h>
#include <stitch/stitch.h>

namespace {

using testing::DoubleNear;
using testing::Pointwise;

TEST(CoreApi, FitsAGaussianByHand) {
  stitch::Graph graph;
  stitch::Value x = graph.placeholder("x", {stitch::kDynamic});
  stitch::Variable mean = graph.variable("mean", 0.0);
  stitch::Variable width = graph.variable("width", 1.0);
  stitch::Value z = (x - mean) / width;
  stitch::Value nll = stitch::sum(0.5 * z * z + stitch::log(width));

  stitch::Value slope = stitch::gradient(nll, {mean, width});
  stitch::Value curvature = stitch::hessian(nll, {mean, width});
  stitch::Value by_z = stitch::gradient(nll, z);

  stitch::Session session(graph);
  session.set(mean, 0.5);
  std::vector<double> events = {0.1, 1.2, -0.7};
  std::vector<stitch::Array> out = session.run({nll, slope}, {{x, stitch::Array::view(events)}});
  double value = out[0].item();
  std::span<const double> g = out[1].values<double>();

  // z = (-0.4, 0.7, -1.2) has the sum -0.9 and the sum of squares 2.09.
  EXPECT_NEAR(value, 1.045, 1e-14);
  EXPECT_THAT(g, Pointwise(DoubleNear(1e-14), {0.9, 3 - 2.09}));
  out = session.run({curvature, by_z}, {{x, stitch::Array::view(events)}});
  EXPECT_EQ(out[0].shape(), (stitch::Shape{2, 2}));
  EXPECT_THAT(out[0].values<double>(),
              Pointwise(DoubleNear(1e-14), {3.0, -1.8, -1.8, 3 * 2.09 - 3}));
  EXPECT_THAT(out[1].values<double>(), Pointwise(DoubleNear(1e-14), {-0.4, 0.7, -1.2}));
}

TEST(CoreApi, BracesAlwaysMeanAFlatVector) {
  stitch::Graph graph;
  const stitch::Variable mean = graph.variable("mean", 0.0);
  EXPECT_EQ(stitch::gradient(mean * mean, {mean}).shape(), (stitch::Shape{1}));
  EXPECT_EQ(stitch::gradient(mean * mean, mean).shape(), stitch::Shape());
  EXPECT_EQ(stitch::hessian(mean * mean, {mean}).shape(), (stitch::Shape{1, 1}));
  EXPECT_EQ(stitch::hessian(mean * mean, mean).shape(), stitch::Shape());
}

}  // namespace
