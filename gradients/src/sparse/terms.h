#pragma once

#include "gradients/src/reverse.h"
#include "gradients/src/sparse/tangents/tangents.h"

namespace stitch::detail {

/// Terms that are added up element by element where they can be, so that a loop needs one sum or
/// one array for each pair of places.
class TermSum {
 public:
  void add(const Term& term);
  /// In the order in which they first came.
  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }

 private:
  std::vector<Term> terms_;
  std::map<std::pair<std::size_t, std::size_t>, std::vector<std::size_t>> by_places_;
};

/// A matrix of derivatives, as terms over the parameters and some intermediate variables.
///
/// Its members refer to each other, so it stays where it is made.
class MatrixTerms {
 public:
  MatrixTerms(std::span<const Value> outputs, std::span<const Value> parameters,
              bool prefers_uniform);
  MatrixTerms(const MatrixTerms&) = delete;
  MatrixTerms& operator=(const MatrixTerms&) = delete;

  // Call one of these three. For the first two, the matrix is J'(M + M')J, where M holds the terms
  // and J is the Jacobian of all variables. For the third it is M J.

  /// `is_pattern_wanted` if that is of use without the values.
  void find_hessian(bool is_diagonal, bool is_pattern_wanted);
  /// One weight per output, or none.
  void find_gauss_newton(std::span<const Value> weights);
  void find_jacobian();

  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  /// The terms of an intermediate, with zeros in its dead rows, which might hold NaN.
  std::vector<Term> live_terms(const Intermediate& intermediate);
  [[nodiscard]] const std::vector<Intermediate>& intermediates() const {
    return tangents_.intermediates();
  }
  [[nodiscard]] Places& places() { return tangents_.places(); }
  /// See Tangents.
  [[nodiscard]] bool has_values() const {
    return tangents_.has_values() && is_sum_of_terms_ && !is_only_pattern_;
  }
  /// For outputs that only stand in for those whose derivatives are wanted.
  void keep_only_pattern() { is_only_pattern_ = true; }
  [[nodiscard]] bool has_pattern() const { return tangents_.has_pattern() && is_sum_of_terms_; }

 private:
  void find_dead_elements();

  Values outputs_;
  Activity activity_;
  Masks masks_;
  Tangents tangents_;
  std::optional<Reverse> reverse_;
  std::vector<Term> terms_;
  bool is_sum_of_terms_ = true;
  bool is_only_pattern_ = false;
};

}  // namespace stitch::detail
