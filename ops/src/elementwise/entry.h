#pragma once

#include <stitch/ops/registry.h>

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "graph/src/arrays/array_access.h"
#include "ops/src/elementwise/elementwise.h"

// The entries of the registry of element-wise ops. They stand in namespace stitch, and each says
// all that the engine, the GPU and the other languages know of its op.

// NOLINTBEGIN(bugprone-macro-parentheses)

/// A primitive, and the public function `name` that applies it. Stored graphs hold `name`, so its
/// meaning can never change.
///
/// `parameters`  One to three names in parentheses.
/// `formula`     The value for plain numbers of type `T`. CUDA compiles the same text, so it may
///               call <cmath> and the functions of portable.h and portable_special.h.
/// `derivative`  The derivative in operand number `operand`, as a Value or a Partial. It is made of
///               ops on the parameters and `result`. kStepwise if the op is piecewise constant.
/// The rest sets traits of ElementwiseRules, in their order.
#define STITCH_OP(primitive, name, parameters, doc, formula, derivative, ...)       \
  STITCH_FUNCTION(name, parameters, doc);                                           \
  STITCH_PRIMITIVE(primitive, #name, parameters, formula, derivative, __VA_ARGS__); \
  Value name(STITCH_EACH(const Operand&, parameters)) {                             \
    return detail::apply_to(detail::primitive, STITCH_LIST parameters);             \
  }                                                                                 \
  static_assert(true)

/// A public function that is composed of other ops. Its body follows.
#define STITCH_FUNCTION(name, parameters, doc) STITCH_FUNCTION_AS(name, name, parameters, doc)

/// As above, for a function that other languages know under another name, such as an operator.
#define STITCH_FUNCTION_AS(name, function, parameters, doc)                        \
  const detail::Listed listed_##name(                                              \
      #name, STITCH_TEXT parameters, doc,                                          \
      [](STITCH_EACH(const Operand&, parameters)) { return function parameters; }, \
      STITCH_INDICES(parameters));                                                 \
  Value function(STITCH_EACH(const Operand&, parameters))

/// A primitive without a public function of its own.
#define STITCH_PRIMITIVE(primitive, stored_name, parameters, formula, derivative, ...)             \
  namespace detail {                                                                               \
  const Primitive primitive(rules_of_entry(                                                        \
      stored_name, STITCH_TEXT parameters, #formula,                                               \
      []<class T, class Wrapping = WrappingOf<T>>(STITCH_EACH(T, parameters)) { return formula; }, \
      []([[maybe_unused]] int operand, [[maybe_unused]] const Value& result,                       \
         STITCH_EACH([[maybe_unused]] const Value&, parameters)) { return derivative; },           \
      [] { return ElementwiseRules{__VA_ARGS__}; }, STITCH_INDICES(parameters)));                  \
  }                                                                                                \
  static_assert(true)

#define STITCH_LIST(...) __VA_ARGS__
#define STITCH_TEXT(...) #__VA_ARGS__
#define STITCH_INDICES(parameters) \
  std::make_index_sequence<std::ranges::count(STITCH_TEXT parameters, ',') + 1>()
// STITCH_EACH(int, (a, b)) is `int a, int b`.
#define STITCH_EACH(type, parameters) STITCH_EACH_OF(type, STITCH_LIST parameters)
#define STITCH_EACH_OF(type, ...) STITCH_EACH_1(type, __VA_ARGS__)
#define STITCH_EACH_1(type, name, ...) type name __VA_OPT__(, STITCH_EACH_2(type, __VA_ARGS__))
#define STITCH_EACH_2(type, name, ...) type name __VA_OPT__(, type __VA_ARGS__)

// NOLINTEND(bugprone-macro-parentheses)

namespace stitch::detail {

/// A formula computes in `Wrapping` so that integers wrap around, as they do in machine code.
template <class T>
using WrappingOf = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

inline constexpr std::nullptr_t kStepwise = nullptr;
inline Partial times(Value factor) { return {.factor = std::move(factor)}; }
inline Partial minus_times(Value factor) {
  return {.factor = std::move(factor), .is_negated = true};
}
/// The op that made `result`, on other operands.
inline Value same_op(const Value& result, std::initializer_list<Value> operands) {
  return apply_op(*node_of(result).op, operands);
}

/// Adds itself to the list of public functions.
class Listed : public ElementwiseFunction {
 public:
  template <class Function, std::size_t... kIndices>
  Listed(std::string_view listed_name, std::string_view names, std::string_view text,
         Function /*function*/, std::index_sequence<kIndices...> /*indices*/)
      : Listed({listed_name, names, text, sizeof...(kIndices), [](std::span<const Operand> x) {
                  require_count(x, sizeof...(kIndices));
                  return Function{}(x[kIndices]...);
                }}) {}
  Listed(const Listed&) = delete;
  Listed& operator=(const Listed&) = delete;

 private:
  explicit Listed(const ElementwiseFunction& function);
  static void require_count(std::span<const Operand> operands, std::size_t count);
};

template <class Formula, class T, std::size_t... kIndices>
constexpr bool kGivesBool = std::is_same_v<decltype(Formula{}(T(kIndices)...)), bool>;

template <class Formula, class T, std::size_t... kIndices>
void run_lanes(std::size_t count, const void* const* operands, void* result) {
  using Result = std::conditional_t<kGivesBool<Formula, T, kIndices...>, bool, T>;
  const std::array in = {static_cast<const T*>(operands[kIndices])...};
  for (std::size_t i = 0; i < count; ++i) {
    static_cast<Result*>(result)[i] = Result(Formula{}(in[kIndices][i]...));
  }
}

template <class Formula, class Derivative, class Traits, std::size_t... kIndices>
Rules rules_of_entry(std::string_view name, std::string_view parameters, std::string_view text,
                     Formula /*formula*/, Derivative /*derivative*/, Traits traits,
                     std::index_sequence<kIndices...> /*indices*/) {
  ElementwiseRules rules = traits();
  rules.parameters = parameters;
  if (rules.cuda.empty()) rules.cuda = text;
  rules.arity = sizeof...(kIndices);
  rules.kernel = [](DType operand, DType /*result*/) {
    return dispatch(operand, []<class T>(T) -> LaneKernel {
      if constexpr (includes(Traits{}().takes, dtype_of<T>())) {
        return run_lanes<Formula, T, kIndices...>;
      }
      return nullptr;
    });
  };
  using Derived = decltype(Derivative{}(0, Value(), Operation().input(kIndices)...));
  if constexpr (!std::is_null_pointer_v<Derived>) {
    rules.partial = [](const Operation& op, int operand) {
      return Partial{Derivative{}(operand, op.output, op.input(kIndices)...)};
    };
  }
  if constexpr (includes(Traits{}().takes, DType::kFloat64)) {
    if (kGivesBool<Formula, double, kIndices...>) return elementwise(name, rules, infer_comparison);
  }
  return elementwise(name, rules);
}

}  // namespace stitch::detail
