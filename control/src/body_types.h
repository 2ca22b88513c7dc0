#pragma once

#include <optional>

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

// What the shape rules of ops with bodies share.

namespace stitch::detail {

/// Body `index` of `op`, after checking that it takes arguments of these types and gives arrays.
const Subgraph& checked_body(const Application& op, std::size_t index,
                             std::span<const Type> arguments);

/// The types of the operands from `first` on.
std::vector<Type> operand_types(const Application& op, std::size_t first);

inline bool is_flag(const Type& type) {
  return !type.is_tuple && type.dtype == DType::kBool && type.shape.is_scalar();
}
inline bool fits(const Type& a, const Type& b) {
  return !a.is_tuple && !b.is_tuple && a.dtype == b.dtype && compatible(a.shape, b.shape);
}
/// Throws TypeError or ShapeError, with `problem`, unless the types of `a` and `b` fit.
void require_fit(std::string_view call, std::string_view problem, const Value& a, const Value& b);
/// Throws unless a user's rule gave one derivative, or an empty Value, for each of `values`.
void require_derivatives(std::string_view call, const Values& derivatives, const Values& values);
/// Throws unless `condition` is a bool scalar.
void require_flag(std::string_view call, const Value& condition);

/// Where a dynamic size inside a body comes from.
struct SizeOrigin {
  static constexpr int kValue = -1;
  std::size_t parameter;
  int axis;  ///< kValue if the parameter is the size.
};
/// The first axis among `types` that has this size.
std::optional<SizeOrigin> find_symbol(std::span<const Type> types, Dim symbol);
/// Empty if the body computes the size. Only parameters from `first_value` on count as kValue.
std::optional<SizeOrigin> find_size(const Subgraph& body, Dim symbol, std::size_t first_value);

/// The type of a result of `body` in the sizes of the caller. The operands of `op` end with the
/// arguments, or with their sequences.
Type outer_type(const Application& op, const Subgraph& body, std::size_t result,
                std::span<const Type> arguments, std::size_t first_value = 0);

}  // namespace stitch::detail
