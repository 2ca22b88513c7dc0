#pragma once

#include <stitch/graph/value.h>

#include <initializer_list>
#include <vector>

// Derivatives are built as new nodes of the graph, and can be differentiated again. Nothing is
// evaluated. A parameter is any floating-point node; one that the result does not depend on gives
// zeros. Derivatives do not flow through a node that a run overrides with a feed.
//
// These throw ShapeError unless a cost is a scalar, TypeError unless values are floating-point, and
// GraphError if they span two graphs or an op on the way has no derivative.

namespace stitch {

/// The derivative of `cost` in `parameter`, with the shape of `parameter`.
[[nodiscard]] STITCH_API Value gradient(const Operand& cost, const Value& parameter);
/// One flat vector over the elements of all `parameters`, in the order given.
[[nodiscard]] STITCH_API Value gradient(const Operand& cost, const ValueList& parameters);
[[nodiscard]] STITCH_API Value gradient(const Operand& cost,
                                        std::initializer_list<Value> parameters);
/// One value per parameter, each with its parameter's shape.
[[nodiscard]] STITCH_API std::vector<Value> gradients(const Operand& cost,
                                                      const ValueList& parameters);

/// Second derivatives, with the axes of `parameter` twice over.
[[nodiscard]] STITCH_API Value hessian(const Operand& cost, const Value& parameter);
/// Shape [n, n], where n counts the elements of `parameters` in the order given.
///
/// If `cost` is a sum over events and the parameters are few, then it, its gradient and its Hessian
/// run as one pass over the events.
[[nodiscard]] STITCH_API Value hessian(const Operand& cost, const ValueList& parameters);
[[nodiscard]] STITCH_API Value hessian(const Operand& cost,
                                       std::initializer_list<Value> parameters);

/// The diagonal of `hessian`: with the shape of one parameter, or flat for a list.
[[nodiscard]] STITCH_API Value hessian_diagonal(const Operand& cost, const Value& parameter);
[[nodiscard]] STITCH_API Value hessian_diagonal(const Operand& cost, const ValueList& parameters);
[[nodiscard]] STITCH_API Value hessian_diagonal(const Operand& cost,
                                                std::initializer_list<Value> parameters);

/// The Hessian times a vector, which is given and returned as one value per parameter. It costs a
/// few gradients, however many parameters there are.
[[nodiscard]] STITCH_API std::vector<Value> hessian_vector_product(const Operand& cost,
                                                                   const ValueList& parameters,
                                                                   const ValueList& vectors);

/// The derivative of each element of `output`: its axes, followed by those of `parameter`.
[[nodiscard]] STITCH_API Value jacobian(const Operand& output, const Value& parameter);
/// The axes of `output`, followed by one over the elements of all `parameters`.
[[nodiscard]] STITCH_API Value jacobian(const Operand& output, const ValueList& parameters);
[[nodiscard]] STITCH_API Value jacobian(const Operand& output,
                                        std::initializer_list<Value> parameters);

/// A gradient that is `scatter_add(zeros_like(table), indices, rows)`.
struct SparseGradient {
  Value indices;  ///< An int64 vector. They are not negative, and may repeat.
  Value rows;     ///< One per index.
};

/// The gradient in a table that `cost` reads only with `gather`, `slice` or `at` along axis 0.
/// Nothing of the table's size is computed. Throws GraphError if it is read in another way.
[[nodiscard]] STITCH_API SparseGradient sparse_gradient(const Operand& cost, const Value& table);

/// Forward mode: the change of each output as each input moves along its tangent.
[[nodiscard]] STITCH_API std::vector<Value> jvp(const ValueList& outputs, const ValueList& inputs,
                                                const ValueList& tangents);
/// Reverse mode, the transpose of `jvp`: for each input, the derivative of the sum of all outputs
/// weighted by their cotangents.
[[nodiscard]] STITCH_API std::vector<Value> vjp(const ValueList& outputs, const ValueList& inputs,
                                                const ValueList& cotangents);

}  // namespace stitch
