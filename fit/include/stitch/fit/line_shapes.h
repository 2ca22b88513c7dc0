#pragma once

#include <stitch/fit/complex_quantity.h>

#include <cstddef>
#include <vector>

// Line shapes and angular functions, as quantities. `s` is a squared invariant mass, and must be
// positive. Any unit of mass will do, with radii in its inverse. The phase of a resonance rises
// with s. The functions throw ModelError for a negative mass of a daughter, and for a spin that is
// not from 0 to 16.

namespace stitch::fit {

/// The two particles that a resonance decays to.
struct TwoBody {
  double mass1 = 0;
  double mass2 = 0;
  /// Their orbital angular momentum L, which is the resonance's spin if they have none.
  int spin = 0;
  /// Of the barrier factor. With 0 there is none.
  Quantity radius = 0.0;
};

/// The momentum q of either daughter in their rest frame:
/// q^2 = (s - (mass1 + mass2)^2) (s - (mass1 - mass2)^2) / (4 s). It is 0 below threshold.
[[nodiscard]] STITCH_API Quantity breakup_momentum(const Quantity& s, double mass1, double mass2);

/// Blatt and Weisskopf's factor F_L, without the power q^L, and scaled to 1 at q = 0. With
/// z = (q radius)^2, its square is 1, 1 / (1 + z), 9 / (9 + 3 z + z^2) and so on.
[[nodiscard]] STITCH_API Quantity barrier_factor(int spin, const Quantity& momentum,
                                                 const Quantity& radius);

/// rho = (2 q / sqrt(s)) q^(2 L) F_L^2. Below threshold q is i |q|, and F_L is taken at |q|. That
/// also holds below (mass1 - mass2)^2, so that a closed channel never absorbs.
[[nodiscard]] STITCH_API ComplexQuantity phase_space_factor(const Quantity& s,
                                                            const TwoBody& channel);

/// 1 / (mass^2 - s - i mass width).
[[nodiscard]] STITCH_API ComplexQuantity breit_wigner_amplitude(const Quantity& s,
                                                                const Quantity& mass,
                                                                const Quantity& width);
/// The same with the running width, width (q / q0)^(2 L + 1) (mass / sqrt(s)) (F_L(q) / F_L(q0))^2,
/// which is 0 below threshold. The numerator stays 1.
///
/// q0 is the momentum at s = mass^2, or |q0| for a mass below threshold. The width has no meaning
/// for a mass right on the threshold, which throws ModelError; `flatte_amplitude` suits that.
[[nodiscard]] STITCH_API ComplexQuantity breit_wigner_amplitude(const Quantity& s,
                                                                const Quantity& mass,
                                                                const Quantity& width,
                                                                const TwoBody& channel);

/// Gounaris and Sakurai's shape for a vector that decays to two pions:
/// (1 + d width / mass) / (mass^2 - s + f(s) - i mass width(s)), with the running width above.
///
/// f and its slope are 0 at s = mass^2. It is continued analytically below threshold, and d makes
/// the shape 1 / mass^2 at s = 0. Both take the mean of the daughters' masses. Throws ModelError
/// unless the channel's spin is 1, its threshold is positive, and the mass is above it.
[[nodiscard]] STITCH_API ComplexQuantity gounaris_sakurai_amplitude(const Quantity& s,
                                                                    const Quantity& mass,
                                                                    const Quantity& width,
                                                                    const TwoBody& channel);

/// 1 / (mass^2 - s - i sum of g^2 rho), with a coupling g and a `phase_space_factor` rho for each
/// channel. Where a paper writes mass g' rho, g is sqrt(mass g').
[[nodiscard]] STITCH_API ComplexQuantity
flatte_amplitude(const Quantity& s, const Quantity& mass, const std::vector<Quantity>& couplings,
                 const std::vector<ComplexQuantity>& phase_space);

/// Overlapping resonances in coupled channels, which count from 0:
///
///     K_ij = factor (sum over poles of g_i g_j / (mass^2 - s) + background_ij)
///
/// It is solved in a form that never divides by mass^2 - s, so values and derivatives keep their
/// digits at the poles of K.
class STITCH_API KMatrix {
 public:
  struct Pole {
    Quantity mass;
    /// The g of each channel.
    std::vector<Quantity> couplings;
  };

  /// `phase_space` has the rho of each channel: a `phase_space_factor`, or any other function.
  /// `background` is empty or symmetric, and may depend on s, as may `factor`, such as for an Adler
  /// zero. Its entries across the diagonal must be equal numbers, or the same object.
  /// Throws ModelError if they are not, or if sizes differ.
  KMatrix(const Quantity& s, const std::vector<ComplexQuantity>& phase_space,
          std::vector<Pole> poles, std::vector<std::vector<Quantity>> background = {},
          Quantity factor = 1.0);

  /// An element of T = (1 - i K rho)^-1 K. Among open S waves, 1 + 2 i sqrt(rho) T sqrt(rho) is
  /// unitary.
  [[nodiscard]] ComplexQuantity scattering(std::size_t to, std::size_t from) const;

  /// An element of F = (1 - i K rho)^-1 P, for the production vector
  ///
  ///     P_j = sum over poles of beta g_j / (mass^2 - s) + background_j
  ///
  /// There is a beta for each pole, and a background for each channel or for none.
  [[nodiscard]] ComplexQuantity production(
      std::size_t channel, const std::vector<ComplexQuantity>& betas,
      const std::vector<ComplexQuantity>& background = {}) const;

 private:
  std::vector<Pole> poles_;
  std::vector<std::vector<Quantity>> background_;
  Quantity factor_;
  /// For each channel, its F for a unit beta of each pole, and for a unit background of each
  /// channel.
  std::vector<std::vector<ComplexQuantity>> from_poles_;
  std::vector<std::vector<ComplexQuantity>> from_channels_;
};

/// The Legendre polynomial P_degree(x).
[[nodiscard]] STITCH_API Quantity legendre(int degree, const Quantity& x);

/// Wigner's d^j_mn(theta) for theta from 0 to pi, with the signs of the Particle Data Group's
/// table: d^1_10 = -sin(theta) / sqrt(2). Throws ModelError unless j is whole or half, and m and n
/// are among -j, -j + 1, ..., j.
[[nodiscard]] STITCH_API Quantity wigner_d(double j, double m, double n, const Quantity& cos_theta);

/// Wigner's D^j_mn = exp(-i m alpha) d^j_mn(beta) exp(-i n gamma).
[[nodiscard]] STITCH_API ComplexQuantity wigner_rotation(double j, double m, double n,
                                                         const Quantity& alpha,
                                                         const Quantity& cos_beta,
                                                         const Quantity& gamma = 0.0);

}  // namespace stitch::fit
