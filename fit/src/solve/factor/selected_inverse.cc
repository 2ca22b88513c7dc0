#include <algorithm>
#include <ranges>

#include "fit/src/solve/factor/cholesky.h"
#include "fit/src/solve/factor/elimination.h"
#include "fit/src/solve/linear_algebra.h"
#include "support/lapack/blas.h"

// The elements of Z = A^-1 that lie within the factor's pattern follow from each other alone
// (Takahashi, Fagan and Chen 1973). Let 1 stand for the columns of a supernode, 2 for the rows of
// its panel, and S for what is left of A when its turn comes. With W = -S11^-1 S12,
//
//     Z12 = W Z22,    Z11 = S11^-1 + Z12 W'.
//
// A sandwich A^-1 C A^-1 is minus the derivative of (A + t C)^-1, so its elements come from the
// derivatives of the elimination and of these two equations.

namespace stitch::fit::numeric {
namespace {

/// A dense matrix, row by row.
struct Block {
  Block(std::int64_t height, std::int64_t width)
      : rows(height), columns(width), elements(height * width) {}

  [[nodiscard]] blas::Factor<double> plain() const { return {elements.data(), columns}; }
  [[nodiscard]] blas::Factor<double> transposed() const { return plain().transposed(); }

  /// These add a b, a b' and a' b.
  Block& add_product(const Block& a, const Block& b) {
    return add(a.plain(), b.plain(), a.columns);
  }
  Block& add_outer(const Block& a, const Block& b) {
    return add(a.plain(), b.transposed(), a.columns);
  }
  Block& add_inner(const Block& a, const Block& b) {
    return add(a.transposed(), b.plain(), a.rows);
  }
  Block& add(const blas::Factor<double>& a, const blas::Factor<double>& b, std::int64_t depth) {
    if (depth > 0 && !elements.empty()) {
      blas::multiply_add(a, b, {rows, columns, depth}, elements.data(), columns);
    }
    return *this;
  }
  void write_to(std::vector<double>& all, std::size_t offset) const {
    std::ranges::copy(elements, all.data() + offset);
  }

  std::int64_t rows;
  std::int64_t columns;
  std::vector<double> elements;
};

Block operator*(const Block& a, const Block& b) {
  Block result(a.rows, b.columns);
  result.add_product(a, b);
  return result;
}

// These take the parts 11, 12 and 22 of a symmetric matrix that is laid out as the factor.

Block square_of(const Supernode& node, const std::vector<double>& all) {
  Block square(node.width, node.width);
  std::copy_n(all.data() + node.offset, square.elements.size(), square.elements.begin());
  mirror_lower_triangle(square.elements, node.width);
  return square;
}

Block panel_of(const Supernode& node, const std::vector<double>& all) {
  Block panel(node.width, std::ssize(node.rows));
  std::copy_n(all.data() + node.panel(), panel.elements.size(), panel.elements.begin());
  return panel;
}

Block rest_of(const Elimination& elimination, const Supernode& node,
              const std::vector<double>& all) {
  const std::size_t size = node.rows.size();
  Block rest(std::ssize(node.rows), std::ssize(node.rows));
  elimination.for_each_update(node, [&](std::size_t a, std::size_t b, std::size_t place) {
    rest.elements[a * size + b] = rest.elements[b * size + a] = all[place];
  });
  return rest;
}

// S11^-1.
Block inverse_of_square(const Supernode& node, const std::vector<double>& factor) {
  Block inverse(node.width, 0);
  inverse.columns = node.width;
  inverse.elements = blas::inverse_from_factor(
      std::span(factor).subspan(node.offset, node.panel() - node.offset), node.width);
  mirror_lower_triangle(inverse.elements, node.width);
  return inverse;
}

// W.
Block multipliers_of(const Supernode& node, const std::vector<double>& factor) {
  Block w = panel_of(node, factor);
  if (w.elements.empty()) return w;
  for (double& element : w.elements) element = -element;
  blas::solve_triangle(factor.data() + node.offset, node.width,
                       {.is_lower = true, .is_transposed = true}, w.elements.data(), w.columns,
                       w.columns);
  return w;
}

std::vector<double> selected_inverse(const Elimination& elimination,
                                     const std::vector<double>& factor) {
  std::vector<double> z(factor.size());
  for (const Supernode& node : std::views::reverse(elimination.supernodes)) {
    const Block w = multipliers_of(node, factor);
    const Block z12 = w * rest_of(elimination, node, z);
    z12.write_to(z, node.panel());
    inverse_of_square(node, factor).add_outer(z12, w).write_to(z, node.offset);
  }
  return z;
}

}  // namespace

std::vector<double> Cholesky::diagonal_of(const std::vector<double>& elements) const {
  std::vector<double> diagonal;
  diagonal.reserve(positions_.size());
  for (const Index position : positions_) diagonal.push_back(elements[diagonal_place(position)]);
  return diagonal;
}

std::vector<double> Cholesky::inverse_if_dense() const {
  if (!pattern_->is_full()) return {};
  std::vector<double> all = inverse_of_square(elimination_->supernodes[0], elements_).elements;
  if (positions_.size() == pattern_->size()) return all;
  auto next = all.begin();
  for (const Index row : positions_) {
    for (const Index column : positions_) *next++ = all[row * pattern_->size() + column];
  }
  all.erase(next, all.end());
  return all;
}

std::vector<double> Cholesky::inverse_diagonal() const {
  return diagonal_of(selected_inverse(*elimination_, elements_));
}

std::vector<double> Cholesky::sandwich_diagonal(const SymmetricMatrix& middle) const {
  // It starts as C, becomes the derivative T of S, and then the sandwich V.
  std::vector<double> all;
  lay_out(middle, all);
  for (const Supernode& node : elimination_->supernodes) {
    // T22 gains G'W + W'G, with G = T12 + T11 W / 2.
    const Block w = multipliers_of(node, elements_);
    Block half = square_of(node, all);
    for (double& element : half.elements) element /= 2;
    Block gain(w.columns, w.columns);
    gain.add_inner(panel_of(node, all).add_product(half, w), w);
    elimination_->for_each_update(node, [&](std::size_t a, std::size_t b, std::size_t place) {
      all[place] += gain.elements[a * gain.columns + b] + gain.elements[b * gain.columns + a];
    });
  }
  const std::vector<double> z = selected_inverse(*elimination_, elements_);
  for (const Supernode& node : std::views::reverse(elimination_->supernodes)) {
    const Block w = multipliers_of(node, elements_);
    const Block inverse = inverse_of_square(node, elements_);
    const Block t11 = square_of(node, all);
    // Minus the derivative of W.
    const Block e = inverse * panel_of(node, all).add_product(t11, w);
    Block v12 = e * rest_of(*elimination_, node, z);
    v12.add_product(w, rest_of(*elimination_, node, all)).write_to(all, node.panel());
    Block v11 = inverse * t11 * inverse;
    v11.add_outer(v12, w).add_outer(panel_of(node, z), e).write_to(all, node.offset);
  }
  return diagonal_of(all);
}

}  // namespace stitch::fit::numeric
