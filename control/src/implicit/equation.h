#pragma once

#include <functional>

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

// What the solvers share: the user's function as a body, and the checks of their arguments.

namespace stitch::detail {

using ArrayMap = std::function<Value(const Value&)>;

/// A function that has been traced once, and can be repeated at any arguments. It gives one value
/// like its first argument, the unknown.
struct Equation {
  /// Throws TypeError or ShapeError unless the result of `function` fits `arguments[0]`.
  static Equation trace(std::string_view call, const Values& arguments,
                        const std::function<Value(const Values&)>& function);

  [[nodiscard]] Value operator()(const Values& arguments) const;
  /// The derivative along tangents of the arguments and of the captures. Either list may have
  /// holes, and the second may be empty.
  [[nodiscard]] Value tangent(const Values& arguments, const Values& of_arguments,
                              Values of_captures = {}) const;
  /// The captures, with holes for those that are not floating-point.
  [[nodiscard]] Values real_captures() const;

  Body body;
  Values captures;
};

/// The Value of `operand`. Throws unless it is a floating-point one.
Value require_real(std::string_view call, std::string_view what, const Operand& operand);
/// Throws GraphError unless the option is finite, and at least 0.
double require_tolerance(std::string_view call, std::string_view name, double tolerance);
/// Throws GraphError unless the option is from 1 to `most`.
std::int64_t require_count(std::string_view call, std::string_view name, std::int64_t count,
                           std::int64_t most = std::int64_t{1} << 62);

/// An effect that makes the run throw SolverError unless `condition` holds. The message gets the
/// user's line.
Value solver_check(const Value& condition, std::string_view call, std::string_view problem);

double machine_epsilon(DType dtype);
/// Numbers below it have lost digits, so no relative tolerance applies to them.
double underflow_limit(DType dtype);
/// The largest magnitude, which is 0 for no elements.
Value max_norm(const Value& x);
/// The Euclidean norm, without overflow or underflow.
Value safe_norm(const Value& x);
Value finite_or_zero(const Value& x);

}  // namespace stitch::detail
