#pragma once

#include <stitch/ops/shapes.h>

#include <optional>
#include <variant>

// The ops by name, for C, Fortran and Python alike. docs/c-and-fortran.md lists their arguments.

namespace stitch::c {

/// A node, or a plain number, which takes the element type of the nodes beside it.
using OpArgument = std::variant<Value, double, std::int64_t, bool>;

/// It has no source line, since the line that a user cares about is not in C++.
inline Operand operand_of(const OpArgument& argument) {
  return std::visit([](const auto& x) { return Operand(x, std::source_location()); }, argument);
}

struct OpCall {
  std::string_view name;
  /// Subscripts, a message, the name of a dtype or of an FFT's norm, or "keepdims".
  std::optional<std::string_view> text;
  std::vector<OpArgument> operands;
  /// Only the sizes of a shape may be nodes.
  Extents integers;
  /// Makes a reduction without integers reduce no axes, instead of all.
  bool lists_axes = false;
  /// For `arange` and `eye`, which may have no operand.
  const Graph* graph = nullptr;
};

/// Throws ArgumentError if there is no such op, or it takes other arguments.
STITCH_API Value apply_named_op(const OpCall& call);
/// The same, also for an op with several results.
STITCH_API std::vector<Value> named_op_results(const OpCall& call);

}  // namespace stitch::c
