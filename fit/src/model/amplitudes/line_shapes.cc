#include <stitch/fit/line_shapes.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <cmath>
#include <numbers>
#include <optional>

#include "fit/src/likelihood/require.h"
#include "fit/src/model/amplitudes/algebra.h"
#include "fit/src/model/amplitudes/two_body.h"
#include "fit/src/model/quantity_node.h"

// Each shape keeps what depends on s apart from what depends on its mass and width. The first is
// then computed once for each event, and the second once for each step of a fit.

namespace stitch::fit {

using namespace algebra;

namespace {

void check_channel(std::string_view caller, const TwoBody& channel) {
  check_spin(caller, channel.spin);
  for (const double mass : {channel.mass1, channel.mass2}) {
    require(mass >= 0 && std::isfinite(mass),
            "{}: the mass of a daughter must be finite and not negative, but is {}", caller, mass);
  }
}

double threshold_of(const TwoBody& channel) { return channel.mass1 + channel.mass2; }

/// Positive above threshold, as `squared_velocity` also is far below it.
Quantity excess_over_threshold(const Quantity& s, const TwoBody& channel) {
  return minus(s, threshold_of(channel) * threshold_of(channel));
}

/// The value of a number or a parameter.
std::optional<double> stored_value(const Quantity& quantity) {
  if (!is_number(quantity) && node_of(quantity).kind != QuantityKind::kParameter) return {};
  return quantity.value();
}

/// |rho|, on either side of the threshold.
Quantity phase_space_magnitude(const Quantity& s, const TwoBody& channel) {
  const Quantity velocity = absolute(squared_velocity(s, channel.mass1, channel.mass2));
  const Quantity momentum = times(times(0.25, s), velocity);
  return times(root_or_zero(velocity),
               over(power(momentum, channel.spin),
                    barrier_polynomial(channel.spin, momentum, channel.radius)));
}

/// Gounaris and Sakurai's h(s), from (2 q)^2 / s. Below threshold it includes the continuation of
/// the width's term.
Quantity pion_loop(const Quantity& velocity_squared) {
  return derived({velocity_squared}, [](const Value& x) {
    const Value v = sqrt(abs(x));
    return select(x == 0, 0, v * select(x > 0, atanh(v), atan2(1, v))) * std::numbers::inv_pi;
  });
}

}  // namespace

void check_spin(std::string_view caller, int spin) {
  require(spin >= 0 && spin <= kHighestSpin, "{}: the spin must be from 0 to {}, but is {}", caller,
          kHighestSpin, spin);
}

Quantity squared_velocity(const Quantity& s, double mass1, double mass2) {
  const Quantity inverse = over(1, s);
  const auto factor = [&](double mass) {
    return mass == 0 ? Quantity(1.0) : times(minus(s, mass * mass), inverse);
  };
  return times(factor(mass1 + mass2), factor(mass1 - mass2));
}

Quantity squared_momentum(const Quantity& s, double mass1, double mass2) {
  if (mass1 == mass2) return minus(times(0.25, s), mass1 * mass1);
  return times(times(0.25, s), squared_velocity(s, mass1, mass2));
}

// The polynomial is |x^(L + 1) h_L(x)|^2 of the spherical Hankel function, over its value at 0.
Quantity barrier_polynomial(int spin, const Quantity& momentum_squared, const Quantity& radius) {
  const Quantity z = times(squared(radius), momentum_squared);
  Quantity sum = 1.0;
  for (int k = 1; k <= spin; ++k) {
    const double ratio = 2.0 * k / ((2.0 * k - 1) * (spin + k) * (spin - k + 1));
    sum = plus(1, times(times(ratio, z), sum));
  }
  return sum;
}

ComplexQuantity breit_wigner_denominator(const Quantity& s, const Quantity& mass,
                                         const Quantity& width, const TwoBody& channel) {
  check_channel("breit_wigner_amplitude", channel);
  require(stored_value(mass) != threshold_of(channel),
          "a running width is undefined for the mass {}, which is right on the threshold; use "
          "flatte_amplitude, or a constant width",
          threshold_of(channel));
  const Quantity pole = squared(mass);
  const Quantity strength = over(times(mass, width), phase_space_magnitude(pole, channel));
  return {minus(pole, s), times(minus(0, strength), phase_space_factor(s, channel).real())};
}

Quantity breakup_momentum(const Quantity& s, double mass1, double mass2) {
  const TwoBody channel{mass1, mass2};
  check_channel("breakup_momentum", channel);
  return if_positive(excess_over_threshold(s, channel),
                     root_or_zero(squared_momentum(s, mass1, mass2)), 0);
}

Quantity barrier_factor(int spin, const Quantity& momentum, const Quantity& radius) {
  check_spin("barrier_factor", spin);
  return over(1, root_or_zero(barrier_polynomial(spin, squared(momentum), radius)));
}

ComplexQuantity phase_space_factor(const Quantity& s, const TwoBody& channel) {
  check_channel("phase_space_factor", channel);
  const Quantity magnitude = phase_space_magnitude(s, channel);
  const Quantity excess = excess_over_threshold(s, channel);
  return {if_positive(excess, magnitude, 0),
          if_positive(excess, 0, times(channel.spin % 2 == 0 ? 1 : -1, magnitude))};
}

ComplexQuantity breit_wigner_amplitude(const Quantity& s, const Quantity& mass,
                                       const Quantity& width) {
  return 1.0 / ComplexQuantity(minus(squared(mass), s), minus(0, times(mass, width)));
}

ComplexQuantity breit_wigner_amplitude(const Quantity& s, const Quantity& mass,
                                       const Quantity& width, const TwoBody& channel) {
  return 1.0 / breit_wigner_denominator(s, mass, width, channel);
}

ComplexQuantity gounaris_sakurai_amplitude(const Quantity& s, const Quantity& mass,
                                           const Quantity& width, const TwoBody& channel) {
  constexpr std::string_view kName = "gounaris_sakurai_amplitude";
  check_channel(kName, channel);
  require(channel.spin == 1, "{}: the channel's spin must be 1, but is {}", kName, channel.spin);
  const double pion = threshold_of(channel) / 2;
  require(pion > 0, "{}: the daughters must have a mass", kName);
  const double given = stored_value(mass).value_or(kInfinity);
  require(given > 2 * pion, "{}: the mass {} is not above the threshold {}", kName, given,
          2 * pion);

  const Quantity pole = squared(mass);
  const Quantity q2 = squared_momentum(s, pion, pion);
  const Quantity q2_pole = squared_momentum(pole, pion, pion);
  const Quantity h = pion_loop(squared_velocity(s, pion, pion));
  const Quantity h_pole = pion_loop(squared_velocity(pole, pion, pion));
  // q^2 dh/ds at the pole.
  const Quantity slope = h_pole / 8 + q2_pole * (std::numbers::inv_pi - h_pole) / (2 * pole);
  const Quantity scale = width * pole / (q2_pole * sqrt(q2_pole));
  const Quantity shift = scale * (q2 * h - q2 * h_pole + (pole - s) * slope);
  // At s = 0, q^2 is -pion^2 and h is 1 / pi.
  const Quantity shift_at_zero =
      scale * (pion * pion * (h_pole - std::numbers::inv_pi) + pole * slope);
  return (1 + shift_at_zero / pole) / (breit_wigner_denominator(s, mass, width, channel) + shift);
}

ComplexQuantity flatte_amplitude(const Quantity& s, const Quantity& mass,
                                 const std::vector<Quantity>& couplings,
                                 const std::vector<ComplexQuantity>& phase_space) {
  require(!couplings.empty() && couplings.size() == phase_space.size(),
          "flatte_amplitude: there are {} couplings for {} channels; give one for each, and at "
          "least one",
          couplings.size(), phase_space.size());
  ComplexQuantity loops = 0.0;
  for (std::size_t i = 0; i < couplings.size(); ++i) {
    loops = loops + squared(couplings[i]) * phase_space[i];
  }
  return 1.0 / (minus(squared(mass), s) - ComplexQuantity(0, 1) * loops);
}

}  // namespace stitch::fit
