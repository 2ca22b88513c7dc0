#pragma once

#include <stitch/ops/sparse.h>

#include <span>

#include "graph/src/apply.h"

// The ops that carry sparse derivatives. Patterns are values like any other, so they may come from
// data. A session analyses them once, and again only when they change.

namespace stitch::detail {

/// The place of an entry is one int64, its key. A negative key stands for no entry.
inline constexpr int kKeyShift = 32;
constexpr std::int64_t key_of(std::int64_t row, std::int64_t column) {
  return (row << kKeyShift) + column;
}
constexpr std::int64_t row_of(std::int64_t key) { return key >> kKeyShift; }
constexpr std::int64_t column_of(std::int64_t key) { return key - key_of(row_of(key), 0); }

/// Some entries of a matrix, in any order. Repeated ones add up. `keys` and `values` have one shape
/// of any rank. The functions that find patterns read no values.
struct Entries {
  Value keys;
  Value values;
};

/// The derivatives of some variables, one per row, in the first `parameter_count` of them. Those
/// first rows are the identity matrix, and are not listed.
struct JacobianEntries {
  Value parameter_count;  ///< An int64 scalar.
  std::vector<Entries> parts;
};

// A pattern is a vector of rising keys. A function that takes one gives the values at its keys.
// Finding one of more than 2^27 entries throws RunError. vmap may batch values, but not keys.

/// A J, where A is the sum of `left`.
Value product_pattern(std::span<const Entries> left, const JacobianEntries& jacobian);
Value sparse_product(std::span<const Entries> left, const JacobianEntries& jacobian,
                     const Value& pattern);

/// J' (M + M') J, where M is the sum of `middle`. The result is exactly symmetric.
Value gram_pattern(std::span<const Entries> middle, const JacobianEntries& jacobian,
                   Triangles triangles);
Value sparse_gram(std::span<const Entries> middle, const JacobianEntries& jacobian,
                  const Value& pattern);
/// The same matrix with all its elements, and its diagonal alone.
Value dense_gram(std::span<const Entries> middle, const JacobianEntries& jacobian);
Value gram_diagonal(std::span<const Entries> middle, const JacobianEntries& jacobian);

/// A matrix times a vector. Operands: the vector of values, the vector to multiply, the keys, and
/// the size of the result as an int64 scalar. ints: whether the matrix is transposed. Under vmap
/// the first two operands and the result may have a leading axis.
extern const Primitive kSparseMatmul;

}  // namespace stitch::detail
