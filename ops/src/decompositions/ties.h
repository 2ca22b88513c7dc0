#pragma once

#include "graph/src/apply.h"

// Derivatives where eigenvalues or singular values repeat. `values` are sorted, and [..., 1, k].

namespace stitch::detail {

/// The tangent of `values`, given the diagonal `change` of the matrix's tangent in the basis of the
/// vectors. Equal values share their changes, since any basis of their space is as good as another.
/// Reverse mode gives NaN if their cotangents differ: such a function has a kink there. If they
/// `are_magnitudes`, so has one with a cotangent at zero.
Value shared_among_ties(const Value& change, const Value& values, bool are_magnitudes);

/// `x`, or NaN where it cannot be told from zero beside the largest of `values`.
Value nan_if_negligible(const Value& x, const Value& values);

/// The [..., k, k] `coupling` divided by `gaps`, with zeros on the diagonal and NaN where a gap is
/// negligible. That is how much of vector i is mixed into vector j.
Value mixing(const Value& coupling, const Value& gaps, const Value& values);

}  // namespace stitch::detail
