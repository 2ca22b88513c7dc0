#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <optional>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/curve.h"
#include "fit/src/model/shapes/integrals.h"

// A Gaussian core whose sides may differ in width, and may each end in a power-law tail.

namespace stitch::fit {
namespace {

struct Tail {
  Value alpha;
  Value n;

  /// The base of the power, less 1, at `distance` widths from the mean. Positive in the tail.
  [[nodiscard]] Value excess(const Value& distance) const {
    return (distance - alpha) * (alpha / n);
  }
  [[nodiscard]] Value log_height(const Value& log_base) const {
    return -0.5 * square(alpha) - n * log_base;
  }
  /// In the logarithm of the base the integrand is an exponential, which is smooth at n = 1.
  [[nodiscard]] Height integral(const Bounds& distance, const Value& width) const {
    const Bounds log_base = mapped(distance, [&](const Value& end) { return log1p(excess(end)); });
    const Height scale = {log(width * n / alpha) - 0.5 * square(alpha)};
    return scale * exponential_integral(log_base, 1.0 - n);
  }
};

struct TailSide {
  Value width;
  std::optional<Tail> tail;
};

/// The parts of an interval below and above a point. Either may have no length. Each end goes to
/// exactly one part, also at a tie, so its derivative is counted once.
std::pair<Bounds, Bounds> split(const Bounds& x, const Value& point) {
  Bounds below = mapped(x, [&](const Value& end) { return select(end < point, end, point); });
  Bounds above = mapped(x, [&](const Value& end) { return select(end < point, point, end); });
  if (x.upper.empty()) below.upper = point;
  if (x.lower.empty()) above.lower = point;
  return {below, above};
}

Bounds mirrored(const Bounds& x) {
  return mapped({x.upper, x.lower}, [](const Value& end) { return -end; });
}

/// The integral over `z`, in units of one width, of a core with these tails.
Height area(Bounds z, const Value& width, const std::optional<Tail>& left,
            const std::optional<Tail>& right) {
  std::vector<Height> parts;
  if (left) {
    const auto [tail, rest] = split(z, -left->alpha);
    parts.push_back(left->integral(mirrored(tail), width));
    z = rest;
  }
  if (right) {
    const auto [rest, tail] = split(z, right->alpha);
    parts.push_back(right->integral(tail, width));
    z = rest;
  }
  parts.push_back(gaussian_integral(z, width));
  return sum_of(parts);
}

Height two_sided_area(const Bounds& x, const Value& mean, const TailSide& left,
                      const TailSide& right) {
  if (left.width.is(right.width)) {
    return area(standardised(x, mean, left.width), left.width, left.tail, right.tail);
  }
  const auto [below, above] = split(x, mean);
  return sum_of({area(standardised(below, mean, left.width), left.width, left.tail, {}),
                 area(standardised(above, mean, right.width), right.width, {}, right.tail)});
}

Height two_sided_shape(const Value& x, const Value& mean, const TailSide& left,
                       const TailSide& right) {
  const Value is_left = x < mean;
  const Value z = (x - mean) * (left.width.is(right.width) ? reciprocal(left.width)
                                                           : select(is_left, reciprocal(left.width),
                                                                    reciprocal(right.width)));
  const Value core = -0.5 * square(z);
  if (!left.tail && !right.tail) return {core};
  if (!left.tail || !right.tail) {
    const Tail& tail = left.tail ? *left.tail : *right.tail;
    const Value excess = tail.excess(left.tail ? -z : z);
    return {select(excess > 0.0, tail.log_height(log1p(excess)), core)};
  }
  const Value excess = select(is_left, left.tail->excess(-z), right.tail->excess(z));
  const Value log_base = log1p(excess);
  return {select(excess > 0.0,
                 select(is_left, left.tail->log_height(log_base), right.tail->log_height(log_base)),
                 core)};
}

TailSide side_at(const Arguments& arguments, std::size_t index) {
  const detail::QuantityNode& alpha = node_of(arguments.quantity(index + 1));
  const std::vector<Value>& values = arguments.values;
  if (alpha.kind == QuantityKind::kNumber && alpha.value == kInfinity) return {values[index]};
  return {values[index], Tail{values[index + 1], values[index + 2]}};
}

Height one_sided_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width, alpha, n] = arguments.first<4>();
  const Tail tail{abs(alpha), n};
  const Value distance = (x - mean) * (select(alpha < 0.0, 1.0, -1.0) / width);
  const Value excess = tail.excess(distance);
  return {select(excess > 0.0, tail.log_height(log1p(excess)), -0.5 * square(distance))};
}

Height one_sided_area(const Bounds& x, const Arguments& arguments) {
  const auto [mean, width, alpha, n] = arguments.first<4>();
  const Tail tail{abs(alpha), n};
  const Bounds z = standardised(x, mean, width);
  const Value is_right = alpha < 0.0;
  if (z.lower.empty() || z.upper.empty()) {
    return choose(is_right, area(z, width, {}, tail), area(z, width, tail, {}));
  }
  return area({select(is_right, -z.upper, z.lower), select(is_right, -z.lower, z.upper)}, width,
              tail, {});
}

}  // namespace

Density bifurcated_gaussian(const Quantity& x, const Quantity& mean, const Quantity& left_width,
                            const Quantity& right_width) {
  const auto shape = [](const Value& at, const Arguments& a) {
    return two_sided_shape(at, a.values[0], {a.values[1]}, {a.values[2]});
  };
  const auto integral = [](const Bounds& over, const Arguments& a) {
    return two_sided_area(over, a.values[0], {abs(a.values[1])}, {abs(a.values[2])});
  };
  const auto landmarks = [](const std::vector<Quantity>& a) {
    return std::vector<Landmark>{{a[0], a[1]}, {a[0], a[2]}};
  };
  return make_curve(
      description_of(
          "bifurcated_gaussian",
          {{"x", x}, {"mean", mean}, {"left_width", left_width}, {"right_width", right_width}}),
      {.shape = shape, .integral = integral, .landmarks = landmarks});
}

Density crystal_ball(const Quantity& x, const Quantity& mean, const Quantity& width,
                     const Quantity& alpha, const Quantity& n) {
  const auto landmarks = [](const std::vector<Quantity>& a) {
    return std::vector<Landmark>{{a[0], a[1]}, {a[0] - a[2] * a[1]}};
  };
  return make_curve(
      description_of("crystal_ball",
                     {{"x", x}, {"mean", mean}, {"width", width}, {"alpha", alpha}, {"n", n}}),
      {.shape = one_sided_shape, .integral = one_sided_area, .landmarks = landmarks});
}

Density double_crystal_ball(const Quantity& x, const Quantity& mean, const CrystalBallSide& left,
                            const CrystalBallSide& right) {
  const auto shape = [](const Value& at, const Arguments& a) {
    return two_sided_shape(at, a.values[0], side_at(a, 1), side_at(a, 4));
  };
  const auto integral = [](const Bounds& over, const Arguments& a) {
    return two_sided_area(over, a.values[0], side_at(a, 1), side_at(a, 4));
  };
  const auto landmarks = [](const std::vector<Quantity>& a) {
    return std::vector<Landmark>{
        {a[0], a[1]}, {a[0], a[4]}, {a[0] - a[2] * a[1]}, {a[0] + a[5] * a[4]}};
  };
  return make_curve(description_of("double_crystal_ball", {{"x", x},
                                                           {"mean", mean},
                                                           {"left_width", left.width},
                                                           {"left_alpha", left.alpha},
                                                           {"left_n", left.n},
                                                           {"right_width", right.width},
                                                           {"right_alpha", right.alpha},
                                                           {"right_n", right.n}}),
                    {.shape = shape, .integral = integral, .landmarks = landmarks});
}

}  // namespace stitch::fit
