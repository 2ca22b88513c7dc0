#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

// SVG figures. A figure is a grid of panels, and a panel a column of legends and frames (frame.h).
// It has no ids, styles or scripts, so any number of figures can stand inside one HTML page.

namespace stitch::support {

struct Point {
  double x = 0;
  double y = 0;
};

struct Style {
  std::string_view stroke = "none";
  std::string_view fill = "none";
  double width = 1;
  bool is_dashed = false;
};

struct TextStyle {
  std::string_view anchor = "start";
  double size = 13;
  /// Reads upwards.
  bool is_upright = false;
};

/// A part of a figure, drawn in pixels from its upper left corner. It starts with no height, and
/// grows downwards with each legend and frame.
class Panel {
 public:
  explicit Panel(double width = 600) : width_(width) {}

  [[nodiscard]] double width() const { return width_; }
  [[nodiscard]] double height() const { return height_; }
  [[nodiscard]] const std::string& elements() const { return elements_; }
  void extend_to(double height) { height_ = std::max(height_, height); }

  /// A line, which breaks at any point that is NaN. If it is filled, it is closed.
  void path(std::span<const Point> points, const Style& style);
  void rectangle(Point corner, Point opposite, const Style& style);
  void circle(Point centre, double radius, const Style& style);
  /// `content` may be any bytes. It is never read as markup.
  void text(Point place, std::string_view content, const TextStyle& style = {});

 private:
  double width_;
  double height_ = 0;
  std::string elements_;
};

/// An estimate in pixels, for the default size of text.
double text_width(std::string_view text);

/// An SVG document with the panels in rows of `columns`.
std::string svg_document(std::span<const Panel> panels, std::size_t columns);

/// Colours that stay distinct with the common kinds of colour blindness.
std::string_view colour(std::size_t index);
inline constexpr std::size_t kColourCount = 10;
inline constexpr std::string_view kInk = "#111";
inline constexpr std::string_view kFaintInk = "#999";

}  // namespace stitch::support
