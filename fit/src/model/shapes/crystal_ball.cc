#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <optional>

#include "fit/src/model/quantity_node.h"
#include "fit/src/model/shapes/family.h"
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

Height bifurcated_shape(const Value& x, const Arguments& a) {
  return two_sided_shape(x, a.values[0], {a.values[1]}, {a.values[2]});
}

Height bifurcated_area(const Bounds& x, const Arguments& a) {
  return two_sided_area(x, a.values[0], {abs(a.values[1])}, {abs(a.values[2])});
}

std::vector<ShapeHint> bifurcated_hints(const std::vector<Quantity>& a) {
  return {{a[0], a[1]}, {a[0], a[2]}};
}

const Family kBifurcatedGaussian({
    .signature =
        {"bifurcated_gaussian",
         {"x", "mean", "left_width", "right_width"},
         "A Gaussian with one width on each side of the mean, and the same height on both."},
    .curve = {.shape = bifurcated_shape, .integral = bifurcated_area, .hints = bifurcated_hints},
    .hs3 = {.types = {"bifurkated_gaussian_dist"},
            .keys = {"x", "mean", "sigmaL", "sigmaR"},
            .cost = "0.5 * ((x - mean) / (x < mean ? sigmaL : sigmaR))^2 + log(sigmaL + sigmaR)"},
});

TailSide side_at(const Arguments& arguments, std::size_t index) {
  const std::vector<Value>& values = arguments.values;
  if (is_number(arguments.quantity(index + 1), kInfinity)) return {values[index]};
  return {values[index], Tail{values[index + 1], values[index + 2]}};
}

Height two_tailed_shape(const Value& x, const Arguments& a) {
  return two_sided_shape(x, a.values[0], side_at(a, 1), side_at(a, 4));
}

Height two_tailed_area(const Bounds& x, const Arguments& a) {
  return two_sided_area(x, a.values[0], side_at(a, 1), side_at(a, 4));
}

std::vector<ShapeHint> two_tailed_hints(const std::vector<Quantity>& a) {
  return {{a[0], a[1]}, {a[0], a[4]}, {a[0] - a[2] * a[1]}, {a[0] + a[5] * a[4]}};
}

// RooFit cannot read a side without a tail, but this far out none is left in a double.
constexpr double kAlphaWithoutTail = 40;

Hs3Shape write_two_tailed(std::vector<Quantity> a) {
  for (const std::size_t alpha : {3, 6}) {
    if (is_number(a[alpha], kInfinity)) a[alpha] = kAlphaWithoutTail;
  }
  return {.values = std::move(a)};
}

const Family kDoubleCrystalBall({
    .signature = {"double_crystal_ball",
                  {"x", "mean", "left_width", "left_alpha", "left_n", "right_width", "right_alpha",
                   "right_n"}},
    .curve = {.shape = two_tailed_shape, .integral = two_tailed_area, .hints = two_tailed_hints},
    .hs3 = {.types = {"crystalball_doublesided_dist"},
            .keys = {"m", "m0", "sigma_L", "alpha_L", "n_L", "sigma_R", "alpha_R", "n_R"},
            .write = write_two_tailed},
});

bool has_no_tail(const Arguments& arguments) {
  const Quantity& alpha = arguments.quantity(2);
  return is_number(alpha, kInfinity) || is_number(alpha, -kInfinity);
}

Height one_sided_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width, alpha, n] = arguments.first<4>();
  if (has_no_tail(arguments)) return two_sided_shape(x, mean, {width}, {width});
  const Tail tail{abs(alpha), n};
  const Value distance = (x - mean) * (select(alpha < 0.0, 1.0, -1.0) / width);
  const Value excess = tail.excess(distance);
  return {select(excess > 0.0, tail.log_height(log1p(excess)), -0.5 * square(distance))};
}

Height one_sided_area(const Bounds& x, const Arguments& arguments) {
  const auto [mean, width, alpha, n] = arguments.first<4>();
  if (has_no_tail(arguments)) return two_sided_area(x, mean, {width}, {width});
  const Tail tail{abs(alpha), n};
  const Bounds z = standardised(x, mean, width);
  const Value is_right = alpha < 0.0;
  if (z.lower.empty() || z.upper.empty()) {
    return choose(is_right, area(z, width, {}, tail), area(z, width, tail, {}));
  }
  return area({select(is_right, -z.upper, z.lower), select(is_right, -z.lower, z.upper)}, width,
              tail, {});
}

std::vector<ShapeHint> one_sided_hints(const std::vector<Quantity>& a) {
  return {{a[0], a[1]}, {a[0] - a[2] * a[1]}};
}

// The dialects read crystalball_dist differently. A tail that stays on the left is written as one
// of two, and any other as a formula.
Hs3Shape write_one_sided(std::vector<Quantity> a) {
  const detail::QuantityNode& alpha = node_of(a[3]);
  const bool stays_left = (alpha.kind == QuantityKind::kNumber && alpha.value > 0) ||
                          (alpha.kind == QuantityKind::kParameter && alpha.limits.lower >= 0);
  if (!stays_left) return {.values = std::move(a)};
  a.insert(a.end(), {a[2], kInfinity, 1.0});
  return {&kDoubleCrystalBall, write_two_tailed(std::move(a)).values};
}

const Family kCrystalBall({
    .signature =
        {"crystal_ball",
         {"x", "mean", "width", "alpha", "n"},
         "A Gaussian with a tail of power n below z = -alpha, or above if alpha is negative."},
    .curve = {.shape = one_sided_shape, .integral = one_sided_area, .hints = one_sided_hints},
    .hs3 = {.types = {"crystalball_dist"},
            .keys = {"m", "m0", "sigma", "alpha", "n"},
            .formula =
                "(x - mean) / width * alpha >= -alpha^2 ? exp(-0.5 * ((x - mean) / width)^2) : "
                "exp(-0.5 * alpha^2) * (1 - alpha * ((x - mean) / width + alpha) / n)^(-n)",
            .write = write_one_sided},
});

}  // namespace

Density bifurcated_gaussian(const Quantity& x, const Quantity& mean, const Quantity& left_width,
                            const Quantity& right_width) {
  return kBifurcatedGaussian({x, mean, left_width, right_width});
}

Density crystal_ball(const Quantity& x, const Quantity& mean, const Quantity& width,
                     const Quantity& alpha, const Quantity& n) {
  return kCrystalBall({x, mean, width, alpha, n});
}

Density double_crystal_ball(const Quantity& x, const Quantity& mean, const CrystalBallSide& left,
                            const CrystalBallSide& right) {
  return kDoubleCrystalBall(
      {x, mean, left.width, left.alpha, left.n, right.width, right.alpha, right.n});
}

}  // namespace stitch::fit
