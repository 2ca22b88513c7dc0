#include "support/svg/frame.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace stitch::support {
namespace {

constexpr Style kThin{.stroke = kInk};
constexpr double kKeyWidth = 22;
constexpr double kLineHeight = 19;
constexpr double kMarkerRadius = 2.3;
constexpr double kSpaceAboveFrame = 12;
constexpr Point kGap{NAN, NAN};

double tick_length(const Tick& tick) { return tick.label.empty() ? 3.5 : 7; }

}  // namespace

std::vector<Point> points_of(std::span<const double> x, std::span<const double> y) {
  std::vector<Point> points(x.size());
  std::ranges::transform(x, y, points.begin(), [](double a, double b) { return Point{a, b}; });
  return points;
}

std::vector<Point> steps(std::span<const double> edges, std::span<const double> heights) {
  std::vector<Point> points;
  for (std::size_t bin = 0; bin < heights.size(); ++bin) {
    points.insert(points.end(), {{edges[bin], heights[bin]}, {edges[bin + 1], heights[bin]}});
  }
  return points;
}

Frame::Frame(Panel& panel, double height, Scale x, Scale y, double right_margin)
    : panel_(panel),
      top_left_{kLeftMargin, panel.height() + kSpaceAboveFrame},
      bottom_right_{panel.width() - right_margin, top_left_.y + height},
      x_(x),
      y_(y) {
  panel.extend_to(bottom_right_.y);
}

Point Frame::pixel(Point point) const {
  return {std::lerp(top_left_.x, bottom_right_.x, std::clamp(x_.fraction(point.x), 0.0, 1.0)),
          std::lerp(bottom_right_.y, top_left_.y, std::clamp(y_.fraction(point.y), -1e3, 1e3))};
}

// Cuts a curve where it crosses the top or the bottom, and either lifts the pen or follows the
// edge.
std::vector<Point> Frame::clipped(std::span<const Point> points, bool follows_edges) const {
  std::vector<Point> result;
  Point last = kGap;
  for (const Point& point : points) {
    const Point next = pixel(point);
    std::array edges = {top_left_.y, bottom_right_.y};
    if (next.y < last.y) std::swap(edges[0], edges[1]);
    for (const double edge : edges) {
      if (!((last.y - edge) * (next.y - edge) < 0)) continue;
      result.push_back({std::lerp(last.x, next.x, (edge - last.y) / (next.y - last.y)), edge});
    }
    const double y = std::clamp(next.y, top_left_.y, bottom_right_.y);
    result.push_back(y == next.y || follows_edges ? Point{next.x, y} : kGap);
    last = next;
  }
  return result;
}

void Frame::curve(std::span<const Point> points, const Style& style) {
  panel_.path(clipped(points, false), style);
}

void Frame::band(std::span<const Point> lower, std::span<const Point> upper,
                 std::string_view fill) {
  std::vector<Point> outline(lower.begin(), lower.end());
  outline.insert(outline.end(), upper.rbegin(), upper.rend());
  std::erase_if(outline, [](Point point) { return std::isnan(point.y); });
  panel_.path(clipped(outline, true), {.fill = fill});
}

void Frame::box(Point corner, Point opposite, std::string_view fill) {
  band(std::array{corner, Point{opposite.x, corner.y}},
       std::array{Point{corner.x, opposite.y}, opposite}, fill);
}

void Frame::bars(std::span<const double> edges, std::span<const double> heights,
                 std::string_view fill) {
  band(std::array{Point{edges.front(), 0}, Point{edges.back(), 0}}, steps(edges, heights), fill);
}

void Frame::horizontal_line(double y, const Style& style) {
  curve(std::array{Point{x_.lower(), y}, Point{x_.upper(), y}}, style);
}

void Frame::vertical_line(double x, const Style& style) {
  if (x < x_.lower() || x > x_.upper()) return;
  curve(std::array{Point{x, y_.lower()}, Point{x, y_.upper()}}, style);
}

void Frame::marker(Point point, const Style& style) {
  if (point.y >= y_.lower() && point.y <= y_.upper()) {
    panel_.circle(pixel(point), kMarkerRadius, style);
  }
}

void Frame::error_bar(Point point, double lower, double upper) {
  curve(std::array{Point{point.x, lower}, Point{point.x, upper}}, kThin);
  marker(point);
}

void Frame::draw_x_axis(std::string_view title) {
  std::vector<Point> strokes;
  const double bottom = bottom_right_.y;
  for (const Tick& tick : x_.ticks(std::max(5.0, (bottom_right_.x - top_left_.x) / 55))) {
    const double x = pixel({tick.value, 0}).x;
    strokes.insert(strokes.end(), {{x, bottom}, {x, bottom - tick_length(tick)}, kGap});
    if (!title.empty()) panel_.text({x, bottom + 17}, tick.label, {.anchor = "middle", .size = 12});
  }
  panel_.path(strokes, kThin);
  panel_.text({bottom_right_.x, bottom + 38}, title, {.anchor = "end", .size = 14});
  if (!title.empty()) panel_.extend_to(bottom + 48);
}

void Frame::draw_y_axis(std::string_view title) {
  std::vector<Point> strokes;
  const double left = top_left_.x;
  for (const Tick& tick : y_.ticks(std::max(4.5, (bottom_right_.y - top_left_.y) / 40))) {
    const double y = pixel({0, tick.value}).y;
    strokes.insert(strokes.end(), {{left, y}, {left + tick_length(tick), y}, kGap});
    panel_.text({left - 6, y + 4}, tick.label, {.anchor = "end", .size = 12});
  }
  panel_.path(strokes, kThin);
  panel_.rectangle(top_left_, bottom_right_, kThin);
  panel_.text({18, top_left_.y}, title, {.anchor = "end", .size = 14, .is_upright = true});
}

void Frame::draw_x_axis(std::string_view title, std::span<const double> edges,
                        std::span<const std::string> names) {
  if (names.empty()) {
    draw_x_axis(title);
    return;
  }
  if (title.empty()) return;
  bool all_fit = true;
  for (std::size_t bin = 0; bin < names.size(); ++bin) {
    const double room = pixel({edges[bin + 1], 0}).x - pixel({edges[bin], 0}).x;
    all_fit = all_fit && text_width(names[bin]) <= room;
  }
  panel_.extend_to(bottom_right_.y + 20);
  for (std::size_t bin = 0; bin < names.size(); ++bin) {
    const double x = std::midpoint(edges[bin], edges[bin + 1]);
    if (all_fit) {
      panel_.text({pixel({x, 0}).x, bottom_right_.y + 17}, names[bin], {.anchor = "middle"});
    } else {
      draw_category(x, names[bin]);
    }
  }
  panel_.text({bottom_right_.x, panel_.height() + 18}, title, {.anchor = "end", .size = 14});
  panel_.extend_to(panel_.height() + 28);
}

void Frame::draw_y_axis(std::string_view title, std::span<const double> edges,
                        std::span<const std::string> names) {
  if (names.empty()) {
    draw_y_axis(title);
    return;
  }
  for (std::size_t bin = 0; bin < names.size(); ++bin) {
    const double y = pixel({0, std::midpoint(edges[bin], edges[bin + 1])}).y;
    const bool is_long = text_width(names[bin]) > 50;
    panel_.text({top_left_.x - 6, is_long ? y : y + 4}, names[bin],
                {.anchor = is_long ? "middle" : "end", .size = 12, .is_upright = is_long});
  }
  panel_.rectangle(top_left_, bottom_right_, kThin);
  panel_.text({18, top_left_.y}, title, {.anchor = "end", .size = 14, .is_upright = true});
}

void Frame::draw_category(double x, std::string_view name) {
  panel_.text({pixel({x, 0}).x + 4, bottom_right_.y + 6}, name,
              {.anchor = "end", .size = 11, .is_upright = true});
  panel_.extend_to(bottom_right_.y + 12 + 0.85 * text_width(name));
}

void draw_title(Panel& panel, std::string_view title) {
  constexpr double kSize = 15;
  const double room = (panel.width() - kLeftMargin - 4) * TextStyle().size / kSize;
  while (!title.empty()) {
    std::size_t end = title.size();
    while (text_width(title.substr(0, end)) > 1.1 * room) {
      // It breaks between clauses if it can.
      const std::size_t comma = title.substr(0, end).rfind(", ");
      const std::size_t space =
          comma == std::string_view::npos ? title.rfind(' ', end - 1) : comma + 1;
      if (space == 0 || space == std::string_view::npos) break;
      end = space;
    }
    panel.text({kLeftMargin, panel.height() + 21}, title.substr(0, end), {.size = kSize});
    panel.extend_to(panel.height() + 21);
    title.remove_prefix(std::min(end + 1, title.size()));
  }
}

void Legend::add(std::string_view label, const Style& style) {
  const auto [x, y] = add_label(label, kKeyWidth + 5);
  if (style.fill == "none") {
    panel_.path(std::array{Point{x, y - 4}, Point{x + kKeyWidth, y - 4}}, style);
  } else {
    panel_.rectangle({x, y - 10}, {x + kKeyWidth, y + 1}, style);
  }
}

void Legend::add_marker(std::string_view label) {
  const auto [x, y] = add_label(label, kKeyWidth + 5);
  panel_.circle({x + kKeyWidth / 2, y - 4}, kMarkerRadius, kDataMarker);
}

Point Legend::add_label(std::string_view label, double indent) {
  const double width = indent + text_width(label);
  if (next_.x > kLeftMargin && next_.x + width > panel_.width() - 4) {
    next_ = {kLeftMargin, next_.y + kLineHeight};
  }
  const Point start = next_;
  next_.x += width + 12;
  panel_.text({start.x + indent, start.y}, label);
  panel_.extend_to(start.y - 1);
  return start;
}

}  // namespace stitch::support
