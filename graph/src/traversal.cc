#include "graph/src/traversal.h"

#include <numeric>

namespace stitch::detail {
namespace {

using Keyed = std::pair<std::uint32_t, const Node*>;

constexpr std::size_t kMinRadixSorted = 2048;
constexpr unsigned kDigitBits = 11;

// Linear, so that large graphs cost no more per node than small ones.
void radix_sort(std::vector<Keyed>& keyed) {
  const std::uint64_t largest = std::ranges::max(keyed, {}, &Keyed::first).first;
  std::vector<Keyed> sorted(keyed.size());
  for (unsigned shift = 0; largest >> shift != 0; shift += kDigitBits) {
    const auto digit = [&](const Keyed& entry) {
      return (entry.first >> shift) % (1U << kDigitBits);
    };
    std::vector<std::size_t> starts(std::size_t{1} << kDigitBits);
    for (const Keyed& entry : keyed) ++starts[digit(entry)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::size_t{0});
    for (const Keyed& entry : keyed) sorted[starts[digit(entry)]++] = entry;
    keyed.swap(sorted);
  }
}

}  // namespace

void sort_by_id(std::vector<const Node*>& nodes) {
  // The ids stand beside the pointers so that sorting a huge graph stays in the CPU's caches.
  std::vector<Keyed> keyed(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) keyed[i] = {nodes[i]->id, nodes[i]};
  if (keyed.size() < kMinRadixSorted) {
    std::ranges::stable_sort(keyed, {}, &Keyed::first);
  } else {
    radix_sort(keyed);
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = keyed[i].second;
}

std::vector<const Node*> ancestors(std::span<const Node* const> roots) {
  return ancestors(roots, [](const Node&, std::size_t) { return true; });
}

}  // namespace stitch::detail
