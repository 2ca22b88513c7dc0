#pragma once

#include <stitch/ops/shapes.h>

#include "graph/src/apply.h"

namespace stitch::detail {

/// How to read some entries of a sparse matrix from its products with one direction per colour,
/// which is 1 in the columns of that colour (Curtis, Powell and Reid, J. Inst. Math. Appl. 13,
/// 1974). All are int64 vectors. There is one read for each wanted entry, and they are sorted by
/// colour.
struct Compression {
  Value column_colours;  ///< Negative for a column that no read needs.
  Value first_reads;     ///< Per colour, of which there is at least one.
  Value read_counts;     ///< Likewise.
  Value read_colours;
  Value read_rows;  ///< Negative for an entry that is not in the pattern.
  Value places;     ///< Per wanted entry, its read.
};

/// Gives the members of a Compression. Operands: the pattern, the wanted keys, the number of
/// columns. ints: whether the matrix is symmetric.
extern const Primitive kCompression;

/// `pattern` and `wanted` are rising keys. If they are constant, so is the result. Both halves of a
/// symmetric matrix are read from the same elements.
Compression compression_of(const Value& pattern, const Value& wanted, const Extent& column_count,
                           bool is_symmetric);

}  // namespace stitch::detail
