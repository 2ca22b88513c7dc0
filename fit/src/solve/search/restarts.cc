#include "fit/src/solve/search/restarts.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "fit/src/solve/search/grid_scan.h"
#include "fit/src/solve/search/starts.h"

namespace stitch::fit::numeric {
namespace {

// For one component, from the best places of its scan.
constexpr int kDescents = 4;
// The alternatives of at most so many minima are tried in one round.
constexpr std::size_t kMostBranches = 8;
// In standard errors. A start this close to a known minimum would only find it again.
constexpr double kBasin = 2;

// `plateau` is the value without the peak. The basin of a faint peak is narrower than kBasin: it
// ends where the objective has risen half of the way to the plateau.
bool is_in_basin(const Problem& problem, const Iterate& minimum, const Component& component,
                 std::span<const double> x, double plateau) {
  double squares = 0;
  for (const std::size_t i : component.shapes) {
    const double curvature = minimum.hessian.diagonal(i);
    if (!(curvature > 0)) return false;
    squares += curvature * (x[i] - minimum.x[i]) * (x[i] - minimum.x[i]);
  }
  return squares <
         std::min(kBasin * kBasin * problem.rule.unit_at(minimum.value), plateau - minimum.value);
}

class Restarts {
 public:
  Restarts(const Problem& problem, const Box& box, std::span<const double> start, Solution& best)
      : problem_(problem),
        objective_(problem.objective),
        box_(box),
        start_(start),
        best_(best),
        scan_(problem, box, start, best) {}

  bool run(int random_starts, std::uint64_t seed) {
    for (int number = 1; number <= random_starts && can_go_on(); ++number) {
      try_from(random_start(problem_, box_, start_, seed, number));
    }
    // Each round but the last has lowered the minimum.
    while (try_alternatives() || try_components()) {
    }
    restore();
    return !is_cut_short_;
  }

 private:
  bool can_go_on() {
    is_cut_short_ = objective_.is_exhausted();
    return !is_cut_short_;
  }

  // Other descents have left the integrals refined for their own ends.
  void restore() {
    if (std::exchange(has_refined_elsewhere_, false)) objective_.refine(best_.point.x);
  }

  // The lowest minimum may differ in two parameters, so the alternatives of those that are nearly
  // as low as the best are followed too.
  bool try_alternatives() {
    if (!best_.converged()) return false;
    bool has_improved = false;
    std::vector<Candidate> minima = {{best_.point.x, best_.point.value}};
    for (std::size_t m = 0; m < std::min(minima.size(), kMostBranches); ++m) {
      for (const auto& [i, value] : objective_.alternatives(minima[m].x)) {
        if (box_.clamp(i, value) == minima[m].x[i] || !can_go_on()) continue;
        if (try_alternative(minima[m].x, i, box_.clamp(i, value))) {
          has_improved = true;
          continue;
        }
        const double found = trial_.point.value;
        const auto is_same = [&](const Candidate& known) {
          return std::abs(known.estimate - found) <= margin_at(found);
        };
        if (trial_.converged() && found < best_.point.value + problem_.rule.unit_at(found) &&
            std::ranges::none_of(minima, is_same)) {
          minima.push_back({trial_.point.x, found});
        }
      }
      if (has_improved) return true;
    }
    return false;
  }

  // A start on the other side of 0 is kept there, as one long step could take it back.
  bool try_alternative(std::vector<double> x, std::size_t i, double value) {
    Box side = box_;
    if (value * x[i] <= 0) (value > 0 ? side.lower : side.upper)[i] = box_.clamp(i, 0);
    x[i] = value;
    run_trial(std::move(x), side);
    const double end = trial_.point.x[i];
    const bool is_stopped = (end == side.lower[i] && end != box_.lower[i]) ||
                            (end == side.upper[i] && end != box_.upper[i]);
    if (!is_stopped) return keep_if_lower();
    trial_.stop = Stop::kStalled;  // It has ended on the added limit, not in a minimum.
    return trial_.point.value < value_to_beat() && try_from(trial_.point.x);
  }

  bool try_components() {
    const auto is_shape = [](const Trait& trait) { return trait.role == Role::kShape; };
    if (!best_.point.has_hessian() || std::ranges::none_of(problem_.traits, is_shape)) return false;
    restore();
    const bool has_failed = !best_.converged();
    // A descent that has failed may have run far away, so the user's start is the better base.
    const Iterate base = has_failed ? Iterate{.x = {start_.begin(), start_.end()}} : Iterate();
    const Iterate& centre = has_failed ? base : best_.point;
    const Curvature* curvature = has_failed ? nullptr : &curvature_of(problem_, box_, best_);
    std::vector<Component> components =
        suspect_components(problem_, box_, centre, curvature, start_);
    std::ranges::move(edges(), std::back_inserter(components));
    for (const Component& component : components) {
      if (!explored_.insert(component.shapes).second || !can_go_on()) continue;
      if (!explore(component, centre.x)) continue;
      explored_ = {component.shapes};
      return true;
    }
    return false;
  }

  // Each event makes a local minimum for an edge. The direct search gets past those, unless the
  // smooth parameters have adapted to a wrong place.
  [[nodiscard]] std::vector<Component> edges() const {
    std::vector<Component> found;
    bool has_smooth = false;
    for (std::size_t i = 0; i < start_.size(); ++i) {
      if (box_.holds(i)) continue;
      const Trait& trait = problem_.traits[i];
      const bool has_break = std::ranges::count(best_.breaks, i, &Break::parameter) > 0;
      if (trait.is_edge || (trait.moves_edge && has_break)) found.push_back({std::nullopt, {i}});
      has_smooth = has_smooth || !has_break;
    }
    return has_smooth ? found : std::vector<Component>();
  }

  bool explore(const Component& component, const std::vector<double>& base) {
    has_refined_elsewhere_ = true;
    if (!component.is_peak(problem_.traits)) {
      return descend_from(scan_.of_shapes(component.shapes, base), component);
    }
    const std::size_t places = scan_.places_for(component);
    const bool has_improved = descend_from(scan_.of_peak(component, base, places), component);
    // Only a peak that is switched on shows how narrow it is.
    const std::size_t needed = scan_.places_for(component);
    if (needed < 2 * places ||
        !is_insignificant(problem_, best_.point, curvature_of(problem_, box_, best_),
                          *component.off, start_)) {
      return has_improved;
    }
    has_refined_elsewhere_ = true;
    return descend_from(scan_.of_peak(component, best_.point.x, needed), component) || has_improved;
  }

  bool descend_from(std::vector<Candidate> candidates, const Component& component) {
    if (!can_go_on()) return false;
    std::ranges::stable_sort(candidates, {}, &Candidate::estimate);
    std::vector<Iterate> known;
    if (best_.converged()) known.push_back(best_.point);
    // A descent past breaks costs as much as dozens of others, and searches widely itself.
    int descents = best_.breaks.empty() ? kDescents : kDescents / 2;
    bool has_improved = false;
    for (Candidate& candidate : candidates) {
      const auto is_near = [&](const Iterate& minimum) {
        return is_in_basin(problem_, minimum, component, candidate.x, candidates.back().estimate);
      };
      if (component.is_peak(problem_.traits) && std::ranges::any_of(known, is_near)) continue;
      if (descents-- == 0 || !can_go_on()) break;
      const bool is_better = try_from(std::move(candidate.x));
      if (is_better || trial_.converged()) known.push_back(is_better ? best_.point : trial_.point);
      has_improved = has_improved || is_better;
    }
    return has_improved;
  }

  bool try_from(std::vector<double> x) {
    if (!can_go_on()) return false;
    run_trial(std::move(x), box_);
    return keep_if_lower();
  }

  void run_trial(std::vector<double> x, const Box& box) {
    has_refined_elsewhere_ = true;
    objective_.refine(x);
    trial_.point.x = std::move(x);
    descend(problem_, box, trial_);
    if (trial_.stop == Stop::kOutOfEvaluations) can_go_on();
  }

  bool keep_if_lower() {
    if (!trial_.converged() || !(trial_.point.value < value_to_beat())) return false;
    trial_.initial_value = best_.initial_value;
    std::swap(best_, trial_);
    return true;
  }

  // Minima that differ by less are taken to be the same.
  [[nodiscard]] double margin_at(double value) const {
    return 3 * problem_.rule.negligible_at(value);
  }

  // A minimum that is no lower, such as one with two components swapped, does not replace the one
  // below the user's start. A failed descent is replaced only by a minimum that is about as low,
  // since its end proves that a higher one is not the lowest.
  [[nodiscard]] double value_to_beat() const {
    const double value = best_.point.value;
    const double margin = margin_at(value);
    if (best_.converged()) return value - margin;
    return std::isfinite(value) && best_.stop != Stop::kInvalid ? value + margin : HUGE_VAL;
  }

  const Problem& problem_;
  Objective& objective_;
  const Box& box_;
  std::span<const double> start_;
  Solution& best_;
  GridScan scan_;
  Solution trial_;
  // The shapes of the components that have been explored since the minimum last moved.
  std::set<std::vector<std::size_t>> explored_;
  bool has_refined_elsewhere_ = false;
  bool is_cut_short_ = false;
};

}  // namespace

bool restart(const Problem& problem, const Box& box, std::span<const double> start,
             int random_starts, std::uint64_t seed, Solution& best) {
  // A start outside the domain is a mistake that the user should hear of.
  if (best.stop == Stop::kNotFinite && random_starts == 0) return true;
  return Restarts(problem, box, start, best).run(random_starts, seed);
}

}  // namespace stitch::fit::numeric
