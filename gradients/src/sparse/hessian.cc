#include "gradients/src/sparse/hessian.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/slicing.h>

#include "gradients/src/sparse/assembly.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"
#include "ops/src/shapes/sizes.h"

namespace stitch::detail {
namespace {

// So few parameters each get a tangent of their own, which leaves nothing but sums.
constexpr std::int64_t kAlwaysUniform = 8;
// A matrix of scalars is put together from them up to this size.
constexpr std::int64_t kLargestStackedMatrix = 64;

Value stacked(const std::map<std::int64_t, Value>& entries, const Value& zero, std::int64_t n,
              HessianPart part) {
  const bool is_diagonal = part == HessianPart::kDiagonal;
  Values elements(is_diagonal ? n : n * n, zero);
  for (const auto& [key, value] : entries) {
    const std::int64_t i = row_of(key);
    const std::int64_t j = column_of(key);
    if (!is_diagonal) elements[i * n + j] = elements[j * n + i] = value;
    if (is_diagonal && i == j) elements[i] = value;
  }
  return is_diagonal ? stack(elements) : reshape(stack(elements), {n, n});
}

// Terms between parameters go straight to their places, with no analysis of the pattern.
Value scattered(std::span<const Term> terms, Places& places, const Value& zero, HessianPart part) {
  const Extent& count = places.parameter_count();
  const Value n = extent_value(zero, count);
  const bool is_diagonal = part == HessianPart::kDiagonal;
  Values values;
  Values positions;
  Values scalars;
  std::vector<std::int64_t> scalar_positions;
  for (const auto& [row, column, term] : terms) {
    if (const auto i = places.number(*row), j = places.number(*column);
        i && j && count.computed.empty() && term.value.shape().is_scalar()) {
      if (is_diagonal && i != j) continue;
      scalars.push_back(term.value);
      scalar_positions.push_back(is_diagonal ? *i : *i * count.fixed + *j);
      continue;
    }
    const Value i = places.numbers(*row, term.value);
    const Value j = places.numbers(*column, term.value);
    Value position = is_diagonal ? i : i * n + j;
    Value value = term.value;
    if (row->has_holes || column->has_holes || (is_diagonal && row != column)) {
      const Value is_entry = i >= 0 && (is_diagonal ? i == j : j >= 0);
      position = select(is_entry, position, 0);
      value = select(is_entry, value, 0);
    }
    // Where a feed cuts a term off, its indices are not needed either.
    positions.push_back(flatten(apply_op(kSeedGate, {conform(position, value), value})));
    values.push_back(flatten(value));
  }
  if (!scalars.empty()) {
    positions.push_back(zero.graph().constant(Array::copy(scalar_positions)));
    values.push_back(stack(scalars));
  }
  const Extents shape(is_diagonal ? 1 : 2, count);
  if (values.empty() || count.fixed == 0) return broadcast_to(zero, shape);
  const auto added_up = [&](const Value& size) {
    return scatter(concatenate(values), concatenate(positions), size, 0);
  };
  Value flat;
  if (count.computed.empty()) {
    flat = added_up(index_literal(n, is_diagonal ? count.fixed : count.fixed * count.fixed));
  } else {
    // Holes go to the first element, so there must be one.
    flat = slice(added_up((is_diagonal ? n : n * n) + 1), 0, -1);
  }
  const Value half = reshape(flat, shape);
  return half + transpose(half);
}

}  // namespace

LinearMap hessian_map(const Value& cost, std::span<const Value> parameters) {
  const Value gradient = flatten_all(
      or_zeros(pull_back(std::array{cost}, parameters, std::array{literal(cost, 1)}), parameters));
  return [=, inputs = joined(parameters)](std::span<const Masked> direction) {
    return or_zero(push_forward_masked({&gradient, 1}, inputs, direction)[0].value, gradient);
  };
}

Value hessian_part(const Value& cost, std::span<const Value> parameters, HessianPart part) {
  const InternalNodes internal;
  const bool is_diagonal = part == HessianPart::kDiagonal;
  const Extent count = total_size(parameters);
  const bool is_static = count.computed.empty();
  MatrixTerms matrix({&cost, 1}, parameters, is_static && count.fixed <= kAlwaysUniform);
  matrix.find_hessian(is_diagonal, false);
  if (!matrix.has_values()) {
    const LinearMap map = hessian_map(cost, parameters);
    return is_diagonal ? probe_diagonal(map, parameters) : probe_columns(map, parameters);
  }

  const Value zero = zero_like(literal(parameters[0], 0));
  Elimination elimination(matrix, zero.dtype());
  const std::vector<Term> terms = elimination.symmetric_terms(is_diagonal);
  Assembly assembly(elimination, matrix.places(), zero, nullptr);
  if (is_static && count.fixed > 0 && count.fixed <= kLargestStackedMatrix) {
    if (const auto scalars = assembly.scalar_entries(terms))
      return stacked(*scalars, zero, count.fixed, part);
  }
  const auto is_in_parameters = [](const Term& term) {
    return term.row->sources.empty() && term.column->sources.empty();
  };
  if (std::ranges::all_of(terms, is_in_parameters))
    return scattered(terms, matrix.places(), zero, part);
  const JacobianEntries jacobian = assembly.jacobian_for(terms, true);
  return (is_diagonal ? gram_diagonal : dense_gram)(assembly.entries(terms), jacobian);
}

}  // namespace stitch::detail
