// Any node can be given a value for one run. There are two ways, which differ in the derivatives.

#include <stitch/stitch.h>

#include <cstdio>
#include <vector>

int main() {
  stitch::Graph graph;
  const stitch::Variable x = graph.variable("x", 2.0);
  const stitch::Value y = (x * x).named("y");
  const stitch::Value z = y * y * y + x;
  const std::vector fetches = {z, stitch::gradient(z, x), stitch::hessian(z, x)};

  stitch::Session session(graph);
  const auto show = [&](const char* label, const std::vector<stitch::Feed>& feeds) {
    const std::vector<stitch::Array> out = session.run(fetches, feeds);
    std::printf("%s: z = %g, slope %g, curvature %g\n", label, out[0].item(), out[1].item(),
                out[2].item());
  };

  show("computed", {});
  // A feed replaces the node, by handle or by name. The function is now 125 + x.
  show("overridden", {{"y", 5.0}});
  // `reuse` only saves the work: y is still x * x, and derivatives flow through it.
  show("reused", {stitch::reuse(y, 4.0)});
  // Neither lasts beyond its run.
  show("computed", {});
}
