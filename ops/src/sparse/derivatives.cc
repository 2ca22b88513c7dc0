#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

#include "graph/src/lists.h"
#include "ops/src/primitives.h"
#include "ops/src/sparse/analysis.h"

// The forward rules of products and Gram matrices. They are written in kSampledProduct, which has
// transposes, and so serve both modes and every order.

namespace stitch::detail::sparse {
namespace {

constexpr std::int64_t kKeysPerRow = key_of(1, 0);

// The matrices here have a vector of keys, or no keys at all if they are zero. Their values may
// have the leading axis of a batch.
Entries joined_parts(std::span<const Entries> parts) {
  if (parts.empty()) return {};
  Extents batch;
  for (const auto& [keys, values] : parts) {
    if (values.shape().rank() > keys.shape().rank()) batch = {extents(values)[0]};
  }
  Values all_keys;
  Values all_values;
  for (const auto& [keys, values] : parts) {
    all_keys.push_back(flatten(keys));
    Extents sizes = batch;
    sizes.push_back(extents(all_keys.back())[0]);
    const bool is_batched = values.shape().rank() > keys.shape().rank();
    all_values.push_back(is_batched ? reshape(values, sizes)
                                    : broadcast_to(reshape(values, {sizes.back()}), sizes));
  }
  if (parts.size() == 1) return {all_keys[0], all_values[0]};
  return {concatenate(all_keys), concatenate(all_values, -1)};
}

Value columns_in(const Value& keys) { return select(keys < 0, keys, remainder(keys, kKeysPerRow)); }

Entries transposed(const Entries& matrix) {
  const Value& keys = matrix.keys;
  if (keys.empty()) return {};
  const Value swapped = columns_in(keys) * kKeysPerRow + floor_divide(keys, kKeysPerRow);
  return {select(keys < 0, keys, swapped), matrix.values};
}

Entries plus_transpose(const Entries& matrix) {
  return matrix.keys.empty() ? matrix : joined_parts(std::array{matrix, transposed(matrix)});
}

// Empty for zero, as are the terms of `sum_of`.
Value product_at(const Entries& a, const Entries& b, const Value& keys) {
  if (a.values.empty() || b.values.empty()) return {};
  return apply_op(kSampledProduct, {a.values, b.values, a.keys, b.keys, keys}, with_ints({2}));
}

Value sum_of(const Value& a, const Value& b) {
  if (a.empty()) return b;
  return b.empty() ? a : a + b;
}

// The operands of a node and their tangents, each as one matrix.
struct Factors {
  explicit Factors(const JvpContext& op) {
    const std::size_t count = value_count(op.node());
    parameter_count = op.input(2 * count);
    const Value diagonal = arange(op.output.graph(), parameter_count) * (kKeysPerRow + 1);
    const Entries identity = {diagonal, conform(literal(op.output, 1), diagonal)};
    std::array<std::vector<Entries>, 2> parts = {{{}, {identity}}};
    std::array<std::vector<Entries>, 2> tangents;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t side = std::cmp_less(i, op.integer(0)) ? 0 : 1;
      const Value keys = op.input(count + i);
      parts[side].push_back({keys, op.input(i)});
      if (side == 1) listed_jacobian.push_back(parts[side].back());
      if (!op.tangents[i].empty()) tangents[side].push_back({keys, op.tangents[i]});
    }
    left = joined_parts(parts[0]);
    jacobian = joined_parts(parts[1]);
    left_tangent = joined_parts(tangents[0]);
    jacobian_tangent = joined_parts(tangents[1]);
  }

  Value parameter_count;
  Entries left;
  Entries left_tangent;
  Entries jacobian;  ///< With its identity rows.
  Entries jacobian_tangent;
  std::vector<Entries> listed_jacobian;
};

// The diagonal of A' S J, for which S J is needed only where A has entries.
Value diagonal_of(const Entries& a, const Entries& s, const Factors& factors) {
  if (a.keys.empty() || s.keys.empty()) return {};
  const Value terms = a.values * product_at(s, factors.jacobian, a.keys);
  const Value one = broadcast_to(literal(terms, 1), {1});
  return apply_op(kSparseMatmul, {terms, one, columns_in(a.keys), factors.parameter_count},
                  with_ints({1}));
}

// A tangent may lack the axis of a batch that only other operands have.
Value like_result(const Value& tangent, const JvpContext& op) {
  return tangent.empty() ? tangent : conform(tangent, op.output);
}

}  // namespace

Value product_jvp(const JvpContext& op) {
  const Factors factors(op);
  const Value pattern = op.input(op.node().inputs.size() - 1);
  return like_result(sum_of(product_at(factors.left_tangent, factors.jacobian, pattern),
                            product_at(factors.left, factors.jacobian_tangent, pattern)),
                     op);
}

// With S = M + M' and W = S J, the matrix is J' W.
Value gram_jvp(const JvpContext& op) {
  const Factors factors(op);
  if (factors.left.keys.empty()) return {};
  const Entries s = plus_transpose(factors.left);
  const Entries ds = plus_transpose(factors.left_tangent);
  const Entries& j = factors.jacobian;
  const Entries& dj = factors.jacobian_tangent;
  if (op.node().is(kGramDiagonal)) {
    const Value half = diagonal_of(dj, s, factors);
    return like_result(sum_of(diagonal_of(j, ds, factors), sum_of(half, half)), op);
  }

  const Value& n = factors.parameter_count;
  const Value places = product_pattern({&s, 1}, {n, factors.listed_jacobian});
  const Entries w = {places, product_at(s, j, places)};
  const Entries dw = {places, sum_of(product_at(ds, j, places), product_at(s, dj, places))};
  const auto tangent_at = [&](const Value& keys) {
    return sum_of(product_at(transposed(j), dw, keys), product_at(transposed(dj), w, keys));
  };
  if (op.node().is(kSparseGram)) {
    return like_result(tangent_at(op.input(op.node().inputs.size() - 1)), op);
  }
  const Value indices = arange(op.output.graph(), n);
  const Value flat = tangent_at(flatten(expand_dims(indices * kKeysPerRow, 1) + indices));
  Extents sizes = extents(flat);
  sizes.back() = n;
  sizes.emplace_back(n);
  return like_result(reshape(flat, sizes), op);
}

}  // namespace stitch::detail::sparse
