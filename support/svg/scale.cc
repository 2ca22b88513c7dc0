#include "support/svg/scale.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

namespace stitch::support {
namespace {

std::string with_true_minus(std::string number) {
  return number.starts_with('-') ? "\u2212" + number.substr(1) : std::move(number);
}

std::string power_of_ten(int exponent) {
  if (exponent == 0 || exponent == 1) return exponent == 0 ? "1" : "10";
  constexpr std::array<std::string_view, 10> kRaised = {"⁰", "¹", "²", "³", "⁴",
                                                        "⁵", "⁶", "⁷", "⁸", "⁹"};
  std::string label = "10";
  for (const char c : std::to_string(exponent)) label += c == '-' ? "⁻" : kRaised[c - '0'];
  return label;
}

}  // namespace

double round_step(double size) {
  const double decade = std::pow(10.0, std::floor(std::log10(size)));
  for (const double factor : {1.0, 2.0, 5.0}) {
    if (factor * decade >= size * (1 - 1e-9)) return factor * decade;
  }
  return 10 * decade;
}

Scale::Scale(double lower, double upper, bool is_logarithmic)
    : lower_(lower), upper_(upper), is_logarithmic_(is_logarithmic) {
  if (!std::isfinite(upper - lower)) {
    lower_ = 0;
    upper_ = 1;
  }
  if (is_logarithmic) {
    if (lower_ <= 0) lower_ = 0.1;
    upper_ = std::max(upper_, 10 * lower_);
  } else if (upper_ - lower_ <= std::max(1e-13 * std::abs(lower_), 1e-300)) {
    const double margin = std::abs(lower_) < 1e-290 ? 1 : 0.1 * std::abs(lower_);
    upper_ = lower_ + margin;
    lower_ -= margin;
  }
}

double Scale::fraction(double value) const {
  if (!is_logarithmic_) return (value - lower_) / (upper_ - lower_);
  if (value <= 0) return -1;
  return (std::log(value) - std::log(lower_)) / (std::log(upper_) - std::log(lower_));
}

std::vector<Tick> Scale::ticks(double label_count) const {
  return is_logarithmic_ ? decade_ticks(label_count) : linear_ticks(label_count);
}

std::vector<Tick> Scale::linear_ticks(double label_count) const {
  const double step = round_step((upper_ - lower_) / label_count);
  const int step_exponent = static_cast<int>(std::floor(std::log10(step) + 1e-9));
  const double largest = std::max(std::abs(lower_), std::abs(upper_));
  const int exponent = static_cast<int>(std::floor(std::log10(largest)));
  const auto label = [&](double value) -> std::string {
    if (value == 0) return "0";
    if (exponent < -4 || exponent > 5) {
      return fmt::format("{:.{}g}", value, std::max(1, exponent - step_exponent + 1));
    }
    return fmt::format("{:.{}f}", value, std::max(0, -step_exponent));
  };

  const long parts = std::lround(step / std::pow(10.0, step_exponent)) == 2 ? 4 : 5;
  const double minor_step = step / static_cast<double>(parts);
  const long last = std::lround(std::floor(upper_ / minor_step + 1e-6));
  std::vector<Tick> result;
  for (long i = std::lround(std::ceil(lower_ / minor_step - 1e-6)); i <= last; ++i) {
    const double value = static_cast<double>(i) * minor_step;
    result.push_back({value, i % parts == 0 ? with_true_minus(label(value)) : ""});
  }
  return result;
}

std::vector<Tick> Scale::decade_ticks(double label_count) const {
  const int first = static_cast<int>(std::floor(std::log10(lower_)));
  const int last = static_cast<int>(std::ceil(std::log10(upper_)));
  const int stride = static_cast<int>(std::ceil((last - first) / (1.5 * label_count)));
  std::vector<Tick> result;
  for (int exponent = first; exponent <= last; ++exponent) {
    for (int digit = 1; digit < (stride == 1 ? 10 : 2); ++digit) {
      const double value = digit * std::pow(10.0, exponent);
      if (value < lower_ || value > upper_) continue;
      result.push_back({value, digit == 1 && exponent % stride == 0 ? power_of_ten(exponent) : ""});
    }
  }
  return result;
}

}  // namespace stitch::support
