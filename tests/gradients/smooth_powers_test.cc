#include <cmath>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

TEST(SmoothPowers, OfAnAbsoluteValueHaveTheirCurvatureAtZero) {
  Graph graph;
  const Value x = graph.variable("x", 0.0);
  expect_taylor(pow(abs(x), 2), x, {}, {0, 0, 2});
  expect_taylor(pow(abs(x), graph.variable("power", 2.0)), x, {}, {0, 0, 2});
  expect_taylor(pow(abs(x), 3), x, {}, {0, 0, 0});
  expect_taylor(square(abs(x) / 2), x, {}, {0, 0, 0.5});
  expect_taylor(0.5 * abs(3 * x) * abs(3 * x), x, {}, {0, 0, 9});
  expect_taylor(square(at(abs(stack({x, x + 1})), 0)), x, {}, {0, 0, 2});
  expect_taylor(cos(2 * abs(x)), x, {}, {1, 0, -4});
  expect_taylor(hessian(pow(abs(x), 4), x), x, {}, {0, 0, 24});
  expect_taylor(abs(x), x, {}, {0, 0, 0});
}

TEST(SmoothPowers, OfALengthAreSmoothAtTheOrigin) {
  Graph graph;
  const Value x = graph.variable("x", 0.0);
  const Value v = stack({x, 2 * x});
  expect_taylor(square(norm(v)), x, {}, {0, 0, 10});
  expect_taylor(norm(v) * norm(v), x, {}, {0, 0, 10});
  expect_taylor(pow(norm(v) / (2 + x), 2), x, {}, {0, 0, 2.5});
  expect_taylor(pow(norm(v), 4), x, {}, {0, 0, 0});
  expect_taylor(pow(abs(Complex{x, 2 * x}), 2), x, {}, {0, 0, 10});
  expect_taylor(pow(hypot(x, 2 * x), 3), x, {}, {0, 0, 0});
  expect_taylor(pow(Complex{x, 2 * x}, 2).real, x, {}, {0, 0, -6});
  expect_taylor(square(sqrt(x)), x, {}, {0, 1, 0});
}

TEST(SmoothPowers, AreUnchangedElsewhere) {
  Graph graph;
  const Value x = graph.variable("x", -2.0);
  expect_taylor(square(x * abs(x)), x, {}, {16, -32, 48});
  expect_taylor(pow(abs(x), 3), x, {}, {8, -12, 12});
  expect_taylor(pow(hypot(3 * x, 4 * x), 2), x, {}, {100, -100, 50});
  expect_taylor(abs(x) * abs(x + 1), x, {}, {2, -3, 2});
  const Value power = graph.variable("power", 2.0);
  expect_taylor(pow(abs(x), power), power, {}, {4, 4 * M_LN2, 4 * M_LN2 * M_LN2});
}

TEST(SmoothPowers, FollowAFeedOnTheModulus) {
  Graph graph;
  const Value x = graph.variable("x", -2.0);
  const Value modulus = abs(x);
  const Value y = square(x * modulus);
  expect_taylor(y, x, {{modulus, 3.0}}, {36, -36, 18});
  expect_taylor(y, x, {reuse(modulus, 2.0)}, {16, -32, 48});
  expect_taylor(y, modulus, {}, {16, 16, 8});
}

}  // namespace
}  // namespace stitch::test
