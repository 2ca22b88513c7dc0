#include "gradients/src/sparse/elimination.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/slicing.h>

#include <algorithm>

#include "gradients/src/sparse/folding.h"
#include "ops/src/primitives.h"

namespace stitch::detail {
namespace {

// The Jacobian of a shorter vector is held, as is one with many more columns than there are
// parameters, most of which must be repeats.
constexpr std::int64_t kFewestTallRows = 17;
constexpr std::int64_t kMostColumnsPerParameter = 8;
constexpr std::int64_t kPresumedRows = 2048;
constexpr std::int64_t kMostSplitColumns = 4;
constexpr std::int64_t kFewestSplitElements = 1024;

Value as_vector(const Value& array) { return array.shape().rank() == 1 ? array : flatten(array); }

// `vector`, along the rows of `part`.
Value along_rows(const Value& vector, const Columns& part) {
  const Shape& shape = part.value.shape();
  return along_axis(vector, shape.rank(), from_last(shape, part.row_axis));
}

std::vector<Dim> dims_across(const Columns& part) {
  std::vector<Dim> dims = copy_dims(part.value.shape());
  dims[part.row_axis] = 1;
  return dims;
}

// For a term of a tall intermediate.
Columns part_of_rows(const Term& term) {
  return {term.value.value, from_last(term.value.value.shape(), term.row->varying_axes()[0])};
}

}  // namespace

Elimination::Elimination(MatrixTerms& matrix, DType dtype)
    : matrix_(matrix), places_(matrix.places()), dtype_(dtype) {
  for (const Intermediate& intermediate : matrix.intermediates()) {
    rows_[intermediate.block] = row_terms(matrix.live_terms(intermediate));
    if (is_tall(intermediate.block)) tall_.emplace(intermediate.block, std::nullopt);
  }
}

// The columns of a long array with a few are taken one by one. Some then have no entries or share
// theirs with others, and the planner can compute all in one loop.
std::vector<Term> Elimination::by_columns(std::span<const Term> terms) {
  TermSum columns;
  std::vector<Term> open(terms.rbegin(), terms.rend());
  while (!open.empty()) {
    const Term term = open.back();
    open.pop_back();
    const Shape shape = term.value.value.shape();
    const int last = shape.rank() - 1;
    const bool is_narrow = last > 0 && shape[last] >= 1 && shape[last] <= kMostSplitColumns &&
                           (!shape.is_static() || shape.element_count() >= kFewestSplitElements);
    if (!is_narrow) {
      columns.add(term);
      continue;
    }
    const Value whole = unmasked(term.value);
    for (std::int64_t i = 0; i < shape[last]; ++i) {
      const Value part = slice(whole, i, i + 1, last);
      const Value vector = squeeze(part, last);
      const auto moved = [&](const Place* place) {
        place = places_.moved(*place, node_of(part));
        return place == nullptr ? place : places_.moved(*place, node_of(vector));
      };
      const Term own{moved(term.row), moved(term.column), {vector}};
      if (own.row != nullptr && own.column != nullptr) open.push_back(own);
    }
  }
  return columns.terms();
}

Term Elimination::reduced(const Term& term) {
  Value value = unmasked(term.value);
  const Shape shape = value.shape();
  const auto varies = term.row->varies | term.column->varies;
  std::vector<int> summed;
  std::vector<std::int64_t> kept;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (varies.none() || (shape[axis] != 1 && !varies[from_last(shape, axis)])) {
      summed.push_back(axis);
    } else {
      kept.push_back(axis);
    }
  }
  if (!summed.empty()) value = sum(value, summed);
  return {places_.rearranged(*term.row, shape.rank(), kept),
          places_.rearranged(*term.column, shape.rank(), kept),
          {value.dtype() == dtype_ ? value : cast(value, dtype_)}};
}

// The axis, from the last, along which a place runs over all of a tall intermediate.
std::optional<int> Elimination::tall_axis(const Place& place, const Shape& shape) const {
  if (!place.is_formula() || !tall_.contains(place.block) || place.varies.count() != 1)
    return std::nullopt;
  const int axis = place.varying_axes()[0];
  const std::int64_t rows = places_.array_of(place.block).shape().element_count();
  const std::int64_t size = shape[from_last(shape, axis)];
  const bool is_whole = size == kDynamic || size == rows;
  return place.offset == 0 && place.axes[axis].stride == 1 && is_whole ? std::optional(axis)
                                                                       : std::nullopt;
}

bool Elimination::is_tall(int block) const {
  const Shape& shape = places_.array_of(block).shape();
  if (shape.rank() - std::ranges::count(dims_of(shape), 1) != 1) return false;
  if (shape.is_static() && shape.element_count() < kFewestTallRows) return false;
  std::int64_t width = 0;
  for (const auto& [row, column, value] : rows_.at(block)) {
    if (!row->is_formula() || row->varies.count() != 1) return false;
    const int axis = row->varying_axes()[0];
    const Shape& own = value.value.shape();
    if (column->varies_along(axis) && tall_axis(*column, own) != axis) return false;
    const Shape across = shape_of(dims_across({value.value, from_last(own, axis)}));
    if (!across.is_static()) return false;
    width += across.element_count();
  }
  const Extent& count = places_.parameter_count();
  return width > 0 && (!count.computed.empty() || width <= kMostColumnsPerParameter * count.fixed);
}

// The variables of a part's columns, as a vector.
Value Elimination::numbers_across(const Place& place, const Columns& part) {
  Extents sizes = extents(part.value);
  sizes[part.row_axis] = 1;
  return flatten(broadcast_to(places_.numbers(place, part.value), sizes));
}

// Tall intermediates that this one depends on are resolved from the last to the first, as in
// reverse mode, so a long chain of them costs no more than its terms.
const Elimination::Tall& Elimination::jacobian_of(int block) {
  std::optional<Tall>& known = tall_.at(block);
  if (known) return *known;
  Tall made;
  std::map<std::tuple<std::size_t, std::vector<Dim>, int>, std::size_t> positions;
  std::map<int, Value, std::greater<>> factors = {{block, Value()}};
  for (const auto& [source, factor] : factors) {
    for (const Term& term : rows_.at(source)) {
      Columns part = part_of_rows(term);
      if (!factor.empty()) part.value *= along_rows(factor, part);
      if (term.column->varies_along(from_last(part.value.shape(), part.row_axis))) {
        Value& total = factors[term.column->block];
        total = plus(total, as_vector(part.value));
        continue;
      }
      const auto [position, is_new] = positions.try_emplace(
          {term.column->id, dims_across(part), part.row_axis}, made.parts.size());
      if (is_new) {
        made.parts.push_back(part);
        made.places.push_back(term.column);
      } else {
        made.parts[position->second].value += part.value;
      }
    }
  }
  Values numbers;
  for (std::size_t i = 0; i < made.parts.size(); ++i)
    numbers.push_back(numbers_across(*made.places[i], made.parts[i]));
  made.numbers = concatenate(numbers);
  return known.emplace(std::move(made));
}

// If the column runs over a tall intermediate and the row does not, their product with its
// Jacobian.
std::optional<Term> Elimination::without_tall_column(const Term& term) {
  const Shape& shape = term.value.value.shape();
  const std::optional<int> axis = tall_axis(*term.column, shape);
  if (!axis || term.row->varies_along(*axis)) return std::nullopt;
  const Tall& jacobian = jacobian_of(term.column->block);
  const std::array own = {Columns{term.value.value, from_last(shape, *axis)}};
  const std::vector<std::int64_t> kept =
      transformed(term.row->varying_axes(),
                  [&](int varying) -> std::int64_t { return from_last(shape, varying); });
  const Place* row =
      kept.size() <= 1 ? places_.rearranged(*term.row, shape.rank(), kept)
                       : places_.listed(numbers_across(*term.row, own[0]), 0, std::array{term.row});
  return Term{row,
              places_.listed(jacobian.numbers, 1, jacobian.places),
              {weighted_gram(literal(own[0].value, 1), jacobian.parts, own)}};
}

std::vector<Term> Elimination::row_terms(std::span<const Term> terms) {
  TermSum total;
  for (const Term& whole : by_columns(terms)) {
    const Term term = reduced(whole);
    total.add(without_tall_column(term).value_or(term));
  }
  return total.terms();
}

bool Elimination::has_distinct_parameters(const Tall& jacobian) {
  const auto is_plain = [&](const Place* place) {
    return place->is_formula() && places_.is_parameter(place->block);
  };
  if (!std::ranges::all_of(jacobian.places, is_plain)) return false;
  std::optional<Array> numbers = ConstantFolder().evaluate(jacobian.numbers);
  if (!numbers) return false;
  const std::span<std::int64_t> sorted = numbers->mutable_values<std::int64_t>();
  std::ranges::sort(sorted);
  return std::ranges::adjacent_find(sorted) == sorted.end();
}

// For a term whose row and column run over tall intermediates along the same axis.
void Elimination::add_gram(std::vector<Term>& terms, const Term& term, bool is_diagonal) {
  const Tall& left = jacobian_of(term.row->block);
  const Tall& right = jacobian_of(term.column->block);
  const Value weights = as_vector(term.value.value);
  if (is_diagonal && &left == &right && has_distinct_parameters(left)) {
    for (std::size_t i = 0; i < left.parts.size(); ++i) {
      const Columns& part = left.parts[i];
      terms.push_back(reduced(
          {left.places[i], left.places[i], {along_rows(weights, part) * square(part.value)}}));
    }
    return;
  }
  // A diagonal must not cost a whole matrix, so the Jacobians are held if they are smaller.
  const std::int64_t rows = weights.shape().is_static() ? weights.shape()[0] : kPresumedRows;
  if (is_diagonal && std::min(left.numbers.shape()[0], right.numbers.shape()[0]) > rows)
    return terms.push_back(term);
  terms.push_back({places_.listed(left.numbers, 1, left.places),
                   places_.listed(right.numbers, 0, right.places),
                   {&left == &right ? weighted_gram(weights, left.parts)
                                    : weighted_gram(weights, left.parts, right.parts)}});
}

std::vector<Term> Elimination::symmetric_terms(bool is_diagonal) {
  TermSum halves;
  // The other triangle holds the mirror image of each term, but for those on the diagonal.
  std::array<std::vector<Term>, 2> by_diagonal;
  for (const Term& term : matrix_.terms())
    by_diagonal[term.row == term.column ? 1 : 0].push_back(term);
  std::vector<Term> parts = by_columns(by_diagonal[0]);
  const std::size_t first_on_diagonal = parts.size();
  append(parts, by_columns(by_diagonal[1]));
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Term term = reduced(parts[i]);
    if (i >= first_on_diagonal) term.value.value *= 0.5;
    if (term.row->id > term.column->id) std::swap(term.row, term.column);
    halves.add(term);
  }
  std::vector<Term> terms;
  for (Term term : halves.terms()) {
    const Shape shape = term.value.value.shape();
    if (const auto axis = tall_axis(*term.row, shape);
        axis && axis == tall_axis(*term.column, shape)) {
      add_gram(terms, term, is_diagonal);
      continue;
    }
    for (int side = 0; side < 2; ++side) {
      term = without_tall_column(term).value_or(term);
      std::swap(term.row, term.column);
    }
    terms.push_back(term);
  }
  return terms;
}

}  // namespace stitch::detail
