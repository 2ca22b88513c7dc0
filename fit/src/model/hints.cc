#include "fit/src/model/hints.h"

#include <algorithm>
#include <cmath>

#include "fit/src/model/arrays/components.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit {
namespace {

// The width that is taken for a peak, as a fraction of the range, if it has none.
constexpr double kNarrowest = 1e-7;

/// Cuts `range` at the `cuts` within it, except where that would leave a sliver.
void append_panels(Range range, const std::vector<double>& cuts, Ranges& panels) {
  const auto is_apart = [](double a, double b) {
    return b - a > 1e-12 * std::min(std::abs(a), std::abs(b));
  };
  double start = range.lower;
  for (const double cut : cuts) {
    if (!is_apart(start, cut) || !is_apart(cut, range.upper)) continue;
    if (std::isfinite(start)) panels.push_back({start, cut});
    start = cut;
  }
  if (std::isfinite(start) && std::isfinite(range.upper)) panels.push_back({start, range.upper});
}

}  // namespace

bool ShapeHint::is_fixed() const { return is_number(centre) && is_number(width); }

HintGrid::HintGrid(Stitcher& stitcher, const Observable& observable,
                   const std::vector<ShapeHint>& hints)
    : ranges_(observable.ranges()) {
  for (const ShapeHint& hint : hints) {
    const Quantity centre = all_components(hint.centre);
    const Quantity width = all_components(hint.width);
    if (hint.is_fixed()) {
      fixed_spots_.push_back({node_of(centre).value, node_of(width).value});
    } else if (centre.observables().empty()) {
      moving_spots_.push_back(stitcher(centre));
      moving_spots_.push_back(stitcher(width.observables().empty() ? width : 0.0));
    }
  }
}

std::vector<HintGrid::Spot> HintGrid::spots(Session& session) const {
  std::vector<Spot> spots = fixed_spots_;
  if (!moving_spots_.empty()) {
    const std::vector<Array> values = session.run(moving_spots_);
    for (std::size_t i = 0; i < values.size(); i += 2) {
      const std::span<const double> centres = values[i].values<double>();
      const std::span<const double> widths = values[i + 1].values<double>();
      for (std::size_t k = 0; k < std::max(centres.size(), widths.size()); ++k) {
        spots.push_back({centres[k % centres.size()], std::abs(widths[k % widths.size()])});
      }
    }
  }
  const double length = span().upper - span().lower;
  for (const Array& places : peaks_.empty() ? std::vector<Array>() : session.run(peaks_)) {
    for (const double place : places.values<double>()) {
      if (place < span().lower || place > span().upper) continue;
      spots.push_back({place, kNarrowest * (std::isinf(length) ? 1 + std::abs(place) : length)});
    }
  }
  std::erase_if(spots, [](Spot spot) { return !std::isfinite(spot.centre + spot.width); });
  return spots;
}

Ranges HintGrid::panels(Session& session, int equal_parts,
                        const std::vector<double>& distances) const {
  std::vector<Spot> all = spots(session);
  const double length = span().upper - span().lower;
  const double longest = length / equal_parts;
  if (std::isinf(length)) {
    // Panels must reach infinity from somewhere, and from any finite end.
    double width = 0;
    for (const Spot& spot : all) width = std::max(width, spot.width);
    if (width == 0 && all.empty()) all.push_back({0, 0});
    if (width == 0) std::ranges::for_each(all, [](Spot& spot) { spot.width = 1; });
    for (const double end : {span().lower, span().upper}) {
      const auto is_near = [end](Spot spot) {
        return std::abs(spot.centre - end) <= 8 * spot.width;
      };
      if (std::isfinite(end) && std::ranges::none_of(all, is_near)) {
        all.push_back({end, width == 0 ? 1 : width});
      }
    }
  }

  std::vector<double> cuts;
  for (const auto& [centre, width] : all) {
    cuts.push_back(centre);
    for (const double distance : distances) {
      if (width == 0 || distance * width > longest) break;
      cuts.insert(cuts.end(), {centre - distance * width, centre + distance * width});
    }
  }
  for (const Range& range : ranges_) {
    const double size = range.upper - range.lower;
    if (std::isinf(size)) continue;
    const auto parts = std::isinf(length) ? equal_parts : std::ceil(size / longest - 1e-9);
    for (int i = 1; i < parts; ++i) cuts.push_back(range.lower + size * i / parts);
  }
  std::ranges::sort(cuts);

  Ranges result;
  for (const Range& range : ranges_) append_panels(range, cuts, result);
  return result;
}

Ranges HintGrid::fine_panels(Session& session) const {
  std::vector<double> distances = {1, 2};
  while (distances.back() < 1e18) distances.push_back(4 * distances.back());
  return panels(session, 32, distances);
}

Ranges HintGrid::coarse_panels(Session& session) const {
  return panels(session, 4, {2, 6, 24, 128, 1024, 0x1p14, 0x1p20, 0x1p27});
}

}  // namespace stitch::fit
