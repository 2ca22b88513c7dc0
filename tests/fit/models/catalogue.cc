#include "tests/fit/models/catalogue.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace stitch::fit::checks {
namespace {

using X = const Observable&;
constexpr Range kFinite{0, 10};
constexpr Range kPositive{0, kInfinity};

/// A new parameter.
Quantity p(double value) {
  static int count = 0;
  return Parameter("p" + std::to_string(count++), value);
}

double bell(double z) { return std::exp(-0.5 * z * z); }

double left_tailed(double z, double alpha, double n) {
  return z > -alpha ? bell(z) : bell(alpha) * std::pow(1 - alpha * (z + alpha) / n, -n);
}

double cauchy(double x) { return 1 / (std::pow(x - 4, 2) + 0.09); }

double blurred(const Function& truth, Range support, double x, double width) {
  const Range near{std::max(support.lower, x - 9 * width), std::min(support.upper, x + 9 * width)};
  if (!(near.lower < near.upper)) return 0;
  return integral([&](double t) { return truth(t) * bell((x - t) / width); }, near, {x});
}

void add_peaks(std::vector<Specimen>& all) {
  all.push_back({"gaussian",
                 [](X x) { return gaussian(x, p(4), p(1.5)); },
                 [](double x) { return bell((x - 4) / 1.5); },
                 {4}});
  all.push_back({"bifurcated",
                 [](X x) { return bifurcated_gaussian(x, p(4.1), p(0.7), p(2)); },
                 [](double x) { return bell((x - 4.1) / (x < 4.1 ? 0.7 : 2)); },
                 {4.1}});
  all.push_back({"crystal_ball",
                 [](X x) { return crystal_ball(x, p(6), p(0.8), p(1.2), p(3)); },
                 [](double x) { return left_tailed((x - 6) / 0.8, 1.2, 3); },
                 {5.04}});
  all.push_back({"right_tail",
                 [](X x) { return crystal_ball(x, p(3), p(0.8), p(-1.2), p(2.5)); },
                 [](double x) { return left_tailed((3 - x) / 0.8, 1.2, 2.5); },
                 {3.96}});
  all.push_back(
      {"two_tails",
       [](X x) {
         return double_crystal_ball(x, p(4.1), {p(0.6), p(1), p(3)}, {p(0.9), p(1.5), p(4)});
       },
       [](double x) {
         return x < 4.1 ? left_tailed((x - 4.1) / 0.6, 1, 3) : left_tailed((4.1 - x) / 0.9, 1.5, 4);
       },
       {3.5, 4.1, 5.45}});
  all.push_back(
      {"two_tails_one_width",
       [](X x) {
         const Quantity width = p(0.6);
         return double_crystal_ball(x, p(4.1), {width, p(1), p(3)}, {width, p(1.4), p(4)});
       },
       [](double x) {
         return x < 4.1 ? left_tailed((x - 4.1) / 0.6, 1, 3) : left_tailed((4.1 - x) / 0.6, 1.4, 4);
       },
       {3.5, 4.94}});
  all.push_back({"one_tail_two_widths",
                 [](X x) {
                   return double_crystal_ball(x, p(4.1), {p(0.6), p(1), p(3)},
                                              {p(0.9), kInfinity, 1});
                 },
                 [](double x) {
                   return x < 4.1 ? left_tailed((x - 4.1) / 0.6, 1, 3) : bell((x - 4.1) / 0.9);
                 },
                 {3.5, 4.1}});
  all.push_back({"breit_wigner", [](X x) { return breit_wigner(x, p(4), p(0.6)); }, cauchy, {4}});
  all.push_back({"relativistic",
                 [](X x) { return relativistic_breit_wigner(x, p(4), p(0.6)); },
                 [](double x) { return 1 / (std::pow(x * x - 16, 2) + 16 * 0.36); },
                 {4},
                 kPositive});
  all.push_back({"voigtian",
                 [](X x) { return voigtian(x, p(4), p(0.6), p(0.2)); },
                 [](double x) {
                   return std::abs(x) > 1e6 ? cauchy(x) * 0.2 / normal_density(0, 0, 1)
                                            : blurred(cauchy, {}, x, 0.2);
                 },
                 {4}});
  all.push_back({"student_t",
                 [](X x) { return student_t(x, p(4), p(0.7), p(2.5)); },
                 [](double x) { return std::pow(1 + std::pow((x - 4) / 0.7, 2) / 2.5, -1.75); },
                 {4}});
  all.push_back({"johnson",
                 [](X x) { return johnson(x, p(4), p(1.2), p(-0.5), p(1.3)); },
                 [](double x) {
                   return bell(1.3 * std::asinh((x - 4) / 1.2) - 0.5) /
                          std::hypot(1, (x - 4) / 1.2);
                 },
                 {4}});
}

void add_spectra(std::vector<Specimen>& all) {
  all.push_back({"exponential",
                 [](X x) { return exponential(x, p(-0.3)); },
                 [](double x) { return std::exp(-0.3 * x); },
                 {},
                 kPositive});
  all.push_back({"flat_exponential",
                 [](X x) { return exponential(x, p(0.04)); },
                 [](double x) { return std::exp(0.04 * x); },
                 {},
                 {-kInfinity, 10}});
  all.push_back(
      {"uniform", [](X x) { return uniform(x); }, [](double) { return 1.0; }, {}, kFinite});
  all.push_back({"polynomial",
                 [](X x) { return polynomial(x, {1, p(-0.3), p(0.05), p(0.002)}); },
                 [](double x) { return 1 - 0.3 * x + 0.05 * x * x + 0.002 * x * x * x; },
                 {},
                 kFinite});
  all.push_back({"chebyshev",
                 [](X x) { return chebyshev(x, {p(0.2), p(-0.3), p(0.1), p(0.15)}); },
                 [](double x) {
                   const double a = std::acos(x / 5 - 1);
                   return 1 + 0.2 * std::cos(a) - 0.3 * std::cos(2 * a) + 0.1 * std::cos(3 * a) +
                          0.15 * std::cos(4 * a);
                 },
                 {},
                 kFinite});
  all.push_back({"bernstein",
                 [](X x) { return bernstein(x, {1, p(3), p(0.2), p(2)}); },
                 [](double x) {
                   return std::pow(10 - x, 3) + 9 * x * std::pow(10 - x, 2) +
                          0.6 * x * x * (10 - x) + 2 * x * x * x;
                 },
                 {},
                 kFinite});
  all.push_back({"argus",
                 [](X x) { return argus(x, p(9.3), p(-1.5), p(0.5)); },
                 [](double x) {
                   const double u = 1 - std::pow(x / 9.3, 2);
                   return u > 0 && x > 0 ? x * std::sqrt(u) * std::exp(-1.5 * u) : 0;
                 },
                 {0, 9.3}});
  all.push_back({"log_normal",
                 [](X x) { return log_normal(x, p(1.1), p(0.5)); },
                 [](double x) { return x > 0 ? bell((std::log(x) - 1.1) / 0.5) / x : 0; },
                 {0, 3}});
  all.push_back({"gamma",
                 [](X x) { return gamma(x, p(2.4), p(1.3), p(0.7)); },
                 [](double x) { return x > 0.7 ? std::pow(x - 0.7, 1.4) * std::exp(-x / 1.3) : 0; },
                 {0.7}});
  all.push_back({"singular_gamma",
                 [](X x) { return gamma(x, p(0.6), p(3)); },
                 [](double x) { return x > 0 ? std::pow(x, -0.4) * std::exp(-x / 3) : 0; },
                 {0}});
  all.push_back({"decay",
                 [](X x) { return decay(x, p(1.5), p(0.4), p(1)); },
                 [](double x) {
                   return blurred([](double t) { return std::exp(-t / 1.5); }, kPositive, x - 1,
                                  0.4);
                 },
                 {1, 4}});
}

// With d in widths, and the slope of a tail from a central difference.
double hypatia_height(double d, double lambda, double zeta, double tilt) {
  const auto bessel = [](double order, double y) { return std::cyl_bessel_k(std::abs(order), y); };
  const auto core = [&](double z) {
    if (zeta == 0) return std::exp(tilt * z) * std::pow(1 + z * z, lambda - 0.5);
    const double r = std::sqrt(1 + z * z * bessel(lambda + 1, zeta) / bessel(lambda, zeta) / zeta);
    return std::exp(tilt * z) * std::pow(r, lambda - 0.5) * bessel(lambda - 0.5, zeta * r);
  };
  if (d >= -1.5 && d <= 2) return core(d);
  const auto [start, n] = d < 0 ? std::pair(-1.5, 2.5) : std::pair(2.0, 4.0);
  const double slope = std::log(core(start + 1e-5) / core(start - 1e-5)) / 2e-5;
  return core(start) * std::pow(1 - slope * (d - start) / n, -n);
}

// Heights 1, 4, 2 at the centres -1, 1, 4, mirrored at -2 and 6.
Histogram three_bins() { return {{{"x", {-2, 0, 2, 6}}}, {2, 8, 8}}; }
double polyline(double x) {
  return x < -2 || x > 6 ? 0 : x < -1 ? 1 : x < 1 ? 2.5 + 1.5 * x : x < 4 ? (14 - 2 * x) / 3 : 2;
}

void add_flexible(std::vector<Specimen>& all) {
  const auto add_hypatia = [&](const char* name, double lambda, double zeta) {
    all.push_back({name,
                   [=](X x) {
                     return hypatia(x, p(4.1), p(0.9), p(lambda), zeta == 0 ? zeta : p(zeta),
                                    p(0.1), p(1.5), p(2.5), p(2), p(4));
                   },
                   [=](double x) { return hypatia_height((x - 4.1) / 0.9, lambda, zeta, 0.09); },
                   {2.75, 4.1, 5.9}});
  };
  add_hypatia("hypatia", -2.5, 0.8);
  add_hypatia("hypatia_without_zeta", -1.7, 0);
  // Its coefficients are the blossom of 1 + x^3 / 100 at three knots in a row, which makes it that
  // polynomial.
  all.push_back({"spline",
                 [](X x) {
                   return spline_density(x, {1, 2, 6, 9},
                                         {1.01, p(1.02), p(1.12), p(2.08), p(5.86), p(8.29)});
                 },
                 [](double x) { return 1 + std::pow(std::clamp(x, 1.0, 9.0), 3) / 100; },
                 {1, 9},
                 kFinite});
  // The Hessian of what moves a polyline counts its kinks, which small differences do not see.
  all.push_back({"shifted_template",
                 [](X x) { return interpolated_template({(x - 3.1) / 1.6}, three_bins()); },
                 [](double x) { return polyline((x - 3.1) / 1.6); },
                 {-0.1, 1.5, 4.7, 9.5, 12.7}});
  all.push_back({"bent_template",
                 [](X x) { return interpolated_template({0.05 * x * x}, three_bins()); },
                 [](double x) { return polyline(0.05 * x * x); },
                 {std::sqrt(20), std::sqrt(80)},
                 kFinite});
  // The second template is the first, stretched by 2 and moved by 3.
  const auto morphed = [](Morphing morphing) {
    return [morphing](X x) {
      const Histogram wider({{"x", {-1, 3, 7, 15}}}, {1, 4, 4});
      const Quantity place = morphing == Morphing::kVertical ? p(1.55) : 1.55;
      return morphed_template(x, place, {0, 1, 2}, {wider, three_bins(), wider}, morphing);
    };
  };
  all.push_back({"morphed_horizontally",
                 morphed(Morphing::kHorizontal),
                 [](double x) { return polyline((x - 1.65) / 1.55); },
                 {-1.45, 0.1, 3.2, 7.85, 10.95}});
  all.push_back({"morphed_vertically",
                 morphed(Morphing::kVertical),
                 [](double x) { return 0.45 * polyline(x) + 0.55 * polyline((x - 3) / 2) / 2; },
                 {-2, -1, 1, 4, 5, 6, 11, 15}});
}

void add_mixing(std::vector<Specimen>& all) {
  const auto truth = [](double t) {
    return std::exp(-std::abs(t) / 1.5) * (std::cosh(0.2 * t) + 0.3 * std::sinh(0.2 * t) +
                                           0.4 * std::cos(1.3 * t) - 0.5 * std::sin(1.3 * t));
  };
  // The acceptance is the spline of `add_flexible`.
  all.push_back(
      {"oscillating_decay",
       [](X x) {
         return oscillating_decay(
             x, p(1.5), {1, 0.3, 0.4, p(-0.5)},
             {.delta_m = p(1.3),
              .delta_gamma = p(0.4),
              .resolution = {{p(0.4), 0.9}, {p(0.7)}, {p(1.4), 2.2}},
              .acceptance = Spline(x, {1, 2, 6, 9}, {1.01, 1.02, p(1.12), 2.08, 5.86, 8.29})});
       },
       [truth](double x) {
         if (x > 200) return 0.0;
         return (1 + std::pow(std::clamp(x, 1.0, 9.0), 3) / 100) *
                (0.7 / 0.4 * blurred(truth, kPositive, x - 1.4, 0.4) +
                 0.3 / 0.9 * blurred(truth, kPositive, x - 2.2, 0.9));
       },
       {1, 4, 9, 15, 30}});
  all.push_back({"exact_decay",
                 [](X x) {
                   return oscillating_decay(x, p(1.5), {1, p(0.3), p(0.4), p(-0.5)},
                                            {.delta_m = p(1.3),
                                             .delta_gamma = p(0.4),
                                             .resolution = {.biases = {4.1}},
                                             .two_sided = true});
                 },
                 [truth](double x) { return std::abs(x) > 200 ? 0 : truth(x - 4.1); },
                 {-25, -10, 4.1, 15, 30}});
}

void add_composed(std::vector<Specimen>& all) {
  all.push_back({"template",
                 [](X x) {
                   return histogram_template(
                       {x}, Histogram({{"x", {-1, 2.2, 3, 7.1, 9}}}, {3.2, 4, 0, 3.8}));
                 },
                 [](double x) {
                   return x < -1 ? 0 : x < 2.2 ? 1 : x < 3 ? 5 : x < 7.1 ? 0 : x < 9 ? 2 : 0;
                 },
                 {-1, 2.2, 3, 7.1, 9}});
  all.push_back({"kernel_estimate",
                 [](X x) {
                   return kernel_estimate(
                       x, Dataset(x, {0.3, 4, 4.5, 9}).with_weights({1, 2, 1, 1}), 0.8);
                 },
                 [](double x) {
                   const auto sum = [](double y) {
                     return bell((y - 0.3) / 0.8) + 2 * bell((y - 4) / 0.8) +
                            bell((y - 4.5) / 0.8) + bell((y - 9) / 0.8);
                   };
                   return sum(x) + sum(-x) + sum(20 - x);
                 },
                 {4},
                 kFinite,
                 1e-7});
  all.push_back(
      {"lambda",
       [](X x) {
         return custom({x, p(1.2)}, [](const Value& t, const Value& k) {
           return exp(t / k) / square(40 + exp(t / k));
         });
       },
       [](double x) { return 1 / std::pow(std::cosh(0.5 * (x / 1.2 - std::log(40))), 2); },
       {4}});
  all.push_back({"formula",
                 [](X x) {
                   return custom(formula("1 + a * cos(k * x)^2",
                                         {x, Parameter("a", 2), Parameter("k", 1.7)}));
                 },
                 [](double x) { return 1 + 2 * std::pow(std::cos(1.7 * x), 2); },
                 {3, 6},
                 kFinite});
  all.push_back({"function_of_x",
                 [](X x) { return gaussian(x * x / 10, p(3), p(2)); },
                 [](double x) { return bell((x * x / 10 - 3) / 2); },
                 {5},
                 kPositive});
  all.push_back({"width_of_x",
                 [](X x) { return gaussian(x, p(4), 1 + p(0.1) * x); },
                 [](double x) { return bell((x - 4) / (1 + 0.1 * x)); },
                 {4},
                 kFinite});
  all.push_back(
      {"joint",
       [](X x) { return joint({gaussian(x, p(4), p(2)), polynomial(x, {1, 0, p(0.2)})}); },
       [](double x) { return bell((x - 4) / 2) * (1 + 0.2 * x * x); },
       {4}});
  all.push_back({"convolution",
                 [](X x) {
                   return convolution(x, exponential(Observable("t", 1, kInfinity), p(-0.6)),
                                      gaussian(Observable("u"), p(0.1), p(0.5)));
                 },
                 [](double x) {
                   return blurred([](double t) { return std::exp(-0.6 * t); }, {1, kInfinity},
                                  x - 0.1, 0.5);
                 },
                 {1, 4},
                 kFinite,
                 1e-6});
}

}  // namespace

std::vector<Specimen> catalogue() {
  std::vector<Specimen> all;
  add_peaks(all);
  add_spectra(all);
  add_flexible(all);
  add_mixing(all);
  add_composed(all);
  return all;
}

}  // namespace stitch::fit::checks
