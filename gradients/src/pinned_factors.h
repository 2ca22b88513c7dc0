#pragma once

#include <map>

#include "gradients/src/forward.h"
#include "graph/src/rebuilding.h"
#include "ops/src/pin.h"

// A derivative is linear in its seeds, with factors that depend on the point. Here the factors are
// pinned, and the linear part is left to each run. It costs what it does without a cache.
//
// A second derivative meets a pin for each factor. They share their ancestors, so one sweep serves
// them all, or the graph would grow with the square of their number.

namespace stitch::detail {

inline bool is_pinned_factor(const Node& node) {
  return node.is(kPinWith) && node.attributes != nullptr;
}

/// Copies the nodes that depend on some seeds, and pins all else that they read.
class LinearPart {
 public:
  /// `seeds` may have holes. They are new nodes, so that nothing else depends on them.
  LinearPart(const Node& root, const Values& seeds);
  /// Empty for an empty one.
  Value copy(const Value& derivative);

 private:
  Value pinned(const Node& factor);

  const Node& root_;
  std::uint32_t first_id_;
  Substitution copies_;
  NodeMap<bool> is_seen_;
  NodeMap<Value> pins_;
};

/// What the pins of one cache share during one transform.
class PinnedFactors {
 public:
  PinnedFactors(const Node& root, const Activity& activity) : root_(root), activity_(activity) {}
  /// Those of the cache that `pin` belongs to. They live as long as `activity`.
  static PinnedFactors& of(const Node& pin, const Activity& activity);

  /// The inputs of the transform that `pin`, its root and the earlier pins depend on.
  const Values& inputs_with(const Node& pin);
  /// The tangent of `pin`, from one seed for each of `inputs`. Empty means zero.
  Value tangent(const Node& pin, const Values& inputs, std::span<const Value> seeds);

 private:
  /// Forward mode along one direction, as far as it has been needed.
  struct Sweep {
    Sweep(const Node& root, const Activity& activity, const Values& inputs, const Values& seeds);
    Masks masks;
    Forward forward;
    NodeMap<bool> is_pushed;
    LinearPart linear_part;
  };

  const Node& root_;
  const Activity& activity_;
  NodeMap<bool> is_searched_;
  Values inputs_;
  /// By each input that moves, and its seed.
  std::map<std::vector<const Node*>, Sweep> sweeps_;
};

struct PinCotangent {
  const Node* pin;
  Derivative cotangent;
};

/// What some pins of one cache add to the cotangent of each of `inputs`. Empty means zero.
Values pull_through_factors(std::span<const PinCotangent> pins, const Values& inputs);

}  // namespace stitch::detail
