#include "ops/src/shapes/piecewise.h"

#include <cmath>
#include <limits>

#include "tests/ops/cases.h"

namespace stitch::test {
namespace {

using detail::kPiecewiseTerms;

/// Many points between 0 and `end`, in no order.
std::vector<double> scattered_points(std::size_t count, double end) {
  std::vector<double> points(count);
  for (std::size_t i = 0; i < count; ++i)
    points[i] = end * std::fmod(0.6180339887 * static_cast<double>(i), 1.0);
  return points;
}

/// Taylor's series of exp(rate * position) about the middle of each cell.
std::vector<double> exponential_table(int cells, double rate) {
  std::vector<double> table;
  for (int cell = 0; cell < cells; ++cell) {
    table.push_back(std::exp(rate * (cell + 0.5)));
    for (int power = 1; power < kPiecewiseTerms; ++power)
      table.push_back(table.back() * rate / power);
  }
  return table;
}

TEST(Locate, StaysInIntervalsThatHaveALength) {
  Graph graph;
  const Value knots = graph.constant(Array::copy({1.0, 1.0, 2.0, 2.0, 2.0, 2.001, 6.001, 6.001}));
  const Value x = graph.constant(Array::copy({-HUGE_VAL, 1.0, 1.75, 2.0, 2.0005, 3.001, 9.0}));
  const Value position = detail::locate(knots, x, 4);
  const Value by_search =
      detail::without_piecewise_ops(detail::node_of(position), std::array{knots, x});
  const Value of_nan = detail::locate(knots, graph.constant(std::nan("")), 4);
  on_each_engine(graph, [&](Session& session) {
    for (const Value& form : {position, by_search}) {
      const Array found = session.evaluate(form);
      expect_close(found, {4, 4, 7, 16, 18, 21, 24}, 1e-12);
      EXPECT_LT(found.values<double>().back(), 24);
    }
    EXPECT_TRUE(std::isnan(session.evaluate(of_nan).item()));
  });
}

// Up to 64 intervals are searched in registers, where the CPU can.
TEST(Locate, InvertsAPolylineOfAnyLength) {
  for (const int count : {1, 16, 17, 32, 40, 64, 65, 300}) {
    std::vector<double> knots;
    for (int i = 0; i <= count; ++i) knots.push_back(std::pow(i, 3));
    const std::vector<double> positions = scattered_points(1003, 2.0 * count);
    std::vector<double> points;
    for (const double position : positions) {
      const auto i = static_cast<std::size_t>(position / 2);
      points.push_back(std::lerp(knots[i], knots[i + 1], position / 2 - static_cast<double>(i)));
    }
    Graph graph;
    const Value found =
        detail::locate(graph.constant(Array::view(knots)), graph.constant(Array::view(points)), 2);
    expect_close(Session(graph).evaluate(found), positions, 1e-13);
  }
}

TEST(Piecewise, GivesValuesAndGradientsForSeveralTablesAtManyPoints) {
  constexpr int kCells = 20;
  constexpr double kRate = 0.05;
  const std::vector<double> points = scattered_points(40001, kCells);
  std::vector<double> ratios;
  std::vector<double> moments(std::size_t{kCells} * kPiecewiseTerms);
  for (const double point : points) {
    ratios.push_back(std::exp(2 * kRate * point));
    const auto first = static_cast<std::size_t>(point) * kPiecewiseTerms;
    for (int power = 0; power < kPiecewiseTerms; ++power) {
      moments[first + power] +=
          std::exp(kRate * point) * std::pow(point - std::floor(point) - 0.5, power);
    }
  }
  Graph graph;
  const Value table = graph.variable("table", Array::copy(exponential_table(kCells, kRate)));
  const Value longer = graph.constant(Array::copy(exponential_table(2 * kCells, -kRate)));
  const Value position = graph.placeholder("position", {kDynamic});
  for (const auto read : {detail::piecewise, detail::piecewise_by_gathers}) {
    const Value ratio = read(table, position) / read(longer, position);
    const Value slopes = gradient(sum(ratio), table);
    on_each_engine(graph, [&](Session& session) {
      const std::vector<Array> found =
          session.run({ratio, slopes}, {{position, Array::view(points)}});
      expect_close(found[0], ratios, 1e-14);
      expect_close(found[1], moments, 1e-11, 1);
    });
  }
}

TEST(Piecewise, RefusesAPositionPastItsTable) {
  std::vector<double> points = scattered_points(5000, 3);
  Graph graph;
  const Value table = graph.placeholder("table", {kDynamic});
  const Value position = graph.placeholder("position", {kDynamic});
  const Value total = sum(detail::piecewise(table, position));
  const Value slopes = gradient(total, table);
  on_each_engine(graph, [&](Session& session) {
    for (const int cells : {0, 2}) {
      const std::vector<Feed> feeds = {{table, Array::zeros({cells * kPiecewiseTerms})},
                                       {position, Array::view(points)}};
      EXPECT_THROW(session.evaluate(total, feeds), RunError);
      EXPECT_THROW(session.evaluate(slopes, feeds), Error);
    }
  });
}

}  // namespace
}  // namespace stitch::test
