#include "gradients/src/analysis/twins.h"

#include <cstring>

#include "graph/src/node_store.h"
#include "graph/src/rebuilding.h"
#include "ops/src/primitives.h"

namespace stitch::detail {

bool is_fixed(const Node& node) {
  if (node.is(kZero)) return true;
  if (!node.is(kConstant) || !node.shape().is_scalar()) return false;
  std::uint64_t bits = 0;
  std::memcpy(&bits, node.attributes->array.data(), node.attributes->array.byte_count());
  return node.is_internal || node.store->find_literal(node.dtype(), bits) == &node;
}

bool are_twins(const Node& a, const Node& b, std::vector<const Node*>& copies) {
  constexpr std::size_t kMaxCopies = 256;
  if (&a == &b) return true;
  if (a.op != b.op || a.inputs.size() != b.inputs.size() || copies.size() >= kMaxCopies ||
      (a.op->role == Role::kLeaf && !a.is(kConstant)) ||
      !have_same_settings(a.attributes, b.attributes) || !is_pure(a)) {
    return false;
  }
  copies.insert(copies.end(), {&a, &b});
  for (std::size_t i = 0; i < a.inputs.size(); ++i) {
    if (!are_twins(a.input(i), b.input(i), copies)) return false;
  }
  return true;
}

}  // namespace stitch::detail
