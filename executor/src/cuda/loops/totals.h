#pragma once

#include "executor/src/cuda/runtime/command.h"
#include "executor/src/kernel/kernel.h"

// Reductions on a GPU. Threads add up their own terms, then the lanes of a warp, then the warps of
// a block, and then a second kernel adds up the blocks. Each order depends on sizes alone, and
// nothing is atomic, so every run gives the same bits.

namespace stitch::detail::cuda {

class Backend;

struct TotalKind {
  Code code;
  DType dtype;
  auto operator<=>(const TotalKind&) const = default;

  /// Its type in the prelude, and the initializer of one that has no terms.
  [[nodiscard]] std::string type() const;
  [[nodiscard]] std::string empty() const;
};

inline TotalKind kind_of(const Instruction& reduction) { return {reduction.code, reduction.dtype}; }

/// The size of any kind of total.
inline constexpr std::int64_t kTotalBytes = 16;

/// How the terms of each element are dealt to threads; see Team in the prelude.
struct Teams {
  std::int64_t lanes = 1;
  std::int64_t splits = 1;

  [[nodiscard]] std::int64_t blocks(std::int64_t elements) const {
    return blocks_for(elements, kBlockThreads / lanes) * splits;
  }
  void limit_terms_per_thread(std::int64_t terms, std::int64_t most);
};

/// Neighbouring threads take neighbours in memory: terms if `terms_are_adjacent`, and else
/// elements.
Teams choose_teams(std::int64_t elements, std::int64_t terms, bool terms_are_adjacent);

/// Adds up the totals of all splits of each element, and writes values `stride` bytes apart.
void merge_splits(Backend& backend, TotalKind kind, const void* totals, std::int64_t elements,
                  std::int64_t splits, const void* values, std::int64_t stride);

}  // namespace stitch::detail::cuda
