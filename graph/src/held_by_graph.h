#pragma once

#include "graph/src/node.h"

namespace stitch::detail {

/// While it lives, this thread's copies of handles to `store` do not keep it alive. They are for
/// the graph itself to hold, which would otherwise never be freed.
class HeldByGraph {
 public:
  explicit HeldByGraph(const NodeStore& store);
  HeldByGraph(const HeldByGraph&) = delete;
  HeldByGraph& operator=(const HeldByGraph&) = delete;
  ~HeldByGraph();

  /// Whether any such copy has been made.
  [[nodiscard]] bool is_used() const { return is_used_; }

  /// Whether a copy that is made now is for `store` to hold.
  static bool claims_copy(const NodeStore& store);

 private:
  const NodeStore& store_;
  HeldByGraph* outer_;
  bool is_used_ = false;
};

}  // namespace stitch::detail
