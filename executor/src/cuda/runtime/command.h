#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "executor/src/cuda/runtime/compiler.h"

struct CUstream_st;

namespace stitch::detail::cuda {

/// The threads of every block.
inline constexpr std::int64_t kBlockThreads = 256;
inline constexpr std::int64_t kWarpThreads = 32;
/// What every CUDA version lets a kernel take by value.
inline constexpr std::size_t kMaxWords = 4096 / sizeof(std::int64_t);

using Words = std::vector<std::int64_t>;

inline std::int64_t word_of(const void* pointer) {
  return reinterpret_cast<std::intptr_t>(pointer);
}

inline std::int64_t blocks_for(std::int64_t items, std::int64_t per_block = kBlockThreads) {
  return (items + per_block - 1) / per_block;
}

/// One launch of a kernel, or one call that puts work on a stream.
struct Command {
  Function function;
  std::int64_t blocks = 0;
  /// The members of the kernel's `Arguments`, which have eight bytes each. For a call, all that
  /// decides its work: a recording of it is replayed for any call with the same name and words.
  Words words;

  const char* name = nullptr;
  /// Runs with the GPU's context current, perhaps on a stream that is being captured.
  std::function<void(CUstream_st*)> call;
};

}  // namespace stitch::detail::cuda
