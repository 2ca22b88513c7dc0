#include "fit/src/model/integration/closed_form.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/gradients/dependence.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fit/src/model/integration/meshes.h"
#include "fit/src/model/integration/refinement.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

using detail::DensityNode;

constexpr std::size_t kEventsCompared = 8;
constexpr double kLargestMismatch = 3 * Meshes::kSmallError;

/// In Python the formula is a function of all the shape's arguments, and ignores some.
std::vector<Observable> observables_used_by(const Quantity& formula) {
  Stitcher stitcher;
  Point point;
  std::vector<Observable> all = formula.observables();
  const std::vector<Value> columns = stitcher.columns(all, point);
  const auto on = stitch::detail::dependence({stitcher(formula, point)}, columns);
  std::vector<Observable> used;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (on[i].exists) used.push_back(all[i]);
  }
  return used;
}

Height integrate_formula(Stitcher& stitcher, const DensityNode& density, const Quantity& formula,
                         const Point& point) {
  Integral integral = density.shape_integral(stitcher, point);
  const std::vector<Observable> used = observables_used_by(formula);
  std::erase_if(integral.spans, [&](const Span& span) { return !has_name(used, span.name); });
  integral.integrand = [&](Point at) {
    for (const Observable& x : density.observables())
      at.try_emplace(x.name(), stitcher.constant(0));
    return Height{{}, stitcher(formula, at)};
  };
  return integrate(stitcher, integral);
}

/// Throws ModelError if the two differ at these values, for any of some events.
void compare_at(const DensityNode& density, const Quantity& formula, const ParameterValues& values,
                const std::vector<std::vector<double>>& columns) {
  Stitcher stitcher(values);
  Point point;
  const std::vector<Observable> conditions = density.conditions();
  for (std::size_t a = 0; a < conditions.size(); ++a) {
    point[conditions[a].name()] = stitcher.graph().constant(Array::view(columns[a]));
  }
  const Value closed = value_of(integrate_formula(stitcher, density, formula, point));
  const Value numeric = value_of(integrate(stitcher, density.shape_integral(stitcher, point)));
  Session session(stitcher.graph(), {.threads = 1});
  Meshes meshes;
  meshes.start(session, stitcher.quadratures());
  // The formula may be there because the shape defeats the integrator.
  if (!meshes.shortfalls(Meshes::kSmallError).empty()) return;
  for (const double ratio : to_vector(session.evaluate(closed / numeric))) {
    if (!(std::abs(ratio - 1) > kLargestMismatch)) continue;
    const auto setting = [&](const Parameter& one) {
      return fmt::format("{} = {:.6g}", one.name(), values.at(&node_of(one)));
    };
    std::vector<Parameter> shown = parameters_of(density.description.arguments);
    shown.erase(shown.begin() + std::min<std::ptrdiff_t>(std::ssize(shown), 10), shown.end());
    throw density.error(fmt::format(
        "its `integral` is {:.6g} times the integral of its shape over the ranges of {}, at [{}]; "
        "correct it, or leave it out",
        ratio, transformed(density.observables(), &Observable::name),
        fmt::join(transformed(shown, setting), ", ")));
  }
}

// A wrong term may vanish at the start values, where coefficients are often 0.
ParameterValues nudged(const std::vector<Parameter>& parameters) {
  ParameterValues values;
  double turn = 0;
  for (const Parameter& one : parameters) {
    turn = std::fmod(turn + std::numbers::phi, 1.0);
    const double value = one.value();
    const double room = one.upper() - one.lower();
    double step = (0.05 + 0.05 * turn) * std::min(value == 0 ? 1 : std::abs(value), room);
    if (value + step > one.upper()) step = -step;
    values[&node_of(one)] = one.is_fixed() ? value : value + step;
  }
  return values;
}

std::string state_of(const DensityNode& density) {
  std::string text = fmt::to_string(density.version);
  for (const Observable& x : density.observables()) {
    for (const Range& range : x.ranges()) text += fmt::format(" {} {}", range.lower, range.upper);
  }
  for (const Parameter& one : parameters_of(density.description.arguments)) {
    text += one.is_fixed() ? " fixed" : " free";
  }
  return text;
}

}  // namespace

Height ClosedForm::integral(Stitcher& stitcher, const DensityNode& density, const Quantity& formula,
                            const Point& point) const {
  const Height result = integrate_formula(stitcher, density, formula, point);
  if (stitcher.context().survey != nullptr) return result;

  std::vector<Value> conditions;
  Value rows = stitcher.constant(0);
  for (const Observable& x : density.conditions())
    rows = rows + conditions.emplace_back(point.at(x.name()));
  for (Value& condition : conditions) condition = broadcast_to(condition, extents(rows));
  // Only a session knows the events, whose conditions the comparison needs.
  const auto check = std::make_shared<Quadrature>();
  check->refine = [verdict = verdict_, &density, formula, conditions](Refinement& refinement) {
    if (std::exchange(refinement.mesh.state, true).has_value()) return;
    const std::scoped_lock lock(verdict->mutex);
    if (verdict->passed == state_of(density)) return;
    std::vector<std::vector<double>> columns;
    for (const Array& all :
         conditions.empty() ? std::vector<Array>() : refinement.evaluate(conditions)) {
      if (all.size() == 0) return;
      std::vector<double>& column = columns.emplace_back();
      for (std::size_t i = 0; i < kEventsCompared; ++i) {
        column.push_back(all.values<double>()[i * all.size() / kEventsCompared]);
      }
    }
    const std::vector<Parameter> parameters = parameters_of(density.description.arguments);
    ParameterValues values;
    for (const Parameter& one : parameters) values[&node_of(one)] = one.value();
    compare_at(density, formula, values, columns);
    compare_at(density, formula, nudged(parameters), columns);
    verdict->passed = state_of(density);
  };
  stitcher.add(check, !rows.shape().is_scalar());
  return result;
}

}  // namespace stitch::fit
