#include <cmath>
#include <limits>

#include "tests/support/engines.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Columns, OfGatheredRowsFuseWithTheirSum) {
  Graph graph;
  const Value points = graph.constant(Array::copy({0.0, 0.0, 0.0, 1.0, 2.0, 2.0}, {2, 3}));
  const Value index = graph.placeholder("index", {kDynamic}, DType::kInt64);
  const Value lengths = sqrt(sum(square(gather(points, index)), 1));
  EXPECT_THAT(Session(graph).compile({lengths}, {index}).plan(), Not(HasSubstr("call")));
  on_each_engine(graph, [&](Session& session) {
    expect_close(session.evaluate(lengths, {{index, Array::copy<std::int64_t>({1, -2, -1})}}),
                 {3, 0, 3}, 0);
    EXPECT_THROW(session.evaluate(lengths, {{index, Array::copy<std::int64_t>({2})}}), RunError);
  });
}

TEST(Columns, AreSummedWithCompensation) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Graph graph;
  const Value x = graph.placeholder("x", {kDynamic, 3});
  const Value sums = sum(x, 1);
  const Array rows = Array::copy({1e16, 1.0, -1e16, 1.0, kInfinity, 2.0}, {2, 3});
  on_each_engine(graph, [&](Session& session) {
    EXPECT_EQ(to_doubles(session.evaluate(sums, {{x, rows}})), (std::vector<double>{1, kInfinity}));
  });
}

TEST(Columns, FindTheWinnerOfEachRow) {
  constexpr std::int64_t kRows = 4096;
  Graph graph;
  const Variable shift = graph.variable("shift", 0.3);
  const Value grid = reshape(cast(arange(graph, 3 * kRows), DType::kFloat64), {kRows, 3});
  const Value slope = gradient(sum(max(sin(grid) * cos(3 * grid) + shift, 1)), shift);
  on_each_engine(graph,
                 [&](Session& session) { expect_close(session.evaluate(slope), {kRows}, 0); });
}

}  // namespace
}  // namespace stitch::test
