#include <stitch/fit/densities.h>
#include <stitch/stitch.h>

#include <numbers>

#include "fit/src/model/shapes/family.h"
#include "fit/src/model/shapes/integrals.h"

namespace stitch::fit {
namespace {

Height breit_wigner_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width] = arguments.first<2>();
  return {{}, reciprocal(square(x - mean) + 0.25 * square(width))};
}

// One angle, rather than a difference of two, keeps its digits far from the peak.
Height breit_wigner_area(const Bounds& x, const Arguments& arguments) {
  const Value half_width = 0.5 * abs(arguments.values[1]);
  const Bounds z = standardised(x, arguments.values[0], half_width);
  if (z.lower.empty() && z.upper.empty()) return {{}, std::numbers::pi / half_width};
  if (z.lower.empty()) return {{}, atan2(1.0, -z.upper) / half_width};
  if (z.upper.empty()) return {{}, atan2(1.0, z.lower) / half_width};
  return {{}, atan2(z.upper - z.lower, 1.0 + z.lower * z.upper) / half_width};
}

const Family kBreitWigner({
    .signature = {"breit_wigner", {"x", "mean", "width"}, "1 / ((x - mean)**2 + width**2 / 4)."},
    .curve = {.shape = breit_wigner_shape, .integral = breit_wigner_area, .hints = peak_hints},
    .hs3 = {.formula = "1 / ((x - mean)^2 + width^2 / 4)"},
});

Height relativistic_shape(const Value& x, const Arguments& arguments) {
  const auto [mass, width] = arguments.first<2>();
  return {{}, reciprocal(square((x - mass) * (x + mass)) + square(mass * width))};
}

const Family kRelativisticBreitWigner({
    .signature = {"relativistic_breit_wigner",
                  {"x", "mass", "width"},
                  "1 / ((x**2 - mass**2)**2 + mass**2 * width**2)."},
    .curve = {.shape = relativistic_shape, .hints = peak_hints},
    .hs3 = {.formula = "1 / ((x^2 - mass^2)^2 + (mass * width)^2)"},
});

Height voigtian_shape(const Value& x, const Arguments& arguments) {
  const auto [mean, width, resolution] = arguments.first<3>();
  const Value scale = reciprocal(std::numbers::sqrt2 * abs(resolution));
  const Complex w = faddeeva({(x - mean) * scale, 0.5 * abs(width) * scale});
  return {{}, w.real * (scale * std::numbers::inv_sqrtpi)};
}

std::vector<ShapeHint> voigtian_hints(const std::vector<Quantity>& a) {
  return {{a[0], a[1] + a[2]}};
}

const Family kVoigtian({
    .signature = {"voigtian",
                  {"x", "mean", "width", "resolution"},
                  "`breit_wigner` convolved with a Gaussian of standard deviation `resolution`."},
    .curve = {.shape = voigtian_shape,
              .log_total = [](const Arguments& a) { return a.stitcher.constant(0); },
              .hints = voigtian_hints},
});

}  // namespace

Density breit_wigner(const Quantity& x, const Quantity& mean, const Quantity& width) {
  return kBreitWigner({x, mean, width});
}

Density relativistic_breit_wigner(const Quantity& x, const Quantity& mass, const Quantity& width) {
  return kRelativisticBreitWigner({x, mass, width});
}

Density voigtian(const Quantity& x, const Quantity& mean, const Quantity& width,
                 const Quantity& resolution) {
  return kVoigtian({x, mean, width, resolution});
}

}  // namespace stitch::fit
