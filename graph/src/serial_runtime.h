#pragma once

#include <stitch/graph/error.h>

#include "graph/src/primitive.h"

namespace stitch::detail {

/// Whether the node has bodies or callbacks.
inline bool needs_session(const Node& node) {
  return node.attributes != nullptr &&
         (node.attributes->extension || !node.attributes->bodies.empty());
}

/// Runs the kernel of any other node on the calling thread, to fold constants.
class SerialRuntime final : public Runtime {
  std::span<const Array> call(const Subgraph& /*body*/,
                              std::span<const Array> /*arguments*/) override {
    throw GraphError("a body cannot run outside a session");
  }
  void check_cancelled() override {}
  void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task) override {
    for (std::size_t i = 0; i < count; ++i) task(i);
  }
};

}  // namespace stitch::detail
