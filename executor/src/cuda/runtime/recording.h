#pragma once

#include <span>

#include "executor/src/cuda/runtime/command.h"
#include "executor/src/cuda/runtime/gpu.h"

namespace stitch::detail::cuda {

/// A list of commands as a CUDA graph, which starts them all at the cost of about one launch.
///
/// The GPU's context must be current.
class Recording {
 public:
  /// Calls are captured on `spare_stream`, and nothing runs.
  Recording(const Gpu& gpu, std::span<const Command> commands, CUstream spare_stream);

  /// Lists with the same key can share a recording. They differ in kernels' arguments at most.
  static std::string key_of(std::span<const Command> commands);

  void replay(std::span<const Command> commands, CUstream stream);

 private:
  std::shared_ptr<CUgraph_st> graph_;
  std::shared_ptr<CUgraphExec_st> executable_;
  std::vector<CUgraphNode> nodes_;
  /// As the executable has them now.
  std::vector<Command> commands_;
};

/// Starts one command at once.
void issue(const Command& command, CUstream stream);

}  // namespace stitch::detail::cuda
