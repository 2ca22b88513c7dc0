#include "executor/src/cuda/runtime/queue.h"

#include <fmt/format.h>
#include <stitch/graph/error.h>

#include <limits>
#include <utility>

#include "executor/src/cuda/runtime/recording.h"

namespace stitch::detail::cuda {
namespace {

constexpr std::size_t kMinRecordedCommands = 8;
// The GPU idles while commands are held back.
constexpr std::size_t kMaxPendingCommands = 256;
// Bounds how far the host runs ahead, and so how long a cancelled run takes to end.
constexpr std::size_t kMaxStartedKernels = 4096;
constexpr std::size_t kMaxRecordings = 64;
// Recording costs more than a few launches one by one. It also comes after libraries have set
// themselves up for these calls.
constexpr int kTimesBeforeRecording = 2;
constexpr int kTimesBeforeRetrying = 64;

}  // namespace

// A blocking stream waits for the default stream, where a host's work is unless it says otherwise.
Queue::Queue(const Gpu& gpu, CUstream host_stream, SessionStatistics& statistics)
    : gpu_(gpu),
      statistics_(statistics),
      own_stream_(host_stream == nullptr ? make_stream(gpu, CU_STREAM_DEFAULT) : nullptr),
      stream_(host_stream == nullptr ? own_stream_.get() : host_stream),
      recordings_(kMaxRecordings) {}

Queue::~Queue() {
  if (is_busy_) gpu_.clean_up([&] { driver().cuStreamSynchronize(stream_); });
}

void Queue::add(Command command) {
  if (command.blocks > std::numeric_limits<int>::max()) {
    throw DeviceError(fmt::format(
        "a loop needs {} blocks of threads, more than a GPU can start; use smaller arrays",
        command.blocks));
  }
  pending_.push_back(std::move(command));
  if (pending_.size() < kMaxPendingCommands) return;
  const CurrentGpu current(gpu_);
  start_pending();
  if (started_.size() >= kMaxStartedKernels) synchronize();
}

void Queue::wait_for(const std::function<void(CUstream)>& call) {
  const CurrentGpu current(gpu_);
  start_pending();
  is_busy_ = true;
  call(stream_);
  synchronize();
}

void Queue::wait() {
  if (is_busy_ || !pending_.empty()) wait_for([](CUstream /*stream*/) {});
}

void Queue::start_pending() {
  const std::vector<Command> commands = std::exchange(pending_, {});
  is_busy_ = true;
  for (const Command& command : commands) started_.push_back(command.function);
  try {
    if (replay(commands)) return;
    for (const Command& command : commands) issue(command, stream_);
    statistics_.device_launches += commands.size();
  } catch (...) {
    ++failures_;
    throw;
  }
}

bool Queue::replay(std::span<const Command> commands) {
  if (commands.size() < kMinRecordedCommands) return false;
  std::string key = Recording::key_of(commands);
  Seen* seen = recordings_.find(key);
  if (seen == nullptr) seen = &recordings_.insert(std::move(key), {});
  if (seen->recording == nullptr) {
    if (seen->times++ < kTimesBeforeRecording) return false;
    seen->recording = try_to_record(commands);
    seen->times = kTimesBeforeRecording - kTimesBeforeRetrying;
    if (seen->recording == nullptr) return false;
  }
  seen->recording->replay(commands, stream_);
  ++statistics_.device_graph_launches;
  return true;
}

// Any thread that waits for the whole device spoils a capture, as destroying a cuBLAS handle does,
// and a library may refuse one. Nothing has run by then, and a real fault comes again without it.
std::shared_ptr<Recording> Queue::try_to_record(std::span<const Command> commands) {
  try {
    if (capture_stream_ == nullptr) capture_stream_ = make_stream(gpu_, CU_STREAM_NON_BLOCKING);
    return std::make_shared<Recording>(gpu_, commands, capture_stream_.get());
  } catch (const DeviceError&) {
    return nullptr;
  }
}

void Queue::synchronize() {
  const CUresult result = driver().cuStreamSynchronize(stream_);
  is_busy_ = false;
  started_.clear();
  failures_ += result == CUDA_SUCCESS ? 0 : 1;
  check(result, "running kernels");
}

}  // namespace stitch::detail::cuda
