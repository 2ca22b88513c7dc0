#pragma once

#include "tests/sparse/random_model.h"
#include "tests/support/engines.h"

namespace stitch::test {

/// The elements of all `parts`, as one vector.
Value joined(const std::vector<Value>& parts);

struct Matrix {
  Matrix() = default;
  Matrix(std::int64_t rows, std::int64_t columns)
      : height(rows), width(columns), elements(rows * columns) {}

  /// With zeros outside `triangles`.
  [[nodiscard]] Matrix part(Triangles triangles) const;
  [[nodiscard]] Array array() const { return Array::copy(elements, {height, width}); }
  [[nodiscard]] Array diagonal() const;

  std::int64_t height = 0;
  std::int64_t width = 0;
  std::vector<double> elements;
};

/// A model's matrices, from one product with a unit vector for each column.
class DenseReference {
 public:
  explicit DenseReference(const RandomModel::Built& model);
  /// Computes them at the variables and the bound data of `session`.
  void update(const std::vector<Feed>& feeds);

  Session session;
  Matrix hessian;
  Matrix jacobian;  ///< Of the first output.
  Matrix gauss_newton;

 private:
  Value direction_;
  Value count_;
  Value weights_;
  Value hessian_column_;
  Value jacobian_column_;  // Of all outputs.
  Value first_height_;
};

// These throw std::runtime_error, with the first thing that is wrong.

void require_close(const Array& actual, const Array& expected);
/// `results` are those of the values of `matrix`, and then of its pattern if that is computed.
void require_entries(const SparseValue& matrix, std::span<const Array> results,
                     const Matrix& expected, Triangles triangles, bool bounds_pattern);

}  // namespace stitch::test
