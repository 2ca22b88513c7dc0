#include "fit/src/minimize/search.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "fit/src/minimize/starts.h"

namespace stitch::fit::numeric {
namespace {

// The places that are tried for a peak, which meet one whose width is a fiftieth of its range, and
// for any other shapes.
constexpr std::size_t kPlacesForPeak = 128;
constexpr std::size_t kPlacesForShapes = 16;
// For one component, from the best places of its survey.
constexpr int kDescents = 4;
// The alternatives of at most so many minima are tried in one round.
constexpr std::size_t kMostBranches = 8;
// In standard errors. A start this close to a known minimum would only find it again.
constexpr double kBasin = 2;

/// A start, and the value that the objective is expected to reach from it.
struct Candidate {
  std::vector<double> x;
  double estimate = 0;
};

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
        best_(best) {}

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
        std::vector<double> x = minima[m].x;
        x[i] = box_.clamp(i, value);
        if (x[i] == minima[m].x[i] || !can_go_on()) continue;
        if (try_from(std::move(x))) {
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

  // A rough minimum with some parameters held where they are, in `trial_`.
  bool profile(std::vector<double> x, std::span<const std::size_t> held) {
    Box narrowed = box_;
    for (const std::size_t i : held) narrowed.hold(i, x[i]);
    for (const Break& one : best_.breaks) narrowed.hold(one.parameter, x[one.parameter]);
    Problem rough = problem_;
    rough.rule = rough.rule.roughened(0.01);
    has_left_ = true;
    objective_.refine(x);
    trial_.point.x = std::move(x);
    descent_.run(rough, narrowed, trial_);
    return trial_.converged();
  }

  // Fits the rest of the model without the peak, and asks at each place what its amplitude would
  // gain there. That is the score test, which takes one evaluation.
  std::vector<Candidate> survey_peak(const Component& peak, std::vector<double> base) {
    Box amplitudes = box_;
    if (const auto [amplitude, value] = *peak.off; !box_.holds(amplitude)) {
      std::vector<std::size_t> held = peak.shapes;
      held.push_back(amplitude);
      base[amplitude] = box_.clamp(amplitude, value);
      if (profile(base, held)) base = trial_.point.x;
      // A dip would promise a gain without end wherever there are no events.
      (start_[amplitude] < value ? amplitudes.upper : amplitudes.lower)[amplitude] =
          base[amplitude];
    }
    std::vector<Candidate> candidates;
    Point& point = trial_.point;
    LocalModel model;
    for (std::vector<double>& x : even_starts(box_, start_, base, peak.shapes, kPlacesForPeak)) {
      if (!can_go_on()) break;
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (problem_.traits[i].role != Role::kAmplitude) amplitudes.hold(i, x[i]);
      }
      point.x = x;
      objective_.evaluate(point);
      if (!is_usable(point, amplitudes)) continue;
      model.reset();
      model.build(point, amplitudes);
      candidates.push_back({std::move(x), point.value - model.distance()});
    }
    return candidates;
  }

  // Takes the profile at each place, and keeps those from which the best may be within reach.
  std::vector<Candidate> survey_shapes(std::span<const std::size_t> shapes,
                                       std::span<const double> base) {
    const double value = best_.point.value;
    const double reach = problem_.rule.unit_at(value) * kSignificance * kSignificance / 2;
    std::vector<Candidate> candidates;
    for (std::vector<double>& x : even_starts(box_, start_, base, shapes, kPlacesForShapes)) {
      if (!can_go_on()) break;
      if (!profile(std::move(x), shapes)) continue;
      // So few places in several dimensions come close to no minimum.
      if (best_.converged() && shapes.size() == 1 && trial_.point.value > value + reach) continue;
      candidates.push_back({trial_.point.x, trial_.point.value});
    }
    return candidates;
  }

  bool explore(const Component& component, const std::vector<double>& base) {
    std::vector<Candidate> candidates = component.is_peak(problem_.traits)
                                            ? survey_peak(component, base)
                                            : survey_shapes(component.shapes, base);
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
      if (std::ranges::any_of(known, is_near)) continue;
      if (descents-- == 0 || !can_go_on()) break;
      const bool is_better = try_from(std::move(candidate.x));
      if (is_better || trial_.converged()) known.push_back(is_better ? best_.point : trial_.point);
      has_improved = has_improved || is_better;
    }
    return has_improved;
  }

  bool try_from(std::vector<double> x) {
    const double bar = value_to_beat();
    has_left_ = true;
    objective_.refine(x);
    trial_.point.x = std::move(x);
    descent_.run(problem_, box_, trial_);
    if (trial_.stop == Stop::kOutOfEvaluations) can_go_on();
    if (!trial_.converged() || !(trial_.point.value < bar)) return false;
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
