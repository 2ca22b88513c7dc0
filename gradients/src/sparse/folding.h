#pragma once

#include <optional>
#include <unordered_map>

#include "graph/src/primitive.h"

namespace stitch::detail {

/// Computes patterns while a graph is built, where they follow from constants alone.
class ConstantFolder {
 public:
  /// Nothing if only a run can know it.
  std::optional<Array> evaluate(const Value& value);
  /// A constant in its place, or else `value` itself.
  Value folded(const Value& value);
  /// `value`, which fails in a run that feeds a node that was folded.
  [[nodiscard]] Value guarded(std::string_view call, const Value& value) const;

 private:
  /// The nodes that users hold.
  std::unordered_map<const Node*, Array> known_;
  std::vector<const Node*> assumed_;
};

}  // namespace stitch::detail
