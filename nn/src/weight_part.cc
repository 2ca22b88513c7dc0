#include "nn/src/weight_part.h"

#include <fmt/format.h>
#include <stitch/ops/all_reduce.h>
#include <stitch/ops/rows.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <optional>

namespace stitch::nn {
namespace {

// A table of up to this many elements is updated whole, under a mask. A batch often names more rows
// than it has, so gathering those would cost more.
constexpr std::int64_t kLargestMaskedTable = 1 << 17;

// Lets a vector broadcast over the rows of `table`.
Value per_row(Value vector, const Value& table) {
  while (vector.shape().rank() < table.shape().rank()) vector = expand_dims(vector, -1);
  return vector;
}

std::optional<SparseGradient> gradient_by_rows(const Value& cost, const Variable& weight) {
  if (weight.shape().is_scalar()) return std::nullopt;
  try {
    return sparse_gradient(cost, weight);
  } catch (const GraphError&) {
    return std::nullopt;  // The cost reads it in another way too.
  }
}

void take_rows(WeightPart& part, const SparseGradient& sparse) {
  const Value firsts = first_occurrences(sparse.indices);
  part.rows = sparse.indices;
  part.is_first_of_its_row = firsts == arange(firsts.graph(), size(firsts, 0));
  part.gradient = gather(scatter_add(zeros_like(sparse.rows), firsts, sparse.rows), firsts);
}

}  // namespace

Variable WeightPart::make_state(std::string_view name, const Shape& shape) const {
  return weight.graph().variable(fmt::format("optimizer/{}/{}", weight.name(), name),
                                 Array::zeros(shape, weight.dtype()));
}

Value WeightPart::read(const Variable& variable) const {
  return rows.empty() ? Value(variable) : gather(variable, rows);
}

void WeightPart::write(const Variable& variable, const Value& value) {
  if (!rows.empty()) {
    updates.push_back(assign_rows(variable, rows, value));
  } else if (!is_row_used.empty()) {
    updates.push_back(assign(variable, select(per_row(is_row_used, variable), value, variable)));
  } else {
    updates.push_back(assign(variable, value));
  }
}

Value WeightPart::advance(std::string_view name, const std::function<Value(const Value&)>& next) {
  const Variable state = make_state(name, weight.shape());
  Value value = next(read(state));
  write(state, value);
  return value;
}

Value WeightPart::squared_norm() const {
  // Squares of a float32 gradient may overflow just when clipping is needed.
  const Value squares = square(cast(gradient, DType::kFloat64));
  return sum(rows.empty() ? squares : select(per_row(is_first_of_its_row, squares), squares, 0));
}

std::vector<WeightPart> differentiate(Value& cost, const std::vector<Variable>& weights,
                                      const Communicator& ranks, bool keeps_vectors_whole) {
  const std::vector<Value> dense = gradients(cost, weights);
  std::vector<WeightPart> parts;
  std::vector<Value*> summed = {&cost};
  parts.reserve(weights.size());
  for (const Variable& weight : weights) {
    const Value& whole = dense[parts.size()];
    WeightPart& part = parts.emplace_back(WeightPart{.weight = weight, .gradient = whole});
    summed.push_back(&part.gradient);
    const std::optional<SparseGradient> sparse = gradient_by_rows(cost, weight);
    if (!sparse) continue;
    const bool stays_whole =
        ranks.size() > 1 || (keeps_vectors_whole && weight.shape().rank() == 1);
    if (!stays_whole && weight.shape().element_count() > kLargestMaskedTable) {
      take_rows(part, *sparse);
      continue;
    }
    const Value no_uses = broadcast_to(cost.graph().constant(0.0), {weight.shape()[0]});
    part.is_row_used = scatter_add(no_uses, sparse->indices, 1);
    summed.push_back(&part.is_row_used);
  }
  if (ranks.size() > 1) {
    std::vector<Value> own(summed.size());
    std::ranges::transform(summed, own.begin(), [](const Value* value) { return *value; });
    const std::vector<Value> sums = all_reduce(own, ranks);
    for (std::size_t i = 0; i < sums.size(); ++i) *summed[i] = sums[i];
  }
  for (WeightPart& part : parts) {
    if (!part.is_row_used.empty()) part.is_row_used = part.is_row_used > 0;
  }
  return parts;
}

}  // namespace stitch::nn
