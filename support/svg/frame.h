#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "support/svg/panel.h"
#include "support/svg/scale.h"

namespace stitch::support {

/// Pixels between a frame and the edges of its panel.
inline constexpr double kLeftMargin = 76;
inline constexpr double kRightMargin = 22;

/// The right margin that a bar of colours needs.
inline constexpr double kColourBarMargin = 96;

enum class Palette : std::uint8_t {
  kRising,     ///< From dark to light.
  kDiverging,  ///< From blue through white to red.
};

inline constexpr Style kDataMarker{.stroke = kInk, .fill = kInk};

std::vector<Point> points_of(std::span<const double> x, std::span<const double> y);
/// The outline of a histogram.
std::vector<Point> steps(std::span<const double> edges, std::span<const double> heights);

/// A box with two axes across a panel. It takes points in the units of its axes, and draws nothing
/// beyond them.
class Frame {
 public:
  /// It goes below what the panel holds so far.
  Frame(Panel& panel, double height, Scale x, Scale y, double right_margin = kRightMargin);

  void curve(std::span<const Point> points, const Style& style);
  /// Fills the space between two curves.
  void band(std::span<const Point> lower, std::span<const Point> upper, std::string_view fill);
  void box(Point corner, Point opposite, std::string_view fill);
  /// Fills the space between 0 and a histogram.
  void bars(std::span<const double> edges, std::span<const double> heights, std::string_view fill);
  void horizontal_line(double y, const Style& style);
  void vertical_line(double x, const Style& style);
  void marker(Point point, const Style& style = kDataMarker);
  void error_bar(Point point, double lower, double upper);

  /// Ticks and their numbers. Without a title, the horizontal axis has ticks alone.
  void draw_x_axis(std::string_view title);
  void draw_y_axis(std::string_view title);
  /// The same for axes of bins that have names in place of numbers.
  void draw_x_axis(std::string_view title, std::span<const double> edges,
                   std::span<const std::string> names);
  void draw_y_axis(std::string_view title, std::span<const double> edges,
                   std::span<const std::string> names);
  /// Fills a grid of bins, of which y runs fastest, with the colours of their values on `scale`,
  /// and puts a bar of those in the right margin. A bin that is NaN stays empty.
  void colour_map(std::span<const double> x_edges, std::span<const double> y_edges,
                  std::span<const double> values, const Scale& scale, Palette palette,
                  std::string_view title);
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

/// Lines of text at the top of an empty panel. An empty title takes no room.
void draw_title(Panel& panel, std::string_view title);

/// Lines of keys at the top of a panel, where they can hide nothing. Fill it before adding frames.
class Legend {
 public:
  explicit Legend(Panel& panel) : panel_(panel), next_{kLeftMargin, panel.height() + 20} {}

  /// The key is a patch if `style` is filled, else a line.
  void add(std::string_view label, const Style& style);
  void add_marker(std::string_view label);
  void add_text(std::string_view label) { add_label(label, 0); }

 private:
  /// Leaves `indent` pixels free before the label, and gives the point where they start.
  Point add_label(std::string_view label, double indent);

  Panel& panel_;
  Point next_;
};

}  // namespace stitch::support
