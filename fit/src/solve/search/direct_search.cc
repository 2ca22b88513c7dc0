
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "fit/src/solve/curvature.h"
#include "fit/src/solve/nlopt_run.h"
#include "fit/src/solve/search/breaks.h"

namespace stitch::fit::numeric {
namespace {

// In units. No dip of a ragged likelihood lies behind a rise of four standard errors.
constexpr double kOutOfReach = 8;
constexpr double kGrowth = 4;
// Lengths on a line stay within 4^20 = 1e12 of the first guess.
constexpr int kMostGrowths = 20;
constexpr int kEvenSamples = 16;
// The adaptive samples look for ever shallower dips, from one unit to a fiftieth.
constexpr int kAdaptiveSamples = 128;
constexpr double kShallowest = 0.02;
// In standard errors. A coarser tolerance serves among many breaks.
constexpr double kFinestResolution = 1e-8;
constexpr double kGoldenSection = 0.381966;
constexpr std::int64_t kSimplexEvaluations = 1000;

/// The values of a function of one variable, in units, at the places that have been tried.
class Line {
 public:
  /// `function` is `value` at 0, which lies between `lower` and `upper`. It is infinite outside its
  /// domain, and once no evaluation is left.
  Line(std::function<double(double)> function, double value, double lower, double upper)
      : function_(std::move(function)), lower_(lower), upper_(upper), samples_{{0, value}} {}

  /// For a function with one minimum nearby, which may well be at 0.
  void search_nearby(double error) {
    bracket(kFinestResolution * error, 0);
    narrow_down(kFinestResolution * error);
  }

  /// For a function with a dip at every event.
  void search_everywhere(double error, double resolution) {
    for (int i = 0; i < kMostGrowths && std::min(rise(error), rise(-error)) > kOutOfReach; ++i) {
      error /= kGrowth;
    }
    for (int i = 1; i < kEvenSamples && std::isfinite(upper_ - lower_); ++i) {
      rise(std::lerp(lower_, upper_, static_cast<double>(i) / kEvenSamples));
    }
    bracket(error, kOutOfReach);
    for (int i = 0; i < kAdaptiveSamples; ++i) {
      rise(most_promising_place(std::pow(kShallowest, static_cast<double>(i) / kAdaptiveSamples)));
    }
    narrow_down(resolution * error);
  }

 private:
  // Samples the function, and returns how far it is above the lowest value so far.
  double rise(double place) {
    place = std::clamp(place, lower_, upper_);
    const auto [sample, is_new] = samples_.try_emplace(place);
    if (is_new) sample->second = function_(place);
    if (sample->second < samples_[best_]) best_ = place;
    return sample->second - samples_[best_];
  }

  // Walks to each side in growing steps, until the function has risen by more than `excess`.
  void bracket(double first_step, double excess) {
    const double origin = best_;
    for (double step : {first_step, -first_step}) {
      for (int i = 0; i < kMostGrowths && rise(origin + step) <= excess; ++i) step *= kGrowth;
    }
  }

  // Kushner's rule: a likelihood with a break at each event is like a random walk, which is most
  // likely to dip by `depth` below the best value in the gap where this product is least.
  [[nodiscard]] double most_promising_place(double depth) const {
    const double target = samples_.at(best_) - depth;
    // The minimum may lie right at the end of the domain, so an infinite value counts as finite.
    const auto excess = [&](double value) {
      return std::isfinite(value) ? value - target : kOutOfReach;
    };
    double least = HUGE_VAL;
    double place = best_;
    for (auto a = samples_.begin(), b = std::next(a); b != samples_.end(); ++a, ++b) {
      if (!std::isfinite(std::min(a->second, b->second))) continue;
      const double product = excess(a->second) * excess(b->second) / (b->first - a->first);
      if (product >= least) continue;
      least = product;
      place = std::midpoint(a->first, b->first);
    }
    return place;
  }

  // The golden-section search between the neighbours of the best place.
  void narrow_down(double resolution) {
    for (std::size_t known = 0; known < samples_.size();) {
      known = samples_.size();
      const auto best = samples_.find(best_);
      const double below = best == samples_.begin() ? 0 : std::prev(best)->first - best_;
      const double above = std::next(best) == samples_.end() ? 0 : std::next(best)->first - best_;
      const double gap = above > -below ? above : below;
      if (std::abs(gap) > resolution) rise(best_ + kGoldenSection * gap);
    }
  }

  std::function<double(double)> function_;
  double lower_;
  double upper_;
  std::map<double, double> samples_;
  double best_ = 0;
};

/// The objective in the space that the non-smooth parameters' tangents span, and its lowest point.
class Subspace {
 public:
  Subspace(Objective& objective, const Box& box, const StopRule& rule,
           std::span<const std::size_t> nonsmooth, Iterate& point)
      : objective_(objective),
        box_(box),
        nonsmooth_(nonsmooth),
        tangents_(point, box, nonsmooth),
        unit_(rule.unit_at(point.value)),
        resolution_(std::max(rule.tolerance, kFinestResolution)),
        best_(point.x) {
    for (const std::size_t i : nonsmooth) errors_.push_back(standard_step(point, box, rule, i));
    objective.refine(best_);
    first_value_ = best_value_ = objective.value(best_);
  }

  [[nodiscard]] double lowest() const { return best_value_; }

  void search_line(std::size_t k, bool is_ragged) {
    const std::vector<double> origin = best_;
    const std::size_t i = nonsmooth_[k];
    const std::vector<double> tangent = tangents_.of(i);
    const auto along = [&](double move) { return value(origin, {&tangent, 1}, {&move, 1}); };
    Line line(along, (best_value_ - first_value_) / unit_, box_.lower[i] - origin[i],
              box_.upper[i] - origin[i]);
    is_ragged ? line.search_everywhere(errors_[k], resolution_) : line.search_nearby(errors_[k]);
  }

  /// Nelder and Mead's simplex follows a kink that runs along no axis, where lines get stuck.
  void search_simplex(std::span<const std::size_t> members) {
    const std::vector<double> origin = best_;
    NloptRun run{.method = NLOPT_LN_NELDERMEAD,
                 .position_tolerance = resolution_,
                 .max_evaluations = std::min(kSimplexEvaluations, objective_.evaluations_left())};
    std::vector<std::vector<double>> tangents;
    for (const std::size_t k : members) {
      tangents.push_back(tangents_.of(nonsmooth_[k]));
      run.lower.push_back((box_.lower[nonsmooth_[k]] - origin[nonsmooth_[k]]) / errors_[k]);
      run.upper.push_back((box_.upper[nonsmooth_[k]] - origin[nonsmooth_[k]]) / errors_[k]);
    }
    std::vector<double> moves(members.size());
    run([&](std::span<const double> position, std::span<double> /*gradient*/) {
      for (std::size_t m = 0; m < members.size(); ++m) {
        moves[m] = position[m] * errors_[members[m]];
      }
      return value(origin, tangents, moves);
    });
  }

 private:
  // In units above the first value.
  double value(std::vector<double> x, std::span<const std::vector<double>> tangents,
               std::span<const double> moves) {
    if (objective_.is_exhausted()) return HUGE_VAL;
    for (std::size_t i = 0; i < x.size(); ++i) {
      for (std::size_t k = 0; k < moves.size(); ++k) x[i] += moves[k] * tangents[k][i];
      x[i] = box_.clamp(i, x[i]);
    }
    // A rule of integration is accurate only while it is cut where the edge is.
    objective_.refine(x);
    const double found = objective_.value(x);
    if (!std::isfinite(found)) return HUGE_VAL;
    if (found < best_value_) {
      best_value_ = found;
      best_ = std::move(x);
    }
    return (found - first_value_) / unit_;
  }

  Objective& objective_;
  const Box& box_;
  std::span<const std::size_t> nonsmooth_;
  ProfileTangents tangents_;
  std::vector<double> errors_;
  double unit_;
  double resolution_;
  std::vector<double>& best_;
  double first_value_ = 0;
  double best_value_ = 0;
};

}  // namespace

double direct_search(Objective& objective, std::span<const Trait> traits, const Box& box,
                     const StopRule& rule, std::span<const std::size_t> nonsmooth, Iterate& point) {
  if (objective.is_exhausted()) return point.value;
  Subspace subspace(objective, box, rule, nonsmooth, point);
  // An interpolation has its kink at one value of its own parameter, so lines are enough for it.
  std::vector<std::size_t> coupled;
  for (std::size_t k = 0; k < nonsmooth.size() && !objective.is_exhausted(); ++k) {
    subspace.search_line(k, traits[nonsmooth[k]].moves_edge);
    if (traits[nonsmooth[k]].role != Role::kNuisance) coupled.push_back(k);
  }
  // A simplex with more corners than evaluations would take no step.
  if (coupled.size() > 1 && std::ssize(coupled) < kSimplexEvaluations)
    subspace.search_simplex(coupled);
  return subspace.lowest();
}

}  // namespace stitch::fit::numeric
