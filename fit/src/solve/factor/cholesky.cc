#include "fit/src/solve/factor/cholesky.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "fit/src/solve/factor/elimination.h"
#include "fit/src/solve/linear_algebra.h"
#include "support/lapack/blas.h"

namespace stitch::fit::numeric {
namespace {

// Which rows of a square have pivots above `threshold`, if the largest is always taken first.
std::vector<bool> pivoted_rows(std::span<const double> square, std::size_t width,
                               double threshold) {
  std::vector<bool> is_kept(width);
  for (const std::size_t k : blas::independent_rows({square.begin(), square.end()},
                                                    static_cast<std::int64_t>(width), threshold)) {
    // LAPACK takes any first pivot that is positive.
    is_kept[k] = square[k * width + k] > threshold;
  }
  return is_kept;
}

}  // namespace

void Cholesky::lay_out(const SymmetricMatrix& matrix, std::vector<double>& elements) const {
  elements.assign(elimination_->element_count, 0);
  if (matrix.empty()) return;
  matrix.walk(*pattern_, [&](std::size_t /*i*/, std::size_t /*j*/, std::size_t e) {
    elements[elimination_->places[e]] = matrix.values_[e];
  });
}

void Cholesky::prepare(const SymmetricMatrix& matrix, double shift) {
  static const std::shared_ptr<const Pattern> kNoRows = Pattern::full(0);
  if (const auto& pattern = matrix.empty() ? kNoRows : matrix.pattern_; pattern != pattern_) {
    elimination_ = &pattern->elimination();
    pattern_ = pattern;
  }
  lay_out(matrix, elements_);
  positions_.resize(matrix.size());
  for (std::size_t row = 0; row < pattern_->size(); ++row) {
    double& diagonal = elements_[elimination_->places[pattern_->diagonal(row)]];
    const Index i = matrix.numbers_[row];
    diagonal += i == SymmetricMatrix::kHidden ? 1 : shift;
    if (i != SymmetricMatrix::kHidden) positions_[i] = elimination_->positions[row];
  }
}

// With its square factored, this finishes the panel and subtracts the Schur complement.
void Cholesky::update_later_columns(const Supernode& node) {
  const std::int64_t rows = std::ssize(node.rows);
  if (rows == 0) return;
  double* panel = elements_.data() + node.panel();
  blas::solve_triangle(elements_.data() + node.offset, node.width,
                       {.is_lower = true, .is_transposed = false}, panel, rows, rows);
  work_.assign(rows * rows, 0);
  blas::add_gram(panel, node.width, rows, work_.data());
  elimination_->for_each_update(node, [&](std::size_t a, std::size_t b, std::size_t place) {
    elements_[place] -= work_[a * rows + b];
  });
}

bool Cholesky::factor(const SymmetricMatrix& matrix, double shift) {
  prepare(matrix, shift);
  return std::ranges::all_of(elimination_->supernodes, [&](const Supernode& node) {
    if (std::cmp_less(blas::factor_cholesky(elements_.data() + node.offset, node.width),
                      node.width))
      return false;
    update_later_columns(node);
    return true;
  });
}

std::vector<std::size_t> Cholesky::independent_rows(const SymmetricMatrix& matrix,
                                                    double threshold) {
  prepare(matrix, 0);
  std::vector<bool> is_independent;
  for (const Supernode& node : elimination_->supernodes) {
    const std::size_t width = node.width;
    const std::span square = std::span(elements_).subspan(node.offset, width * width);
    const std::vector<double> original(square.begin(), square.end());
    std::vector<bool> is_kept = pivoted_rows(original, width, threshold);
    // In their own order the rows may still fail by rounding.
    while (!node.rows.empty()) {
      for (std::size_t i = 0; i < width; ++i) {
        for (std::size_t j = 0; j <= i; ++j) {
          const double unit = i == j ? 1 : 0;
          square[i * width + j] = is_kept[i] && is_kept[j] ? original[i * width + j] : unit;
        }
        if (is_kept[i]) continue;
        std::fill_n(&elements_[node.panel() + i * node.rows.size()], node.rows.size(), 0.0);
      }
      const std::int64_t factored = blas::factor_cholesky(square.data(), node.width);
      if (std::cmp_equal(factored, width) || !is_kept[factored]) break;
      is_kept[factored] = false;
    }
    update_later_columns(node);
    is_independent.insert(is_independent.end(), is_kept.begin(), is_kept.end());
  }
  std::vector<std::size_t> rows;
  for (std::size_t i = 0; i < positions_.size(); ++i) {
    if (is_independent[positions_[i]]) rows.push_back(i);
  }
  return rows;
}

std::size_t Cholesky::diagonal_place(Index position) const {
  const Supernode& node = elimination_->supernodes[elimination_->owners[position]];
  return node.offset + std::size_t{position - node.first} * (node.width + 1);
}

double Cholesky::smallest_pivot() const {
  double smallest = HUGE_VAL;
  for (const Index position : positions_) {
    smallest = std::min(smallest, elements_[diagonal_place(position)]);
  }
  return smallest * smallest;
}

// Leaves L^-1 P x in `permuted_`.
void Cholesky::forward(std::span<const double> x) const {
  permuted_.assign(pattern_->size(), 0);
  for (std::size_t i = 0; i < positions_.size(); ++i) permuted_[positions_[i]] = x[i];
  for (const Supernode& node : elimination_->supernodes) {
    const std::span own = std::span(permuted_).subspan(node.first, node.width);
    blas::solve_with_factor(elements_.data() + node.offset, false, own);
    const std::int64_t rows = std::ssize(node.rows);
    if (rows == 0) continue;
    work_.resize(rows);
    blas::multiply<double>({&elements_[node.panel()], rows, true}, {own.data(), 1},
                           {rows, 1, node.width}, work_.data(), 1);
    for (std::int64_t a = 0; a < rows; ++a) permuted_[node.rows[a]] -= work_[a];
  }
}

double Cholesky::inverse_form(std::span<const double> x) const {
  forward(x);
  return dot(permuted_, permuted_);
}

void Cholesky::solve(std::span<double> x) const {
  forward(x);
  for (std::size_t s = elimination_->supernodes.size(); s-- > 0;) {
    const Supernode& node = elimination_->supernodes[s];
    const std::span own = std::span(permuted_).subspan(node.first, node.width);
    if (const std::int64_t rows = std::ssize(node.rows); rows > 0) {
      work_.resize(rows + node.width);
      for (std::int64_t a = 0; a < rows; ++a) work_[a] = permuted_[node.rows[a]];
      blas::multiply<double>({&elements_[node.panel()], rows}, {work_.data(), 1},
                             {node.width, 1, rows}, &work_[rows], 1);
      for (std::size_t k = 0; k < own.size(); ++k) own[k] -= work_[rows + k];
    }
    blas::solve_with_factor(elements_.data() + node.offset, true, own);
  }
  for (std::size_t i = 0; i < positions_.size(); ++i) x[i] = permuted_[positions_[i]];
}

void Cholesky::solve_columns(std::span<double> matrix, std::size_t count) const {
  if (matrix.empty()) return;
  const auto n = static_cast<std::int64_t>(count);
  permuted_.assign(pattern_->size() * count, 0);
  const auto row_at = [&](Index position) { return &permuted_[position * count]; };
  for (std::size_t i = 0; i < positions_.size(); ++i) {
    std::copy_n(&matrix[i * count], count, row_at(positions_[i]));
  }
  for (const Supernode& node : elimination_->supernodes) {
    double* own = row_at(node.first);
    // Columns of a unit matrix reach few supernodes.
    if (std::all_of(own, own + node.width * count, [](double x) { return x == 0; })) continue;
    blas::solve_triangle(&elements_[node.offset], node.width,
                         {.is_lower = true, .is_transposed = false}, own, n, n);
    const std::int64_t rows = std::ssize(node.rows);
    if (rows == 0) continue;
    work_.resize(rows * count);
    blas::multiply<double>({&elements_[node.panel()], rows, true}, {own, n}, {rows, n, node.width},
                           work_.data(), n);
    for (std::int64_t a = 0; a < rows; ++a) {
      double* row = row_at(node.rows[a]);
      std::transform(row, row + n, &work_[a * n], row, std::minus());
    }
  }
  for (std::size_t s = elimination_->supernodes.size(); s-- > 0;) {
    const Supernode& node = elimination_->supernodes[s];
    double* own = row_at(node.first);
    if (const std::int64_t rows = std::ssize(node.rows); rows > 0) {
      work_.resize((rows + node.width) * count);
      for (std::int64_t a = 0; a < rows; ++a) std::copy_n(row_at(node.rows[a]), n, &work_[a * n]);
      blas::multiply<double>({&elements_[node.panel()], rows}, {work_.data(), n},
                             {node.width, n, rows}, &work_[rows * n], n);
      std::transform(own, own + node.width * n, &work_[rows * n], own, std::minus());
    }
    blas::solve_triangle(&elements_[node.offset], node.width,
                         {.is_lower = true, .is_transposed = true}, own, n, n);
  }
  for (std::size_t i = 0; i < positions_.size(); ++i) {
    std::copy_n(row_at(positions_[i]), count, &matrix[i * count]);
  }
}

}  // namespace stitch::fit::numeric
