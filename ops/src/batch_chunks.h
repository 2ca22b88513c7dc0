#pragma once

#include <unordered_map>

#include "graph/src/apply.h"

// A batch that is too large to hold at once. It is built as one batch, which is right for every
// transform and for the reference engine. Two ops tell the planner that it may be cut up.

namespace stitch::detail {

/// The vector 0, 1, ... whose length is the int64 scalar operand. Its size has a symbol of its own,
/// so that a part of it can take its place.
extern const Primitive kChunkIds;
/// Operand 0, which is computed from the kChunkIds that is operand 1. It promises that the values
/// for consecutive parts of the ids, joined along the axis `ints[0]`, are the value for all of
/// them. Operand 2 is the length of that axis. Derivatives go past it, and are computed whole.
extern const Primitive kInChunks;

/// The most elements in all arrays of a chunk together, unless it has a single id. Most of them
/// never leave the registers.
inline constexpr double kMaxChunkElements = 1 << 25;

/// Estimates how large the arrays of a computation are.
class Footprint {
 public:
  void set_size(Dim symbol, std::int64_t size) { sizes_[symbol] = size; }
  /// The elements that `nodes` compute, with those of one call of each of their bodies. Each node
  /// comes after its operands.
  [[nodiscard]] double elements(std::span<const Node* const> nodes);
  /// Whether a size was unknown. Such an array was taken to be as large as its largest operand.
  [[nodiscard]] bool has_guessed() const { return has_guessed_; }

 private:
  /// Negative if it is unknown.
  [[nodiscard]] std::int64_t size_of(Dim dim) const;
  void pass_sizes(const Node& caller, const Subgraph& body);

  std::unordered_map<Dim, std::int64_t> sizes_;
  bool has_guessed_ = false;
};

}  // namespace stitch::detail
