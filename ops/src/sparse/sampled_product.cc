#include <algorithm>

#include "ops/src/linear_algebra/matmul.h"
#include "ops/src/sparse/compressed.h"

// The op in which derivatives of the other sparse ops are written. Its three forms walk the same
// terms A_ij B_jk C_ik, so a transpose costs what the product does.

namespace stitch::detail::sparse {
namespace {

class SampledProduct final : public AnalysisOf<SampledProduct> {
 public:
  explicit SampledProduct(const Evaluation& op) : asked_(op.integer(0)) {
    Index column_count = 0;
    for (std::size_t i = 0; i < 3; ++i) {
      const Keys keys = op.input(i).values<std::int64_t>();
      if (std::ranges::count(keys, kKeyOutside) > 0) op.fail("an entry is outside the matrix");
      const Bounds bounds = checked_bounds(op, {&keys, 1});
      factors_.push_back(entries_by_row({&keys, 1}, bounds.rows));
      if (i > 0) column_count = std::max(column_count, bounds.columns);
      (i == asked_ ? result_shape_ : value_shapes_.emplace_back()) = op.input(i).shape();
    }
    row_.resize(column_count);
  }

  template <class T>
  void compute(Runtime& runtime, Parts values, T* result) {
    const T* first = static_cast<const T*>(values[0]);
    const T* second = static_cast<const T*>(values[1]);
    std::fill_n(result, result_shape_[0], T{0});
    for (Index i = 0; i < factors_[2].size(); ++i) {
      const std::span<const Listed> sampled = factors_[2][i];
      if (sampled.empty()) continue;
      runtime.check_cancelled();
      for (const Listed& c : sampled) row_[c.column] = {0, i};
      if (asked_ == 2) {
        for_each_term(i, [&](Index a, Index b, double& c) { c += first[a] * second[b]; });
        for (const Listed& c : sampled) result[c.position] = row_[c.column].value;
        continue;
      }
      for (const Listed& c : sampled) row_[c.column].value += second[c.position];
      if (asked_ == 0) {
        for_each_term(i, [&](Index a, Index b, double c) { result[a] += first[b] * c; });
      } else {
        for_each_term(i, [&](Index a, Index b, double c) { result[b] += first[a] * c; });
      }
    }
  }

 private:
  // An element of C, and the row in which it was last met.
  struct Element {
    double value = 0;
    Index row = kNoIndex;
  };

  template <class Visit>
  void for_each_term(Index row, const Visit& visit) {
    for (const Listed& a : factors_[0][row]) {
      for (const Listed& b : factors_[1][a.column]) {
        if (row_[b.column].row == row) visit(a.position, b.position, row_[b.column].value);
      }
    }
  }

  std::size_t asked_;
  std::vector<Buckets<Listed>> factors_;
  std::vector<Element> row_;
};

Type infer_sampled_product(const Application& op) {
  op.require_inputs(5);
  const std::int64_t asked = op.integer(0);
  if (asked < 0 || asked > 2) op.fail("it has only three factors");
  std::vector<Shape> shapes;
  for (std::size_t i = 2; i < 5; ++i) shapes.push_back(key_vector_shape(op, i));
  shapes.erase(shapes.begin() + asked);
  return infer_from_values(op, shapes, op.shape(2 + asked));
}

Value transpose_sampled_product(const Operation& op, const Value& cotangent, std::size_t operand) {
  std::vector<Value> operands = inputs_of(op.node());
  const std::int64_t asked = op.integer(0);
  operands.insert(operands.begin() + asked, cotangent);
  const auto factor = static_cast<std::int64_t>(operand) + (std::cmp_less(operand, asked) ? 0 : 1);
  operands.erase(operands.begin() + factor);
  return summed_over_batch(apply_op(kSampledProduct, operands, with_ints({factor})),
                           op.input(operand));
}

}  // namespace

std::unique_ptr<Analysis> analyse_sampled_product(const Evaluation& keys) {
  return std::make_unique<SampledProduct>(keys);
}

const Primitive kSampledProduct({
    .name = "sampled_product",
    .infer = infer_sampled_product,
    .evaluate = analyse_and_run,
    .jvp = bilinear_jvp,
    .transpose = transpose_sampled_product,
    .batch = batch_values,
    .differentiable_operands = 2,
});

}  // namespace stitch::detail::sparse
