#include "control/src/user_rules/flushes.h"

#include <stitch/ops/logic.h>

#include <algorithm>

#include "control/src/inlining.h"
#include "control/src/user_rules/linearity.h"
#include "graph/src/rebuilding.h"
#include "graph/src/traversal.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// Tests of a sign are not meant: each of a pair of them would keep the term.
bool tests_smallness(const Node& test) {
  const auto is_modulus = [](const Node* side) { return side->is(kAbs); };
  return test.is(kEqual) || test.is(kNotEqual) || std::ranges::any_of(test.inputs, is_modulus);
}

bool is_plain_zero(const Node& node) {
  if (node.is(kBroadcast)) return is_plain_zero(node.input(0));
  if (node.is(kMultiply)) return is_zero(node.input(0)) || is_zero(node.input(1));
  return is_zero(node);
}

}  // namespace

Values with_zero_terms_kept(Values results, const Values& seeds) {
  // Only what depends on the seeds has a copy.
  Substitution copies;
  std::uint32_t first = ~0U;
  for (const Value& seed : without_holes(seeds)) {
    copies[node_of(seed)] = seed;
    first = std::min(first, node_of(seed).id);
  }
  const auto is_flush = [&](const Node& test) {
    return copies.contains(test) && tests_smallness(test);
  };
  const auto is_read = [&](const Node& node, std::size_t /*operand*/) { return node.id > first; };
  const NodeCopier copier(without_holes(seeds)[0].graph(), nullptr);

  for (const Node* node : ancestors(nodes_of(without_holes(results)), is_read)) {
    if (copies.contains(*node) || !copies.affects(*node)) continue;
    Values operands = copies.operands(*node);
    if (node->is(kSelect) && is_flush(node->input(0))) {
      if (is_plain_zero(node->input(1))) operands[0] = operands[0] && operands[2] != 0;
      if (is_plain_zero(node->input(2))) operands[0] = operands[0] || operands[1] == 0;
    }
    // The same flush, as a product with a mask.
    for (std::size_t i = 0; i < 2 && node->is(kMultiply); ++i) {
      const Node& mask = node->input(i);
      if (!mask.is(kCast) || mask.input(0).dtype() != DType::kBool || !is_flush(mask.input(0)))
        continue;
      operands[i] = select(operands[1 - i] == 0, 1, operands[i]);
    }
    copies[*node] = copier.copy(*node, operands);
  }
  for (Value& result : results) {
    if (!result.empty()) result = copies.of(node_of(result));
  }
  return results;
}

}  // namespace stitch::detail
