#include "fit/src/likelihood/histfactory/curvature.h"

#include <stitch/stitch.h>

#include <algorithm>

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

// The sum of the outer products of the rows, for each matrix of a batch.
Value outer_products(const Value& a, const Value& b) {
  return matmul(a.shape().rank() == 2 ? transpose(a) : transpose(a, {0, 2, 1}), b);
}

// The bins by channel, each channel with only the inputs that it depends on.
struct ChannelBlocks {
  // `terms` have their bin as their place.
  ChannelBlocks(const Layout& layout, const SlopeTerms& terms)
      : columns(layout.channel_sizes.size()) {
    for (std::size_t channel = 0; channel < columns.size(); ++channel) {
      height = std::max(height, layout.channel_sizes[channel]);
      for (Index row = 0; row < layout.channel_sizes[channel]; ++row)
        bins.emplace_back(channel, row);
    }
    for (std::size_t i = 0; i < terms.place.size(); ++i) {
      const Index column =
          columns[bins[terms.place[i]].first](layout.entries[terms.entry[i]].input);
      width = std::max(width, column + 1);
    }
  }

  [[nodiscard]] Index count() const { return std::ssize(columns); }
  [[nodiscard]] Index row_of(Index bin) const {
    return (bins[bin].first * height) + bins[bin].second;
  }

  // Whether their products, padded to one size, cost less than that of the whole Jacobian.
  [[nodiscard]] bool are_cheaper(const Layout& layout) const {
    constexpr Index kMultiplicationsPerScatter = 100;
    return count() * (height + kMultiplicationsPerScatter) * width * width <
           layout.bin_count * layout.input_count * layout.input_count;
  }

  /// The channel of each bin, and its place in it.
  std::vector<std::pair<Index, Index>> bins;
  std::vector<Numbering> columns;
  Index height = 0;
  Index width = 0;
};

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

  /// The matrix, flat and row by row, is `dense` if that is not empty, plus the terms of `sparse`
  /// at their places.
  Value dense;
  std::vector<Value> sparse;
  std::vector<Index> places;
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
          terms.add(product, entry, cell.bin);
        }
      }
    }
    const Value cell_slopes = products.of(table_);
    add_jacobian_products(std::move(terms), cell_slopes, 0.5 * bin_bends);

    const Value sum_slopes = add_up(cell_slopes * take(bin_slopes_, bins), factors, factors_);
    diagonal = add_up(take(sum_slopes, transformed(layout_.entries, &Entry::factor)) * entry_bends,
                      transformed(layout_.entries, &Entry::input), inputs_);
  }

  void add_jacobian_products(SlopeTerms terms, const Value& cell_slopes, const Value& weights) {
    ChannelBlocks blocks(layout_, terms);
    const bool is_by_channel = blocks.are_cheaper(layout_);
    for (std::size_t i = 0; i < terms.place.size(); ++i) {
      const Index bin = terms.place[i];
      const Input input = input_of(terms.entry[i]);
      terms.place[i] = is_by_channel ? (blocks.row_of(bin) * blocks.width) +
                                           blocks.columns[blocks.bins[bin].first](input)
                                     : (bin * inputs_) + input;
    }
    const auto products = [&](const Shape& shape, const Value& row_weights) {
      const Value jacobian =
          reshape(add_up(terms.of(cell_slopes, slopes_), terms.place, shape.element_count()),
                  {shape[0], shape[1], shape[2]});
      return flatten(
          outer_products(jacobian, reshape(row_weights, {shape[0], shape[1], 1}) * jacobian));
    };
    if (!is_by_channel) {
      dense = products({1, layout_.bin_count, inputs_}, weights);
      return;
    }
    std::vector<Index> rows(layout_.bin_count);
    for (Index bin = 0; bin < layout_.bin_count; ++bin) rows[bin] = blocks.row_of(bin);
    sparse.push_back(products({blocks.count(), blocks.height, blocks.width},
                              add_up(weights, rows, blocks.count() * blocks.height)));
    for (const Numbering& columns : blocks.columns) {
      // The padding holds zeros, which may go anywhere.
      std::vector<Index> inputs = columns.keys();
      inputs.resize(blocks.width);
      add_places_of_square(inputs);
    }
  }

  void add_places_of_square(const std::vector<Index>& inputs) {
    for (const Index row : inputs) {
      for (const Index column : inputs) places.push_back((row * inputs_) + column);
    }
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
    sparse.push_back(terms.of(firsts.of(weights, slopes_), slopes_));
    places.insert(places.end(), terms.place.begin(), terms.place.end());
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
    const auto filled = [&](SlopeTerms& part, const Value& values) {
      for (std::size_t i = 0; i < part.place.size(); ++i) {
        part.place[i] = (part.place[i] * columns.size()) + columns(input_of(part.entry[i]));
      }
      return reshape(add_up(values, part.place, rows.size() * columns.size()),
                     {rows.size(), columns.size()});
    };
    sparse.push_back(flatten(outer_products(filled(firsts, take(slopes_, firsts.entry)),
                                            filled(terms, terms.of(weights, slopes_)))));
    add_places_of_square(columns.keys());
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
  Value dense;
  std::vector<Value> sparse;
  std::vector<Index> places;
  Value whole_diagonal = diagonal;
  if (!layout.entries.empty()) {
    HalfHessian parts(layout, yields, bin_cost);
    dense = parts.dense;
    sparse = std::move(parts.sparse);
    places = std::move(parts.places);
    whole_diagonal += parts.diagonal;
  }
  sparse.push_back(0.5 * whole_diagonal);
  for (Index i = 0; i < n; ++i) places.push_back(i * (n + 1));
  const Value scattered = add_up(concatenate(sparse), places, n * n);
  const Value half = reshape(dense.empty() ? scattered : dense + scattered, {n, n});
  return half + transpose(half);
}

}  // namespace stitch::fit::hist
