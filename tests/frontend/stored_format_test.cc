#include "graph/src/primitive.h"
#include "tests/support/engines.h"
#include "tests/support/paths.h"

namespace stitch::test {
namespace {

// The file is never written again. With m = 0.5, w = [1, 2, 3] and a true flag, it holds
//   cost = sum((x - m)^2) * cached(m^2) + (a scan for the product of w m) + (a cond for w[2] +
//   w[0]).
TEST(StoredFormat, Version1AlwaysLoads) {
  const Graph graph = load_graph(source_folder() / "tests/data/version_1.stitch",
                                 {.keys = {{"norm", [] { return 0; }}}})
                          .graph;
  const Feed events = {"x", Array::copy({1.0, 2.0})};
  expect_taylor(graph.find("cost"), graph.find("model/mean"), {events}, {5.375, 6, 16});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(session.evaluate("slope", {events}).item(), 6);
    EXPECT_EQ(session.evaluate("slope", {events, {"model/squares", 1.0}}).item(), 5.5);
    EXPECT_EQ(session.evaluate("cost", {events, {"flag", 0.0}}).item(), 1.375);
  });
}

}  // namespace
}  // namespace stitch::test
