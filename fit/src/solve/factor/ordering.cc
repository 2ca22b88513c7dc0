#include "fit/src/solve/factor/ordering.h"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/minimum_degree_ordering.hpp>
#include <boost/pending/disjoint_sets.hpp>
#include <boost/property_map/function_property_map.hpp>
#include <cmath>
#include <map>
#include <utility>

#include "fit/src/solve/factor/elimination.h"

namespace stitch::fit::numeric {
namespace {

// Minimum degree takes the square of a row's degree. So a row is set aside above 10 sqrt(n), as in
// AMD, and also if it has this many neighbours and four times those of the median row.
constexpr std::size_t kFewestOfDenseRow = 128;
// The order within a smaller block does not matter.
constexpr std::size_t kSmallestOrderedBlock = 9;
// On a graph without small separators, such as a random one, minimum degree takes minutes to find
// that the factor is too large in any order. After some seconds the block keeps the order it has.
constexpr std::size_t kMostOrderingSteps = std::size_t{1} << 28U;
constexpr std::size_t kOrderingStepsPerEdge = 128;

std::vector<bool> dense_rows(const Neighbours& graph) {
  std::vector<std::size_t> degrees;
  degrees.reserve(graph.size());
  for (const std::vector<Index>& row : graph) degrees.push_back(row.size());
  const auto median = degrees.begin() + std::ssize(degrees) / 2;
  std::ranges::nth_element(degrees, median);
  const std::size_t most = std::min(static_cast<std::size_t>(10 * std::sqrt(graph.size())),
                                    std::max(4 * *median, kFewestOfDenseRow));
  std::vector<bool> is_dense(graph.size());
  for (std::size_t i = 0; i < graph.size(); ++i) is_dense[i] = graph[i].size() > most;
  return is_dense;
}

// The connected components of the rows that are not dense, each rising.
std::vector<std::vector<Index>> blocks_of(const Neighbours& graph,
                                          const std::vector<bool>& is_dense) {
  boost::disjoint_sets_with_storage<> sets(graph.size());
  for (std::size_t i = 0; i < graph.size(); ++i) {
    if (is_dense[i]) continue;
    for (const std::size_t j : graph[i]) {
      if (j < i && !is_dense[j]) sets.union_set(i, j);
    }
  }
  std::vector<std::vector<Index>> blocks(graph.size());
  for (std::size_t i = 0; i < graph.size(); ++i) {
    if (!is_dense[i]) blocks[sets.find_set(i)].push_back(static_cast<Index>(i));
  }
  std::erase_if(blocks, [](const std::vector<Index>& block) { return block.empty(); });
  return blocks;
}

// `numbers` has the place of each row in its block.
void order_block(const Neighbours& graph, const std::vector<bool>& is_dense,
                 const std::vector<Index>& numbers, std::vector<Index>& block) {
  if (block.size() < kSmallestOrderedBlock) return;
  // A factor stays within the envelope, so a band or a nearly full block is in a good order.
  std::size_t envelope = 0;
  std::size_t edges = 0;
  for (const Index i : block) {
    Index first = numbers[i];
    for (const Index j : graph[i]) {
      if (is_dense[j]) continue;
      first = std::min(first, numbers[j]);
      ++edges;
    }
    envelope += numbers[i] - first;
  }
  if (envelope <= edges) return;

  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS> own(block.size());
  for (const Index i : block) {
    for (const Index j : graph[i]) {
      if (!is_dense[j]) boost::add_edge(numbers[i], numbers[j], own);
    }
  }
  std::vector<int> degrees(block.size());
  std::vector<int> places(block.size());
  std::vector<int> order(block.size());
  std::vector<int> sizes(block.size(), 1);
  const auto ids = boost::get(boost::vertex_index, own);
  // Each step of the method looks up a size, which lets its work be counted.
  struct TooMuchFill : std::exception {};
  std::size_t steps_left = kMostOrderingSteps + kOrderingStepsPerEdge * edges;
  const auto size_of_row = [&](std::size_t row) -> int& {
    if (--steps_left == 0) throw TooMuchFill();
    return sizes[row];
  };
  try {
    boost::minimum_degree_ordering(
        own, boost::make_iterator_property_map(degrees.data(), ids), places.data(), order.data(),
        boost::make_function_property_map<std::size_t, int&>(size_of_row), 0, ids);
  } catch (const TooMuchFill&) {
    return;
  }
  const std::vector<Index> rising = block;
  for (std::size_t k = 0; k < block.size(); ++k) block[k] = rising[order[k]];
}

/// The rows of blocks, by their border: the numbers of the dense rows that they touch.
using BlocksByBorder = std::map<std::vector<Index>, std::vector<Index>>;

// The graph of the Schur complement on the `dense` rows, in which each border is a clique.
Neighbours graph_of_complement(const Neighbours& graph, const std::vector<bool>& is_dense,
                               const std::vector<Index>& dense, const std::vector<Index>& numbers,
                               const BlocksByBorder& blocks) {
  std::vector<std::vector<const std::vector<Index>*>> cliques(dense.size());
  for (const auto& [border, rows] : blocks) {
    for (const Index k : border) cliques[k].push_back(&border);
  }
  Neighbours result(dense.size());
  std::vector<std::size_t> seen_by(dense.size(), dense.size());
  std::size_t entries = 0;
  for (std::size_t k = 0; k < dense.size(); ++k) {
    seen_by[k] = k;
    const auto add = [&](Index l) {
      if (std::exchange(seen_by[l], k) != k) result[k].push_back(l);
    };
    for (const Index j : graph[dense[k]]) {
      if (is_dense[j]) add(numbers[j]);
    }
    for (const std::vector<Index>* clique : cliques[k]) {
      if (result[k].size() + 1 < dense.size()) std::ranges::for_each(*clique, add);
    }
    entries += result[k].size();
    if (entries > kLargestFactor) return {};
  }
  return result;
}

}  // namespace

std::vector<Index> fill_reducing_order(const Neighbours& graph) {
  if (graph.empty()) return {};
  const std::vector<bool> is_dense = dense_rows(graph);
  std::vector<Index> dense;
  for (Index i = 0; i < graph.size(); ++i) {
    if (is_dense[i]) dense.push_back(i);
  }
  std::ranges::stable_sort(dense, {}, [&](Index i) { return graph[i].size(); });
  if (dense.size() == graph.size()) return dense;

  std::vector<Index> numbers(graph.size());  // Among the dense rows, or within a block.
  for (Index k = 0; k < dense.size(); ++k) numbers[dense[k]] = k;
  BlocksByBorder blocks;
  std::vector<Index> border;
  std::vector<bool> is_in_border(dense.size());
  for (std::vector<Index>& block : blocks_of(graph, is_dense)) {
    border.clear();
    for (Index k = 0; k < block.size(); ++k) {
      numbers[block[k]] = k;
      for (const Index j : graph[block[k]]) {
        if (!is_dense[j] || is_in_border[numbers[j]]) continue;
        is_in_border[numbers[j]] = true;
        border.push_back(numbers[j]);
      }
    }
    for (const Index k : border) is_in_border[k] = false;
    std::ranges::sort(border);
    order_block(graph, is_dense, numbers, block);
    std::ranges::copy(block, std::back_inserter(blocks[border]));
  }

  std::vector<Index> order;
  order.reserve(graph.size());
  for (const auto& [touched, rows] : blocks) std::ranges::copy(rows, std::back_inserter(order));
  const Neighbours complement = graph_of_complement(graph, is_dense, dense, numbers, blocks);
  // If that is too large to hold, the dense rows stay in the order of their degrees.
  if (complement.empty()) std::ranges::copy(dense, std::back_inserter(order));
  for (const Index k : fill_reducing_order(complement)) order.push_back(dense[k]);
  return order;
}

}  // namespace stitch::fit::numeric
