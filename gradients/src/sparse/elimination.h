#pragma once

#include "gradients/src/sparse/terms.h"
#include "ops/src/linear_algebra/gram.h"

namespace stitch::detail {

/// Brings terms to the form in which they are held: summed over the axes along which their entries
/// coincide, and without the tall intermediates where it can.
///
/// An intermediate is tall if it is a vector whose elements all depend on the same variables, as a
/// density at each event does. Its Jacobian is dense, and too large to hold. But a term in it is a
/// weighted Gram product of that Jacobian, which a session reduces as it computes it.
class Elimination {
 public:
  Elimination(MatrixTerms& matrix, DType dtype);

  /// The terms of a symmetric matrix, such that it is J'(M + M')J. With `is_diagonal`, that holds
  /// for its diagonal alone.
  std::vector<Term> symmetric_terms(bool is_diagonal);
  /// The terms of a Jacobian.
  std::vector<Term> row_terms(std::span<const Term> terms);
  /// The terms of each intermediate, by its block.
  [[nodiscard]] const std::map<int, std::vector<Term>>& rows() const { return rows_; }

 private:
  struct Tall {
    std::vector<Columns> parts;
    std::vector<const Place*> places;  ///< One per part.
    Value numbers;                     ///< One per column.
  };

  std::vector<Term> by_columns(std::span<const Term> terms);
  Term reduced(const Term& term);
  [[nodiscard]] std::optional<int> tall_axis(const Place& place, const Shape& shape) const;
  [[nodiscard]] bool is_tall(int block) const;
  const Tall& jacobian_of(int block);
  Value numbers_across(const Place& place, const Columns& part);
  std::optional<Term> without_tall_column(const Term& term);
  bool has_distinct_parameters(const Tall& jacobian);
  void add_gram(std::vector<Term>& terms, const Term& term, bool is_diagonal);

  MatrixTerms& matrix_;
  Places& places_;
  DType dtype_;
  std::map<int, std::vector<Term>> rows_;
  std::map<int, std::optional<Tall>> tall_;
};

}  // namespace stitch::detail
