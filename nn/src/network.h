#pragma once

#include <stitch/nn/layer.h>

namespace stitch::nn::detail {

struct LayerNode {
  std::size_t input_count;
  std::size_t output_count;
  Layer::Build build;
};

/// The new values of state, in the order of the updates that this call of Network::apply has made.
Values& updates_so_far(const Context& context);

}  // namespace stitch::nn::detail
