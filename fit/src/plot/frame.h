#pragma once

#include <span>
#include <string>
#include <vector>

#include "fit/src/plot/panel.h"
#include "fit/src/plot/scale.h"

namespace stitch::fit::detail {

/// Pixels between a frame and the edges of its panel.
inline constexpr double kLeftMargin = 76;
inline constexpr double kRightMargin = 22;
inline constexpr double kBottomMargin = 48;

/// A box with two axes across a panel. It takes points in the units of its axes, and draws nothing
/// beyond them.
class Frame {
 public:
  Frame(Panel& panel, double top, double height, Scale x, Scale y);

  void curve(std::span<const Point> points, const Style& style);
  /// Fills the space between two curves.
  void band(std::span<const Point> lower, std::span<const Point> upper, std::string_view fill);
  void box(Point corner, Point opposite, std::string_view fill);
  void horizontal_line(double y, const Style& style);
  void vertical_line(double x, const Style& style);
  void marker(Point point, bool is_hollow = false);
  void error_bar(Point point, double lower, double upper);

  /// Ticks and their numbers. Without a title, the horizontal axis has ticks alone.
  void draw_x_axis(std::string_view title);
  void draw_y_axis(std::string_view title);
  /// Writes a name upwards below `x`.
  void draw_category(double x, std::string_view name);

 private:
  [[nodiscard]] Point pixel(Point point) const;
  [[nodiscard]] std::vector<Point> clipped(std::span<const Point> points, bool follows_edges) const;

  Panel& panel_;
  Point top_left_;
  Point bottom_right_;
  Scale x_;
  Scale y_;
};

/// Lines of keys above a frame, where they can hide nothing.
class Legend {
 public:
  explicit Legend(double panel_width) : panel_width_(panel_width) {}

  /// The key is a patch if `style` is filled, else a line.
  void add(std::string label, const Style& style);
  void add_marker(std::string label);
  void add_text(std::string label);

  /// Where a frame below it may start.
  [[nodiscard]] double bottom() const;
  void draw(Panel& panel) const;

 private:
  enum class Key : std::uint8_t { kStyle, kMarker, kNone };
  struct Entry {
    std::string label;
    Key key;
    Style style;
    Point place;
  };
  void append(Entry entry);

  double panel_width_;
  Point next_ = {kLeftMargin, 20};
  std::vector<Entry> entries_;
};

}  // namespace stitch::fit::detail
