#include "ops/src/linear_algebra/gram.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/strided.h"
#include "support/lapack/blas.h"

// The rules here hold both matrices whole. A planned run does not; see executor/src/run/gram.cc.

namespace stitch::detail {
namespace {

constexpr std::string_view kRowMismatch = "the weights and all parts must have as many rows";

// Of the parts that are the operands from `first` to `end`.
Dim width_of_parts(const Application& op, std::size_t first, std::size_t end) {
  Dim total = 0;
  for (std::size_t i = first; i < end; ++i) {
    const Shape others = with_dim(op.shape(i), static_cast<int>(op.integer(i)), 1);
    if (!others.is_static()) return new_symbol();
    if (__builtin_add_overflow(total, others.element_count(), &total))
      op.fail_shape("there are too many columns");
  }
  return total;
}

Type infer_gram(const Application& op) {
  const std::size_t count = op.input_count();
  if (op.integer(0) < 1 || op.integer(0) >= static_cast<std::int64_t>(count))
    op.fail("there must be at least one left part");
  Dim rows = kDynamic;
  for (std::size_t i = 0; i < count; ++i) {
    if (op.dtype(i) != DType::kFloat64)
      op.fail_type("the operands must have one floating-point type; convert with cast()");
    if (i == 0 && op.shape(0).rank() != 1)
      op.fail_shape("the weights must be a vector or a scalar");
    const std::int64_t axis = i == 0 ? 0 : op.integer(i);
    if (axis < 0 || axis >= op.shape(i).rank()) op.fail_shape("a part lacks its axis of rows");
    const Dim size = op.shape(i)[static_cast<int>(axis)];
    if (size == kDynamic) continue;
    if (rows != kDynamic && rows != size) op.fail_shape(kRowMismatch);
    rows = size;
  }
  const auto first_right = static_cast<std::size_t>(op.integer(0)) + 1;
  const Dim left = width_of_parts(op, 1, first_right);
  const Dim right = first_right == count ? left : width_of_parts(op, first_right, count);
  return {DType::kFloat64, shape_of(std::array{left, right})};
}

// The operands from `first` to `end`, as a matrix of shape [columns, rows].
Array joined_parts(const Evaluation& op, std::size_t first, std::size_t end, std::int64_t rows) {
  std::vector<AxisSplit> splits;
  std::int64_t columns = 0;
  for (std::size_t i = first; i < end; ++i) {
    const AxisSplit& split =
        splits.emplace_back(op.input(i).shape(), static_cast<int>(op.integer(i)));
    if (split.size != rows) op.fail_shape(kRowMismatch);
    columns += split.outer * split.inner;
  }
  Array joined = Array::uninitialized({columns, rows}, DType::kFloat64);
  double* to = joined.mutable_values<double>().data();
  for (std::size_t i = first; i < end && rows > 0; ++i) {
    const AxisSplit& split = splits[i - first];
    const std::span<const double> from = op.input(i).values<double>();
    for (std::int64_t column = 0; column < split.outer * split.inner; ++column) {
      const std::int64_t start = column / split.inner * rows * split.inner + column % split.inner;
      for (std::int64_t row = 0; row < rows; ++row) *to++ = from[start + row * split.inner];
    }
  }
  return joined;
}

Array evaluate_gram(const Evaluation& op) {
  const std::int64_t rows = op.input(1).shape()[static_cast<int>(op.integer(1))];
  const std::span<const double> weights = op.input(0).values<double>();
  if (std::ssize(weights) != rows) op.fail_shape(kRowMismatch);
  const auto first_right = static_cast<std::size_t>(op.integer(0)) + 1;
  const bool is_symmetric = first_right == op.inputs.size();
  Array left = joined_parts(op, 1, first_right, rows);
  const Array right = joined_parts(op, is_symmetric ? 1 : first_right, op.inputs.size(), rows);
  const std::span<double> weighted = left.mutable_values<double>();
  for (std::size_t i = 0; i < weighted.size(); ++i) weighted[i] *= weights[i % rows];

  const blas::ProductSize size{left.shape()[0], right.shape()[0], rows};
  if (std::max({size.rows, size.columns, size.depth}) > blas::kMaxSize)
    op.fail_shape("a matrix has more than 2^31 - 1 rows or columns");
  Array result = Array::zeros({size.rows, size.columns}, DType::kFloat64);
  if (result.size() == 0) return result;
  double* total = result.mutable_values<double>().data();
  blas::multiply<double>({weighted.data(), rows}, {right.values<double>().data(), rows, true}, size,
                         total, size.columns);
  for (std::int64_t i = 0; is_symmetric && i < size.rows; ++i) {
    for (std::int64_t j = 0; j < i; ++j) total[j * size.rows + i] = total[i * size.rows + j];
  }
  return result;
}

// Of shape [batch..., columns, rows], where `part` has `batch_rank` more axes in front.
Value as_batch_of_rows(const Columns& part, int batch_rank) {
  const int last = part.value.shape().rank() - 1;
  Value moved = move_axis(part.value, part.row_axis + batch_rank, last);
  if (last == batch_rank) return expand_dims(moved, last);
  if (last == batch_rank + 1) return moved;
  const Extents sizes = extents(moved);
  Extents merged(sizes.begin(), sizes.begin() + batch_rank);
  merged.push_back(merged_extent(moved, std::span(sizes).first(last).subspan(batch_rank)));
  merged.push_back(sizes.back());
  return reshape(moved, merged);
}

struct GramFactors {
  Value left;
  Value right;
  bool is_symmetric;
};

// `part` gives what stands for an operand of the node.
template <class Part>
GramFactors gram_factors(const Node& gram, int batch_rank, const Part& part) {
  std::array<std::vector<Value>, 2> sides;
  for (std::size_t i = 1; i < gram.inputs.size(); ++i) {
    sides[static_cast<std::int64_t>(i) > gram.ints()[0] ? 1 : 0].push_back(
        as_batch_of_rows({part(i), static_cast<int>(gram.ints()[i])}, batch_rank));
  }
  const Value left = concatenate(sides[0], batch_rank);
  return {left, sides[1].empty() ? left : concatenate(sides[1], batch_rank), sides[1].empty()};
}

Value gram_jvp(const JvpContext& op) {
  const auto moves = [&](std::size_t first, std::size_t end) {
    return !std::ranges::all_of(op.tangents.subspan(first, end - first), &Value::empty);
  };
  const auto first_right = static_cast<std::size_t>(op.integer(0)) + 1;
  const GramFactors at = gram_factors(op.node(), 0, [&](std::size_t i) { return op.input(i); });
  const GramFactors change = gram_factors(op.node(), 0, [&](std::size_t i) {
    return op.tangents[i].empty() ? zero_like(op.input(i)) : op.tangents[i];
  });
  Value total;
  const auto add = [&](const Value& left, const Value& right) {
    const Value term = matrix_product(left, right, false, true);
    total = total.empty() ? term : total + term;
  };
  // A symmetric result is the sum of one half and its transpose.
  if (moves(0, 1))
    add(at.left * (at.is_symmetric ? 0.5 * op.tangents[0] : op.tangents[0]), at.right);
  if (moves(1, first_right)) add(change.left, at.right * op.input(0));
  if (moves(first_right, op.tangents.size())) add(at.left * op.input(0), change.right);
  return at.is_symmetric ? total + matrix_transpose(total) : total;
}

Value batch_gram(const BatchContext& op) {
  const GramFactors at = gram_factors(op.node(), 1, [&](std::size_t i) { return op.batched(i); });
  const Value weights = expand_dims(op.batched(0), 1);
  const Value product = matrix_product(at.left * weights, at.right, false, true);
  return at.is_symmetric ? 0.5 * product + 0.5 * matrix_transpose(product) : product;
}

}  // namespace

const Primitive kGram({
    .name = "weighted_gram",
    .infer = infer_gram,
    .evaluate = evaluate_gram,
    .jvp = gram_jvp,
    .batch = batch_gram,
});

GramOperands::GramOperands(const Node& gram) : weights(value_of(gram.input(0))) {
  for (std::size_t i = 1; i < gram.inputs.size(); ++i) {
    (static_cast<std::int64_t>(i) > gram.ints()[0] ? right : left)
        .push_back({value_of(gram.input(i)), static_cast<int>(gram.ints()[i])});
  }
}

Value weighted_gram(const Value& weights, std::span<const Columns> left,
                    std::span<const Columns> right) {
  const bool is_narrow = weights.dtype() == DType::kFloat32;
  const auto widened = [&](const Value& x) {
    return is_narrow && x.dtype() == DType::kFloat32 ? cast(x, DType::kFloat64) : x;
  };
  std::vector<Value> operands = {widened(weights)};
  std::vector<std::int64_t> settings = {std::ssize(left)};
  for (const std::span<const Columns> side : {left, right}) {
    for (const Columns& part : side) {
      operands.push_back(widened(part.value));
      settings.push_back(normalize_axis("weighted_gram", part.value, part.row_axis));
    }
  }
  if (weights.shape().is_scalar() && !left.empty())
    operands[0] = broadcast_to(operands[0], {extents(left[0].value)[settings[1]]});
  const Value gram = apply_op(kGram, operands, with_ints(std::move(settings)));
  return is_narrow ? cast(gram, DType::kFloat32) : gram;
}

}  // namespace stitch::detail
