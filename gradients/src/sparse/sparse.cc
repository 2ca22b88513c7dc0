#include <stitch/gradients/derivatives.h>
#include <stitch/gradients/sparse.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/linear_algebra.h>
#include <stitch/ops/shapes.h>
#include <stitch/ops/slicing.h>

namespace stitch {
namespace {

SparseValue all_entries(const Value& matrix, Triangles triangles) {
  SparseValue result{.shape = matrix.shape()};
  std::vector<std::int64_t> places;
  for (std::int64_t i = 0; i < matrix.shape()[0]; ++i) {
    for (std::int64_t j = 0; j < matrix.shape()[1]; ++j) {
      if (triangles == Triangles::kLower ? j > i : triangles == Triangles::kUpper && j < i) continue;
      result.rows.push_back(i);
      result.columns.push_back(j);
      places.push_back(i * matrix.shape()[1] + j);
    }
  }
  result.values = gather(flatten(matrix), matrix.graph().constant(Array::copy(places)));
  return result;
}

}  // namespace

SparseValue sparse_hessian(const Operand& cost, const ValueList& parameters, Triangles triangles) {
  return all_entries(hessian(cost, parameters), triangles);
}

SparseValue sparse_jacobian(const Operand& output, const ValueList& parameters) {
  return all_entries(jacobian(flatten(output), parameters), Triangles::kBoth);
}

SparseValue sparse_gauss_newton(const ValueList& outputs, const ValueList& parameters,
                                const std::vector<Value>& weights, Triangles triangles) {
  Value total;
  for (std::size_t i = 0; i < outputs.values().size(); ++i) {
    const Value& output = outputs.values()[i];
    const Value j = jacobian(flatten(output), parameters);
    const Value term = matmul(
        transpose(j),
        weights.empty() ? j : expand_dims(flatten(broadcast_to(weights[i], extents(output))), 1) * j);
    total = total.empty() ? term : total + term;
  }
  return all_entries(total, triangles);
}

}  // namespace stitch
