#pragma once

#include <stitch/graph/value.h>

#include <span>
#include <string_view>
#include <vector>

// The element-wise functions by name, for code that offers them to another language.

namespace stitch {

/// A public function of one to three operands. Operators have NumPy's names, such as "add",
/// "negative", "less" and "logical_and". Second names, such as `arcsin`, are not listed.
struct ElementwiseFunction {
  std::string_view name;
  std::string_view parameters;  ///< Such as "x" or "y, x".
  std::string_view doc;         ///< One line, in terms of the parameters.
  int arity = 0;
  /// Makes the function's nodes. Throws GraphError unless there are `arity` operands.
  Value (*call)(std::span<const Operand> operands) = nullptr;
};

/// Sorted by name. The entries live as long as the library.
STITCH_API std::vector<const ElementwiseFunction*> elementwise_functions();
/// Null if there is none.
STITCH_API const ElementwiseFunction* find_elementwise(std::string_view name);

}  // namespace stitch
