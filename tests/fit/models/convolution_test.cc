#include <cmath>
#include <numbers>

#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

double normal_cdf(double z) { return 0.5 * std::erfc(-z / std::numbers::sqrt2); }

Density blur(const Quantity& width) { return gaussian(Observable("u"), 0, width); }

void expect_close(const std::vector<double>& got, const std::vector<double>& right,
                  double tolerance = 1e-7) {
  for (std::size_t i = 0; i < right.size(); ++i) {
    EXPECT_NEAR(got.at(i), right[i], tolerance * (right[i] + 1e-15)) << "at point " << i;
  }
}

struct Part {
  std::function<Density(const char* observable)> make;
  Function density;
  std::vector<double> cuts;  // Rising; the density is negligible beyond the outer ones.
};

std::vector<Part> parts() {
  return {{[](auto n) { return gaussian(Observable(n), 0.2, 0.5); },
           [](double t) { return normal_density(t, 0.2, 0.5); },
           {-9, 0.2, 9}},
          {[](auto n) { return gaussian(Observable(n), 0, 1e-4); },
           [](double t) { return normal_density(t, 0, 1e-4); },
           {-1e-3, 0, 1e-3}},
          {[](auto n) { return uniform(Observable(n, -1, 1.3)); },
           [](double /*t*/) { return 1 / 2.3; },
           {-1, 1.3}},
          {[](auto n) { return exponential(Observable(n, 0, kInfinity), -2); },
           [](double t) { return 2 * std::exp(-2 * t); },
           {0, 20}},
          {[](auto n) { return gaussian(Observable(n, -0.5, 1), 0, 1); },
           [](double t) { return normal_density(t, 0, 1) / (normal_cdf(1) - normal_cdf(-0.5)); },
           {-0.5, 1}},
          {[](auto n) {
             const Observable t(n, 0, 2);
             return histogram_template({t}, Histogram({Axis(t, 2)}, {1, 3}));
           },
           [](double t) { return t < 1 ? 0.25 : 0.75; },
           {0, 1, 2}}};
}

double convolved(const Part& a, const Part& b, double x) {
  const Range range{std::max(a.cuts.front(), x - b.cuts.back()),
                    std::min(a.cuts.back(), x - b.cuts.front())};
  if (range.lower >= range.upper) return 0;
  std::vector<double> cuts = a.cuts;
  for (const double cut : b.cuts) cuts.push_back(x - cut);
  return integral([&](double t) { return a.density(t) * b.density(x - t); }, range, cuts);
}

TEST(Convolution, IsRightForAnyTwoDensitiesInEitherOrder) {
  const std::vector<double> at = {-1.4, -0.3, 1e-4, 0.7, 1.9, 3.1};
  const std::vector<Part> all = parts();
  // Over a finite range it is tabulated, and over the whole line integrated at each point.
  for (const Observable& x : {Observable("x", -20, 40), Observable("x")}) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      for (std::size_t j = 0; j < all.size(); ++j) {
        SCOPED_TRACE(testing::Message() << i << " and " << j << " up to " << x.upper());
        std::vector<double> right(at.size());
        std::ranges::transform(at, right.begin(), std::bind_front(convolved, all[i], all[j]));
        expect_close(convolution(x, all[i].make("t"), all[j].make("u")).pdf(Dataset(x, at)), right);
      }
    }
  }
}

TEST(Convolution, TakesAResolutionPerEvent) {
  const Observable x("x", -2, 8);
  const Observable error("error", 0.1, 1);
  const Parameter lifetime("lifetime", 1.5);
  const Parameter scale("scale", 1.1);
  const Dataset events({{x, {-0.3, 0.4, 5}}, {error, {0.3, 0.2, 0.9}}});
  const Loss numeric =
      unbinned_nll(convolution(x, exponential(Observable("t", 0, kInfinity), -1 / lifetime),
                               gaussian(Observable("u"), 0, scale * error)),
                   events);
  const Loss exact = unbinned_nll(decay(x, lifetime, scale * error), events);
  EXPECT_NEAR(numeric.value(), exact.value(), 1e-6);
  EXPECT_THAT(numeric.hessian(), Pointwise(DoubleNear(1e-4), exact.hessian()));
}

TEST(Convolution, ResolvesANarrowResonance) {
  const Observable x("x", 80, 100);
  const Dataset points(x, {81, 89.5, 91.2, 92, 99.9});
  const Density numeric =
      convolution(x, breit_wigner(Observable("t"), 91, 0.01), gaussian(Observable("u"), 0, 0.5));
  EXPECT_THAT(numeric.pdf(points),
              Pointwise(DoubleNear(1e-6), voigtian(x, 91, 0.01, 0.5).pdf(points)));
}

TEST(Convolution, KeepsTheRangeOfItsResolution) {
  const Observable x("x", -30, 10);
  const Density model =
      convolution(x, gaussian(Observable("t"), 0, 1), exponential(Observable("u", -50, 0), 0.5));
  for (const double at : {-4.0, 0.0, 2.0}) {
    const double right = 0.5 * std::exp(0.125 + 0.5 * at) * normal_cdf(-at - 0.5);
    EXPECT_NEAR(model.pdf(at) / right, 1, 1e-6);
  }
}

TEST(Convolution, TakesAVeryNarrowResolution) {
  const Observable x("x", -1, 15);
  const Dataset points(x, {-0.004, -0.001, 0, 0.002, 0.05, 7, 14});
  expect_close(
      convolution(x, exponential(Observable("t", 0, 30), -1 / 1.5), blur(0.001)).pdf(points),
      decay(x, 1.5, 0.001).pdf(points));
}

TEST(Convolution, APartInTheFitsObservableReachesPastItsRange) {
  const Observable x("x", 80, 100);
  const Dataset points(x, {80.5, 91, 99.5});
  const Density line = breit_wigner(x, 91, 2.5);
  const std::vector<double> right = voigtian(x, 91, 2.5, 2).pdf(points);
  expect_close(convolution(x, line, blur(2)).pdf(points), right);
  expect_close(convolution(x, blur(2), line).pdf(points), right);
  expect_close(convolution(x, line, gaussian(x, 0, 2)).pdf(points), right);
  expect_close(convolution(x, convolution(x, line, blur(1.2)), blur(1.6)).pdf(points), right);

  const Histogram counts({Axis(x, 4)}, {1, 20, 30, 2});
  EXPECT_NEAR(binned_nll(convolution(x, line, blur(2)), counts).value(),
              binned_nll(voigtian(x, 91, 2.5, 2), counts).value(), 1e-7);
}

TEST(Convolution, RefusesWhatHasNoMeaning) {
  const Observable x("x", 80, 100);
  const Density two_widths = mixture({gaussian(x, 0, 1), gaussian(x, 0, 3)}, {0.5});
  EXPECT_THAT([&] { return convolution(x, breit_wigner(x, 91, 2.5), two_widths); },
              Refuses<ModelError>("of its own"));
  // The tail of the resolution cannot make up for the exponential's rise.
  EXPECT_THAT(
      [&] {
        return convolution(x, exponential(x, -1), breit_wigner(Observable("u"), 0, 1)).pdf(90);
      },
      Refuses<ModelError>("the convolution"));
}

TEST(Convolution, DerivativesFollowTheEdgesOfBothParts) {
  const Observable x("x", -5, 15), t("t", -4, 14), u("u", -2, 2);
  const Parameter a("a", 1), s("s", 0.6);
  const Density model = convolution(x, custom(formula("t > a && t < 4", {t, a})),
                                    custom(formula("abs(u) < s", {u, s})));
  // On the rising side the density is (x + s - a) / (2 s (4 - a)).
  const Loss loss = unbinned_nll(model, Dataset(x, {1.2}));
  EXPECT_NEAR(loss.value(), -std::log(0.8 / 3.6), 1e-9);
  EXPECT_THAT(loss.gradient(), Pointwise(DoubleNear(1e-7), {1.25 - 1 / 3.0, 1 / 0.6 - 1.25}));
  EXPECT_THAT(loss.hessian(),
              Pointwise(DoubleNear(1e-5), {1.5625 - 1 / 9.0, -1.5625, -1.5625, 1.5625 - 1 / 0.36}));
}

TEST(Convolution, FitsAParabolaBetweenMovingEdges) {
  const Observable x("x", 4950, 5250), t("t", 4800, 5400);
  const Parameter shift("shift", 3, -20, 20), width("s", 15, 5, 40);
  const Density model = convolution(
      x, custom(formula("abs(t - 5080 - shift) < 55 ? (t - 5080 - shift)^2 : 0", {t, shift})),
      blur(width));
  const Loss loss = unbinned_nll(model, model.sample(20000, 4));
  shift.set_value(0);
  width.set_value(14);
  const FitResult result = minimize(loss);
  ASSERT_TRUE(result.converged());
  EXPECT_NEAR(result["shift"].value, 3, 0.45);
  EXPECT_NEAR(result["shift"].error, 0.14, 0.01);
}

TEST(Convolution, TheHessianFollowsAnArgusEndPoint) {
  const Observable x("x", 5000, 5300);
  const Parameter end("end", 5140, 5100, 5200);
  const Density model = mixture(
      {convolution(x, argus(Observable("t", 4800, 5700), end, -20), blur(18)), uniform(x)}, {0.9});
  const Loss loss = unbinned_nll(model, model.sample(20000, 1));
  const auto value_at = [&](double place) { return evaluate(loss, std::array{place}).value; };
  const double difference = (value_at(5139.9) - 2 * value_at(5140) + value_at(5140.1)) / 0.01;
  EXPECT_NEAR(loss.hessian()[0] / difference, 1, 1e-4);
}

TEST(Convolution, HasDerivativesWhereItUnderflowsFarBeyondAnEdge) {
  const Observable x("x", 0, 40), t("t", 0, 40);
  const Parameter q("q", 2);
  const Density model = convolution(x, custom(formula("t > 0.5 && t < q", {t, q})), blur(0.05));
  // Between the edges the density is 1 / (q - 0.5).
  const Loss loss = unbinned_nll(model, Dataset(x, {1.2}));
  EXPECT_NEAR(loss.gradient()[0], 1 / 1.5, 1e-7);
  EXPECT_NEAR(loss.hessian()[0], -1 / 2.25, 1e-5);
}

TEST(Convolution, HasTheHessianOfAVeryNarrowLine) {
  const Observable x("x", 80, 100);
  const Parameter mass("mass", 91);
  const Dataset points(x, {89.5, 91.2, 92});
  const Density model = convolution(x, breit_wigner(Observable("t"), mass, 1e-5), blur(1));
  EXPECT_NEAR(unbinned_nll(model, points).hessian()[0],
              unbinned_nll(voigtian(x, mass, 1e-5, 1), points).hessian()[0], 1e-5);
}

}  // namespace
}  // namespace stitch::fit::checks
