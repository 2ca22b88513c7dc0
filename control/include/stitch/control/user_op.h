#pragma once

#include <stitch/control/value_type.h>
#include <stitch/graph/array.h>
#include <stitch/graph/value.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace stitch {

namespace detail {
class UserOpCode;
}

struct UserOpDefinition {
  /// Builds derivatives from ops, which may include this one. It gets one seed per input (`jvp`) or
  /// per result (`vjp`), and gives one value per result or per input, of that type and shape. A
  /// seed is empty unless it is floating-point, and an empty Value given back is zero.
  using Rule = std::function<std::vector<Value>(const std::vector<Value>& inputs,
                                                const std::vector<Value>& results,
                                                const std::vector<Value>& seeds)>;

  /// Stands in messages and stored graphs.
  std::string name;
  /// Sessions on several threads may call it at once. An input is valid only during the call. What
  /// it throws reaches the caller of the run unchanged.
  std::function<std::vector<Array>(const std::vector<Array>& inputs)> compute;
  /// By default there is one result, like the first input. It may be called more than once.
  std::function<std::vector<ValueType>(const std::vector<ValueType>& inputs)> result_types;
  /// Either rule serves both modes, as those of custom_derivatives.h do.
  Rule jvp;
  Rule vjp;
  /// Whether equal inputs always give equal results. If not, no call is skipped or merged.
  bool is_pure = true;
};

/// An op that runs the user's C++ code. Copies are the same op.
class STITCH_API UserOp {
 public:
  /// Throws GraphError if the name or `compute` is missing.
  explicit UserOp(UserOpDefinition definition);
  // Moving copies, so that a handle is never left without an op.
  UserOp(const UserOp&) = default;
  UserOp& operator=(const UserOp&) = default;

  /// Adds the op to the graph of `inputs`, of which there is at least one. A run throws TypeError
  /// or ShapeError if `compute` gives other results than were declared.
  [[nodiscard]] std::vector<Value> operator()(const ValueList& inputs) const;
  [[nodiscard]] const std::string& name() const;

 private:
  friend class detail::UserOpCode;
  std::shared_ptr<const detail::UserOpCode> code_;
};

}  // namespace stitch
