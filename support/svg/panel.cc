#include "support/svg/panel.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "support/text/text.h"

namespace stitch::support {
namespace {

std::string attributes(const Style& style) {
  std::string text = fmt::format(R"(fill="{}")", style.fill);
  if (style.stroke != "none") text += fmt::format(R"( stroke="{}")", style.stroke);
  if (style.width != 1) text += fmt::format(R"( stroke-width="{}")", style.width);
  if (style.is_dashed) text += R"( stroke-dasharray="6 4")";
  return text;
}

bool is_drawable(Point point) { return std::isfinite(point.x) && std::isfinite(point.y); }

}  // namespace

void Panel::path(std::span<const Point> points, const Style& style) {
  std::string steps;
  bool pen_is_down = false;
  for (const Point point : points) {
    if (is_drawable(point)) {
      steps += fmt::format("{}{:.1f} {:.1f}", pen_is_down ? ' ' : 'M', point.x, point.y);
    }
    pen_is_down = is_drawable(point);
  }
  if (steps.empty()) return;
  if (style.fill != "none") steps += 'Z';
  elements_ += fmt::format("<path d=\"{}\" {}/>\n", steps, attributes(style));
}

void Panel::rectangle(Point corner, Point opposite, const Style& style) {
  path(std::array{corner, Point{opposite.x, corner.y}, opposite, Point{corner.x, opposite.y},
                  corner},
       style);
}

void Panel::circle(Point centre, double radius, const Style& style) {
  if (!is_drawable(centre)) return;
  elements_ += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\" {}/>\n", centre.x,
                           centre.y, radius, attributes(style));
}

void Panel::text(Point place, std::string_view content, const TextStyle& style) {
  if (content.empty() || !is_drawable(place)) return;
  elements_ += fmt::format(
      "<text transform=\"translate({:.1f} {:.1f}){}\" text-anchor=\"{}\" "
      "font-size=\"{}\">{}</text>\n",
      place.x, place.y, style.is_upright ? " rotate(-90)" : "", style.anchor, style.size,
      xml_text(content));
}

double text_width(std::string_view text) {
  double width = 0;
  for (const char c : text) {
    if (!continues_character(c)) width += c >= 'A' && c <= 'Z' ? 9.6 : (is_digit(c) ? 8.4 : 7.4);
  }
  return width;
}

std::string svg_document(std::span<const Panel> panels, std::size_t columns) {
  std::string body;
  Point size;
  Point corner;
  for (std::size_t i = 0; i < panels.size(); ++i) {
    if (i % columns == 0) corner = {0, size.y};
    body += fmt::format("<g transform=\"translate({:.0f} {:.0f})\">\n{}</g>\n", corner.x, corner.y,
                        panels[i].elements());
    corner.x += panels[i].width();
    size = {std::max(size.x, corner.x), std::max(size.y, corner.y + panels[i].height())};
  }
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" "
      "viewBox=\"0 0 {0:.0f} {1:.0f}\" font-family=\"Helvetica, Arial, sans-serif\" "
      "stroke-linejoin=\"round\">\n<rect width=\"100%\" height=\"100%\" "
      "fill=\"#fff\"/>\n{2}</svg>\n",
      size.x, size.y, body);
}

// The palette of Petroff, "Accessible Color Sequences for Data Visualization" (2021).
std::string_view colour(std::size_t index) {
  constexpr std::array<std::string_view, kColourCount> kColours = {
      "#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6",
      "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"};
  return kColours[index % kColourCount];
}

}  // namespace stitch::support
