#include "fit/src/likelihood/histfactory/second_minima.h"

#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace stitch::fit::hist {
namespace {

constexpr double kFarthest = 5;
constexpr double kStep = 0.05;
constexpr double kForceMargin = 1.1;
constexpr std::size_t kFewOneSided = 8;

// The even part of an entry at 1.
double even_part(const Entry& entry) { return entry.ends.even() - (is_shift(entry.curve) ? 0 : 1); }

// `even_shape` for a number. The joined exponentials have about that of the smooth line.
double even_shape_at(Curve curve, double a) {
  const double square = a * a;
  if (curve == Curve::kParabola) return square < 1 ? square : 2 * std::abs(a) - 1;
  if (curve == Curve::kBrokenLine || square >= 1) return std::abs(a);
  return square * (1.875 + square * (0.375 * square - 1.25));
}

}  // namespace

SecondMinima::SecondMinima(const Spec& spec, const Layout& layout, const Yields& yields,
                           const Value& inputs, const Value& bin_cost)
    : inputs_(inputs) {
  std::vector<Index> factors;
  std::vector<Index> owners;
  std::vector<double> evens;
  std::map<Input, Curve> curves;
  std::set<Input> one_sided;
  for (const Entry& entry : layout.entries) {
    const bool is_parameter = node_of(spec.inputs[entry.input]).kind == QuantityKind::kParameter;
    if (even_part(entry) == 0 || !is_parameter) continue;
    factors.push_back(entry.factor);
    owners.push_back(entry.input);
    evens.push_back(-even_part(entry));
    curves.try_emplace(entry.input, entry.curve);
    if (std::abs(even_part(entry)) > std::abs(entry.ends.odd())) one_sided.insert(entry.input);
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
  const Value sum_gradient =
      vjp({yields.bins}, {yields.sums}, {gradient(bin_cost, yields.bins)}).front();
  forces_ = add_up(take(sum_gradient, factors) * constant_beside(inputs, evens), owners,
                   layout.input_count);
}

std::vector<ParameterValue> SecondMinima::operator()(Session& session) const {
  std::vector<ParameterValue> found;
  if (systematics_.empty()) return found;
  const std::vector<Array> results = session.run({inputs_, forces_});
  for (const auto& [parameter, input, curve, stiffness, is_always_tried] : systematics_) {
    const double a = results[0].values<double>()[input];
    const double force = kForceMargin * results[1].values<double>()[input];
    if (force <= 0 && !is_always_tried) continue;
    const double even = even_shape_at(curve, a);
    const double derivative = (even_shape_at(curve, a + 1e-6) - even) / 1e-6;
    for (const double side : {-1.0, 1.0}) {
      double lowest = 0;
      double place = a;
      for (int n = 1; n * kStep <= kFarthest; ++n) {
        const double move = side * n * kStep;
        const double bound = stiffness * move * move / 2 -
                             force * (even_shape_at(curve, a + move) - even - derivative * move);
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

}  // namespace stitch::fit::hist
