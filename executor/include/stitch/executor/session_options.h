#pragma once

#include <cstddef>
#include <cstdint>

namespace stitch {

/// How a session computes. Engines agree to rounding; each gives the same bits on every run.
enum class Engine : std::uint8_t {
  kAuto,         ///< Fused loops as machine code, except tiny and huge ones, which are interpreted.
  kCompiled,     ///< As kAuto, but tiny loops are compiled too.
  kInterpreted,  ///< Fused loops, never compiled.
  kReference,    ///< One op at a time, with no rewriting, fusion, threads or automatic caching.
};

/// Where a session keeps arrays and runs loops.
enum class Device : std::uint8_t {
  kCpu,
  kCuda,  ///< An NVIDIA GPU. If it cannot be used, making the session throws DeviceError.
};

struct SessionOptions {
  /// The most threads that a run uses. 0 takes those of the calling thread's TBB arena, by default
  /// one per CPU that the process may use.
  int threads = 0;
  Engine engine = Engine::kAuto;
  /// Bytes of intermediate arrays that the session keeps between runs, to skip unchanged work.
  std::size_t cache_bytes = std::size_t{64} << 20U;
  /// Bytes that the session keeps for values pinned with `cached`, with the copies of their inputs.
  /// Beyond it, those that were used longest ago are dropped.
  std::size_t pinned_bytes = std::size_t{1} << 30U;
  /// Records the time of each step; see `Session::profile`.
  bool profile = false;
  /// Runs on the reference engine. If a result holds a NaN, throws RunError naming the first node
  /// that made one on the way to it.
  bool find_nan = false;
  /// Recomputes values pinned with `cached` on every hit, and throws RunError if one is stale.
  bool check_cached = false;
  /// With Device::kCuda, `engine` must be kAuto or kCompiled, and `find_nan` off.
  Device device = Device::kCpu;
  /// Which GPU, as CUDA counts them.
  int device_index = 0;
  /// The host's cudaStream_t, in that GPU's primary context. Runs are ordered after the work that
  /// is already in it. Null makes a stream that is ordered after the default stream.
  void* cuda_stream = nullptr;
};

/// Counts since a session was made.
struct SessionStatistics {
  std::uint64_t plans_made = 0;
  std::uint64_t plans_reused = 0;
  /// Passes over arrays that ran as machine code, ran interpreted, or were skipped because their
  /// inputs had not changed.
  std::uint64_t loops_compiled = 0;
  std::uint64_t loops_interpreted = 0;
  std::uint64_t loops_skipped = 0;
  /// Loops that were split into chunks for several threads.
  std::uint64_t loops_parallel = 0;
  /// Runs of a `scan` or `while_loop` as one piece of machine code.
  std::uint64_t scans_compiled = 0;
  /// Groups of steps that were handed to the threads to run side by side.
  std::uint64_t step_tasks = 0;
  /// Ops with a kernel of their own, such as a matrix product, that ran or were skipped.
  std::uint64_t calls_run = 0;
  std::uint64_t calls_skipped = 0;
  /// Lookups of values pinned with `cached`.
  std::uint64_t pinned_hits = 0;
  std::uint64_t pinned_misses = 0;
  /// Bytes of intermediate arrays: held now, and the most at any time.
  std::size_t bytes_held = 0;
  std::size_t peak_bytes = 0;
  /// On a GPU: kernels and library calls issued one by one, and replays of recorded runs of them.
  std::uint64_t device_launches = 0;
  std::uint64_t device_graph_launches = 0;
  std::uint64_t bytes_to_device = 0;
  std::uint64_t bytes_from_device = 0;
};

}  // namespace stitch
