#include "fit/src/likelihood/histfactory/entry_sums.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <optional>

#include "fit/src/likelihood/histfactory/yields.h"

// Entries form a sparse matrix of factors by inputs. Where much of it is in use, passes over all of
// it beat gathering and scattering.

namespace stitch::fit::hist {
namespace {

constexpr Index kMostWeightsPerShift = 5;
constexpr Index kMostCurvesPerEntry = 2;
// Fewer entries than this take less time than the further steps of a grid.
constexpr Index kFewestGridEntries = 512;
// A loop pays for each of its rows, and for vectors that are partial or straddle cache lines. So a
// grid is walked this many rows at a time, and its width is a multiple of the other number.
constexpr Index kRowsPerRun = 8;
constexpr Index kWidthStep = 4;

Index rounded_up(Index size, Index step) { return (size + step - 1) / step * step; }

struct Pattern {
  explicit Pattern(std::span<const Entry> group) {
    for (const Entry& entry : group) {
      rows(entry.factor);
      columns(entry.input);
    }
  }
  [[nodiscard]] Index size() const { return rows.size() * columns.size(); }

  Numbering rows;
  Numbering columns;
};

// Vectors that meet a matrix are kept as columns, so that no step has to turn them.
Value as_column(const Value& beside, const std::vector<Index>& indices) {
  return beside.graph().constant(Array::view(indices, {indices.size(), 1}));
}

Value add_up_at(const Value& terms, const Value& indices, Index size) {
  return scatter_add(broadcast_to(terms.graph().constant(0.0), {size}), indices, terms);
}

// The sum of the rows times their factors' elements of `weights`, as a column. Transposing a
// constant matrix instead would make a second copy of it, to crowd the cache.
Value weighted_rows(const Value& matrix, const Value& weights, const std::vector<Index>& factors) {
  const Value indices = matrix.graph().constant(Array::view(factors, {1, factors.size()}));
  return transpose(matmul(gather(weights, indices), matrix));
}

std::vector<Index> repeated(const std::vector<Index>& items, Index times) {
  std::vector<Index> result;
  for (Index i = 0; i < times; ++i) result.insert(result.end(), items.begin(), items.end());
  return result;
}

// Shifts are linear in the inputs and their even shapes.
EntrySums as_weights(const Layout& layout, std::span<const Entry> group, Pattern pattern,
                     const Value& inputs) {
  Numbering bent;
  for (const Entry& entry : group) {
    if (entry.ends.even() != 0) bent(entry.input);
  }
  const Index first_even = pattern.columns.size();
  const Index width = first_even + bent.size();
  std::vector<double> weights(pattern.rows.size() * width);
  for (const Entry& entry : group) {
    double* row = &weights[pattern.rows(entry.factor) * width];
    row[pattern.columns(entry.input)] += entry.ends.odd();
    if (entry.ends.even() != 0) row[first_even + bent(entry.input)] += entry.ends.even();
  }
  const Value matrix = inputs.graph().constant(Array::view(weights, {pattern.rows.size(), width}));
  const std::vector<Index> factors = pattern.rows.keys();
  std::vector<Index> sources = pattern.columns.keys();
  sources.insert(sources.end(), bent.keys().begin(), bent.keys().end());
  const Value rows = as_column(inputs, factors);
  const Value columns = as_column(inputs, sources);
  Array is_even = Array::zeros({width, 1}, DType::kBool);
  std::ranges::fill(is_even.mutable_values<bool>().subspan(first_even), true);

  const Value x = gather(inputs, columns);
  const Value shapes = select(inputs.graph().constant(is_even), even_shape(group[0].curve, x), x);
  return {add_up_at(matmul(matrix, shapes), rows, std::ssize(layout.factors)),
          [=, count = layout.input_count](const Value& sum_slopes) {
            const Value by_shape = weighted_rows(matrix, sum_slopes, factors);
            return add_up_at(by_shape * elementwise_derivative(shapes, x), columns, count);
          }};
}

// Logarithms of exponentials, with flat ones in the gaps. Nothing if two entries share a place.
std::optional<EntrySums> as_grid(const Layout& layout, std::span<const Entry> group,
                                 Pattern pattern, const Value& inputs) {
  const Index width = rounded_up(pattern.columns.size(), kWidthStep);
  const Index height = rounded_up(pattern.rows.size(), kRowsPerRun);
  std::vector<CurveEnds> ends(height * width, {1, 1});
  std::vector<bool> is_taken(ends.size());
  for (const Entry& entry : group) {
    const Index place = (pattern.rows(entry.factor) * width) + pattern.columns(entry.input);
    if (is_taken[place]) return std::nullopt;
    is_taken[place] = true;
    ends[place] = entry.ends;
  }
  std::vector<Index> factors = pattern.rows.keys();
  factors.resize(height, Layout::kOne);
  const Value rows = as_column(inputs, factors);
  std::vector<Index> sources = pattern.columns.keys();
  sources.resize(width, sources[0]);
  const Value columns = as_column(inputs, sources);

  const Value run = take(inputs, repeated(sources, kRowsPerRun));
  const Value x = broadcast_to(run, {height / kRowsPerRun, kRowsPerRun * width});
  const Value values = evaluate(group[0].curve, x, ends);
  const Value ones = constant_beside(x, std::vector<double>(width, 1));
  const Value totals = matmul(reshape(values, {height, width}), expand_dims(ones, 1));
  return EntrySums{add_up_at(totals, rows, std::ssize(layout.factors)),
                   [=, count = layout.input_count](const Value& sum_slopes) {
                     const Value slopes =
                         reshape(elementwise_derivative(values, x), {height, width});
                     return add_up_at(transpose(weighted_rows(slopes, sum_slopes, factors)),
                                      transpose(columns), count);
                   }};
}

}  // namespace

EntrySums add_up_entries(const Layout& layout, std::span<const Entry> group, const Value& inputs,
                         const Value& entry_inputs, const Value& entry_values) {
  const Pattern pattern(group);
  const Index count = std::ssize(group);
  if (is_shift(group[0].curve) && pattern.size() <= kMostWeightsPerShift * count) {
    return as_weights(layout, group, pattern, inputs);
  }
  if (group[0].curve == Curve::kLogSmoothExponential && count >= kFewestGridEntries &&
      pattern.size() <= kMostCurvesPerEntry * count) {
    if (std::optional<EntrySums> grid = as_grid(layout, group, pattern, inputs)) return *grid;
  }
  const Value factors = constant_beside(inputs, transformed(group, &Entry::factor));
  const Value sources = constant_beside(inputs, transformed(group, &Entry::input));
  return {add_up_at(entry_values, factors, std::ssize(layout.factors)),
          [=, input_count = layout.input_count](const Value& sum_slopes) {
            const Value slopes = elementwise_derivative(entry_values, entry_inputs);
            return add_up_at(gather(sum_slopes, factors) * slopes, sources, input_count);
          }};
}

}  // namespace stitch::fit::hist
