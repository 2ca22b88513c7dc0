#pragma once

#include "gradients/src/smooth_powers.h"

namespace stitch::detail {

/// Whether a node is a convolution with few enough products for each element to spell them out.
bool is_short_convolution(const Node& node);

/// A dense or sparse product, an extremum or a short convolution in ops whose places can be
/// followed. The form has the derivatives of the node.
SmoothForm expansion_of(const Node& node);

}  // namespace stitch::detail
