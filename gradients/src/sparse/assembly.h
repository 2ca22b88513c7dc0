#pragma once

#include "gradients/src/sparse/elimination.h"
#include "gradients/src/sparse/folding.h"
#include "ops/src/sparse/entries.h"

namespace stitch::detail {

/// Turns terms into the operands of the sparse ops.
class Assembly {
 public:
  /// With a `folder`, patterns become constants where they can.
  Assembly(const Elimination& elimination, Places& places, const Value& sibling,
           ConstantFolder* folder)
      : elimination_(elimination), places_(places), sibling_(sibling), folder_(folder) {}

  std::vector<Entries> entries(std::span<const Term> terms);
  /// The Jacobian of the variables that the columns of `terms` are in, and if `are_symmetric` of
  /// those that their rows are in. It has no parts if those are all parameters.
  JacobianEntries jacobian_for(std::span<const Term> terms, bool are_symmetric);
  /// If each term of a symmetric matrix is a scalar between two parameters: the entries of its
  /// upper triangle, by their keys.
  std::optional<std::map<std::int64_t, Value>> scalar_entries(std::span<const Term> terms);

 private:
  Value settled(const Value& keys) { return folder_ == nullptr ? keys : folder_->folded(keys); }

  const Elimination& elimination_;
  Places& places_;
  Value sibling_;
  ConstantFolder* folder_;
};

}  // namespace stitch::detail
