#pragma once

#include <unordered_map>

#include "executor/src/plan/lowering.h"
#include "executor/src/run_context.h"
#include "graph/src/node.h"

namespace stitch::detail {

/// Points to `value` if it fits `node`, or else to `converted` holding a plain number in the node's
/// type. Throws ShapeError or TypeError, which name `call`.
const Array* fitted(std::string_view call, const Node& node, const Array& value, Array& converted);

/// The values that a session holds for variables and bound placeholders.
class StoredValues {
 public:
  struct Entry {
    Array value;
    std::uint64_t version = 0;
    bool has_value = false;
    Mirror mirror;
  };

  explicit StoredValues(RunContext& context) : context_(context) {}

  /// A variable's entry starts with its initial value. The address never changes.
  Entry& entry(const Node& node);
  void store(Entry& entry, const Array& value);
  /// Stores the results of a run in their variables: all of them, or none if one does not fit.
  void commit(std::span<const Lowered::Assignment> assignments, std::span<const Array> results);

 private:
  RunContext& context_;
  std::unordered_map<const Node*, Entry> entries_;
};

}  // namespace stitch::detail
