#include "executor/src/cuda/runtime/recording.h"

namespace stitch::detail::cuda {
namespace {

constexpr std::string_view kRecording = "recording a CUDA graph";

// The driver copies the arguments during each call that gets them.
struct KernelNode {
  explicit KernelNode(const Command& command)
      : arguments(const_cast<std::int64_t*>(command.words.data())) {
    parameters.func = command.function.get();
    parameters.gridDimX = static_cast<unsigned>(command.blocks);
    parameters.blockDimX = kBlockThreads;
    parameters.gridDimY = parameters.gridDimZ = parameters.blockDimY = parameters.blockDimZ = 1;
    parameters.kernelParams = &arguments;
  }
  KernelNode(const KernelNode&) = delete;
  KernelNode& operator=(const KernelNode&) = delete;

  void* arguments;
  CUDA_KERNEL_NODE_PARAMS parameters{};
};

// The relaxed mode lets other threads and libraries allocate meanwhile.
std::shared_ptr<CUgraph_st> capture(const Gpu& gpu, const Command& command, CUstream stream) {
  check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), kRecording);
  std::exception_ptr failure;
  try {
    command.call(stream);
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph captured = nullptr;
  const CUresult ended = driver().cuStreamEndCapture(stream, &captured);
  std::shared_ptr<CUgraph_st> graph;
  if (captured != nullptr) graph = owning(gpu, captured, driver().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(ended, kRecording);
  return graph;
}

}  // namespace

Recording::Recording(const Gpu& gpu, std::span<const Command> commands, CUstream spare_stream)
    : commands_(commands.begin(), commands.end()) {
  CUgraph graph = nullptr;
  check(driver().cuGraphCreate(&graph, 0), kRecording);
  graph_ = owning(gpu, graph, driver().cuGraphDestroy);
  for (const Command& command : commands) {
    const std::size_t waits = nodes_.empty() ? 0 : 1;
    const CUgraphNode* last = nodes_.empty() ? nullptr : &nodes_.back();
    CUgraphNode node = nullptr;
    if (command.function != nullptr) {
      const KernelNode kernel(command);
      check(driver().cuGraphAddKernelNode(&node, graph, last, waits, &kernel.parameters),
            kRecording);
    } else {
      const std::shared_ptr<CUgraph_st> child = capture(gpu, command, spare_stream);
      check(driver().cuGraphAddChildGraphNode(&node, graph, last, waits, child.get()), kRecording);
    }
    nodes_.push_back(node);
  }
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), kRecording);
  executable_ = owning(gpu, executable, driver().cuGraphExecDestroy);
}

std::string Recording::key_of(std::span<const Command> commands) {
  std::string key;
  const auto add = [&](std::int64_t word) {
    key.append(reinterpret_cast<const char*>(&word), sizeof word);
  };
  for (const Command& command : commands) {
    add(word_of(command.function.get()));
    if (command.function != nullptr) continue;
    add(word_of(command.name));
    add(std::ssize(command.words));
    for (const std::int64_t word : command.words) add(word);
  }
  return key;
}

void Recording::replay(std::span<const Command> commands, CUstream stream) {
  for (std::size_t i = 0; i < commands.size(); ++i) {
    const Command& command = commands[i];
    if (command.blocks == commands_[i].blocks && command.words == commands_[i].words) continue;
    const KernelNode kernel(command);
    check(driver().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_[i], &kernel.parameters),
          "updating a CUDA graph");
    commands_[i] = command;
  }
  check(driver().cuGraphLaunch(executable_.get(), stream), "launching a CUDA graph");
}

void issue(const Command& command, CUstream stream) {
  if (command.function == nullptr) return command.call(stream);
  KernelNode kernel(command);
  check(driver().cuLaunchKernel(command.function.get(), kernel.parameters.gridDimX, 1, 1,
                                kBlockThreads, 1, 1, 0, stream, &kernel.arguments, nullptr),
        "launching a kernel");
}

}  // namespace stitch::detail::cuda
