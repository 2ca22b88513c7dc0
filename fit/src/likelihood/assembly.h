#pragma once

#include <stitch/graph/array.h>
#include <stitch/ops/sparse.h>

#include <memory>
#include <span>
#include <vector>

#include "fit/src/solve/matrix.h"

namespace stitch::fit {

/// How triangles of sparse matrices over the elements of a loss's variables add up to one matrix
/// over its parameters. Several elements may hold one parameter. It never changes, and threads
/// share it.
class Assembly {
 public:
  /// The matrices, and how their rows and columns map to parameters.
  struct Plan {
    std::vector<SparseValue> parts;
    /// For each element, the place of its parameter among `size`.
    std::vector<std::size_t> places;
    std::size_t size = 0;

    /// The values of each part, then the rows and columns of those whose pattern is computed.
    [[nodiscard]] std::vector<Value> fetches() const;
  };

  /// `results` are those of the plan's fetches. With `is_full`, the pattern has all entries.
  Assembly(const Plan& plan, std::span<const Array> results, bool is_full);

  /// Whether it would be the same if it were made from these.
  [[nodiscard]] bool suits(std::span<const Array> results, bool is_full) const;
  /// Sets `matrix` to the sum of the parts.
  void add_up(std::span<const Array> results, numeric::SymmetricMatrix& matrix) const;

 private:
  struct Part {
    /// For each value, its entry in the pattern.
    std::vector<numeric::Index> entries;
    /// The values that lie between two elements of one parameter. Their mirror images in the other
    /// triangle fall on the same diagonal entry.
    std::vector<std::size_t> doubled;
  };

  bool is_full_;
  std::vector<Part> parts_;
  std::vector<Array> computed_;  // The rows and columns that it was made from.
  std::shared_ptr<const numeric::Pattern> pattern_;
};

}  // namespace stitch::fit
