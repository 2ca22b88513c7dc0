#pragma once

#include <functional>
#include <unordered_map>

#include "executor/src/plan/lowering.h"
#include "graph/src/node_map.h"

namespace stitch::detail {

/// Replaces all pins of one cache by one op that asks the session for their values.
class PinLowering {
 public:
  /// Gives the node of the lowered graph for a variable, placeholder or parameter.
  using LeafCopier = std::function<const Node&(const Node&)>;

  /// `feeds` is filled before the first call.
  PinLowering(const NodeMap<const FedNode*>& feeds, PinnedValues& pinned)
      : feeds_(feeds), pinned_(pinned) {}

  /// Whether `node` is a pin whose cache the run uses, so that it needs none of its operands. If
  /// so, it is noted for `lower`.
  bool claim(const Node& node);
  /// After all claims. Makes the node that stands for a claimed pin.
  const Node& lower(const Node& pin, NodeStore& store, const LeafCopier& copy_leaf);

 private:
  struct Cache {
    bool is_bypassed = false;
    std::vector<const Node*> values;
    std::unordered_map<const Node*, std::int64_t> positions;
    const Node* lookup = nullptr;
  };

  [[nodiscard]] bool is_bypassed(const Node& root) const;

  const NodeMap<const FedNode*>& feeds_;
  PinnedValues& pinned_;
  std::unordered_map<const Node*, Cache> caches_;
};

}  // namespace stitch::detail
