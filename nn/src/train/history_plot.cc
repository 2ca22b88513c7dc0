#include <fmt/core.h>
#include <stitch/nn/train.h>

#include <algorithm>
#include <cmath>

#include "support/host/float_mode.h"
#include "support/text/text.h"

namespace stitch::nn {
namespace {

constexpr double kWidth = 640;
constexpr double kPanelHeight = 250;
constexpr double kLeft = 76;
constexpr double kRight = kWidth - 24;
constexpr double kTop = 32;
constexpr double kBottom = kPanelHeight - 42;
constexpr std::size_t kMostPoints = 2000;
constexpr std::size_t kMostMarkers = 50;

std::string label(double x, double y, std::string_view attributes, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes,
                     support::xml_text(text));
}

// Lets the width of a range stay finite.
bool can_be_drawn(double value) { return std::abs(value) < 1e300; }

// Maps values to pixels. Positive values that span two decades get a logarithmic scale.
class Axis {
 public:
  Axis(std::vector<double> values, double from, double to) : from_(from), to_(to) {
    std::erase_if(values, [](double value) { return !can_be_drawn(value); });
    if (values.empty()) return;
    const auto [least, most] = std::ranges::minmax(values);
    is_logarithmic_ = least > 0 && most > 100 * least;
    const double margin =
        std::max({0.04 * (scaled(most) - scaled(least)), 1e-3 * std::abs(scaled(most)), 1e-300});
    low_ = scaled(least) - margin;
    high_ = scaled(most) + margin;
  }

  [[nodiscard]] double pixel(double value) const {
    return from_ + (scaled(value) - low_) / (high_ - low_) * (to_ - from_);
  }

  [[nodiscard]] std::vector<double> ticks(bool are_whole) const {
    const double rough = std::max((high_ - low_) / 6, are_whole || is_logarithmic_ ? 1.0 : 0.0);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double ratio = rough / power;
    const double gap = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    std::vector<double> values;
    for (auto i = static_cast<std::int64_t>(std::ceil(low_ / gap)); i * gap <= high_; ++i) {
      values.push_back(is_logarithmic_ ? std::pow(10, i * gap) : i * gap);
    }
    return values;
  }

 private:
  [[nodiscard]] double scaled(double value) const {
    return is_logarithmic_ ? std::log10(value) : value;
  }

  double from_;
  double to_;
  double low_ = 0;
  double high_ = 1;
  bool is_logarithmic_ = false;
};

std::string frame(const Axis& x, const Axis& y) {
  std::string svg;
  std::string grid;
  for (const double tick : x.ticks(/*are_whole=*/true)) {
    grid += fmt::format("M{:.1f} {}V{}", x.pixel(tick), kTop, kBottom);
    svg += label(x.pixel(tick), kBottom + 16, R"(text-anchor="middle")", fmt::format("{}", tick));
  }
  for (const double tick : y.ticks(/*are_whole=*/false)) {
    grid += fmt::format("M{} {:.1f}H{}", kLeft, y.pixel(tick), kRight);
    svg += label(kLeft - 6, y.pixel(tick) + 4, R"(text-anchor="end")", fmt::format("{:g}", tick));
  }
  svg += label((kLeft + kRight) / 2, kBottom + 33, R"(text-anchor="middle")", "step");
  return svg + fmt::format(
                   "<path d=\"{}\" stroke=\"#e4e4e4\"/>\n"
                   "<path d=\"M{} {}V{}H{}\" stroke=\"#444\" fill=\"none\"/>\n",
                   grid, kLeft, kTop, kBottom, kRight);
}

std::string curve(const std::vector<double>& steps, const std::vector<double>& values,
                  const Axis& x, const Axis& y, std::string_view colour) {
  std::string path;
  std::string markers;
  const std::size_t stride = steps.size() / kMostPoints + 1;
  char move = 'M';
  for (std::size_t i = (steps.size() - 1) % stride; i < steps.size(); i += stride) {
    if (!can_be_drawn(values[i]) || !can_be_drawn(steps[i])) {
      move = 'M';
      continue;
    }
    path += fmt::format("{}{:.1f} {:.1f}", move, x.pixel(steps[i]), y.pixel(values[i]));
    move = 'L';
    if (steps.size() > kMostMarkers) continue;
    markers += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"2.5\" fill=\"{}\"/>\n",
                           x.pixel(steps[i]), y.pixel(values[i]), colour);
  }
  return fmt::format("<path d=\"{}\" stroke=\"{}\" stroke-width=\"1.6\" fill=\"none\"/>\n{}", path,
                     colour, markers);
}

std::string panel(const History& history, const std::string& name) {
  const bool has_eval = std::ranges::count(history.columns, "eval_" + name) > 0;
  const std::vector<double> steps = history.column("step");
  const std::vector<double> trained = history.column("train_" + name);
  const std::vector<double> evaluated = history.column((has_eval ? "eval_" : "train_") + name);
  std::vector<double> both = trained;
  both.insert(both.end(), evaluated.begin(), evaluated.end());
  const Axis x({0, steps.empty() ? 1 : steps.back()}, kLeft, kRight);
  const Axis y(both, kBottom, kTop);

  std::string svg = frame(x, y) + label(kLeft, kTop - 10, R"(font-weight="bold")", name);
  svg += curve(steps, trained, x, y, "#0072b2");
  svg += label(kRight - 76, kTop - 10, R"(text-anchor="end" fill="#0072b2")", "training");
  if (!has_eval) return svg;
  svg += curve(steps, evaluated, x, y, "#d55e00");
  return svg + label(kRight, kTop - 10, R"(text-anchor="end" fill="#d55e00")", "evaluation");
}

}  // namespace

std::string History::to_svg() const {
  const support::StandardFloatMode float_mode;
  constexpr std::string_view kPrefix = "train_";
  std::string panels;
  double height = 0;
  for (const std::string& name : columns) {
    if (!name.starts_with(kPrefix)) continue;
    panels += fmt::format("<g transform=\"translate(0 {})\">\n{}</g>\n", height,
                          panel(*this, name.substr(kPrefix.size())));
    height += kPanelHeight;
  }
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" "
      "viewBox=\"0 0 {0} {1}\" font-family=\"sans-serif\" font-size=\"12\">\n"
      "<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n{2}</svg>\n",
      kWidth, height, panels);
}

}  // namespace stitch::nn
