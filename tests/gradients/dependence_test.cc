#include <gtest/gtest.h>
#include <stitch/gradients/dependence.h>
#include <stitch/stitch.h>

namespace stitch::test {
namespace {

TEST(Dependence, TellsLinearSmoothAndPiecewiseInputsApart) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  std::vector<Value> in;
  for (const char* name : {"height", "efficiency", "mean", "width", "edge", "unused"}) {
    in.push_back(graph.placeholder(name, {}));
  }
  const Value peak = in[0] * in[1] * exp(-square((x - in[2]) / abs(in[3])));
  const auto found = detail::dependence({select(x < in[4], peak, 0.0) / 2}, in);
  for (std::size_t i = 0; i < in.size(); ++i) {
    EXPECT_EQ(found[i].exists, i < 5) << i;
    EXPECT_EQ(found[i].is_nonlinear, i >= 2 && i < 5) << i;
    // The kink of the width is one for all elements.
    EXPECT_EQ(found[i].is_piecewise, i == 4) << i;
  }
  EXPECT_TRUE(detail::dependence({5 * in[0] * in[1] * in[0]}, in)[0].is_nonlinear);
}

}  // namespace
}  // namespace stitch::test
