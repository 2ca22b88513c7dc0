// The examples of solvers. Each test supplies the names that its block assumes.

#include <cmath>
#include <numbers>

#include "tests/docs/docs.h"
#include "tests/support/engines.h"

extern "C" double run_solver_c_block();

namespace {

using namespace stitch;
using test::Docs;
using test::expect_close;

TEST_F(Docs, KeplersEquationIsSolved) {
  Graph graph;
  const Value eccentricity = graph.variable("eccentricity", 0.5);
  const Value mean = graph.constant(std::numbers::pi / 2 - 0.5);
#include "solvers/find_root.inc"
  for (const Value& root : {anomaly, bracketed}) {
    expect_close(Session(graph).evaluate(stack({root, gradient(root, eccentricity)})),
                 {std::numbers::pi / 2, 1}, 1e-14);
  }
}

TEST_F(Docs, TheTransportEquationIsSolved) {
  Graph graph;
  const Value speed = graph.variable("speed", 1.0);
  const Value source = graph.constant(Array::copy({1.0, 1.0, 5.0}));
#include "solvers/linear_solve.inc"
  expect_close(Session(graph).evaluate(u), {1, 2, 3}, 1e-12);
}

// The period is 4 K(m) for the amplitude 2 asin(sqrt(m)).
TEST_F(Docs, ThePendulumSwingsToTheOtherSide) {
  Graph graph;
  const Value stiffness = graph.variable("stiffness", 1.0);
  const Value start = graph.constant(Array::copy({std::numbers::pi / 2, 0.0}));
  const Value times = graph.constant(Array::copy({0.0, 2 * 1.8540746773013719}));
#include "solvers/odeint.inc"
  expect_close(Session(graph).evaluate(at(path, 1)), {-std::numbers::pi / 2, 0}, 1e-7, 1);
}

TEST_F(Docs, ABodyInCStatesAnEquation) { EXPECT_DOUBLE_EQ(run_solver_c_block(), 3); }

}  // namespace
