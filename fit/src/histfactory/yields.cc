#include "fit/src/histfactory/yields.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>

namespace stitch::fit::hist {
namespace {

// The corner is rounded over a hundred thousandth of the largest variation. A minimum often lies
// on it, and Newton's method would stall at a sharp one.
Value clipped_at_zero(const Layout& layout, const Value& sums) {
  constexpr double kRounding = 1e-5;
  std::vector<double> reaches(layout.factors.size());
  for (const Entry& entry : layout.entries) {
    double& reach = reaches[entry.factor];
    reach = std::max(
        {reach, kRounding * std::abs(entry.ends.low), kRounding * std::abs(entry.ends.high)});
  }
  const Value reach = constant_beside(sums, reaches);
  return select(sums >= reach, sums,
                select(sums <= -reach, 0.0, square(sums + reach) / (4.0 * reach)));
}

Value linked(const Layout& layout, const Value& sums) {
  const std::vector<Factor>& factors = layout.factors;
  Value result = sums;
  for (const Link link : {Link::kExponential, Link::kClippedAtZero}) {
    if (std::ranges::find(factors, link, &Factor::link) == factors.end()) continue;
    Array mask = Array::uninitialized({factors.size()}, DType::kBool);
    std::ranges::transform(factors, mask.mutable_values<bool>().begin(),
                           [link](const Factor& factor) { return factor.link == link; });
    result = select(sums.graph().constant(mask),
                    link == Link::kExponential ? exp(sums) : clipped_at_zero(layout, sums), result);
  }
  return result;
}

// Shifts are linear in the inputs and their even shapes. Where many of a matrix's elements would
// be in use, a product with it beats gathering and scattering.
std::optional<Value> with_dense_shifts(const Value& sums, std::span<const Entry> group,
                                       const Value& inputs) {
  constexpr Index kMostElementsPerEntry = 5;
  if (!is_shift(group[0].curve)) return std::nullopt;
  Numbering rows;
  Numbering columns;
  for (const Entry& entry : group) {
    rows(entry.factor);
    columns(entry.input);
  }
  if (rows.size() * columns.size() > kMostElementsPerEntry * std::ssize(group)) return std::nullopt;

  std::vector<double> weights(rows.size() * 2 * columns.size());
  for (const Entry& entry : group) {
    const Index place = (rows(entry.factor) * 2 * columns.size()) + columns(entry.input);
    weights[place] += entry.ends.odd();
    weights[place + columns.size()] += entry.ends.even();
  }
  const Value x = take(inputs, columns.keys());
  const Value matrix = x.graph().constant(Array::view(weights, {rows.size(), 2 * columns.size()}));
  return scatter_add(sums, constant_beside(x, rows.keys()),
                     matmul(matrix, concatenate({x, even_shape(group[0].curve, x)})));
}

}  // namespace

Yields::Yields(const Layout& layout, const Value& inputs)
    : sums(constant_beside(inputs, members(layout.factors, &Factor::offset))) {
  for (auto first = layout.entries.begin(); first != layout.entries.end();) {
    const Curve curve = first->curve;
    const auto last = std::find_if(first, layout.entries.end(),
                                   [curve](const Entry& entry) { return entry.curve != curve; });
    const std::span<const Entry> group(first, last);
    entry_inputs.push_back(take(inputs, members(group, &Entry::input)));
    entry_values.push_back(evaluate(curve, entry_inputs.back(), members(group, &Entry::ends)));
    const std::optional<Value> dense = with_dense_shifts(sums, group, inputs);
    sums = dense ? *dense
                 : scatter_add(sums, constant_beside(inputs, members(group, &Entry::factor)),
                               entry_values.back());
    first = last;
  }
  factors = linked(layout, sums);

  Products products;
  for (const Cell& cell : layout.cells) products.add(cell.factors);
  cells = products.of(factors);
  bins = add_up(cells, members(layout.cells, &Cell::bin), layout.bin_count);
}

Index Products::add(std::span<const Index> elements) {
  while (layers_.size() < elements.size()) layers_.emplace_back(size_, Layout::kOne);
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    layers_[i].push_back(i < elements.size() ? elements[i] : Layout::kOne);
  }
  return size_++;
}

Value Products::of(const Value& table) const {
  Value product = take(table, layers_.front());
  for (std::size_t i = 1; i < layers_.size(); ++i) product *= take(table, layers_[i]);
  return product;
}

Value take(const Value& table, const std::vector<Index>& indices) {
  return gather(table, constant_beside(table, indices));
}

Value add_up(const Value& terms, const std::vector<Index>& indices, Index size) {
  return scatter_add(broadcast_to(terms.graph().constant(0.0), {size}),
                     constant_beside(terms, indices), terms);
}

}  // namespace stitch::fit::hist
