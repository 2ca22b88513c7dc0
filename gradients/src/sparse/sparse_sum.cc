#include "gradients/src/sparse/sparse_sum.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include <map>

#include "ops/src/primitives.h"
#include "ops/src/shapes/slice_range.h"

namespace stitch::detail {
namespace {

// A longer slice is cheaper to copy than to index.
constexpr std::int64_t kMaxIndexedSlice = 16;

int scattered_axis(const Node& term) { return static_cast<int>(term.ints()[0]); }

Value scatter_slices(const std::vector<Value>& terms, int axis) {
  std::vector<Value> updates;
  std::vector<std::int64_t> indices;
  for (const Value& term : terms) {
    const SliceRange range(node_of(term).ints(), term.shape()[axis]);
    for (std::int64_t i = 0; i < range.count; ++i) indices.push_back(range.start + i * range.step);
    updates.push_back(input_of(term, 0));
  }
  return scatter(concatenate(updates, axis), terms[0].graph().constant(Array::copy(indices)),
                 input_of(terms[0], 1), axis);
}

Value join_scatters(const std::vector<Value>& terms, int axis) {
  std::vector<Value> updates;
  std::vector<Value> indices;
  for (const Value& term : terms) {
    indices.push_back(flatten(input_of(term, 1)));
    Extents sizes = extents(term);
    sizes[axis] = extents(indices.back())[0];
    updates.push_back(reshape(input_of(term, 0), sizes));
  }
  return scatter(concatenate(updates, axis), concatenate(indices), input_of(terms[0], 2), axis);
}

// Whether a cotangent is a few entries in an array of zeros.
bool is_sparse(const Value& cotangent) {
  const Node& node = node_of(cotangent);
  // A node that a user holds may be fed, and must not be taken apart.
  if (!node.is_internal) return false;
  if (node.is(kScatter)) return true;
  if (!node.is(kUnslice) || node.shape()[scattered_axis(node)] == kDynamic) return false;
  return SliceRange(node.ints(), node.shape()[scattered_axis(node)]).count <= kMaxIndexedSlice;
}

}  // namespace

Value sparse_sum(const std::vector<Value>& terms) {
  std::map<std::pair<int, bool>, std::vector<Value>> groups;
  Value total;
  for (const Value& term : terms) {
    if (is_sparse(term)) {
      groups[{scattered_axis(node_of(term)), node_of(term).is(kScatter)}].push_back(term);
    } else {
      total = total.empty() ? term : total + term;
    }
  }
  for (const auto& [kind, group] : groups) {
    const auto [axis, are_scatters] = kind;
    Value joined = group[0];
    if (group.size() > 1) {
      joined = are_scatters ? join_scatters(group, axis) : scatter_slices(group, axis);
    }
    total = total.empty() ? joined : total + joined;
  }
  return total;
}

}  // namespace stitch::detail
