#include "fit/src/model/integration/panels.h"

#include <algorithm>
#include <cmath>

namespace stitch::fit {
namespace {

// Far enough for a tail that falls as x^-1.2, and for any unit of length.
constexpr double kTailEnd = 0x1p128;
constexpr double kEvenTailEnd = 0x1p64;

double resolution_of(const Panel& panel, const Pieces& pieces) {
  return pieces.resolutions[panel.piece][panel.is_from_upper ? 1 : 0];
}

}  // namespace

Place Panel::at(double t) const {
  const double fraction = spacing == Spacing::kEven      ? start + t * (end - start)
                          : spacing == Spacing::kSquared ? end * t * t
                                                         : start * std::pow(end / start, t);
  return {piece, is_from_upper, fraction};
}

double Panel::jacobian(double t) const {
  if (spacing == Spacing::kEven) return end - start;
  return spacing == Spacing::kSquared ? 2 * end * t : at(t).fraction * std::log(end / start);
}

double Panel::coordinate_of(double fraction) const {
  if (spacing == Spacing::kEven) return (fraction - start) / (end - start);
  return spacing == Spacing::kSquared ? std::sqrt(fraction / end)
                                      : std::log(fraction / start) / std::log(end / start);
}

Panel Tiling::make(std::int64_t piece, bool is_from_upper, double start, double end) const {
  Panel panel{piece, is_from_upper, start, end};
  if (is_even) return panel;
  if (start == 0 && end <= 0.0625) panel.spacing = Panel::Spacing::kSquared;
  if (start > 0 && end > 2.5 * start) panel.spacing = Panel::Spacing::kGeometric;
  return panel;
}

std::vector<Panel> Tiling::first_panels(const Pieces& pieces, int parts) const {
  std::vector<Panel> panels;
  const auto add = [&](std::int64_t piece, bool is_from_upper, const std::vector<double>& ends) {
    double start = 0;
    for (const double end : ends) {
      panels.push_back(make(piece, is_from_upper, start, end));
      start = end;
    }
    if (is_from_upper) std::reverse(panels.end() - std::ssize(ends), panels.end());
  };
  std::vector<double> tail = {1, is_even ? 4.0 : 16.0};
  while (tail.back() < (is_even ? kEvenTailEnd : kTailEnd)) {
    tail.push_back(tail.back() * (is_even ? 4 : tail.back()));
  }
  std::vector<double> half;
  for (int i = 1; i <= parts / 2; ++i) half.push_back(1.0 * i / parts);

  for (std::int64_t piece = 0; piece < pieces.count; ++piece) {
    if (pieces.is_tail(piece)) {
      add(piece, pieces.has_lower_tail && piece == 0, tail);
    } else if (half.empty()) {
      add(piece, false, {1});
    } else {
      add(piece, false, half);
      add(piece, true, half);
    }
  }
  return panels;
}

bool Tiling::can_split(const Panel& panel, const Pieces& pieces) {
  return panel.end - panel.start > 4 * (resolution_of(panel, pieces) + 1e-13 * panel.end);
}

void Tiling::split(const Panel& panel, const Pieces& pieces, std::vector<Panel>& panels) const {
  if (panel.start == 0 && panel.end == 1 && !pieces.is_tail(panel.piece)) {
    panels.push_back(make(panel.piece, false, 0, 0.5));
    panels.push_back(make(panel.piece, true, 0, 0.5));
    return;
  }
  double middle = panel.at(0.5).fraction;
  if (panel.start == 0) {
    const double shrinkage = std::clamp(panel.end, is_even ? 0.25 : 0x1p-32, 0.5);
    middle = std::max(shrinkage * panel.end, resolution_of(panel, pieces));
  }
  panels.push_back(make(panel.piece, panel.is_from_upper, panel.start, middle));
  panels.push_back(make(panel.piece, panel.is_from_upper, middle, panel.end));
  if (panel.is_from_upper) std::swap(panels.back(), panels.end()[-2]);
}

}  // namespace stitch::fit
