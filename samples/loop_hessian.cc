// Exact second derivatives through a loop whose number of trips is known only at run time.

#include <stitch/stitch.h>

#include <cstdio>
#include <vector>

int main() {
  using Values = std::vector<stitch::Value>;
  stitch::Graph graph;
  const stitch::Variable start = graph.variable("start", 100.0);
  const stitch::Variable rate = graph.variable("rate", 0.5);
  const stitch::Value steps = graph.placeholder("steps", {});

  // The state is (amount, steps done). Each lambda runs once, to build the loop's body, and may use
  // values from outside, such as `rate`.
  const stitch::Value left = stitch::while_loop(
      {start, graph.constant(0.0)}, [&](const Values& state) { return state[1] < steps; },
      [&](const Values& state) { return Values{state[0] * (1 - rate), state[1] + 1}; })[0];

  // Derivatives are loops too, so the graph has the same size for any number of steps.
  const stitch::Value curvature = stitch::hessian(left, {start, rate});

  stitch::Session session(graph);
  for (const double count : {1.0, 3.0}) {
    const std::vector<stitch::Array> out = session.run({left, curvature}, {{steps, count}});
    const std::span<const double> h = out[1].values<double>();
    std::printf("after %g: %g left, Hessian [[%g, %g], [%g, %g]]\n", count, out[0].item(), h[0],
                h[1], h[2], h[3]);
  }
}
