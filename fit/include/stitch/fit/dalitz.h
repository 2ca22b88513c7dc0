#pragma once

#include <stitch/fit/line_shapes.h>

#include <array>
#include <cstdint>
#include <string>

namespace stitch::fit {

class DalitzPair;

/// The decay of a particle into the daughters 1, 2 and 3. Its observables are the squared masses
/// s12 and s13, whose ranges are the sides of the rectangle around the allowed region.
class STITCH_API Dalitz {
 public:
  /// Throws ModelError if a mass is negative, the parent is too light, or the names are equal.
  Dalitz(double parent_mass, const std::array<double, 3>& daughter_masses,
         const std::array<std::string, 2>& names = {"s12", "s13"});

  [[nodiscard]] double parent_mass() const { return parent_mass_; }
  [[nodiscard]] const std::array<double, 3>& daughter_masses() const { return daughter_masses_; }

  [[nodiscard]] const Observable& s12() const { return s12_; }
  [[nodiscard]] const Observable& s13() const { return s13_; }
  /// The sum of the four squared masses, less s12 and s13. In the corner of the rectangle where
  /// that is below its threshold, it is the threshold.
  [[nodiscard]] const Quantity& s23() const { return s23_; }

  /// Whether a point is in the allowed region.
  [[nodiscard]] bool contains(double s12, double s13) const;
  /// `value` in the allowed region, and 0 beyond, even where `value` is undefined. A flat
  /// background is `custom(dalitz.inside())`.
  [[nodiscard]] Quantity inside(const Quantity& value = 1.0) const;

  /// Events that are uniform over the whole allowed region.
  [[nodiscard]] Dataset phase_space(std::size_t count, std::uint64_t seed) const;

  /// The daughters `a` and `b` as a resonance's, with the radii of the barrier factors in its decay
  /// and in the parent's. Throws ModelError unless they are two of 1, 2 and 3.
  [[nodiscard]] DalitzPair pair(int a, int b, Quantity radius = 0.0,
                                Quantity parent_radius = 0.0) const;

 private:
  double parent_mass_;
  std::array<double, 3> daughter_masses_;
  Observable s12_;
  Observable s13_;
  Quantity s23_;
};

/// Two daughters a and b of a three-body decay, whose third daughter is the spectator c.
///
/// The helicity angle theta lies between a and c in the rest frame of the pair. So swapping a and b
/// changes the sign of cos(theta), and of the amplitudes of odd spin. Beyond the allowed region the
/// quantities here have no meaning, but stay finite.
class STITCH_API DalitzPair {
 public:
  /// The pair's squared mass.
  [[nodiscard]] const Quantity& s() const { return s_; }
  [[nodiscard]] Quantity cos_helicity() const;
  /// The momentum q of a, and p of c, in the rest frame of the pair.
  [[nodiscard]] Quantity momentum() const;
  [[nodiscard]] Quantity spectator_momentum() const;
  /// That of c in the rest frame of the parent.
  [[nodiscard]] Quantity momentum_in_parent() const;

  /// The coordinates of the square Dalitz plot, from 0 to 1. With m = sqrt(s), they are
  /// m' = acos(2 (m - m_min) / (m_max - m_min) - 1) / pi and theta' = theta / pi.
  [[nodiscard]] Quantity m_prime() const;
  [[nodiscard]] Quantity theta_prime() const;
  /// The area in s12 and s13 for each unit of area in m' and theta'.
  [[nodiscard]] Quantity square_jacobian() const;

  /// Zemach's factor for a spinless parent and daughters: (-2 p q)^L P_L(cos theta) L! / (2L-1)!!.
  /// That is 1, -2 p q cos(theta), (4/3) (p q)^2 (3 cos^2(theta) - 1) and so on.
  [[nodiscard]] Quantity zemach(int spin) const;
  /// All of a resonance's amplitude but its line shape: `zemach` times the barrier factors
  /// F_L(q) / F_L(q0) and F_L(p) / F_L(p0). The momenta q0 and p0 are those at s = mass^2, or their
  /// magnitudes where they are imaginary.
  [[nodiscard]] Quantity spin_factor(int spin, const Quantity& mass) const;

  /// The pair as the channel of a line shape.
  [[nodiscard]] TwoBody channel(int spin) const { return {mass_a_, mass_b_, spin, radius_}; }
  /// Whole amplitudes: `spin_factor` times the line shape, with a running width.
  [[nodiscard]] ComplexQuantity breit_wigner(int spin, const Quantity& mass,
                                             const Quantity& width) const;
  [[nodiscard]] ComplexQuantity gounaris_sakurai(const Quantity& mass, const Quantity& width) const;

 private:
  friend class Dalitz;
  DalitzPair(const Dalitz& dalitz, int a, int b, Quantity radius, Quantity parent_radius);
  /// 4 s p^2, at any squared mass of the pair.
  [[nodiscard]] Quantity spectator_triangle(const Quantity& s) const;
  /// (2 p q)^2.
  [[nodiscard]] Quantity squared_span() const;
  /// The two factors of `spin_factor`: that of the event, and that of the mass.
  [[nodiscard]] Quantity spin_factor_of_event(int spin) const;
  [[nodiscard]] Quantity spin_factor_of_mass(int spin, const Quantity& mass) const;

  double parent_mass_;
  double mass_a_;
  double mass_b_;
  double mass_c_;
  Quantity radius_;
  Quantity parent_radius_;
  Quantity s_;
  Quantity projection_;  ///< 2 p q cos(theta).
};

}  // namespace stitch::fit
