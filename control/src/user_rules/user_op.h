#pragma once

#include <stitch/control/user_op.h>

#include "graph/src/primitive.h"

namespace stitch::detail {

/// `text` is the op's name, and `extension` its UserOpCode.
extern const Primitive kUserOp;

class UserOpCode final : public Extension {
 public:
  explicit UserOpCode(UserOpDefinition given) : definition(std::move(given)) {}
  static const std::shared_ptr<const UserOpCode>& of(const UserOp& op) { return op.code_; }

  [[nodiscard]] bool is_pure() const override { return definition.is_pure; }

  const UserOpDefinition definition;
};

inline const UserOpDefinition& definition_of(const Attributes& attributes) {
  return dynamic_cast<const UserOpCode&>(*attributes.extension).definition;
}

}  // namespace stitch::detail
