#pragma once

#include <stitch/fit/loss.h>

namespace stitch::fit::detail {

/// The library's way between the public handles and what they hold.
struct Access {
  static QuantityNode& node(const Quantity& quantity) { return *quantity.node_; }
  static bool is_last_handle(const Quantity& quantity) { return quantity.node_.use_count() == 1; }
  static DensityNode& node(const Density& density) { return *density.node_; }
  static const std::shared_ptr<LossState>& state(const Loss& loss) { return loss.state_; }

  static Quantity quantity(std::shared_ptr<QuantityNode> node) { return Quantity(std::move(node)); }
  /// The caller has checked the quantity's kind.
  static Parameter parameter(const Quantity& quantity) { return Parameter(quantity.node_); }
  static Observable observable(const Quantity& quantity) { return Observable(quantity.node_); }
  static Density density(std::shared_ptr<DensityNode> node) { return Density(std::move(node)); }
  static Loss loss(std::shared_ptr<LossState> state) { return Loss(std::move(state)); }
};

}  // namespace stitch::fit::detail
