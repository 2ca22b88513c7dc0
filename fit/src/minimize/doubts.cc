#include "fit/src/minimize/doubts.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace stitch::fit::numeric {
namespace {

// A yield switches its component off at 0, and a fraction switches one off at either value.
constexpr std::array kOffValues = {0.0, 1.0};

bool is_free(const Problem& problem, const Box& box, std::size_t i, Role role) {
  return problem.traits[i].role == role && !box.holds(i);
}

double error_of(const Problem& problem, const Point& point, const Curvature& curvature,
                std::size_t i) {
  const double variance =
      std::max(curvature.inverse[i * point.size() + i], 1 / std::abs(point.hessian.diagonal(i)));
  return std::sqrt(problem.rule.unit_at(point.value) * variance);
}

// An error that is much larger than the parameter, as that of a tail which has lost its events,
// makes a direction as good as flat.
bool is_degenerate(const Problem& problem, const Box& box, const Point& point,
                   const Curvature& curvature, std::size_t i) {
  const bool is_smooth = curvature.inverse[i * point.size() + i] > 0;
  return curvature.is_at_limit[i] ||
         (is_smooth && error_of(problem, point, curvature, i) > 2 * box.magnitude(i, point.x[i])) ||
         std::ranges::any_of(curvature.flat_directions,
                             [i](const std::vector<double>& flat) { return flat[i] != 0; });
}

// The shapes on which the objective no longer depends at all with one amplitude off.
std::vector<std::size_t> shapes_behind(const Problem& problem, const Box& box, const Point& point,
                                       Alternative off) {
  Point probe{.x = point.x};
  // Other components that are off now would lose their shapes to this one.
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (problem.traits[i].role != Role::kAmplitude) continue;
    if (probe.x[i] == 0) probe.x[i] = 1e-6;
    if (probe.x[i] == 1) probe.x[i] -= 1e-6;
  }
  probe.x[off.parameter] = off.value;
  problem.objective.evaluate(probe);
  std::vector<std::size_t> shapes;
  for (std::size_t i = 0; i < point.size() && std::isfinite(probe.value); ++i) {
    const bool is_gone = probe.gradient[i] == 0 && probe.hessian.diagonal(i) == 0;
    if (is_gone && is_free(problem, box, i, Role::kShape)) shapes.push_back(i);
  }
  return shapes;
}

}  // namespace

bool is_weak(const Problem& problem, const Point& point, const Curvature& curvature,
             Alternative off, std::span<const double> start) {
  const std::size_t i = off.parameter;
  if ((point.x[i] - off.value) * (start[i] - off.value) < 0) return true;
  return !(std::abs(point.x[i] - off.value) >
           kSignificance * error_of(problem, point, curvature, i));
}

std::vector<Component> doubtful_components(const Problem& problem, const Box& box,
                                           const Point& point, const Curvature* curvature,
                                           std::span<const double> start) {
  std::vector<std::size_t> degenerate;
  bool has_peaks = false;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (!is_free(problem, box, i, Role::kShape)) continue;
    has_peaks = has_peaks || problem.traits[i].moves_peak;
    if (curvature == nullptr || is_degenerate(problem, box, point, *curvature, i))
      degenerate.push_back(i);
  }
  if (degenerate.empty() && !has_peaks) return {};
  std::vector<Component> components;
  std::vector<std::size_t> unclaimed = degenerate;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (problem.traits[i].role != Role::kAmplitude) continue;
    for (const double value : kOffValues) {
      const Alternative off{i, value};
      const bool is_fraction = point.x[i] >= 0 && point.x[i] <= 1;
      if ((value == 1 && !is_fraction) || problem.objective.is_exhausted()) continue;
      const bool is_in_doubt =
          curvature == nullptr || is_weak(problem, point, *curvature, off, start);
      if (!is_in_doubt && degenerate.empty()) continue;

      Component component{off, shapes_behind(problem, box, point, off)};
      const auto is_own = [&](std::size_t j) {
        return std::ranges::count(component.shapes, j) > 0;
      };
      const bool has_degenerate = std::erase_if(unclaimed, is_own) > 0;
      // No shape matters while its amplitude is held at zero.
      if (box.holds(i) && point.x[i] == value) continue;
      if (has_degenerate || (is_in_doubt && component.is_peak(problem.traits))) {
        components.push_back(std::move(component));
      }
    }
  }
  // Two peaks that have swapped places, and so stand on their limits, can only move back together.
  if (components.size() > 1 && degenerate.size() > 1) unclaimed = std::move(degenerate);
  if (!unclaimed.empty()) components.push_back({std::nullopt, std::move(unclaimed)});
  return components;
}

}  // namespace stitch::fit::numeric
