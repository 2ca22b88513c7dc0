#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Dot, DrawsScopesAsNestedBoxes) {
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic});
  Value y;
  {
    const Scope outer(graph, "model");
    const Variable mean = graph.variable("mean", 0.0);
    const Scope inner(graph, "peak");
    y = (x - mean) * 0.5;
  }
  graph.variable("unused", 1.0);
  EXPECT_EQ(to_dot({y}), R"dot(digraph stitch {
node [shape=box, style="rounded,filled"];
n0_0 [label="x\nplaceholder\nfloat64[?]", fillcolor="#cfe5ff"];
subgraph cluster_1 {
label="model"; style=solid;
n0_1 [label="mean\nvariable\nfloat64[]", fillcolor="#ffe9b3"];
subgraph cluster_2 {
label="peak"; style=solid;
n0_2 [label="subtract\nfloat64[?]", fillcolor="#ffffff"];
n0_4 [label="multiply(_, 0.5)\nfloat64[?]", fillcolor="#ffffff", penwidth=3];
}
}
n0_0 -> n0_2 [label=" 0"];
n0_1 -> n0_2 [label=" 1"];
n0_2 -> n0_4 [label=" 0"];
}
)dot");
  EXPECT_THAT(to_dot(graph), HasSubstr("unused"));
}

TEST(Dot, KeepsNamesAsText) {
  Graph graph;
  const Scope scope(graph, "a\"}");
  graph.placeholder("q\" \\N &lt; \n \xff μ", {});
  graph.placeholder(std::string(100'000, 'x'), {});
  const std::string text = to_dot(graph);
  EXPECT_THAT(text, HasSubstr(R"(label="a\"}";)"));
  EXPECT_THAT(text, HasSubstr(R"(label="q\" \\N &amp;lt; \\x0a \\xff μ\n)"));
  EXPECT_THAT(text, Not(HasSubstr(std::string(200, 'x'))));
}

}  // namespace
}  // namespace stitch::test
