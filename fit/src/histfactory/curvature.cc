#include "fit/src/histfactory/curvature.h"

#include <stitch/stitch.h>

// With w and W the first and second derivatives of the cost in the bins, J the Jacobian of the
// bins, and D that of the factors' sums u, the Hessian is
//
//     J^T W J + D^T M D + diagonal(the entries' second derivatives times d cost / d u),
//
// where M holds the second derivatives of the cells in u, weighted by w. A cell is a product, so
// each of its derivatives is the same product with one or two factors replaced by theirs. Nothing
// is divided, and zeros need no care. This file builds half of the matrix, then adds its transpose.

namespace stitch::fit::hist {
namespace {

// The terms values[value[i]] * slopes[entry[i]], each of which belongs at place[i].
struct SlopeTerms {
  std::vector<Index> value;
  std::vector<Index> entry;
  std::vector<Index> place;

  void add(Index value_index, Index entry_index, Index place_index) {
    value.push_back(value_index);
    entry.push_back(entry_index);
    place.push_back(place_index);
  }
  [[nodiscard]] Value of(const Value& values, const Value& slopes) const {
    return take(values, value) * take(slopes, entry);
  }
};

// The sum of the outer products of the rows.
Value outer_products(const Value& a, const Value& b) { return matmul(transpose(a), b); }

class HalfHessian {
 public:
  HalfHessian(const Layout& layout, const Yields& yields, const Value& bin_cost)
      : layout_(layout),
        inputs_(layout.input_count),
        factors_(std::ssize(layout.factors)),
        bin_slopes_(gradient(bin_cost, yields.bins)) {
    std::vector<Value> slopes;
    std::vector<Value> bends;
    for (std::size_t i = 0; i < yields.entry_values.size(); ++i) {
      slopes.push_back(elementwise_derivative(yields.entry_values[i], yields.entry_inputs[i]));
      bends.push_back(elementwise_derivative(slopes.back(), yields.entry_inputs[i]));
    }
    slopes_ = concatenate(slopes);
    const Value link_slopes = elementwise_derivative(yields.factors, yields.sums);
    table_ = concatenate(
        {yields.factors, link_slopes, 0.5 * elementwise_derivative(link_slopes, yields.sums)});

    add_first_derivatives(elementwise_derivative(bin_slopes_, yields.bins), concatenate(bends));
    add_second_derivatives();
  }

  /// Flat, row by row.
  Value matrix;
  /// What belongs on the diagonal of the whole Hessian.
  Value diagonal;

 private:
  [[nodiscard]] const std::vector<Index>& entries_of(Index factor) const {
    return layout_.factors[factor].entries;
  }
  [[nodiscard]] Input input_of(Index entry) const { return layout_.entries[entry].input; }

  void add_first_derivatives(const Value& bin_bends, const Value& entry_bends) {
    Products products;
    std::vector<Index> bins;
    std::vector<Index> factors;
    SlopeTerms terms;
    for (const Cell& cell : layout_.cells) {
      for (std::size_t i = 0; i < cell.factors.size(); ++i) {
        if (entries_of(cell.factors[i]).empty()) continue;
        std::vector<Index> elements = cell.factors;
        elements[i] += factors_;
        const Index product = products.add(elements);
        bins.push_back(cell.bin);
        factors.push_back(cell.factors[i]);
        for (const Index entry : entries_of(cell.factors[i])) {
          terms.add(product, entry, (cell.bin * inputs_) + input_of(entry));
        }
      }
    }
    const Value cell_slopes = products.of(table_);
    const Value jacobian =
        reshape(add_up(terms.of(cell_slopes, slopes_), terms.place, layout_.bin_count * inputs_),
                {layout_.bin_count, inputs_});
    matrix = flatten(outer_products(jacobian, expand_dims(0.5 * bin_bends, 1) * jacobian));

    const Value sum_slopes = add_up(cell_slopes * take(bin_slopes_, bins), factors, factors_);
    diagonal = add_up(take(sum_slopes, members(layout_.entries, &Entry::factor)) * entry_bends,
                      members(layout_.entries, &Entry::input), inputs_);
  }

  // The first factor of a pair has a single entry if either has. Otherwise it is the one that the
  // whole sample shares, so that few different factors come first.
  [[nodiscard]] Index pair_key(Index a, Index b) const {
    if (entries_of(b).size() == 1) std::swap(a, b);
    return (a * factors_) + b;
  }

  void add_second_derivatives() {
    Products products;
    std::vector<Index> bins;
    std::vector<Index> pair_of_product;
    Numbering pairs;
    for (const Cell& cell : layout_.cells) {
      for (std::size_t i = 0; i < cell.factors.size(); ++i) {
        if (entries_of(cell.factors[i]).empty()) continue;
        const bool is_bent = layout_.factors[cell.factors[i]].link != Link::kIdentity;
        for (std::size_t j = is_bent ? i : i + 1; j < cell.factors.size(); ++j) {
          if (entries_of(cell.factors[j]).empty()) continue;
          std::vector<Index> elements = cell.factors;
          elements[i] += factors_;
          elements[j] += factors_;
          products.add(elements);
          bins.push_back(cell.bin);
          pair_of_product.push_back(pairs(pair_key(cell.factors[i], cell.factors[j])));
        }
      }
    }
    if (pairs.size() == 0) return;
    const Value weights =
        add_up(products.of(table_) * take(bin_slopes_, bins), pair_of_product, pairs.size());
    add_narrow_pairs(pairs.keys(), weights);
    add_wide_pairs(pairs.keys(), weights);
  }

  // A pair whose first factor has one entry adds to one row.
  void add_narrow_pairs(const std::vector<Index>& pairs, const Value& weights) {
    SlopeTerms firsts;
    SlopeTerms terms;
    for (Index pair = 0; pair < std::ssize(pairs); ++pair) {
      const std::vector<Index>& first = entries_of(pairs[pair] / factors_);
      if (first.size() != 1) continue;
      for (const Index entry : entries_of(pairs[pair] % factors_)) {
        terms.add(std::ssize(firsts.value), entry,
                  (input_of(first[0]) * inputs_) + input_of(entry));
      }
      firsts.add(pair, first[0], 0);
    }
    if (terms.place.empty()) return;
    matrix = scatter_add(matrix, constant_beside(matrix, terms.place),
                         terms.of(firsts.of(weights, slopes_), slopes_));
  }

  // The other pairs add outer products, which one matrix product sums over their first factors.
  // Its columns are only those inputs that take part, which leaves out the per-bin ones.
  void add_wide_pairs(const std::vector<Index>& pairs, const Value& weights) {
    Numbering rows;
    Numbering columns;
    SlopeTerms terms;
    for (Index pair = 0; pair < std::ssize(pairs); ++pair) {
      if (entries_of(pairs[pair] / factors_).size() == 1) continue;
      const Index row = rows(pairs[pair] / factors_);
      for (const Index entry : entries_of(pairs[pair] % factors_)) {
        terms.add(pair, entry, row);
        columns(input_of(entry));
      }
    }
    if (rows.size() == 0) return;
    SlopeTerms firsts;
    for (Index row = 0; row < rows.size(); ++row) {
      for (const Index entry : entries_of(rows.keys()[row])) {
        firsts.add(0, entry, row);
        columns(input_of(entry));
      }
    }
    const auto dense = [&](SlopeTerms& sparse, const Value& values) {
      for (std::size_t i = 0; i < sparse.place.size(); ++i) {
        sparse.place[i] = (sparse.place[i] * columns.size()) + columns(input_of(sparse.entry[i]));
      }
      return reshape(add_up(values, sparse.place, rows.size() * columns.size()),
                     {rows.size(), columns.size()});
    };
    const Value block = outer_products(dense(firsts, take(slopes_, firsts.entry)),
                                       dense(terms, terms.of(weights, slopes_)));
    std::vector<Index> places;
    places.reserve(columns.size() * columns.size());
    for (const Input row : columns.keys()) {
      for (const Input column : columns.keys()) places.push_back((row * inputs_) + column);
    }
    matrix = scatter_add(matrix, constant_beside(matrix, places), flatten(block));
  }

  const Layout& layout_;
  Index inputs_;
  Index factors_;
  Value bin_slopes_;
  Value slopes_;  // Of the entries.
  Value table_;   // The factors, their slopes, and half their second derivatives.
};

}  // namespace

Value structured_hessian(const Layout& layout, const Yields& yields, const Value& bin_cost,
                         const Value& diagonal) {
  const Index n = layout.input_count;
  Value half = broadcast_to(diagonal.graph().constant(0.0), {n * n});
  Value whole_diagonal = diagonal;
  if (!layout.entries.empty()) {
    const HalfHessian parts(layout, yields, bin_cost);
    half = parts.matrix;
    whole_diagonal += parts.diagonal;
  }
  std::vector<Index> places(n);
  for (Index i = 0; i < n; ++i) places[i] = i * (n + 1);
  half = reshape(scatter_add(half, constant_beside(half, places), 0.5 * whole_diagonal), {n, n});
  return half + transpose(half);
}

Value elementwise_derivative(const Value& y, const Value& x) {
  return jvp({y}, {x}, {ones_like(x)}).front();
}

}  // namespace stitch::fit::hist
