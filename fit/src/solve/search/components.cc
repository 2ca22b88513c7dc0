#include "fit/src/solve/search/components.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace stitch::fit::numeric {
namespace {

// In standard errors. No fluctuation reaches it, even with the look-elsewhere effect.
constexpr double kSignificance = 5;
// A yield switches its component off at 0, and a fraction switches one off at either value.
constexpr std::array kOffValues = {0.0, 1.0};
// Fewer amplitudes are switched off one by one.
constexpr std::size_t kSmallestGroup = 16;

bool is_free(const Problem& problem, const Box& box, std::size_t i, Role role) {
  return problem.traits[i].role == role && !box.holds(i);
}

double error_of(const Problem& problem, const Iterate& point, const Curvature& curvature,
                std::size_t i) {
  const double variance = std::max(curvature.variance(i), 1 / std::abs(point.hessian.diagonal(i)));
  return std::sqrt(problem.rule.unit_at(point.value) * variance);
}

// An error that is much larger than the parameter, as that of a tail which has lost its events,
// makes a direction as good as flat. So does a limit at which the gradient vanishes.
bool is_undetermined(const Problem& problem, const Box& box, const Iterate& point,
                     const Curvature& curvature, std::size_t i) {
  const double magnitude = box.magnitude(i, point.x[i]);
  if (curvature.is_at_limit[i]) {
    return std::abs(point.gradient[i]) * magnitude < problem.rule.negligible_at(point.value);
  }
  const bool is_smooth = curvature.variance(i) > 0;
  const bool is_shape = problem.traits[i].role == Role::kShape;
  return (is_shape && is_smooth && error_of(problem, point, curvature, i) > 2 * magnitude) ||
         curvature.is_flat[i];
}

// A peak that has turned into background often stops just short of a limit.
bool is_near_limit(const Problem& problem, const Box& box, const Iterate& point,
                   const Curvature& curvature, std::size_t i) {
  if (curvature.is_at_limit[i]) return true;
  const double room = std::min(point.x[i] - box.lower[i], box.upper[i] - point.x[i]);
  return problem.traits[i].moves_peak && curvature.variance(i) > 0 &&
         room < 2 * error_of(problem, point, curvature, i);
}

// The shapes on which the objective no longer depends at all with some amplitudes off, or nothing
// if it is not finite then. That is asked at the start, since at a wrong minimum the other
// components may make no density on their own.
std::optional<std::vector<std::size_t>> shapes_gone_with(const Problem& problem, const Box& box,
                                                         std::span<const double> start,
                                                         std::span<const Alternative> offs) {
  Iterate probe{.x = {start.begin(), start.end()}};
  // Other components are switched on a little, or their shapes would be counted for this one.
  for (std::size_t i = 0; i < probe.size(); ++i) {
    if (problem.traits[i].role != Role::kAmplitude) continue;
    if (probe.x[i] == 0) probe.x[i] = 1e-6;
    if (probe.x[i] == 1) probe.x[i] -= 1e-6;
  }
  for (const auto [i, value] : offs) probe.x[i] = value;
  problem.objective.evaluate(probe);
  if (!std::isfinite(probe.value)) return std::nullopt;
  std::vector<std::size_t> shapes;
  for (std::size_t i = 0; i < probe.size(); ++i) {
    const bool is_gone = probe.gradient[i] == 0 && probe.hessian.diagonal(i) == 0;
    if (is_gone && is_free(problem, box, i, Role::kShape)) shapes.push_back(i);
  }
  return shapes;
}

// Adds a component for each of `offs` that has shapes of its own. Few of many amplitudes do, so
// they are switched off in groups, which are halved as long as a shape goes with them.
void find_components(const Problem& problem, const Box& box, std::span<const double> start,
                     std::span<const Alternative> offs, std::vector<Component>& found) {
  if (offs.empty() || problem.objective.is_exhausted()) return;
  if (offs.size() == 1 || offs.size() >= kSmallestGroup) {
    std::optional<std::vector<std::size_t>> shapes = shapes_gone_with(problem, box, start, offs);
    if (shapes && shapes->empty()) return;
    if (shapes && offs.size() == 1) found.push_back({offs[0], std::move(*shapes)});
    if (offs.size() == 1) return;
  }
  find_components(problem, box, start, offs.first(offs.size() / 2), found);
  find_components(problem, box, start, offs.subspan(offs.size() / 2), found);
}

}  // namespace

bool is_insignificant(const Problem& problem, const Iterate& point, const Curvature& curvature,
                      Alternative off, std::span<const double> start) {
  const std::size_t i = off.parameter;
  if ((point.x[i] - off.value) * (start[i] - off.value) < 0) return true;
  return !(std::abs(point.x[i] - off.value) >
           kSignificance * error_of(problem, point, curvature, i));
}

std::vector<Component> suspect_components(const Problem& problem, const Box& box,
                                          const Iterate& point, const Curvature* curvature,
                                          std::span<const double> start) {
  std::vector<std::size_t> degenerate;
  bool has_peaks = false;
  // Two components with one shape leave their amplitudes undetermined.
  bool suspects_all = curvature == nullptr;
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (box.holds(i) || problem.traits[i].role == Role::kNuisance) continue;
    const bool is_loose =
        curvature == nullptr || is_undetermined(problem, box, point, *curvature, i);
    if (problem.traits[i].role == Role::kAmplitude) {
      suspects_all = suspects_all || is_loose;
    } else if (is_loose || is_near_limit(problem, box, point, *curvature, i)) {
      degenerate.push_back(i);
    }
    has_peaks = has_peaks || problem.traits[i].moves_peak;
  }
  if (degenerate.empty() && !has_peaks && !suspects_all) return {};
  const auto is_suspect = [&](Alternative off) {
    return suspects_all || is_insignificant(problem, point, *curvature, off, start);
  };
  std::vector<Component> candidates;
  for (const double value : kOffValues) {
    std::vector<Alternative> offs;
    for (std::size_t i = 0; i < point.size(); ++i) {
      const bool is_fraction = point.x[i] >= 0 && point.x[i] <= 1;
      if (problem.traits[i].role != Role::kAmplitude || (value == 1 && !is_fraction)) continue;
      if (is_suspect({i, value}) || !degenerate.empty()) offs.push_back({i, value});
    }
    find_components(problem, box, start, offs, candidates);
  }
  std::ranges::stable_sort(candidates, {}, [](const Component& c) { return c.off->parameter; });

  std::vector<Component> components;
  std::vector<std::size_t> unclaimed = degenerate;
  for (Component& component : candidates) {
    const auto is_own = [&](std::size_t j) {
      return std::ranges::binary_search(component.shapes, j);
    };
    const bool has_degenerate = std::erase_if(unclaimed, is_own) > 0;
    const Alternative off = *component.off;
    // No shape matters while its amplitude is held at zero.
    if (box.holds(off.parameter) && point.x[off.parameter] == off.value) continue;
    if (suspects_all || has_degenerate || (is_suspect(off) && component.is_peak(problem.traits))) {
      components.push_back(std::move(component));
    }
  }
  // Two peaks that have swapped places, and so stand on their limits, can only move back together.
  if (components.size() > 1 && degenerate.size() > 1) unclaimed = std::move(degenerate);
  if (!unclaimed.empty()) components.push_back({std::nullopt, std::move(unclaimed)});
  return components;
}

}  // namespace stitch::fit::numeric
