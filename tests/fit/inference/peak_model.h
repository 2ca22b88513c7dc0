#pragma once

#include <stitch/fit.h>

namespace stitch::fit::test {

/// A Gaussian peak on a falling exponential, at its true values.
struct PeakModel {
  explicit PeakModel(double events)
      : signal("signal", 0.3 * events, 0, 2 * events),
        background("background", 0.7 * events, 0, 2 * events) {}

  void move_off() const {
    mean.set_value(4.8);
    width.set_value(0.6);
    slope.set_value(-0.2);
    signal.set_value(signal.upper() / 10);
  }

  Observable x{"x", 0, 10};
  Parameter mean{"mean", 5, 3, 7};
  Parameter width{"width", 0.5, 0.1, 2};
  Parameter slope{"slope", -0.3, -2, -0.01};
  Parameter signal;
  Parameter background;
  Density density =
      extended_mixture({gaussian(x, mean, width), exponential(x, slope)}, {signal, background});
};

inline Loss loss_of(std::vector<Quantity> parameters, NodeFunction nll) {
  return custom_loss(derived(std::move(parameters), std::move(nll)));
}

}  // namespace stitch::fit::test
