#include "fit/src/likelihood/histfactory/second_minima.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

namespace stitch::fit::hist {
namespace {

constexpr double kFarthest = 5;
constexpr double kStep = 0.05;
constexpr double kForceMargin = 1.1;
constexpr std::size_t kFewOneSided = 8;
constexpr double kQuadraticShare = 0.25;
// Twice the mean of so many squares falls short of their expectation once in 50 times, and then
// by little.
constexpr int kProbes = 24;
constexpr double kProbeMargin = 2;

// `even_shape` for a number. The joined exponentials have about that of the smooth line.
double even_shape_at(Curve curve, double a) {
  const double square = a * a;
  if (curve == Curve::kParabola) return square < 1 ? square : 2 * std::abs(a) - 1;
  if (curve == Curve::kBrokenLine || square >= 1) return std::abs(a);
  return square * (1.875 + square * (0.375 * square - 1.25));
}

}  // namespace

SecondMinima::SecondMinima(const Spec& spec, const Layout& layout, const Yields& yields,
                           const Value& inputs, const Value& counts, const Value& bin_cost,
                           const Value& signs)
    : inputs_(inputs), signs_(signs) {
  std::map<Input, Curve> curves;
  std::set<Input> one_sided;
  for (const Sums& sums : layout.sums) {
    for (const auto& [curve, entries] : sums.entries) {
      for (const auto& [ends, input, sum] : entries) {
        const double even = even_part(curve, ends);
        if (even == 0 || node_of(spec.inputs[input]).kind != QuantityKind::kParameter) continue;
        Curve& lowest = curves.try_emplace(input, curve).first->second;
        lowest = std::min(lowest, curve);
        if (std::abs(even) > std::abs(ends.odd())) one_sided.insert(input);
      }
    }
  }
  if (curves.empty()) return;
  std::vector<double> stiffnesses(spec.inputs.size());
  for (const Constraint& constraint : spec.gaussian_constraints) {
    stiffnesses[constraint.input] += 1 / (constraint.scale * constraint.scale);
  }
  for (const auto& [input, curve] : curves) {
    systematics_.push_back({detail::Access::parameter(spec.inputs[input]), input, curve,
                            stiffnesses[input],
                            one_sided.size() <= kFewOneSided && one_sided.contains(input)});
  }
  forces_ = -yields.even_gradient(bin_cost);
  const Value precisions = select(counts > 0.0, sqrt(counts) / yields.bins, 0.0);
  probe_ = yields.even_gradient(sum(yields.bins * stop_gradient(precisions * signs)));
}

std::vector<ParameterValue> SecondMinima::operator()(
    Session& session, const StitchedTerm::Variance& variance_of) const {
  std::vector<ParameterValue> found;
  if (systematics_.empty()) return found;
  const std::vector<Array> results = session.run({inputs_, forces_});
  std::vector<double> even_precisions;
  for (const auto& [parameter, input, curve, stiffness, is_always_tried] : systematics_) {
    const double a = results[0].values<double>()[input];
    const double force = results[1].values<double>()[input];
    if (force <= 0 && !is_always_tried) continue;
    const double even = even_shape_at(curve, a);
    const double derivative = (even_shape_at(curve, a + 1e-6) - even) / 1e-6;
    const auto remainder = [&](double move) {
      return even_shape_at(curve, a + move) - even - derivative * move;
    };
    double u = 0;
    double v = 0;
    if (const double variance = variance_of(parameter); variance > 0) {
      if (even_precisions.empty()) even_precisions = estimate_even_precisions(session);
      // The force takes f e'' from the curvature. That is left out where it would raise u.
      const double of_force = force * (remainder(kStep) + remainder(-kStep)) / (kStep * kStep);
      u = std::sqrt(std::max(1 / variance - stiffness + std::min(of_force, 0.0), 0.0));
      v = even_precisions[input];
    }
    for (const double side : {-1.0, 1.0}) {
      double lowest = 0;
      double place = a;
      for (int n = 1; n * kStep <= kFarthest; ++n) {
        const double move = side * n * kStep;
        const double r = remainder(move);
        const double pull = std::fmax(u * std::abs(move) - v * std::abs(r), 0.0);
        const double bound = (stiffness * move * move + kQuadraticShare * pull * pull) / 2 -
                             kForceMargin * force * r;
        if (bound >= lowest) continue;
        lowest = bound;
        place = a + move;
      }
      if (lowest < -1e-3) {
        found.push_back({parameter, place});
      } else if (is_always_tried && side * a < kStep) {
        found.push_back({parameter, side * std::max(std::abs(a), 1.0)});
      }
    }
  }
  return found;
}

// For each input an upper estimate of v, by Hutchinson's method: with random signs on the bins,
// the square of the probe has the expectation v^2.
std::vector<double> SecondMinima::estimate_even_precisions(Session& session) const {
  std::mt19937 bits;
  std::vector<double> signs(signs_.shape()[0]);
  std::vector<double> squares(inputs_.shape()[0]);
  for (int n = 0; n < kProbes; ++n) {
    for (double& sign : signs) sign = bits() % 2 == 0 ? 1 : -1;
    const Array probe = session.evaluate(probe_, {{signs_, Array::view(signs)}});
    auto square = squares.begin();
    for (const double element : probe.values<double>()) *square++ += element * element;
  }
  return transformed(squares, [](double sum) { return std::sqrt(kProbeMargin * sum / kProbes); });
}

}  // namespace stitch::fit::hist
