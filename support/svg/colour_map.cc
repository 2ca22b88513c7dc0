#include <fmt/core.h>

#include <array>
#include <cmath>

#include "support/svg/frame.h"

namespace stitch::support {
namespace {

// An odd number, so that the middle of a diverging scale has a shade.
constexpr std::size_t kShadeCount = 63;

using Rgb = std::array<double, 3>;
// Even samples of viridis, by van der Walt and Smith (CC0), which is Matplotlib's default.
constexpr std::array<Rgb, 9> kRisingStops = {{{68, 1, 84},
                                              {71, 45, 123},
                                              {59, 82, 139},
                                              {44, 114, 142},
                                              {33, 145, 140},
                                              {40, 174, 128},
                                              {94, 201, 98},
                                              {173, 220, 48},
                                              {253, 231, 37}}};
constexpr std::array<Rgb, 5> kDivergingStops = {
    {{20, 70, 150}, {110, 165, 210}, {240, 240, 240}, {235, 135, 105}, {150, 15, 35}}};

std::string shade_of(Palette palette, std::size_t shade) {
  std::span<const Rgb> stops = kRisingStops;
  if (palette == Palette::kDiverging) stops = kDivergingStops;
  const double place = static_cast<double>(shade * (stops.size() - 1)) / (kShadeCount - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(place), stops.size() - 2);
  std::string text = "#";
  for (std::size_t c = 0; c < 3; ++c) {
    const double fraction = place - static_cast<double>(below);
    text += fmt::format("{:02x}",
                        std::lround(std::lerp(stops[below][c], stops[below + 1][c], fraction)));
  }
  return text;
}

void add_rectangle(std::vector<Point>& path, Point a, Point b) {
  path.insert(path.end(), {a, {b.x, a.y}, b, {a.x, b.y}, {NAN, NAN}});
}

}  // namespace

// All bins of a shade make one path. Its stroke hides the seams between bins.
void Frame::colour_map(std::span<const double> x_edges, std::span<const double> y_edges,
                       std::span<const double> values, const Scale& scale, Palette palette,
                       std::string_view title) {
  std::array<std::vector<Point>, kShadeCount> paths;
  const std::size_t rows = y_edges.size() - 1;
  for (std::size_t bin = 0; bin < values.size(); ++bin) {
    if (std::isnan(values[bin])) continue;
    const double shade =
        std::clamp(scale.fraction(values[bin]) * kShadeCount, 0.0, kShadeCount - 1.0);
    add_rectangle(paths[static_cast<std::size_t>(shade)],
                  pixel({x_edges[bin / rows], y_edges[bin % rows]}),
                  pixel({x_edges[bin / rows + 1], y_edges[bin % rows + 1]}));
  }
  const double left = bottom_right_.x + 10;
  const double right = left + 14;
  const auto bar_y = [&](double fraction) {
    return std::lerp(bottom_right_.y, top_left_.y, fraction);
  };
  for (std::size_t shade = 0; shade < kShadeCount; ++shade) {
    const double start = static_cast<double>(shade) / kShadeCount;
    add_rectangle(paths[shade], {left, bar_y(start)}, {right, bar_y(start + 1.0 / kShadeCount)});
    const std::string colour = shade_of(palette, shade);
    panel_.path(paths[shade], {.stroke = colour, .fill = colour, .width = 0.7});
  }

  std::vector<Point> strokes;
  double widest = 0;
  for (const Tick& tick : scale.ticks(7)) {
    if (tick.label.empty()) continue;
    const double y = bar_y(scale.fraction(tick.value));
    strokes.insert(strokes.end(), {{right, y}, {right + 3, y}, {NAN, NAN}});
    panel_.text({right + 6, y + 4}, tick.label, {.size = 12});
    widest = std::max(widest, text_width(tick.label));
  }
  panel_.path(strokes, {.stroke = kInk});
  panel_.rectangle({left, top_left_.y}, {right, bottom_right_.y}, {.stroke = kInk});
  panel_.text({std::min(right + 22 + 0.85 * widest, panel_.width() - 4), top_left_.y}, title,
              {.anchor = "end", .size = 14, .is_upright = true});
}

}  // namespace stitch::support
