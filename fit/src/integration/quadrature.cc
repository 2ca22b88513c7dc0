#include "fit/src/integration/quadrature.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/math.h>
#include <stitch/ops/reductions.h>
#include <stitch/ops/shapes.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace stitch::fit {
namespace {

Value log_magnitude(const Height& integral) { return log_of({integral.log, abs(integral.factor)}); }

// `panels`, cut also where those of `others` start.
Panels cut_as(const Panels& panels, const Panels& others) {
  Panels parts;
  auto other = others.begin();
  for (Range panel : panels) {
    for (; other != others.end() && other->lower < panel.upper; ++other) {
      if (other->lower <= panel.lower) continue;
      parts.push_back({std::exchange(panel.lower, other->lower), other->lower});
    }
    parts.push_back(panel);
  }
  return parts;
}

// Where a closer look than `panels` give finds that `function` is not smooth.
Panels rough_parts(const Panels& panels, const BatchFunction& function) {
  constexpr std::size_t kCloser = 8;
  const Panels close = subdivided(panels, kCloser);
  Panels adapted = close;
  adapt(adapted, function);
  // The panel after a rough one stays too, as its start is where that one ends.
  Panels rough;
  bool follows_rough = false;
  for (const Range& panel : adapted) {
    const auto own = std::ranges::lower_bound(close, panel.lower, {}, &Range::lower);
    const bool is_rough = own == close.end() || *own != panel;
    if (std::exchange(follows_rough, is_rough) || is_rough) rough.push_back(panel);
  }
  return rough;
}

/// Splits only the panels that need it. For one axis and no conditions.
class AdaptiveQuadrature final : public Quadrature {
 public:
  AdaptiveQuadrature(Stitcher& stitcher, std::string what, Domain domain)
      : domain_(std::move(domain)) {
    subject = std::move(what);
    inputs = make_inputs(stitcher, 1);
  }

  void set_nodes(const Height& integrand, const Height& integral) {
    Height shifted = integrand;
    if (!shifted.log.empty()) {
      shifted.log -=
          max(select(isfinite(shifted.log), shifted.log, std::numeric_limits<double>::lowest()));
    }
    integrand_ = broadcast_to(value_of(shifted), extents(inputs[0]));
    checked_ = log_magnitude(integral);
  }

  [[nodiscard]] Mesh start(Session& session) const override {
    return {.arrays = arrays_of(kronrod_rule(domain_.fine_panels(session)))};
  }

  bool refine(Session& session, Mesh& mesh) const override {
    const BatchFunction function = [&](std::span<const double> nodes) {
      const Array fed = Array::view(nodes);  // The weights only have to be as many.
      return to_vector(session.evaluate(integrand_, feeds({fed, fed})));
    };
    Panels panels = domain_.fine_panels(session);
    trim(panels, domain_.span(), function);
    if (mesh.panels.empty()) panels = cut_as(panels, rough_parts(panels, function));
    const double error = adapt(panels, function);
    mesh.shortfall = error > kAcceptableError ? error : 0;

    std::vector<Array> fresh = arrays_of(kronrod_rule(panels));
    if (!mesh.panels.empty()) {
      const auto agree = [&](double a, double b) {
        return std::abs(a - b) <= std::max(1e-9, error);
      };
      const double present = session.evaluate(checked_).item();
      const double accurate = session.evaluate(checked_, feeds(fresh)).item();
      if (!std::isfinite(accurate) || agree(accurate, present)) return false;
      // The present rule may be the right one, if it has met a narrow peak that the fresh one steps
      // over. Panels with the cuts of both decide, so that a fit cannot swing between the two.
      Panels both = cut_as(panels, mesh.panels[0]);
      adapt(both, function);
      std::vector<Array> finest = arrays_of(kronrod_rule(both));
      const double best = session.evaluate(checked_, feeds(finest)).item();
      if (agree(best, present)) return false;
      // The cuts of all earlier rules must not pile up.
      if (!agree(best, accurate) && both.size() < 4 * panels.size()) {
        panels = std::move(both);
        fresh = std::move(finest);
      }
    }
    mesh.panels = {std::move(panels)};
    mesh.arrays = std::move(fresh);
    return true;
  }

 private:
  Domain domain_;
  Value integrand_;
  Value checked_;
};

}  // namespace

std::vector<Value> Quadrature::make_inputs(Stitcher& stitcher, std::size_t axis_count) {
  std::vector<Value> made = {stitcher.placeholder("nodes", {kDynamic})};
  const Shape shape = made[0].shape();
  while (made.size() < axis_count) made.push_back(stitcher.placeholder("nodes", shape));
  made.push_back(stitcher.placeholder("weights", shape));
  return made;
}

std::vector<Array> Quadrature::arrays_of(const Rule& rule) {
  std::vector<Array> arrays;
  arrays.reserve(rule.nodes.size() + 1);
  for (const std::vector<double>& nodes : rule.nodes) arrays.push_back(Array::copy(nodes));
  arrays.push_back(Array::copy(rule.weights));
  return arrays;
}

std::vector<Feed> Quadrature::feeds(const std::vector<Array>& arrays) const {
  std::vector<Feed> result;
  result.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) result.emplace_back(inputs[i], arrays[i]);
  return result;
}

Point with_node_axis(const Point& point) {
  Point result;
  for (const auto& [name, value] : point) result[name] = expand_dims(value, -1);
  return result;
}

Height integrate(Stitcher& stitcher, const std::string& subject, std::vector<Domain> domains,
                 const Point& conditions, const Integrand& integrand) {
  if (domains.size() == 1 && conditions.empty()) {
    const auto adaptive = std::make_shared<AdaptiveQuadrature>(stitcher, subject, domains[0]);
    const Height height = integrand({{domains[0].name(), adaptive->inputs[0]}});
    Height integral = sum_over_nodes(height, adaptive->inputs[1]);
    adaptive->set_nodes(height, integral);
    stitcher.add(adaptive);
    return integral;
  }
  // With conditions, each event pays for all nodes.
  const double max_nodes = conditions.empty() ? 0x1p21 : domains.size() == 1 ? 0x1p12 : 0x1p16;
  const auto levelled = std::make_shared<LevelledQuadrature>(
      stitcher, subject, domains.size(), [max_nodes](const std::vector<Panels>& axes, int level) {
        return rule_at_level(axes, level, max_nodes);
      });
  Point point = with_node_axis(conditions);
  for (std::size_t a = 0; a < domains.size(); ++a) point[domains[a].name()] = levelled->inputs[a];
  Height integral = sum_over_nodes(integrand(point), levelled->inputs.back());
  levelled->checked = log_magnitude(integral);
  levelled->tolerance = domains.size() > 2 ? Quadrature::kAcceptableError : 1e-8;
  levelled->tries_gauss = domains.size() > 2 && conditions.empty();
  levelled->domains = std::move(domains);
  stitcher.add(levelled);
  return integral;
}

std::vector<double> to_vector(const Array& array) {
  const std::span<const double> values = array.values<double>();
  return {values.begin(), values.end()};
}

}  // namespace stitch::fit
