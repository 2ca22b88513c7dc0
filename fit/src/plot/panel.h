#pragma once

#include <stitch/fit/plot.h>

#include <span>
#include <string>
#include <string_view>

namespace stitch::fit::detail {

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

/// A part of a figure, drawn in pixels from its upper left corner.
class Panel {
 public:
  Panel(double width, double height) : width_(width), height_(height) {}

  [[nodiscard]] double width() const { return width_; }
  [[nodiscard]] double height() const { return height_; }
  [[nodiscard]] const std::string& elements() const { return elements_; }

  /// A line, which breaks at any point that is NaN. If it is filled, it is closed.
  void path(std::span<const Point> points, const Style& style);
  void line(Point from, Point to, const Style& style);
  void rectangle(Point corner, Point opposite, const Style& style);
  void circle(Point centre, double radius, const Style& style);
  void text(Point place, std::string_view content, const TextStyle& style = {});

 private:
  double width_;
  double height_;
  std::string elements_;
};

/// An estimate, for the default size of text.
double text_width(std::string_view text);

/// Lays panels out in rows of `columns`.
Plot arrange(std::span<const Panel> panels, std::size_t columns);

/// Colours that stay distinct with the common kinds of colour blindness.
std::string_view colour(std::size_t index);
inline constexpr std::size_t kColourCount = 10;
inline constexpr std::string_view kInk = "#111";
inline constexpr std::string_view kFaintInk = "#999";

}  // namespace stitch::fit::detail
