#pragma once

#include <tuple>
#include <type_traits>

#include "graph/src/apply.h"

// Defines an element-wise primitive from a scalar function and its derivative; see math.cc.
//
// Such an op fuses into loops as it is. Machine code calls its kernel unless the emitter inlines
// it.

namespace stitch::detail {

using PartialRule = Partial (*)(const Operation& op, int operand);

inline Partial times(Value factor) { return {.factor = std::move(factor)}; }
inline Partial minus_times(Value factor) {
  return {.factor = std::move(factor), .is_negated = true};
}

template <class F, class T>
void run_lanes(std::size_t count, const void* const* operands, void* result) {
  const T* a = static_cast<const T*>(operands[0]);
  if constexpr (std::is_invocable_v<F, T>) {
    using Result = std::conditional_t<std::is_same_v<decltype(F{}(*a)), bool>, bool, T>;
    for (std::size_t i = 0; i < count; ++i) static_cast<Result*>(result)[i] = Result(F{}(a[i]));
  } else if constexpr (std::is_invocable_v<F, T, T, T>) {
    const T* b = static_cast<const T*>(operands[1]);
    const T* c = static_cast<const T*>(operands[2]);
    for (std::size_t i = 0; i < count; ++i) static_cast<T*>(result)[i] = T(F{}(a[i], b[i], c[i]));
  } else {
    using Result = std::conditional_t<std::is_same_v<decltype(F{}(*a, *a)), bool>, bool, T>;
    const T* b = static_cast<const T*>(operands[1]);
    for (std::size_t i = 0; i < count; ++i) {
      static_cast<Result*>(result)[i] = Result(F{}(a[i], b[i]));
    }
  }
}

/// The kernels of a function of one to three operands, for each of `Types`.
template <class... Types, class F>
ElementwiseRules over(F /*function*/) {
  using First = std::tuple_element_t<0, std::tuple<Types...>>;
  constexpr int kIfSeveral = std::is_invocable_v<F, First, First> ? 2 : 3;
  return {.arity = std::is_invocable_v<F, First> ? 1 : kIfSeveral,
          .kernel = [](DType operand, DType) {
            LaneKernel kernel = nullptr;
            ((kernel = operand == dtype_of<Types>() ? &run_lanes<F, Types> : kernel), ...);
            return kernel;
          }};
}

/// A function of floating-point numbers that takes an instruction or two.
template <class F>
ElementwiseRules cheap_floating(F function) {
  return over<double, float>(function);
}

/// Any other function of floating-point numbers.
template <class F>
ElementwiseRules floating(F function) {
  ElementwiseRules rules = over<double, float>(function);
  rules.is_costly = true;
  return rules;
}

template <class F>
ElementwiseRules numeric(F function) {
  return over<double, float, std::int64_t>(function);
}

/// Makes `shape` the one to which both broadcast. False if there is none.
bool broadcast_into(Shape& shape, const Shape& other);
/// The shape to which all operands broadcast.
Shape broadcast_shape(const Application& op);
/// The one type of the operands from `first` on, for which the op must have a kernel.
DType operand_dtype(const Application& op, std::size_t first = 0);
/// The result has the operands' type.
Type infer_elementwise(const Application& op);

Rules elementwise(std::string_view name, ElementwiseRules rules, PartialRule partial = nullptr,
                  Type (*infer)(const Application&) = infer_elementwise);

/// Derivatives flow through the first `count` operands alone.
inline Rules differentiable_in(std::size_t count, Rules rules) {
  rules.differentiable_operands = count;
  return rules;
}

/// The kernel of an element-wise node.
LaneKernel lane_kernel(const Node& node);

/// Public functions call these, which record the user's line and turn numbers into constants.
Value apply_unary(const Primitive& op, const Operand& x);
Value apply_binary(const Primitive& op, const Operand& a, const Operand& b);

/// The operand of a composed function. Throws TypeError, naming `call`, unless it is
/// floating-point.
const Value& require_floating(std::string_view call, const Operand& x);
/// As above for two operands, of which one may be a plain number.
std::array<Value, 2> require_floating(std::string_view call, const Operand& a, const Operand& b);

}  // namespace stitch::detail
