#pragma once

#include "gradients/src/masks.h"

namespace stitch::detail {

/// A slice or a gather, with its cotangent.
struct Cut {
  const Node* node;
  Derivative cotangent;
};

/// What all the cuts of one array add to its cotangent. The elements that none of them reads are
/// dead, unless `keep_mask` is false.
Derivative cotangent_from_cuts(std::span<const Cut> cuts, Masks& masks, bool keep_mask);

}  // namespace stitch::detail
