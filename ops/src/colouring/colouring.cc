#include "ops/src/colouring/colouring.h"

#include <algorithm>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/sequential_vertex_coloring.hpp>
#include <boost/property_map/shared_array_property_map.hpp>
#include <numeric>
// It needs the property map, which it does not include.
#include <boost/graph/smallest_last_ordering.hpp>

namespace stitch::detail {
namespace {

// A row adds the square of its length to the edges of the intersection graph.
constexpr std::size_t kMaxRowInGraph = 256;

using Vertex = std::uint32_t;
using IntersectionGraph =
    boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, boost::no_property,
                                       boost::no_property, Vertex, std::size_t>;

// `rows`, with the columns whose flag equals `wanted`.
RowLists with_columns(const RowLists& rows, const std::vector<bool>& flags, bool wanted) {
  RowLists part;
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    for (const std::int64_t column : rows[row]) {
      if (flags[column] == wanted) part.columns.push_back(column);
    }
    part.end_row();
  }
  return part;
}

// Numbers the columns as they first appear, and repeats the colours at a distance that no row
// spans. It takes linear time, and no colouring is better for dense blocks or full bands.
Colours cyclic_colours(const RowLists& rows, std::int64_t column_count) {
  Colours colours{std::vector(column_count, kNoColour)};
  std::int64_t next = 0;
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    std::int64_t lowest = column_count;
    std::int64_t highest = 0;
    for (const std::int64_t column : rows[row]) {
      std::int64_t& number = colours.of_column[column];
      if (number == kNoColour) number = next++;
      lowest = std::min(lowest, number);
      highest = std::max(highest, number);
    }
    colours.count = std::max(colours.count, highest - lowest + 1);
  }
  for (std::int64_t& colour : colours.of_column) {
    if (colour != kNoColour) colour %= colours.count;
  }
  return colours;
}

RowLists transposed_lists(const RowLists& rows, std::int64_t column_count) {
  RowLists result{std::vector<std::int64_t>(column_count + 1), rows.columns};
  for (const std::int64_t column : rows.columns) ++result.starts[column];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  for (std::int64_t row = rows.size() - 1; row >= 0; --row) {
    for (const std::int64_t column : rows[row]) result.columns[--result.starts[column]] = row;
  }
  return result;
}

// Two columns are neighbours if they share a row.
IntersectionGraph intersection_graph(const RowLists& rows, const RowLists& columns) {
  std::vector<std::pair<Vertex, Vertex>> edges;
  std::vector<std::int64_t> last_neighbour(columns.size(), -1);
  for (std::int64_t column = 0; column < columns.size(); ++column) {
    last_neighbour[column] = column;
    for (const std::int64_t row : columns[column]) {
      for (const std::int64_t other : rows[row]) {
        if (std::exchange(last_neighbour[other], column) == column) continue;
        edges.emplace_back(static_cast<Vertex>(column), static_cast<Vertex>(other));
      }
    }
  }
  return {boost::edges_are_sorted, edges.begin(), edges.end(), static_cast<Vertex>(columns.size()),
          edges.size()};
}

// Greedy colouring in smallest-last order (Coleman and Moré, SIAM J. Numer. Anal. 20, 1983). The
// columns of `rows` get colours that `colours` does not have yet.
void add_greedy_colours(const RowLists& rows, Colours& colours) {
  if (rows.columns.empty()) return;
  const RowLists columns = transposed_lists(rows, std::ssize(colours.of_column));
  const IntersectionGraph graph = intersection_graph(rows, columns);
  std::vector<Vertex> order(columns.size());
  boost::smallest_last_vertex_ordering(graph, order.data());
  std::vector<std::size_t> greedy(columns.size());
  const std::size_t count = boost::sequential_vertex_coloring(graph, order.data(), greedy.data());
  for (const std::int64_t column : rows.columns) {
    colours.of_column[column] = colours.count + static_cast<std::int64_t>(greedy[column]);
  }
  colours.count += static_cast<std::int64_t>(count);
}

}  // namespace

Colours colour_columns(const RowLists& rows, std::int64_t column_count) {
  std::int64_t fewest_possible = 0;
  std::vector<bool> is_in_long_row(column_count);
  for (std::int64_t row = 0; row < rows.size(); ++row) {
    fewest_possible = std::max(fewest_possible, std::ssize(rows[row]));
    if (rows[row].size() <= kMaxRowInGraph) continue;
    for (const std::int64_t column : rows[row]) is_in_long_row[column] = true;
  }
  Colours cyclic = cyclic_colours(rows, column_count);
  if (cyclic.count == fewest_possible) return cyclic;

  Colours mixed = cyclic_colours(with_columns(rows, is_in_long_row, true), column_count);
  add_greedy_colours(with_columns(rows, is_in_long_row, false), mixed);
  return std::move(mixed.count < cyclic.count ? mixed : cyclic);
}

}  // namespace stitch::detail
