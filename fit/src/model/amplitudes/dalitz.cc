#include <stitch/fit/dalitz.h>
#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>

#include <cmath>
#include <numbers>

#include "fit/src/likelihood/require.h"
#include "fit/src/model/amplitudes/algebra.h"
#include "fit/src/model/amplitudes/two_body.h"
#include "fit/src/model/quantity_node.h"
#include "fit/src/model/random.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

using namespace algebra;

namespace {

using Masses = std::array<double, 3>;

constexpr double square_of(double x) { return x * x; }

double checked_parent(double parent, const Masses& m) {
  for (const double mass : m) {
    require(mass >= 0 && std::isfinite(mass),
            "Dalitz: the mass of a daughter must be finite and not negative, but is {}", mass);
  }
  require(std::isfinite(parent) && parent > m[0] + m[1] + m[2],
          "Dalitz: the parent's mass {} must be finite and above the sum of the daughters', {}",
          parent, m[0] + m[1] + m[2]);
  return parent;
}

double sum_of_squared_masses(double parent, const Masses& m) {
  return square_of(parent) + square_of(m[0]) + square_of(m[1]) + square_of(m[2]);
}

/// The allowed region, as an interval of s13 for each s12. `T` is a double or a Value.
struct Boundary {
  double parent;
  Masses m;

  [[nodiscard]] Range s12_range() const {
    return {square_of(m[0] + m[1]), square_of(parent - m[2])};
  }

  template <class T>
  [[nodiscard]] T middle(const T& s12) const {
    const T even = 0.5 * (sum_of_squared_masses(parent, m) - s12);
    const double skew = (square_of(parent) - square_of(m[2])) * (square_of(m[0]) - square_of(m[1]));
    return skew == 0 ? even : even + 0.5 * skew / s12;
  }

  /// The square of the interval's length is the product of these two. Over the range of s12, the
  /// first rises and the second falls.
  template <class T>
  [[nodiscard]] T rising(const T& s12) const {
    if (m[0] + m[1] == 0) return 0 * s12 + 1;
    return (1 - square_of(m[0] + m[1]) / s12) * (1 - square_of(m[0] - m[1]) / s12);
  }
  template <class T>
  [[nodiscard]] T falling(const T& s12) const {
    return (square_of(parent - m[2]) - s12) * (square_of(parent + m[2]) - s12);
  }

  template <class T>
  [[nodiscard]] auto holds(const T& s12, const T& s13) const {
    using std::sqrt;
    const T half = 0.5 * sqrt(rising(s12) * falling(s12));
    const Range range = s12_range();
    return s12 >= range.lower && s12 <= range.upper && s13 >= middle(s12) - half &&
           s13 <= middle(s12) + half;
  }
};

Quantity angle_over_pi(const Quantity& cosine) {
  return derived({cosine}, [](const Value& x) { return acos(x) * std::numbers::inv_pi; });
}

/// The invariant of the two daughters other than `absent`.
const Quantity& invariant_without(const Dalitz& dalitz, int absent) {
  if (absent == 1) return dalitz.s23();
  return absent == 2 ? dalitz.s13() : dalitz.s12();
}

}  // namespace

Dalitz::Dalitz(double parent_mass, const Masses& daughter_masses,
               const std::array<std::string, 2>& names)
    : parent_mass_(checked_parent(parent_mass, daughter_masses)),
      daughter_masses_(daughter_masses),
      s12_(names[0], square_of(daughter_masses[0] + daughter_masses[1]),
           square_of(parent_mass - daughter_masses[2])),
      s13_(names[1], square_of(daughter_masses[0] + daughter_masses[2]),
           square_of(parent_mass - daughter_masses[1])),
      s23_(at_least(sum_of_squared_masses(parent_mass, daughter_masses) - s12_ - s13_,
                    square_of(daughter_masses[1] + daughter_masses[2]))) {
  require(names[0] != names[1], "Dalitz: both observables are named '{}'", names[0]);
}

bool Dalitz::contains(double s12, double s13) const {
  const support::StandardFloatMode float_mode;
  return Boundary{parent_mass_, daughter_masses_}.holds(s12, s13);
}

Quantity Dalitz::inside(const Quantity& value) const {
  return derived({s12_, s13_, value}, [boundary = Boundary{parent_mass_, daughter_masses_}](
                                          const Value& s12, const Value& s13, const Value& given) {
    return select(boundary.holds(s12, s13), given, 0);
  });
}

// Drawing s12 by the length of its interval wastes few trials, however thin the region is.
Dataset Dalitz::phase_space(std::size_t count, std::uint64_t seed) const {
  const support::StandardFloatMode float_mode;
  const Boundary boundary{parent_mass_, daughter_masses_};
  const auto [lower, upper] = boundary.s12_range();
  const double longest = std::sqrt(boundary.rising(upper) * boundary.falling(lower));
  // A toy of the same seed must not be made from the same random numbers.
  constexpr std::uint64_t kStream = 0x64616c69747aU;
  Random random(seed, kStream);
  std::vector<double> s12(count);
  std::vector<double> s13(count);
  for (std::size_t i = 0; i < count;) {
    s12[i] = std::lerp(lower, upper, random.uniform());
    s13[i] = boundary.middle(s12[i]) + longest * (random.uniform() - 0.5);
    if (boundary.holds(s12[i], s13[i])) ++i;
  }
  return Dataset({{s12_, std::move(s12)}, {s13_, std::move(s13)}});
}

DalitzPair Dalitz::pair(int a, int b, Quantity radius, Quantity parent_radius) const {
  require(a != b && std::min(a, b) >= 1 && std::max(a, b) <= 3,
          "pair: give two different daughters of 1, 2 and 3, not {} and {}", a, b);
  return {*this, a, b, std::move(radius), std::move(parent_radius)};
}

DalitzPair::DalitzPair(const Dalitz& dalitz, int a, int b, Quantity radius, Quantity parent_radius)
    : parent_mass_(dalitz.parent_mass()),
      mass_a_(dalitz.daughter_masses()[a - 1]),
      mass_b_(dalitz.daughter_masses()[b - 1]),
      mass_c_(dalitz.daughter_masses()[5 - a - b]),
      radius_(std::move(radius)),
      parent_radius_(std::move(parent_radius)),
      s_(invariant_without(dalitz, 6 - a - b)),
      projection_(0.5 * plus(invariant_without(dalitz, a) - invariant_without(dalitz, b),
                             over((square_of(parent_mass_) - square_of(mass_c_)) *
                                      (square_of(mass_a_) - square_of(mass_b_)),
                                  s_))) {}

Quantity DalitzPair::spectator_triangle(const Quantity& s) const {
  return times(minus(square_of(parent_mass_ - mass_c_), s),
               minus(square_of(parent_mass_ + mass_c_), s));
}

Quantity DalitzPair::squared_span() const {
  return times(0.25 * spectator_triangle(s_), squared_velocity(s_, mass_a_, mass_b_));
}

Quantity DalitzPair::cos_helicity() const {
  const Quantity span = squared_span();
  return if_positive(span, clipped(projection_ / sqrt(span), -1, 1), 0);
}

Quantity DalitzPair::momentum() const { return breakup_momentum(s_, mass_a_, mass_b_); }

Quantity DalitzPair::spectator_momentum() const {
  return if_positive(s_, root_or_zero(spectator_triangle(s_) / (4 * s_)), 0);
}

Quantity DalitzPair::momentum_in_parent() const {
  return over(root_or_zero(spectator_triangle(s_)), 2 * parent_mass_);
}

Quantity DalitzPair::m_prime() const {
  const double lowest = mass_a_ + mass_b_;
  const double width = parent_mass_ - mass_c_ - lowest;
  return angle_over_pi(clipped((sqrt(s_) - lowest) * (2 / width) - 1, -1, 1));
}

Quantity DalitzPair::theta_prime() const { return angle_over_pi(cos_helicity()); }

// ds = 2 m dm with |dm/dm'| = pi sqrt((m - m_min) (m_max - m)), and the other invariant changes by
// 2 p q pi sin(theta) with theta'.
Quantity DalitzPair::square_jacobian() const {
  const Quantity m = sqrt(s_);
  return 2 * square_of(std::numbers::pi) * m *
         root_or_zero((m - (mass_a_ + mass_b_)) * (parent_mass_ - mass_c_ - m)) *
         root_or_zero(squared_span() - squared(projection_));
}

// The recurrence of monic Legendre polynomials needs only p q cos(theta) and (p q)^2, so no root.
Quantity DalitzPair::zemach(int spin) const {
  check_spin("zemach", spin);
  const Quantity first = -projection_;
  const Quantity span = squared_span();
  Quantity before = 0.0;
  Quantity last = 1.0;
  for (int l = 0; l < spin; ++l) {
    const Quantity lower = times(times(l * l / (4.0 * l * l - 1), span), before);
    before = std::exchange(last, minus(times(first, last), lower));
  }
  return last;
}

Quantity DalitzPair::spin_factor_of_event(int spin) const {
  const Quantity angular = zemach(spin);
  const Quantity p2 = absolute(spectator_triangle(s_) / (4 * s_));
  const Quantity barriers =
      times(barrier_polynomial(spin, squared_momentum(s_, mass_a_, mass_b_), radius_),
            barrier_polynomial(spin, p2, parent_radius_));
  return over(angular, is_number(barriers) ? barriers : sqrt(barriers));
}

Quantity DalitzPair::spin_factor_of_mass(int spin, const Quantity& mass) const {
  const Quantity pole = squared(mass);
  const Quantity q2 = absolute(squared_momentum(pole, mass_a_, mass_b_));
  const Quantity p2 = absolute(over(spectator_triangle(pole), times(4, pole)));
  return root_or_zero(
      times(barrier_polynomial(spin, q2, radius_), barrier_polynomial(spin, p2, parent_radius_)));
}

Quantity DalitzPair::spin_factor(int spin, const Quantity& mass) const {
  const Quantity of_event = spin_factor_of_event(spin);
  return times(spin_factor_of_mass(spin, mass), of_event);
}

ComplexQuantity DalitzPair::breit_wigner(int spin, const Quantity& mass,
                                         const Quantity& width) const {
  const ComplexQuantity denominator = breit_wigner_denominator(s_, mass, width, channel(spin));
  return spin_factor(spin, mass) / denominator;
}

ComplexQuantity DalitzPair::gounaris_sakurai(const Quantity& mass, const Quantity& width) const {
  return spin_factor(1, mass) * gounaris_sakurai_amplitude(s_, mass, width, channel(1));
}

}  // namespace stitch::fit
