#pragma once

#include <stitch/graph/value.h>

#include <cstdint>
#include <vector>

namespace stitch {

/// Which entries of a symmetric matrix are listed. The diagonal is in each.
enum class Triangles : std::uint8_t { kBoth, kLower, kUpper };

/// A matrix whose entry (rows[k], columns[k]) is element k of the vector `values`. All others are
/// zero. Derivatives list each entry once, row by row, with rising columns.
struct SparseValue {
  /// A pattern that only a run can know, as int64 vectors.
  struct Computed {
    Value rows;
    Value columns;
    Value shape;  ///< The numbers of rows and of columns.
  };

  Shape shape;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
  Value values;
  /// In place of `rows` and `columns`, if the pattern depends on a placeholder or a variable, such
  /// as a bound neighbour list. A session works it out again only when those change.
  Computed computed;

  [[nodiscard]] bool has_fixed_pattern() const { return computed.rows.empty(); }
};

/// The product of a sparse matrix and a vector, a dense matrix or a batch of those. Entries may
/// come in any order, and repeated ones add up. Throws ShapeError if the sizes do not fit, or an
/// entry is outside the matrix.
[[nodiscard]] STITCH_API Value matmul(const SparseValue& matrix, const Operand& dense);

}  // namespace stitch
