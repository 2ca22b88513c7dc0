#include "ops/src/sparse/analysis.h"

#include <stitch/graph/error.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>

#include <algorithm>

#include "graph/src/reject.h"
#include "ops/src/linear_algebra/matrices.h"
#include "ops/src/primitives.h"

namespace stitch::detail::sparse {
namespace {

constexpr std::string_view kValuesMismatch = "the values must have the shape of their keys";
constexpr std::string_view kBatchesDiffer = "the batches of its values differ in size";

// Whether `values` has the shape `own`, perhaps after the axis of a batch.
bool fits(const Shape& values, const Shape& own) {
  const int extra = values.rank() - own.rank();
  if (extra != 0 && extra != 1) return false;
  for (int axis = 0; axis < own.rank(); ++axis) {
    const std::int64_t size = values[axis + extra];
    if (size != own[axis] && size != kDynamic && own[axis] != kDynamic) return false;
  }
  return true;
}

Shape with_batch(Dim batch, const Shape& shape) {
  std::vector<Dim> dims = copy_dims(shape);
  dims.insert(dims.begin(), batch);
  return shape_of(dims);
}

bool has_batch_axis(const Node& node, std::size_t operand) {
  const bool takes_vectors =
      node.is(kSparseMatmul) || node.is(kSparseReach) || node.is(kSampledProduct);
  const int rank = takes_vectors ? 1 : node.input(value_count(node) + operand).shape().rank();
  return node.input(operand).shape().rank() > rank;
}

}  // namespace

Array Analysis::evaluate(const Evaluation& op) {
  const auto is_batched = [&](std::size_t i) {
    return op.input(i).shape().rank() > value_shapes_[i].rank();
  };
  std::optional<std::int64_t> batch;
  values_.resize(value_shapes_.size());
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Shape& shape = op.input(i).shape();
    if (!fits(shape, value_shapes_[i])) op.fail_shape(kValuesMismatch);
    if (is_batched(i) && std::exchange(batch, shape[0]).value_or(shape[0]) != shape[0]) {
      op.fail_shape(kBatchesDiffer);
    }
    values_[i] = op.input(i).data();
  }
  check(op);

  Array result = Array::uninitialized(batch ? with_batch(*batch, result_shape_) : result_shape_,
                                      op.node.dtype());
  if (result.size() == 0) return result;
  dispatch_floating(result.dtype(), [&]<class T>(T) {
    T* example = result.mutable_values<T>().data();
    for (std::int64_t done = 0; done < batch.value_or(1); ++done) {
      op.runtime.check_cancelled();
      run(op.runtime, values_, example + done * result_shape_.element_count());
      for (std::size_t i = 0; batch && i < values_.size(); ++i) {
        if (!is_batched(i)) continue;
        values_[i] = static_cast<const T*>(values_[i]) + op.input(i).size() / *batch;
      }
    }
  });
  return result;
}

std::size_t value_count(const Node& node) {
  return std::ranges::count_if(node.inputs, is_floating, &Node::dtype);
}

std::unique_ptr<Analysis> analyse(const Evaluation& keys) {
  try {
    if (keys.node.is(kSparseMatmul) || keys.node.is(kSparseReach)) return analyse_matmul(keys);
    if (keys.node.is(kSampledProduct)) return analyse_sampled_product(keys);
    if (keys.node.is(kSparseProduct)) return analyse_product(keys);
    return keys.node.is(kGramDiagonal) ? analyse_diagonal(keys) : analyse_gram(keys);
  } catch (const std::bad_alloc&) {
    keys.fail("there is no memory to analyse its pattern");
  }
}

Array analyse_and_run(const Evaluation& op) {
  return analyse({op.node, op.inputs.subspan(value_count(op.node)), op.runtime})->evaluate(op);
}

// The axes of nested batches are merged into one.
Value batch_values(const BatchContext& op) {
  const Node& node = op.node();
  const std::size_t count = value_count(node);
  if (std::find(op.is_batched.begin() + count, op.is_batched.end(), true) != op.is_batched.end()) {
    reject<GraphError>("vmap: the pattern of {} varies over the batch; only its values may",
                       describe(node));
  }
  std::vector<Value> operands(op.operands.begin(), op.operands.end());
  std::optional<Extent> inner;
  for (std::size_t i = 0; i < count; ++i) {
    if (has_batch_axis(node, i)) inner = extents(operands[i])[op.is_batched[i] ? 1 : 0];
  }
  if (!inner) return apply_op(*node.op, operands, node.attributes);

  const Extents batches = {op.batch_size, *inner};
  for (std::size_t i = 0; i < count; ++i) {
    if (!op.is_batched[i] && !has_batch_axis(node, i)) continue;
    const Value both = has_batch_axis(node, i) ? op.batched(i) : expand_dims(operands[i], 1);
    Extents sizes = extents(both);
    sizes[1] = *inner;
    const Value full = broadcast_to(both, sizes);
    sizes.erase(sizes.begin());
    sizes[0] = merged_extent(full, batches);
    operands[i] = reshape(full, sizes);
  }
  const Value merged = apply_op(*node.op, operands, node.attributes);
  Extents sizes = extents(merged);
  sizes[0] = *inner;
  sizes.insert(sizes.begin(), op.batch_size);
  return reshape(merged, sizes);
}

Type infer_from_values(const Application& op, std::span<const Shape> value_shapes,
                       const Shape& result) {
  std::optional<Dim> batch;
  for (std::size_t i = 0; i < value_shapes.size(); ++i) {
    if (!is_floating(op.dtype(i)) || op.dtype(i) != op.dtype(0)) {
      op.fail_type("the values must have one floating-point type; convert with cast()");
    }
    if (!fits(op.shape(i), value_shapes[i])) op.fail_shape(kValuesMismatch);
    if (op.shape(i).rank() == value_shapes[i].rank()) continue;
    const Dim own = dims_of(op.shape(i))[0];
    if (!batch || is_symbol(*batch)) batch = own;
    if (!is_symbol(own) && own != *batch) op.fail_shape(kBatchesDiffer);
  }
  return {value_shapes.empty() ? DType::kFloat64 : op.dtype(0),
          batch ? with_batch(*batch, result) : result};
}

void require_keys(const Application& op, std::size_t operand) {
  if (op.dtype(operand) != DType::kInt64) op.fail_type("keys must be int64");
}

const Shape& key_vector_shape(const Application& op, std::size_t operand) {
  require_keys(op, operand);
  if (op.shape(operand).rank() != 1) op.fail_shape("the keys must be a vector");
  return op.shape(operand);
}

Value summed_over_batch(const Value& term, const Value& operand) {
  return term.shape().rank() > operand.shape().rank() ? sum(term, 0) : term;
}

}  // namespace stitch::detail::sparse
