#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "fit/src/solve/factor/pattern.h"

// The seam between the solver and its linear algebra. The solver reaches a Hessian only through
// this class, and its factor only through factor/cholesky.h.

namespace stitch::fit::numeric {

/// A symmetric matrix: values on a shared pattern. It keeps its memory when it changes.
///
/// A part of a matrix has the pattern of the whole, with the other rows hidden, so holding a
/// parameter needs no new analysis. Rows are always counted among those that are not hidden.
class SymmetricMatrix {
 public:
  [[nodiscard]] std::size_t size() const { return rows_.size(); }
  [[nodiscard]] bool empty() const { return rows_.empty(); }
  [[nodiscard]] double diagonal(std::size_t i) const {
    return values_[pattern_->diagonal(rows_[i])];
  }
  /// Calls `visit(i, j, value)` for the entries with j <= i, row by row and with rising columns.
  template <class Visit>
  void for_each_entry(Visit visit) const {
    if (empty()) return;
    walk(*pattern_, [&](std::size_t i, std::size_t j, std::size_t e) { visit(i, j, values_[e]); });
  }
  /// Whether the rows and columns `indices` meet in finite elements only.
  [[nodiscard]] bool is_finite(std::span<const std::size_t> indices) const;
  /// result = matrix vector. Columns are skipped where `vector` is 0, and need not be finite there.
  void multiply(std::span<const double> vector, std::span<double> result) const;
  /// Writes all elements, row by row.
  void write_dense(std::span<double> elements) const;

  void clear() { rows_.clear(); }
  /// One per entry of the pattern, hidden or not.
  [[nodiscard]] std::span<double> values() { return values_; }
  [[nodiscard]] const std::shared_ptr<const Pattern>& pattern() const { return pattern_; }
  /// Takes that pattern, with values of 0 and no row hidden.
  void assign(const std::shared_ptr<const Pattern>& pattern);
  /// Takes the lower triangle of a matrix with `size` rows, which is stored row by row.
  void assign_dense(std::span<const double> elements, std::size_t size);
  /// Becomes `other`, on a pattern that has all its entries.
  void assign_on(const std::shared_ptr<const Pattern>& pattern, const SymmetricMatrix& other);
  /// Becomes the rows and columns `indices`, which rise, of `whole`. With `factors`, which has an
  /// element per index, it becomes D whole D for that diagonal D.
  void assign_part(const SymmetricMatrix& whole, std::span<const std::size_t> indices,
                   std::span<const double> factors = {});
  /// Hides all but the rows and columns `indices`, which rise.
  void keep(std::span<const std::size_t> indices);

  /// Brings two matrices of one size onto one pattern.
  friend void share_pattern(SymmetricMatrix& a, SymmetricMatrix& b);

 private:
  friend class Cholesky;
  static constexpr Index kHidden = std::numeric_limits<Index>::max();

  // Calls `visit(i, j, entry)` for the entries of `pattern` that are not hidden.
  template <class Visit>
  void walk(const Pattern& pattern, Visit visit) const {
    const Index* columns = pattern.columns().data();
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const std::size_t end = pattern.start(rows_[i] + 1);
      for (std::size_t e = pattern.start(rows_[i]); e < end; ++e) {
        if (const Index j = numbers_[columns[e]]; j != kHidden) visit(i, j, e);
      }
    }
  }
  void number_rows(std::size_t pattern_size);
  void show_all();

  std::shared_ptr<const Pattern> pattern_;
  std::vector<double> values_;  // Those of hidden rows mean nothing.
  std::vector<Index> rows_;     // In the pattern.
  std::vector<Index> numbers_;  // For each row of the pattern, its place in `rows_` or kHidden.
};

}  // namespace stitch::fit::numeric
