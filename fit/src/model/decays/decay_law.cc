#include "fit/src/model/decays/decay_law.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numbers>

// All four functions are made of E(t), the convolution of exp(-z t) for t > 0 with a Gaussian G.
// Its rate z is a Value for cosh and sinh, and a Complex for cos and sin.
//
// Integrals rest on E' = G - z E. For a polynomial p and Q = p / z + p' / z^2 + ..., it makes the
// integral of p E that of Q G, less Q E. So a spline leaves a term at each end and knot, as in
// Karbach, Raven and Schiller, arXiv:1407.0748. Here the integral of Q G runs from each of those
// places away from the Gaussian's mean, which keeps its digits in both tails.

namespace stitch::fit {
namespace {

constexpr double kRootHalf = std::numbers::sqrt2 / 2;
// Stands in for log(0) where -inf would give NaN.
constexpr double kLogOfNothing = -1e300;

/// A measured time, as one Gaussian and one side of the decay see it.
struct Lag {
  /// From the Gaussian's mean, in the direction in which that side decays.
  Value time;
  /// Whether that is positive. The caller settles a tie.
  Value is_after;
  Value width;
  /// All results are divided by the exponential of this.
  Value scale;

  [[nodiscard]] Value deviations() const { return time * reciprocal(width); }
  [[nodiscard]] Value bell() const { return exp(-0.5 * square(deviations()) - scale); }
};

Value real_part(const Value& z) { return z; }
Value real_part(const Complex& z) { return z.real; }
Value scaled_erfc(const Value& y) { return erfcx(y); }
Complex scaled_erfc(const Complex& y) { return faddeeva({-y.imag, y.real}); }
Value zero_of(const Value& z) { return z.graph().constant(0.0); }
Complex zero_of(const Complex& z) { return {zero_of(z.real), zero_of(z.real)}; }
Value zero_unless(const Value& condition, const Value& z) { return select(condition, z, 0.0); }
Complex zero_unless(const Value& condition, const Complex& z) {
  return {zero_unless(condition, z.real), zero_unless(condition, z.imag)};
}

/// E. The error function is reflected so that neither part can overflow.
template <class Rate>
Rate smeared_decay(const Rate& rate, const Lag& lag) {
  if (lag.width.empty()) return zero_unless(lag.is_after, exp(-rate * lag.time - lag.scale));
  const Rate y = (rate * lag.width - lag.deviations()) * kRootHalf;
  // Both forms are one function, so an integrator should see no edge between them.
  const Value is_late = stop_gradient(real_part(y)) < 0.0;
  const Value sign = select(is_late, -1.0, 1.0);
  const Rate late = exp(rate * (rate * (0.5 * square(lag.width)) - lag.time) - lag.scale);
  return zero_unless(is_late, late) + scaled_erfc(y * sign) * (0.5 * sign * lag.bell());
}

/// The value of a polynomial and its first three derivatives, or their jumps at a knot. An empty
/// one is zero.
using Derivatives = std::array<Value, 4>;

/// The integrals of G (t' - t)^m / m! from t away from the mean. Empty if times are exact.
Derivatives tail_moments(const Lag& lag) {
  if (lag.width.empty()) return {};
  const Value sign = select(lag.is_after, 1.0, -1.0);
  const Value variance = square(lag.width);
  Derivatives moments;
  moments[0] = erfcx(sign * lag.deviations() * kRootHalf) * (0.5 * sign * lag.bell());
  moments[1] =
      lag.width * (kRootHalf * std::numbers::inv_sqrtpi) * lag.bell() - lag.time * moments[0];
  for (int m = 2; m < 4; ++m) {
    moments[m] = (variance * moments[m - 2] - lag.time * moments[m - 1]) * (1.0 / m);
  }
  return moments;
}

/// Q(t) `start`, plus the sum of Q's m-th derivative times moments[m]. `side` is -1 if time runs
/// backwards.
template <class Rate>
Rate weighed_by_q(const Rate& rate, const Derivatives& p, double side, Rate start,
                  const Derivatives& moments) {
  const Rate lifetime = 1.0 / rate;
  std::optional<Rate> total;
  for (std::size_t j = 0; j < p.size(); ++j) {
    start = lifetime * (moments[j].empty() ? start : start + moments[j]);
    if (p[j].empty()) continue;
    const Rate term = start * (j % 2 == 1 ? side * p[j] : p[j]);
    total = total ? *total + term : term;
  }
  return *total;
}

/// The acceptance and its derivatives.
class AcceptancePieces {
 public:
  explicit AcceptancePieces(const std::optional<BSpline>& acceptance) {
    if (acceptance) splines_ = {*acceptance};
    while (acceptance && splines_.size() < 4) splines_.push_back(splines_.back().derivative());
  }

  /// At a knot, they are those of the piece above it.
  [[nodiscard]] Derivatives at(const Value& t) const {
    if (splines_.empty()) return {t.graph().constant(1.0)};
    const Value place = stop_gradient(t);
    const Value is_inside = place >= knots().front() && place < knots().back();
    Derivatives result = {splines_[0](t)};
    for (std::size_t j = 1; j < 4; ++j) result[j] = zero_unless(is_inside, splines_[j](t));
    return result;
  }

  [[nodiscard]] std::vector<double> knots() const {
    return splines_.empty() ? std::vector<double>() : splines_[0].knots;
  }

  /// A spline starts at its first coefficient and ends at its last. The third derivative has one
  /// for each piece, and is the only one to jump between pieces.
  [[nodiscard]] Derivatives jumps_at(std::size_t knot) const {
    const std::vector<Value>& third = splines_[3].coefficients;
    Derivatives jumps;
    for (std::size_t j = 1; j < 4; ++j) {
      if (knot == 0) jumps[j] = splines_[j].coefficients.front();
      if (knot == third.size()) jumps[j] = -splines_[j].coefficients.back();
    }
    if (jumps[3].empty()) jumps[3] = third[knot] - third[knot - 1];
    return jumps;
  }

 private:
  std::vector<BSpline> splines_;
};

/// A place that adds a term to an integral where `counts` holds.
struct IntegralTerm {
  Value time;
  Derivatives polynomial;
  double sign;
  Value counts;
};

Value slowest_rate(const DecayLaw& law) {
  return law.half_delta_gamma.empty() ? law.rate : law.rate - abs(law.half_delta_gamma);
}

std::vector<double> sides_of(const DecayLaw& law) {
  return law.is_two_sided ? std::vector{1.0, -1.0} : std::vector{1.0};
}

/// A bound on the logarithm of each E between `t`'s ends, which is close to the largest.
Value log_envelope(const DecayLaw& law, const Bounds& t) {
  const Value rate = slowest_rate(law);
  Value largest;
  for (const auto& [fraction, bias, width] : law.smearings) {
    Value nearest = bias;
    if (!t.lower.empty()) nearest = t.lower.is(t.upper) ? t.lower : maximum(nearest, t.lower);
    if (!t.upper.empty() && !t.lower.is(t.upper)) nearest = minimum(nearest, t.upper);
    const Value time = law.is_two_sided ? abs(nearest - bias) : nearest - bias;
    const Value own = width.empty() ? select(time >= 0.0, -rate * time, kLogOfNothing)
                                    : select(time > rate * square(width),
                                             rate * (rate * (0.5 * square(width)) - time),
                                             -0.5 * square(time * reciprocal(width)));
    largest = largest.empty() ? own : select(own > largest, own, largest);
  }
  return stop_gradient(largest);
}

/// Adds up the Gaussians and the sides. `function` takes a rate, a Smearing and a side.
template <class Function>
DecayFunctions combined(const DecayLaw& law, Value scale, Function function) {
  DecayFunctions total{std::move(scale)};
  for (const Smearing& smearing : law.smearings) {
    for (const double side : sides_of(law)) {
      const Value plain = function(law.rate, smearing, side);
      std::array terms = {plain, zero_of(plain), plain, zero_of(plain)};
      if (!law.half_delta_gamma.empty()) {
        const Value heavy = function(law.rate - law.half_delta_gamma, smearing, side);
        const Value light = function(law.rate + law.half_delta_gamma, smearing, side);
        terms[0] = 0.5 * (heavy + light);
        terms[1] = (0.5 * side) * (heavy - light);
      }
      if (!law.delta_m.empty()) {
        const Complex wave = function(Complex{law.rate, -law.delta_m}, smearing, side);
        terms[2] = wave.real;
        terms[3] = side * wave.imag;
      }
      for (std::size_t k = 0; k < terms.size(); ++k) {
        const Value term = smearing.fraction * terms[k];
        total.terms[k] = total.terms[k].empty() ? term : total.terms[k] + term;
      }
    }
  }
  return total;
}

/// Whether rounding leaves an integral five digits. The terms at the knots grow as the fourth power
/// of the lifetime or the width, and cancel if those are thousands of times the knots' distances.
Value keeps_digits(const DecayLaw& law) {
  const std::vector<double>& knots = law.acceptance->knots;
  const std::size_t last = knots.size() - 1;
  double third_derivative = 0;  // A bound for coefficients between 0 and 1.
  for (std::size_t i = 0; i < last; ++i) {
    double product = knots[i + 1] - knots[i];
    for (const std::size_t more : {1, 2}) {
      product *= std::min(knots[std::min(i + 1 + more, last)] - knots[i],
                          knots[i + 1] - knots[i - std::min(i, more)]);
    }
    third_derivative = std::max(third_derivative, 6 / product);
  }
  Value length = reciprocal(slowest_rate(law));
  for (const Smearing& smearing : law.smearings) {
    if (!smearing.width.empty()) length = maximum(length, smearing.width);
  }
  const Value growth =
      square(length) * length * maximum(length * (1 / (knots[last] - knots[0])), 1.0);
  return stop_gradient(growth) * third_derivative < 1e11;
}

}  // namespace

DecayFunctions DecayLaw::at(const Value& t) const {
  const Value scale = log_envelope(*this, {t, t});
  return combined(*this, scale, [&](const auto& z, const Smearing& smearing, double side) {
    const Value time = side * (t - smearing.bias);
    return smeared_decay(z, {time, side > 0 ? time >= 0.0 : time > 0.0, smearing.width, scale});
  });
}

DecayFunctions DecayLaw::integrals(const Bounds& t) const {
  const AcceptancePieces pieces(acceptance);
  Graph graph = rate.graph();
  // Each choice here is between two forms of one function, so none is an edge.
  const auto is_below = [](const Value& a, const Value& b) { return stop_gradient(a - b) < 0.0; };
  const Value always = graph.constant(Array::scalar(true));

  std::vector<IntegralTerm> places;
  if (!t.lower.empty()) places.push_back({t.lower, pieces.at(t.lower), 1, always});
  if (!t.upper.empty()) places.push_back({t.upper, pieces.at(t.upper), -1, always});
  const std::vector<double> knots = pieces.knots();
  for (std::size_t i = 0; i < knots.size(); ++i) {
    const Value knot = graph.constant(knots[i]);
    places.push_back({knot, pieces.jumps_at(i), 1,
                      (t.lower.empty() ? always : is_below(t.lower, knot)) &&
                          (t.upper.empty() ? always : !is_below(t.upper, knot))});
  }

  const Value scale = log_envelope(*this, t);
  DecayFunctions result =
      combined(*this, scale, [&](const auto& z, const Smearing& smearing, double side) {
        const auto& [fraction, bias, width] = smearing;
        // The two tails of the Gaussian that meet at its mean make its whole integral.
        const Value holds_mean = (t.lower.empty() ? always : !is_below(bias, t.lower)) &&
                                 (t.upper.empty() ? always : is_below(bias, t.upper));
        const Value whole = exp(-scale);
        const Derivatives moments = {
            whole, {}, width.empty() ? width : 0.5 * square(width) * whole};
        auto total =
            zero_unless(holds_mean, weighed_by_q(z, pieces.at(bias), side, zero_of(z), moments));
        for (const IntegralTerm& place : places) {
          const Value is_above = is_below(bias, place.time);
          const Lag lag{side * (place.time - bias), side > 0 ? is_above : !is_above, width, scale};
          const auto term =
              weighed_by_q(z, place.polynomial, side, smeared_decay(z, lag), tail_moments(lag));
          total = total + zero_unless(place.counts, term * (side * place.sign));
        }
        return total;
      });
  if (acceptance) result.log = select(keeps_digits(*this), result.log, std::nan(""));
  return result;
}

}  // namespace stitch::fit
