#pragma once

#include <stitch/executor/session_options.h>

#include <span>

#include "cache/src/lru_store.h"
#include "executor/src/cuda/runtime/command.h"

namespace stitch::detail::cuda {

class Recording;

/// Work for one stream. Commands are held back until someone waits for them or there are many, so
/// that a list which comes again can be replayed as a CUDA graph.
class Queue {
 public:
  /// With a null `host_stream` it makes its own.
  Queue(const Gpu& gpu, CUstream_st* host_stream, SessionStatistics& statistics);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  void add(Command command);
  /// Runs `call` now, after all that was added, and waits for it. It is never recorded.
  void wait_for(const std::function<void(CUstream_st*)>& call);
  /// If it throws, the commands that had not started are dropped.
  void wait();
  /// Recordings hold addresses, so they must go when memory goes back to the driver.
  void forget_recordings() { recordings_.clear(); }

  [[nodiscard]] std::uint64_t failures() const { return failures_; }

 private:
  struct Seen {
    int times = 0;
    std::shared_ptr<Recording> recording;
  };

  void start_pending();
  bool replay(std::span<const Command> commands);
  std::shared_ptr<Recording> try_to_record(std::span<const Command> commands);
  void synchronize();

  const Gpu& gpu_;
  SessionStatistics& statistics_;
  std::shared_ptr<CUstream_st> own_stream_;
  std::shared_ptr<CUstream_st> capture_stream_;
  CUstream_st* stream_;
  std::vector<Command> pending_;
  /// Keeps kernels loaded while they may be running.
  std::vector<Function> started_;
  bool is_busy_ = false;
  std::uint64_t failures_ = 0;
  LruStore<std::string, Seen> recordings_;
};

}  // namespace stitch::detail::cuda
