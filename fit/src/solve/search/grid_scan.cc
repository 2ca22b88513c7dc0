#include "fit/src/solve/search/grid_scan.h"

#include <algorithm>
#include <cmath>

#include "fit/src/solve/search/starts.h"

namespace stitch::fit::numeric {
namespace {

// The places that are tried for a peak: at first enough to meet one whose width is a fiftieth of
// its range, and more if it turns out to be narrower.
constexpr std::size_t kFewestPlacesForPeak = 128;
constexpr std::size_t kMostPlacesForPeak = 8192;
// For any other shapes. An edge has narrower dips, and gets twice as many.
constexpr std::size_t kPlacesForShapes = 16;

}  // namespace

bool GridScan::profile(std::vector<double> x, std::span<const std::size_t> held) {
  if (problem_.objective.is_exhausted()) return false;
  Box narrowed = box_;
  for (const std::size_t i : held) narrowed.hold(i, x[i]);
  for (const Break& one : best_.breaks) narrowed.hold(one.parameter, x[one.parameter]);
  Problem loose = problem_;
  loose.rule = loose.rule.loosened(0.01);
  problem_.objective.refine(x);
  trial_.point.x = std::move(x);
  descend(loose, narrowed, trial_);
  return trial_.converged();
}

// A peak's width in a shape parameter is about the move that costs as much as removing the peak:
// the peak's significance times that parameter's error.
std::size_t GridScan::places_for(const Component& peak) const {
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
  return static_cast<std::size_t>(std::clamp<double>(
      widths * static_cast<double>(peak.shapes.size()), kFewestPlacesForPeak, kMostPlacesForPeak));
}

std::vector<Candidate> GridScan::of_peak(const Component& peak, std::vector<double> base,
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
    (start_[amplitude] < value ? amplitudes.upper : amplitudes.lower)[amplitude] = base[amplitude];
  }
  std::vector<Candidate> candidates;
  Iterate& point = trial_.point;
  LocalModel model;
  for (std::vector<double>& x : even_starts(box_, start_, base, peak.shapes, places)) {
    if (problem_.objective.is_exhausted()) break;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (problem_.traits[i].role != Role::kAmplitude) amplitudes.hold(i, x[i]);
    }
    point.x = x;
    problem_.objective.evaluate(point);
    if (!is_usable(point, amplitudes)) continue;
    model.reset();
    model.build(point, amplitudes);
    candidates.push_back({std::move(x), point.value - model.distance()});
  }
  return candidates;
}

std::vector<Candidate> GridScan::of_shapes(std::span<const std::size_t> shapes,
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

}  // namespace stitch::fit::numeric
