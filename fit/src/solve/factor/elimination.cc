#include "fit/src/solve/factor/elimination.h"

#include <limits>
#include <numeric>
#include <utility>

#include "fit/src/solve/factor/ordering.h"

namespace stitch::fit::numeric {
namespace {

constexpr Index kNoRow = std::numeric_limits<Index>::max();
// Two supernodes merge if that adds at most so many zeros, plus half the entries of the smaller.
constexpr std::size_t kFreeZeros = 8;

Neighbours graph_of(const Pattern& pattern) {
  const std::span<const Index> columns = pattern.columns();
  std::vector<std::size_t> degrees(pattern.size());
  for (const Index j : columns) ++degrees[j];
  Neighbours graph(pattern.size());
  for (Index i = 0; i < pattern.size(); ++i) {
    graph[i].reserve(degrees[i] + pattern.diagonal(i) - pattern.start(i));
    for (std::size_t e = pattern.start(i); e < pattern.diagonal(i); ++e) {
      graph[i].push_back(columns[e]);
      graph[columns[e]].push_back(i);
    }
  }
  return graph;
}

std::vector<Index> inverted(const std::vector<Index>& order) {
  std::vector<Index> positions(order.size());
  for (Index k = 0; k < order.size(); ++k) positions[order[k]] = k;
  return positions;
}

// An order with the same factor, in which each subtree of the elimination tree is consecutive. The
// tree is found by Liu's algorithm.
std::vector<Index> postordered(const Neighbours& graph, const std::vector<Index>& order) {
  const auto size = static_cast<Index>(order.size());
  const std::vector<Index> positions = inverted(order);
  std::vector<Index> parents(size, size);
  std::vector<Index> ancestors(size, kNoRow);
  for (Index k = 0; k < size; ++k) {
    for (const Index neighbour : graph[order[k]]) {
      for (Index i = positions[neighbour]; i < k;) {
        const Index next = std::exchange(ancestors[i], k);
        if (next == kNoRow) parents[i] = k;
        i = next;
      }
    }
  }
  std::vector<Index> counts(size + 1, 1);
  for (Index k = 0; k < size; ++k) counts[parents[k]] += counts[k];
  // Each subtree takes the end of the room that is left in its parent's.
  std::vector<Index> ends(size + 1, size);
  std::vector<Index> result(size);
  for (Index k = size; k-- > 0;) {
    ends[k] = ends[parents[k]] - 1;
    ends[parents[k]] -= counts[k];
    result[ends[k]] = order[k];
  }
  return result;
}

std::size_t entries_of(std::size_t width, std::size_t rows) {
  return width * (width + 1) / 2 + width * rows;
}

std::size_t elements_of(const Supernode& node) {
  return node.width * (node.width + node.rows.size());
}

// Merges `next` into the supernode before it, if that is its child or its sibling and few zeros
// come of it. Neither adds entries to any other column. Siblings are what makes one matrix product
// of all the bins of a channel.
bool absorb(Supernode& node, Supernode& next) {
  const auto parent_of = [](const Supernode& s) { return s.rows.empty() ? kNoRow : s.rows[0]; };
  const bool is_child = parent_of(node) < next.end();
  if (!is_child && parent_of(node) != parent_of(next)) return false;
  std::vector<Index> both;
  if (!is_child) std::ranges::set_union(node.rows, next.rows, std::back_inserter(both));
  std::vector<Index>& rows = is_child ? next.rows : both;
  const std::size_t first = entries_of(node.width, node.rows.size());
  const std::size_t second = entries_of(next.width, next.rows.size());
  const std::size_t zeros = entries_of(node.width + next.width, rows.size()) - first - second;
  if (zeros > kFreeZeros + std::min(first, second) / 2) return false;
  node.width += next.width;
  node.rows = std::move(rows);
  return true;
}

// The rows of a column are those of the matrix and those of its children.
std::vector<Supernode> supernodes_of(const Neighbours& graph, const std::vector<Index>& order,
                                     const std::vector<Index>& positions) {
  std::vector<Supernode> nodes;
  std::vector<std::size_t> waiting;  // For their parents, with the next one's children on top.
  std::vector<Index> seen_by(order.size(), kNoRow);
  std::size_t elements = 0;
  for (Index k = 0; k < order.size(); ++k) {
    Supernode node{.first = k, .width = 1};
    const auto add = [&](Index row) {
      if (row > k && std::exchange(seen_by[row], k) != k) node.rows.push_back(row);
    };
    for (; !waiting.empty() && nodes[waiting.back()].rows[0] == k; waiting.pop_back()) {
      std::ranges::for_each(nodes[waiting.back()].rows, add);
    }
    for (const Index neighbour : graph[order[k]]) add(positions[neighbour]);
    const auto unsorted = std::ranges::is_sorted_until(node.rows);
    std::sort(unsorted, node.rows.end());
    std::ranges::inplace_merge(node.rows, unsorted);

    while (!nodes.empty()) {
      const std::size_t before = elements_of(nodes.back());
      if (!absorb(nodes.back(), node)) break;
      elements -= before;
      node = std::move(nodes.back());
      nodes.pop_back();
    }
    elements += elements_of(node);
    if (elements > kLargestFactor) {
      throw TooManyEntries("the factor of the Hessian", order.size(), kLargestFactor);
    }
    while (!waiting.empty() && waiting.back() >= nodes.size()) waiting.pop_back();
    if (!node.rows.empty()) waiting.push_back(nodes.size());
    nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace

Elimination::Elimination(const Pattern& pattern) : positions(pattern.size()) {
  const auto size = static_cast<Index>(pattern.size());
  if (pattern.is_full()) {
    std::iota(positions.begin(), positions.end(), Index{0});
    supernodes.push_back({.width = size});
    if (elements_of(supernodes[0]) > kLargestFactor) {
      throw TooManyEntries("the factor of the Hessian", size, kLargestFactor);
    }
  } else {
    const Neighbours graph = graph_of(pattern);
    const std::vector<Index> order = postordered(graph, fill_reducing_order(graph));
    positions = inverted(order);
    supernodes = supernodes_of(graph, order, positions);
  }
  for (Index s = 0; s < supernodes.size(); ++s) {
    supernodes[s].offset = element_count;
    element_count += elements_of(supernodes[s]);
    owners.insert(owners.end(), supernodes[s].width, s);
  }
  places.reserve(pattern.entry_count());
  for (Index i = 0; i < size; ++i) {
    for (std::size_t e = pattern.start(i); e < pattern.start(i + 1); ++e) {
      const auto [column, row] = std::minmax(positions[i], positions[pattern.columns()[e]]);
      const Supernode& node = supernodes[owners[column]];
      const std::size_t own = column - node.first;
      const std::size_t place =
          row < node.end() ? node.offset + std::size_t{row - node.first} * node.width + own
                           : node.panel() + own * node.rows.size() +
                                 (std::ranges::lower_bound(node.rows, row) - node.rows.begin());
      places.push_back(static_cast<Index>(place));
    }
  }
}

}  // namespace stitch::fit::numeric
