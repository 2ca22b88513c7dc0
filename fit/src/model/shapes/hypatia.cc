#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <cmath>
#include <numeric>

#include "fit/src/model/interpolation.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/family.h"
#include "fit/src/model/shapes/integrals.h"

// A generalised hyperbolic core with power-law tails: Martinez Santos and Dupertuis,
// arXiv:1312.5000. Distances are in units of the width.

namespace stitch::fit {
namespace {

/// log(sqrt(y) exp(y) K(order, y)), which tends to a constant as y grows.
Value log_levelled_bessel(const Value& order, const Value& log_y) {
  return log(bessel_ke(order, exp(log_y))) + 0.5 * log_y;
}

/// The same from a table that spans `length` from `first`, since a Bessel function and its five
/// derivatives take microseconds. It is good to 1e-12 for a length of 2, and to 1e-8 for one of 14.
Value tabulated_bessel(const Value& order, const Value& log_y, const Value& first,
                       const Value& length) {
  constexpr int kCells = 128;
  std::vector<double> places(kCells + 1 + 2 * kTableMargin);
  std::iota(places.begin(), places.end(), -kTableMargin);
  // A cell to spare at each end keeps rounding from cutting off the derivatives there.
  const Value step = stop_gradient(length * (1.0 / (kCells - 2)));
  const Value start = stop_gradient(first) - step;
  const Value table =
      log_levelled_bessel(order, start + step * order.graph().constant(Array::view(places)));
  const Value position = (log_y - start) * reciprocal(step);
  return interpolate(table, select(isnan(position), 0.0, position));
}

/// The core without its factor exp(beta d).
class HyperbolicCore {
 public:
  /// It is wanted up to the distance `reach`. An empty `zeta` is 0.
  HyperbolicCore(const Value& lambda, const Value& zeta, const Value& reach)
      : order_(lambda - 0.5) {
    if (zeta.empty()) return;
    is_limit_ = zeta == 0.0;
    zeta_ = select(is_limit_, 1.0, zeta);
    curvature_ =
        select(is_limit_, 1.0, bessel_ke(lambda + 1.0, zeta_) / (zeta_ * bessel_ke(lambda, zeta_)));
    // The core is exp(-1e6) at y = 1e6, and the table can stay level from there.
    const Value most = maximum(log(1e6 / zeta_), 1.0);
    table_length_ = clip(0.5 * log1p(curvature_ * square(reach)), 0.5, most);
  }

  [[nodiscard]] Value log_height(const Value& z) const {
    if (zeta_.empty()) return order_ * log1p(square(z));
    const Value excess = curvature_ * square(z);
    const Value log_r = 0.5 * log1p(excess);
    const Value log_y = log(zeta_) + log_r;
    const Value bessel = table_length_.shape().is_scalar()
                             ? tabulated_bessel(order_, log_y, log(zeta_), table_length_)
                             : log_levelled_bessel(order_, log_y);
    return select(is_limit_, 2.0 * order_ * log_r,
                  (order_ - 0.5) * log_r - zeta_ * expm1(log_r) + bessel);
  }

  /// Minus the derivative of `log_height`.
  [[nodiscard]] Value steepness(const Value& z) const {
    Value in_limit = -2.0 * order_ * z / (1.0 + square(z));
    if (zeta_.empty()) return in_limit;
    const Value r = sqrt(1.0 + curvature_ * square(z));
    const Value ratio = bessel_ke(order_ - 1.0, zeta_ * r) / bessel_ke(order_, zeta_ * r);
    return select(is_limit_, in_limit, zeta_ * curvature_ * z / r * ratio);
  }

 private:
  Value order_;
  Value is_limit_;
  Value zeta_;
  Value curvature_;  // (width / delta)^2
  Value table_length_;
};

Height hypatia_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width, lambda, zeta, beta, left_alpha, left_n, right_alpha, right_n] =
      arguments.first<9>();
  const HyperbolicCore core(lambda, is_number(arguments.quantity(3), 0) ? Value() : zeta,
                            maximum(left_alpha, right_alpha));
  const Value z = standardised(x, mean, select(width > 0.0, width, std::nan("")));
  const Value tilt = beta * width;
  Value log_height = core.log_height(z) + tilt * z;
  const auto add_tail = [&](double side, const Value& alpha, const Value& n) {
    const Value steepness = core.steepness(alpha) - side * tilt;
    const Value beyond = side * z - alpha;
    const Value at_start = core.log_height(alpha) + side * tilt * alpha;
    log_height = select(beyond > 0.0, at_start - n * log1p(beyond * (steepness / n)), log_height);
  };
  if (!is_number(arguments.quantity(5), kInfinity)) add_tail(-1, left_alpha, left_n);
  if (!is_number(arguments.quantity(7), kInfinity)) add_tail(1, right_alpha, right_n);
  return {log_height};
}

std::vector<ShapeHint> hypatia_hints(const std::vector<Quantity>& a) {
  return {{a[0], a[1]}, {a[0] - a[5] * a[1]}, {a[0] + a[7] * a[1]}};
}

const Family kHypatia({
    .signature = {"hypatia",
                  {"x", "mean", "width", "lambda", "zeta", "beta", "left_alpha", "left_n",
                   "right_alpha", "right_n"},
                  "A generalised hyperbolic core with power-law tails, as RooHypatia2. The width "
                  "has another meaning at zeta = 0, so keep a free zeta above 0."},
    .curve = {.shape = hypatia_shape, .hints = hypatia_hints},
});

}  // namespace

Density hypatia(const Quantity& x, const Quantity& mean, const Quantity& width,
                const Quantity& lambda, const Quantity& zeta, const Quantity& beta,
                const Quantity& left_alpha, const Quantity& left_n, const Quantity& right_alpha,
                const Quantity& right_n) {
  return kHypatia({x, mean, width, lambda, zeta, beta, left_alpha, left_n, right_alpha, right_n});
}

}  // namespace stitch::fit
