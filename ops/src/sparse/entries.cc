#include "ops/src/sparse/entries.h"

#include "graph/src/lists.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"
#include "ops/src/sparse/analysis.h"

namespace stitch::detail {
namespace sparse {
namespace {

// Checks the keys of `part_count` parts from operand `first` on, and gives the parameter count.
Dim check_parts(const Application& op, std::size_t first, std::size_t part_count) {
  if (op.integer(0) < 0 || std::cmp_greater(op.integer(0), part_count)) {
    op.fail("it has fewer parts than its settings say");
  }
  for (std::size_t i = 0; i < part_count; ++i) require_keys(op, first + i);
  return dim_of_operand(op, first + part_count);
}

Type infer_pattern(const Application& op) {
  std::ignore = op.input(0);
  check_parts(op, 0, op.input_count() - 1);
  return {DType::kInt64, shape_of(std::array{new_symbol()})};
}

Type infer_gram_pattern(const Application& op) {
  if (op.integer(1) < 0 || op.integer(1) > static_cast<std::int64_t>(Triangles::kUpper)) {
    op.fail("there is no such triangle");
  }
  return infer_pattern(op);
}

Type infer_values(const Application& op) {
  const bool has_pattern = &op.op() == &kSparseProduct || &op.op() == &kSparseGram;
  const std::size_t trailing = has_pattern ? 2 : 1;
  const std::size_t part_count = (std::max(op.input_count(), trailing) - trailing) / 2;
  op.require_inputs(2 * part_count + trailing);
  const Dim parameters = check_parts(op, part_count, part_count);
  std::vector<Shape> shapes(part_count);
  for (std::size_t i = 0; i < part_count; ++i) shapes[i] = op.shape(part_count + i);
  if (has_pattern) return infer_from_values(op, shapes, key_vector_shape(op, op.input_count() - 1));
  const std::vector<Dim> dims(&op.op() == &kDenseGram ? 2 : 1, parameters);
  return infer_from_values(op, shapes, shape_of(dims));
}

template <Array (*kFind)(const Evaluation&)>
Array evaluate_pattern(const Evaluation& op) {
  try {
    return kFind(op);
  } catch (const std::bad_alloc&) {
    op.fail("there is no memory for its pattern");
  }
}

// Operands: the keys of all parts, and the parameter count. ints: how many of the parts come
// before those of the Jacobian, and for the second op the triangles.
const Primitive kProductPattern({
    .name = "product_pattern",
    .infer = infer_pattern,
    .evaluate = evaluate_pattern<find_product_pattern>,
    .batch = batch_values,
    .analyses_pattern = true,
});
const Primitive kGramPattern({
    .name = "gram_pattern",
    .infer = infer_gram_pattern,
    .evaluate = evaluate_pattern<find_gram_pattern>,
    .batch = batch_values,
    .analyses_pattern = true,
});

Rules rules_for(std::string_view name, Value (*jvp)(const JvpContext&)) {
  return {.name = name,
          .infer = infer_values,
          .evaluate = analyse_and_run,
          .jvp = jvp,
          .batch = batch_values};
}

Values key_operands(std::span<const Entries> left, const JacobianEntries& jacobian) {
  Values operands;
  for (const Entries& part : left) operands.push_back(part.keys);
  for (const Entries& part : jacobian.parts) operands.push_back(part.keys);
  operands.push_back(jacobian.parameter_count);
  return operands;
}

Value apply_to_parts(const Primitive& op, std::span<const Entries> left,
                     const JacobianEntries& jacobian, const Value& pattern = {}) {
  Values operands;
  for (const std::span<const Entries> parts : {left, std::span(jacobian.parts)}) {
    for (const auto& [keys, values] : parts) {
      operands.push_back(compatible(values.shape(), keys.shape()) ? values : conform(values, keys));
    }
  }
  append(operands, key_operands(left, jacobian));
  if (!pattern.empty()) operands.push_back(pattern);
  return apply_op(op, operands, with_ints({std::ssize(left)}));
}

}  // namespace

const Primitive kSparseProduct(rules_for("sparse_product", product_jvp));
const Primitive kSparseGram(rules_for("sparse_gram", gram_jvp));
const Primitive kDenseGram(rules_for("dense_gram", gram_jvp));
const Primitive kGramDiagonal(rules_for("gram_diagonal", gram_jvp));

}  // namespace sparse

Value product_pattern(std::span<const Entries> left, const JacobianEntries& jacobian) {
  return apply_op(sparse::kProductPattern, sparse::key_operands(left, jacobian),
                  with_ints({std::ssize(left)}));
}

Value sparse_product(std::span<const Entries> left, const JacobianEntries& jacobian,
                     const Value& pattern) {
  return sparse::apply_to_parts(sparse::kSparseProduct, left, jacobian, pattern);
}

Value gram_pattern(std::span<const Entries> middle, const JacobianEntries& jacobian,
                   Triangles triangles) {
  return apply_op(sparse::kGramPattern, sparse::key_operands(middle, jacobian),
                  with_ints({std::ssize(middle), static_cast<std::int64_t>(triangles)}));
}

Value sparse_gram(std::span<const Entries> middle, const JacobianEntries& jacobian,
                  const Value& pattern) {
  return sparse::apply_to_parts(sparse::kSparseGram, middle, jacobian, pattern);
}

Value dense_gram(std::span<const Entries> middle, const JacobianEntries& jacobian) {
  return sparse::apply_to_parts(sparse::kDenseGram, middle, jacobian);
}

Value gram_diagonal(std::span<const Entries> middle, const JacobianEntries& jacobian) {
  return sparse::apply_to_parts(sparse::kGramDiagonal, middle, jacobian);
}

}  // namespace stitch::detail
