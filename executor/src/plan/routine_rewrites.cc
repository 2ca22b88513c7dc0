#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "executor/src/plan/rewrite.h"
#include "graph/src/lists.h"
#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/shapes/scatter_into.h"
#include "ops/src/shapes/slice_range.h"

namespace stitch::detail {
namespace {

// A slice that is no larger a part of its array is added in place, rather than padded with zeros.
constexpr std::int64_t kSparsePart = 16;

Value unroll_factorisation(const Value& value) {
  const Node& node = node_of(value);
  const Node& whole = node.is(kElement) ? node.input(0) : node;
  if (node.type->is_tuple || whole.op->unrolled == nullptr) return {};
  const Values results = whole.op->unrolled({value_of(whole)});
  return results.empty() ? Value()
                         : conform(results[node.is(kElement) ? node.ints()[0] : 0], value);
}

Value slice_positions(const Value& unslice) {
  const Node& node = node_of(unslice);
  const SliceRange range(node.ints(), node.shape()[static_cast<int>(node.ints()[0])]);
  return range.start + range.step * arange(unslice.graph(), range.count);
}

Value strided_unslice(const Value& value) {
  const Node& node = node_of(value);
  if (!value.shape().is_static() || node.ints()[3] == 1) return {};
  return scatter(input_of(value, 0), slice_positions(value), input_of(value, 1),
                 static_cast<int>(node.ints()[0]));
}

bool is_all_false(const Node& node) {
  const Node* fill = uniform_source(node);
  return node.dtype() == DType::kBool && fill != nullptr && is_number(*fill, 0);
}

// table + term, as updates of the table if the term is a few entries among zeros. Else empty.
// Masks are added by `or`.
Value add_entries(const Value& table, const Value& term) {
  const Node& node = node_of(term);
  if (!term.shape().is_static() || table.shape() != term.shape()) return {};
  if (is_all_false(node)) return table;
  const auto axis = [&] { return static_cast<int>(node.ints()[0]); };
  if (node.is(kScatter)) return scatter_into(table, input_of(term, 1), input_of(term, 0), axis());
  if (node.is(kUnslice) &&
      node.input(0).shape().element_count() * kSparsePart <= term.shape().element_count()) {
    return scatter_into(table, slice_positions(term), input_of(term, 0), axis());
  }
  if (!node.is(kScatterInto) && !node.is(kReshape)) return {};
  const Value inner = input_of(term, 0);
  if (!inner.shape().is_static()) return {};
  const Value total = add_entries(reshape(table, extents(inner)), inner);
  if (total.empty()) return {};
  return node.is(kReshape) ? reshape(total, extents(term))
                           : scatter_into(total, input_of(term, 1), input_of(term, 2), axis());
}

// Not bit-exact where an index repeats: the updates are added to the table one by one.
Value add_in_place(const Value& total) {
  const Value a = input_of(total, 0);
  const Value b = input_of(total, 1);
  const Value updated = add_entries(a, b);
  return updated.empty() ? add_entries(b, a) : updated;
}

// Whether the node counts something, as those that masks are made of do.
bool is_count(const Node& node) {
  if (node.is(kCast)) return node.input(0).dtype() == DType::kBool;
  if (node.is(kConstant)) {
    const Array& array = node.attributes->array;
    return array.dtype() == DType::kFloat32 &&
           std::ranges::all_of(array.values<float>(), [](float x) { return x == 0 || x == 1; });
  }
  if (node.is(kConcatenate))
    return std::ranges::all_of(node.inputs, [](const Node* part) { return is_count(*part); });
  return (node.is(kBroadcast) || node.is(kRearrange) || node.is(kReshape)) &&
         is_count(node.input(0));
}

// The mask of a gather's cotangent is true where any live element was read from.
Value mask_of_reads(const Value& mask) {
  const Node& counts = node_of(mask).input(1);
  if (!is_number(node_of(mask).input(0), 0) || !counts.is(kScatter) || !is_count(counts.input(0)))
    return {};
  return scatter_into(conform(literal(mask, 0), mask), value_of(counts.input(1)),
                      value_of(counts.input(0)) > 0, static_cast<int>(counts.ints()[0]));
}

// A few entries among zeros, or only zeros if `flag` is false. Empty for any other term.
Value entries_if(const Value& flag, const Value& term) {
  const Node& node = node_of(term);
  if (is_all_false(node)) return term;
  const bool is_mask = term.dtype() == DType::kBool;
  Values operands = inputs_of(node);
  const auto clear = [&](Value& x) { x = is_mask ? x && flag : select(flag, x, 0); };
  if (node.is(kScatter)) {
    clear(operands[0]);
  } else if (node.is(kScatterInto) || node.is(kReshape)) {
    operands[0] = entries_if(flag, operands[0]);
    if (operands[0].empty()) return {};
    if (node.is(kScatterInto)) clear(operands[2]);
  } else {
    return {};
  }
  return apply_op(*node.op, operands, node.attributes);
}

Value flag_mask_entries(const Value& both) {
  const int side = input_of(both, 0).shape().is_scalar() ? 0 : 1;
  const Value flag = input_of(both, side);
  return flag.shape().is_scalar() ? entries_if(flag, input_of(both, 1 - side)) : Value();
}

Value flag_entries(const Value& chosen) {
  const Node* other = uniform_source(node_of(chosen).input(2));
  const Value term = input_of(chosen, 1);
  if (!input_of(chosen, 0).shape().is_scalar() || other == nullptr || !is_number(*other, 0) ||
      term.shape() != chosen.shape()) {
    return {};
  }
  return entries_if(input_of(chosen, 0), term);
}

// A few elements of a mask are read without a pass over all of it.
Value gather_before_cast(const Value& value) {
  const Node& table = node_of(value).input(0);
  if (!table.is(kCast) || !value.shape().is_static() ||
      value.shape().element_count() * kSparsePart > table.shape().element_count()) {
    return {};
  }
  return cast(
      apply_op(kGather, {value_of(table.input(0)), input_of(value, 1)}, node_of(value).attributes),
      value.dtype());
}

// Outside a routine, a sum of whole arrays would have fused with its neighbours.
Value add_few_in_place(const Value& total) {
  constexpr std::int64_t kLeastElements = 1024;
  const std::int64_t count = total.shape().element_count();
  const auto are_few = [&](const Node* term) {
    if (term->is(kReshape)) term = term->inputs[0];
    const std::int64_t updates =
        term->is(kScatter) ? term->input(0).shape().element_count() : kDynamic;
    return updates != kDynamic && updates * kSparsePart <= count;
  };
  const bool repays =
      count >= kLeastElements && std::ranges::any_of(node_of(total).inputs, are_few);
  return repays ? add_in_place(total) : Value();
}

}  // namespace

std::span<const Rewrite> cpu_rewrites() {
  static constexpr std::array kRules = {Rewrite{"add-few-in-place", &kAdd, add_few_in_place}};
  return kRules;
}

std::span<const Rewrite> routine_rewrites() {
  static constexpr std::array kRules = {
      Rewrite{"unroll", nullptr, unroll_factorisation},
      Rewrite{"strided-unslice", &kUnslice, strided_unslice},
      Rewrite{"add-in-place", &kAdd, add_in_place},
      Rewrite{"gather-before-cast", &kGather, gather_before_cast},
      Rewrite{"mask-of-reads", &kLess, mask_of_reads},
      Rewrite{"widen-mask-in-place", &kOr, add_in_place},
      Rewrite{"flag-mask-entries", &kAnd, flag_mask_entries},
      Rewrite{"flag-entries", &kSelect, flag_entries},
  };
  return kRules;
}

}  // namespace stitch::detail
