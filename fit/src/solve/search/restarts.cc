#include "fit/src/solve/search/restarts.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "fit/src/solve/quasi_newton.h"
#include "fit/src/solve/search/components.h"
#include "fit/src/solve/search/starts.h"

namespace stitch::fit::numeric {
namespace {

// For one component, from the best places of its scan.
constexpr int kDescents = 4;
// The alternatives of at most so many minima are tried in one round.
constexpr std::size_t kMostBranches = 8;
// In standard errors. A start this close to a known minimum would only find it again.
constexpr double kBasin = 2;
// A rough descent that ends this close to where its parameter came from has found nothing new.
constexpr double kBackAgain = 0.25;
// The places that are tried for a peak: at first enough to meet one whose width is a fiftieth of
// its range, and more if it turns out to be narrower.
constexpr std::size_t kFewestPlacesForPeak = 128;
constexpr std::size_t kMostPlacesForPeak = 8192;
// For any other shapes. An edge has narrower dips, and gets twice as many.
constexpr std::size_t kPlacesForShapes = 16;

/// A start, and the value that the objective is expected to reach from it.
struct Candidate {
  std::vector<double> x;
  double estimate = 0;
};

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
      : problem_(problem), objective_(problem.objective), box_(box), start_(start), best_(best) {}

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

  [[nodiscard]] bool is_large() const {
    return best_.point.hessian.size() >= QuasiNewton::kFewestParameters;
  }

  // A large model has many, each of which costs a fit. The errors at the best minimum rule out
  // those that the data measure well.
  std::vector<Alternative> alternatives_to(std::span<const double> x) {
    std::vector<Alternative> all = objective_.alternatives(x, {});
    if (all.empty() || !is_large()) return all;
    const Curvature& curvature = curvature_of(problem_, box_, best_);
    std::vector<double> variances = curvature.inverse->diagonal();
    for (std::size_t i = 0; i < variances.size(); ++i) {
      if (curvature.is_flat[i]) variances[i] = 0;
    }
    return objective_.alternatives(x, variances);
  }

  // The lowest minimum may differ in two parameters, so the alternatives of those that are nearly
  // as low as the best are followed too.
  bool try_alternatives() {
    if (!best_.converged()) return false;
    bool has_improved = false;
    std::vector<Candidate> minima = {{best_.point.x, best_.point.value}};
    for (std::size_t m = 0; m < std::min(minima.size(), kMostBranches); ++m) {
      for (const auto& [i, value] : alternatives_to(minima[m].x)) {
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

  // Descends within `box` by gradients alone. The other parameters first adapt to parameter `i`, as
  // their part of the Hessian hardly changes with it. Returns whether it has converged.
  bool descend_by_gradients(const Box& box, std::size_t i, Iterate& point) {
    Box narrowed = box;
    narrowed.hold(i, point.x[i]);
    guide_.use(best_.point.hessian);
    guide_.minimize(objective_, narrowed, problem_.rule.loosened(1), point);
    return guide_.minimize(objective_, box, problem_.rule.loosened(0.1), point);
  }

  // A start on the other side of 0 is kept there, as one long step could take it back.
  bool try_alternative(std::vector<double> x, std::size_t i, double value) {
    Box side = box_;
    if (value * x[i] <= 0) (value > 0 ? side.lower : side.upper)[i] = box_.clamp(i, 0);
    const auto is_stopped = [&](double end) {
      return (end == side.lower[i] && end != box_.lower[i]) ||
             (end == side.upper[i] && end != box_.upper[i]);
    };
    const double origin = std::exchange(x[i], value);
    if (is_large() && best_.breaks.empty()) {
      // It starts no farther out than the mirror image. Held far out, the parameter would push
      // others into their own second minima.
      Iterate rough{.x = x};
      const double reach = std::max(std::abs(origin), 1.0);
      if (value * origin <= 0) rough.x[i] = box_.clamp(i, std::clamp(value, -reach, reach));
      const bool has_converged = descend_by_gradients(side, i, rough);
      const double unit = problem_.rule.unit_at(rough.value);
      const double rise = (rough.value - best_.point.value) / unit;
      const double variance = unit * curvature_of(problem_, box_, best_).variance(i);
      const bool is_back = std::pow(rough.x[i] - origin, 2) < kBackAgain * kBackAgain * variance;
      if (has_converged && rise > 0 && (is_back || is_stopped(rough.x[i]))) {
        trial_.stop = Stop::kStalled;
        return false;
      }
      // A high end elsewhere rules out nothing, so Newton's method then takes the start itself.
      if (rise < 1) x = std::move(rough.x);
    }
    run_trial(problem_, side, std::move(x));
    if (!is_stopped(trial_.point.x[i])) return keep_if_lower();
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
      return descend_from(scan_shapes(component.shapes, base), component);
    }
    const std::size_t places = places_for(component);
    const bool has_improved = descend_from(scan_peak(component, base, places), component);
    // Only a peak that is switched on shows how narrow it is.
    const std::size_t needed = places_for(component);
    if (needed < 2 * places ||
        !is_insignificant(problem_, best_.point, curvature_of(problem_, box_, best_),
                          *component.off, start_)) {
      return has_improved;
    }
    has_refined_elsewhere_ = true;
    return descend_from(scan_peak(component, best_.point.x, needed), component) || has_improved;
  }

  // An approximate minimum with some parameters held where they are, in `trial_`.
  bool profile(std::vector<double> x, std::span<const std::size_t> held) {
    if (objective_.is_exhausted()) return false;
    Box narrowed = box_;
    for (const std::size_t i : held) narrowed.hold(i, x[i]);
    for (const Break& one : best_.breaks) narrowed.hold(one.parameter, x[one.parameter]);
    Problem loose = problem_;
    loose.rule = loose.rule.loosened(0.01);
    run_trial(loose, narrowed, std::move(x));
    return trial_.converged();
  }

  // How many places it takes to meet a peak that is as narrow as it is at the best end. Its width
  // in a parameter is about the move that costs as much as removing the peak: the peak's
  // significance times that parameter's error.
  [[nodiscard]] std::size_t places_for(const Component& peak) const {
    if (!best_.converged()) return kFewestPlacesForPeak;
    const Iterate& point = best_.point;
    const auto [amplitude, off] = *peak.off;
    const double significance =
        std::abs(point.x[amplitude] - off) * std::sqrt(point.hessian.diagonal(amplitude));
    double widths = 0;
    for (const std::size_t i : peak.shapes) {
      const double range = box_.upper[i] - box_.lower[i];
      const double count = range * std::sqrt(point.hessian.diagonal(i)) / significance;
      if (std::isfinite(count)) widths = std::max(widths, count);
    }
    return static_cast<std::size_t>(
        std::clamp<double>(widths * static_cast<double>(peak.shapes.size()), kFewestPlacesForPeak,
                           kMostPlacesForPeak));
  }

  // Fits the rest of the model without the peak, and asks at each place how far its amplitude would
  // lower the objective. That is the score test, which takes one evaluation.
  std::vector<Candidate> scan_peak(const Component& peak, std::vector<double> base,
                                   std::size_t places) {
    Box amplitudes = box_;
    if (const auto [amplitude, value] = *peak.off; !box_.holds(amplitude)) {
      std::vector<std::size_t> held = peak.shapes;
      held.push_back(amplitude);
      // The other parameters may have adapted so far to a wrong peak that their fit fails without
      // it, so the user's start is tried too.
      std::vector<double> fresh(start_.begin(), start_.end());
      fresh[amplitude] = base[amplitude] = box_.clamp(amplitude, value);
      double lowest = HUGE_VAL;
      for (const std::vector<double>& x : {std::vector(base), fresh}) {
        if (!profile(x, held) || trial_.point.value >= lowest) continue;
        lowest = trial_.point.value;
        base = trial_.point.x;
      }
      // The amplitude keeps its sign: a dip would promise an endless decrease where there are no
      // events.
      (start_[amplitude] < value ? amplitudes.upper : amplitudes.lower)[amplitude] =
          base[amplitude];
    }
    std::vector<Candidate> candidates;
    Iterate& point = trial_.point;
    LocalModel model;
    for (std::vector<double>& x : even_starts(box_, start_, base, peak.shapes, places)) {
      if (objective_.is_exhausted()) break;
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

  // Takes the profile at each place. Along one parameter, it keeps only the local minima of the
  // profile, without the one at the best end.
  std::vector<Candidate> scan_shapes(std::span<const std::size_t> shapes,
                                     std::span<const double> base) {
    const std::size_t i = shapes[0];
    const std::size_t places = kPlacesForShapes * (problem_.traits[i].moves_edge ? 2 : 1);
    std::vector<Candidate> all;
    for (std::vector<double>& x : even_starts(box_, start_, base, shapes, places)) {
      if (profile(std::move(x), shapes)) all.push_back({trial_.point.x, trial_.point.value});
    }
    if (shapes.size() > 1 || !best_.converged()) return all;

    all.push_back({best_.point.x, best_.point.value});
    std::ranges::stable_sort(all, {}, [i](const Candidate& one) { return one.x[i]; });
    // Places that are clamped to a limit come more than once.
    const auto is_same = [i](const Candidate& a, const Candidate& b) { return a.x[i] == b.x[i]; };
    all.erase(std::ranges::unique(all, is_same).begin(), all.end());
    std::vector<Candidate> dips;
    for (std::size_t k = 0; k < all.size(); ++k) {
      const bool is_dip = (k == 0 || all[k].estimate < all[k - 1].estimate) &&
                          (k + 1 == all.size() || all[k].estimate <= all[k + 1].estimate);
      if (is_dip && all[k].x[i] != best_.point.x[i]) dips.push_back(all[k]);
    }
    return dips;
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
    run_trial(problem_, box_, std::move(x));
    return keep_if_lower();
  }

  void run_trial(const Problem& problem, const Box& box, std::vector<double> x) {
    has_refined_elsewhere_ = true;
    objective_.refine(x);
    trial_.point.x = std::move(x);
    descend(problem, box, trial_);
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
  Solution trial_;
  QuasiNewton guide_;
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
