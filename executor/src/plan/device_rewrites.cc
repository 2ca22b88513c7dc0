#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "executor/src/plan/rewrite.h"
#include "ops/src/linear_algebra/gram.h"
#include "ops/src/shapes/piecewise.h"

namespace stitch::detail {
namespace {

// The sums of many more would make a loop too long for the GPU.
constexpr std::size_t kMaxUnrolledColumns = 192;

// A Gram of vectors becomes a sum for each entry. Any other stays, and runs on the CPU.
Value unroll_gram(const Value& gram) {
  const auto is_vector = [](const Node* input) { return input->shape().rank() == 1; };
  const GramOperands given(node_of(gram));
  const std::vector<Columns>& right = given.right.empty() ? given.left : given.right;
  if (!std::ranges::all_of(node_of(gram).inputs, is_vector) ||
      std::max(given.left.size(), right.size()) > kMaxUnrolledColumns) {
    return {};
  }
  std::vector<Value> entries;
  for (std::size_t i = 0; i < given.left.size(); ++i) {
    const Value weighted = given.left[i].value * given.weights;
    for (std::size_t j = 0; j < right.size(); ++j) {
      const bool is_mirrored = given.right.empty() && j < i;
      entries.push_back(is_mirrored ? entries[j * right.size() + i]
                                    : sum(weighted * right[j].value));
    }
  }
  return reshape(stack(entries), {given.left.size(), right.size()});
}

// A GPU gathers and scatters at full speed.
Value without_piecewise(const Value& value) {
  return without_piecewise_ops(node_of(value), inputs_of(node_of(value)));
}

}  // namespace

std::span<const Rewrite> device_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"unrolled-gram", &kGram, unroll_gram},
      Rewrite{"locate-by-search", &kLocate, without_piecewise},
      Rewrite{"piecewise-by-gathers", &kPiecewise, without_piecewise},
      Rewrite{"moments-by-scatters", &kCellMoments, without_piecewise}};
  return kRules;
}

}  // namespace stitch::detail
