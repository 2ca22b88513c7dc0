#pragma once

#include <stitch/fit/line_shapes.h>

#include <string_view>

// The parts of line shapes that the amplitudes of a Dalitz plot share. Momenta stay squared, which
// needs no roots.

namespace stitch::fit {

inline constexpr int kHighestSpin = 16;

/// Throws ModelError, in the name of `caller`, unless the spin is from 0 to kHighestSpin.
void check_spin(std::string_view caller, int spin);

/// (2 q)^2 / s, which is negative between the threshold and (mass1 - mass2)^2.
Quantity squared_velocity(const Quantity& s, double mass1, double mass2);
/// q^2, likewise.
Quantity squared_momentum(const Quantity& s, double mass1, double mass2);
/// 1 / F_L^2.
Quantity barrier_polynomial(int spin, const Quantity& momentum_squared, const Quantity& radius);

/// mass^2 - s - i mass width(s).
ComplexQuantity breit_wigner_denominator(const Quantity& s, const Quantity& mass,
                                         const Quantity& width, const TwoBody& channel);

}  // namespace stitch::fit
