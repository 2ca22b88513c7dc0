#include "fit/src/solve/search/search.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "fit/src/solve/search/starts.h"
#include "fit/src/solve/search/survey.h"

namespace stitch::fit::numeric {
namespace {

// For one component, from the best places of its survey.
constexpr int kDescents = 4;
// The alternatives of at most so many minima are tried in one round.
constexpr std::size_t kMostBranches = 8;
// In standard errors. A start this close to a known minimum would only find it again.
constexpr double kBasin = 2;

// The basin of a faint peak ends sooner, where half of its gain over `plateau` is lost.
bool is_in_basin(const Problem& problem, const Point& minimum, const Component& component,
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

}  // namespace

const Curvature& curvature_of(const Problem& problem, const Box& box, Solution& solution) {
  if (solution.curvature) return *solution.curvature;
  solution.curvature =
      analyse_curvature(problem.objective, solution.point, solution.smooth_part(box), problem.rule);
  for (const auto& [i, is_jump] : solution.breaks) {
    const double x = solution.point.x[i];
    solution.curvature->is_at_limit[i] = x == box.lower[i] || x == box.upper[i];
  }
  return *solution.curvature;
}

class Search::Restarts {
 public:
  Restarts(Search& memory, const Problem& problem, const Box& box, std::span<const double> start,
           Solution& best)
      : descent_(memory.descent_),
        trial_(memory.trial_),
        problem_(problem),
        objective_(problem.objective),
        box_(box),
        start_(start),
        best_(best),
        survey_(descent_, problem, box, start, best) {}

  void run(int random_starts, std::uint64_t seed) {
    for (int number = 1; number <= random_starts && can_go_on(); ++number) {
      try_from(random_start(problem_, box_, start_, seed, number));
    }
    // Each round but the last has lowered the minimum.
    while (try_alternatives() || try_components()) {
    }
    restore();
  }

 private:
  bool can_go_on() {
    best_.is_cut_short = objective_.is_exhausted();
    return !best_.is_cut_short;
  }

  // Other descents have left the integrals refined for their own ends.
  void restore() {
    if (std::exchange(has_left_, false)) objective_.refine(best_.point.x);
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
    descend(std::move(x), side);
    const double end = trial_.point.x[i];
    const bool is_stopped = (end == side.lower[i] && end != box_.lower[i]) ||
                            (end == side.upper[i] && end != box_.upper[i]);
    if (!is_stopped) return keep_if_lower();
    trial_.stop = Stop::kStalled;  // It is no minimum.
    return trial_.point.value < value_to_beat() && try_from(trial_.point.x);
  }

  bool try_components() {
    const auto is_shape = [](const Trait& trait) { return trait.role == Role::kShape; };
    if (!best_.point.has_hessian() || std::ranges::none_of(problem_.traits, is_shape)) return false;
    restore();
    const bool has_failed = !best_.converged();
    // A descent that has failed may have run far away, so the user's start is the better base.
    const Point base = has_failed ? Point{.x = {start_.begin(), start_.end()}} : Point();
    const Point& centre = has_failed ? base : best_.point;
    const Curvature* curvature = has_failed ? nullptr : &curvature_of(problem_, box_, best_);
    std::vector<Component> components =
        doubtful_components(problem_, box_, centre, curvature, start_);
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
    has_left_ = true;
    if (!component.is_peak(problem_.traits)) {
      return descend_from(survey_.of_shapes(component.shapes, base), component);
    }
    const std::size_t places = survey_.places_for(component);
    const bool has_improved = descend_from(survey_.of_peak(component, base, places), component);
    // Only a peak that is switched on shows how narrow it is.
    const std::size_t needed = survey_.places_for(component);
    if (needed < 2 * places || !is_weak(problem_, best_.point, curvature_of(problem_, box_, best_),
                                        *component.off, start_)) {
      return has_improved;
    }
    has_left_ = true;
    return descend_from(survey_.of_peak(component, best_.point.x, needed), component) ||
           has_improved;
  }

  bool descend_from(std::vector<Candidate> candidates, const Component& component) {
    if (!can_go_on()) return false;
    std::ranges::stable_sort(candidates, {}, &Candidate::estimate);
    std::vector<Point> known;
    if (best_.converged()) known.push_back(best_.point);
    // A descent past breaks costs as much as dozens of others, and searches widely itself.
    int descents = best_.breaks.empty() ? kDescents : kDescents / 2;
    bool has_improved = false;
    for (Candidate& candidate : candidates) {
      const auto is_near = [&](const Point& minimum) {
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
    descend(std::move(x), box_);
    return keep_if_lower();
  }

  void descend(std::vector<double> x, const Box& box) {
    has_left_ = true;
    objective_.refine(x);
    trial_.point.x = std::move(x);
    descent_.run(problem_, box, trial_);
    if (trial_.stop == Stop::kOutOfEvaluations) can_go_on();
  }

  bool keep_if_lower() {
    if (!trial_.converged() || !(trial_.point.value < value_to_beat())) return false;
    trial_.initial_value = best_.initial_value;
    std::swap<LocalMinimum>(best_, trial_);
    best_.curvature.reset();
    return true;
  }

  // Minima that differ by less are taken to be the same.
  [[nodiscard]] double margin_at(double value) const {
    return 3 * problem_.rule.negligible_at(value);
  }

  // A minimum that is no lower, such as one with two components swapped, does not replace the one
  // below the user's start. And none is the answer while a valid point is known to lie lower.
  [[nodiscard]] double value_to_beat() const {
    const double value = best_.point.value;
    const double margin = margin_at(value);
    if (best_.converged()) return value - margin;
    return std::isfinite(value) && best_.stop != Stop::kInvalid ? value + margin : HUGE_VAL;
  }

  Descent& descent_;
  LocalMinimum& trial_;
  const Problem& problem_;
  Objective& objective_;
  const Box& box_;
  std::span<const double> start_;
  Solution& best_;
  Survey survey_;
  // Since the minimum last moved, by their shapes.
  std::set<std::vector<std::size_t>> explored_;
  bool has_left_ = false;
};

void Search::descend(const Problem& problem, const Box& box, Solution& solution) {
  solution.curvature.reset();
  solution.is_cut_short = false;
  descent_.run(problem, box, solution);
}

void Search::restart(const Problem& problem, const Box& box, std::span<const double> start,
                     int random_starts, std::uint64_t seed, Solution& solution) {
  // A start outside the domain is a mistake that the user should hear of.
  if (solution.stop == Stop::kNotFinite && random_starts == 0) return;
  Restarts(*this, problem, box, start, solution).run(random_starts, seed);
}

}  // namespace stitch::fit::numeric
