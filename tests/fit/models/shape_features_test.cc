#include <cmath>
#include <numbers>
#include <random>

#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

using std::numbers::pi;
using testing::HasSubstr;

Value normal(const Value& x, const Operand& mean, double width) {
  return exp(-0.5 * square((x - mean) / width)) / (width * std::sqrt(2 * pi));
}

/// The integral of a shape that is 1 at `where`.
double integral_of(const Density& density, const Dataset& where) {
  return 1 / density.pdf(where)[0];
}

// A term of a shape on [0, 10] that one parameter moves, with its integral and two derivatives.
struct Piece {
  std::function<Value(const Value& x, const Value& c)> shape;
  double integral;
  double first;
  double second;
};

// Each is zero below x = 1, where the event is.
Piece random_piece(std::mt19937& random, double c) {
  const double w = std::pow(10.0, std::uniform_real_distribution(-7.0, -1.5)(random));
  const double d = 10 - c;
  const double e = std::exp(c);
  const std::vector<Piece> pieces = {
      // Narrow peaks, whose area is c.
      {[w](const Value& x, const Value& m) { return m * normal(x, m, w); }, c, 1, 0},
      {[w](const Value& x, const Value& m) { return m * exp(-abs(x - m) / w) / (2 * w); }, c, 1, 0},
      {[w](const Value& x, const Value& m) { return m * maximum(w - abs(x - m), 0.0) / (w * w); },
       c, 1, 0},
      {[w](const Value& x, const Value& m) { return m * normal(log(x), log(m), w / 4) / x; }, c, 1,
       0},
      {[w](const Value& x, const Value& m) {
         return m * normal(x + exp(x), m + exp(m), w * 100) * (1 + exp(x));
       },
       c, 1, 0},
      // Steps.
      {[](const Value& x, const Value& m) { return select(x > m, x, 0.0); }, 50 - c * c / 2, -c,
       -1},
      {[](const Value& x, const Value& m) { return select(x * x > m + 2, 1.0, 0.0); },
       10 - std::sqrt(c + 2), -0.5 / std::sqrt(c + 2), 0.25 / std::pow(c + 2, 1.5)},
      {[](const Value& x, const Value& m) {
         return select(x + exp(x) > m + exp(m), exp(x - 10), 0.0);
       },
       1 - e / std::exp(10), -e / std::exp(10), -e / std::exp(10)},
      {[w](const Value& x, const Value& m) { return select(abs(x - m) < w, x / (2 * w), 0.0); }, c,
       1, 0},
      // Kinks and roots.
      {[](const Value& x, const Value& m) { return maximum(x - m, 0.0); }, d * d / 2, -d, 1},
      {[](const Value& x, const Value& m) { return abs(x - m) + (x - m); }, d * d, -2 * d, 2},
      {[](const Value& x, const Value& m) { return sqrt(maximum(x - m, 0.0)); },
       std::pow(d, 1.5) / 1.5, -std::sqrt(d), 0.5 / std::sqrt(d)},
      {[](const Value& x, const Value& m) { return select(x > m, pow(x - m, 0.3), 0.0); },
       std::pow(d, 1.3) / 1.3, -std::pow(d, 0.3), 0.3 * std::pow(d, -0.7)},
  };
  return pieces[random() % pieces.size()];
}

TEST(RandomShapes, HaveTheIntegralsAndDerivativesOfTheirClosedForms) {
  const Observable x("x", 0, 10);
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<Piece> pieces;
    Quantity shape = 1.0;
    double total = 10;
    for (unsigned i = 0; i <= seed % 4; ++i) {
      const double c = std::uniform_real_distribution(4.0, 9.0)(random);
      const Piece& piece = pieces.emplace_back(random_piece(random, c));
      shape = shape + derived({x, Parameter("c" + std::to_string(i), c)}, piece.shape);
      total += piece.integral;
    }
    // With one event where the shape is 1, the loss is the logarithm of the integral.
    const Loss loss = unbinned_nll(custom(shape), Dataset(x, {0.5}));
    EXPECT_NEAR(loss.value(), std::log(total), 1e-8);
    const std::vector<double> gradient = loss.gradient();
    const std::vector<double> hessian = loss.hessian();
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      EXPECT_NEAR(gradient[i], pieces[i].first / total, 1e-7);
      for (std::size_t j = 0; j < pieces.size(); ++j) {
        const double curvature = i == j ? pieces[i].second / total : 0;
        EXPECT_NEAR(hessian[i * pieces.size() + j],
                    curvature - pieces[i].first * pieces[j].first / (total * total), 1e-5);
      }
    }
  }
}

TEST(ShapeFeatures, ANarrowLineInACustomShapeGetsItsShare) {
  const Observable x("E", 0, 3000);
  for (const double place : {242.97, 701.4, 1856.1, 2573.2}) {
    const Parameter f("f", 0.05, 0, 1);
    const Density model = custom({x, f}, [place](const Value& e, const Value& share) {
      return (1 - share) / 3000 + share * normal(e, place, 0.3);
    });
    const Dataset events = mixture({gaussian(x, place, 0.3), uniform(x)}, {0.1}).sample(10000, 1);
    const double exact =
        minimize(unbinned_nll(mixture({gaussian(x, place, 0.3), uniform(x)}, {f}), events))["f"]
            .value;
    f.set_value(0.05);
    EXPECT_NEAR(minimize(unbinned_nll(model, events))["f"].value, exact, 1e-6);
    EXPECT_NEAR(exact, 0.1, 0.01);
  }
}

TEST(ShapeFeatures, AFormulaShowsItsPeaksAndVetoes) {
  const Observable x("x", 2, 120);
  for (const std::string mass : {"3.0969", "3.6861", "9.4603", "10.0233", "10.3552"}) {
    const std::string peak = "exp(-0.5*((x-" + mass + ")/0.002)^2)/0.005013256549262";
    EXPECT_NEAR(custom(formula("1/118 + " + peak, {x})).pdf(15) * 118, 0.5, 1e-10);
    EXPECT_NEAR(custom(formula("abs(x-" + mass + ") < 0.025 ? 0 : 1", {x})).pdf(15) * 117.95, 1,
                1e-12);
  }
}

TEST(ShapeFeatures, AreFoundHoweverTheyAreWritten) {
  const Observable x("x", 0, 3000);
  const std::vector<std::pair<std::function<Value(const Value&)>, double>> cases = {
      {[](const Value& t) { return 1e-4 / (square(t - 1500) + 1e-8); }, pi - 2e-4 / 1500},
      {[](const Value& t) { return 0.01 / (t * t - 110 * t + (55 * 55 + 1e-4)); },
       std::atan(5500) + std::atan(294500)},
      {[](const Value& t) { return 1e4 / square(cosh((t - 17.3) * 1e4)); }, 2},
      {[](const Value& t) {
         return 100 / ((1 + exp((100 - t) * 1e3)) * (1 + exp((t - 100.1) * 1e3)));
       },
       10},
      {[](const Value& t) { return exp(1e8 * (cos((t - 444) / 1000) - 1)); },
       0.1 * std::sqrt(2 * pi)},
      {[](const Value& t) { return floor(t / 100); }, 43500},
      {[](const Value& t) { return select(sin(t / 100) > 0.99999, 1.0, 0.0); },
       1000 * std::acos(0.99999)},
      {[](const Value& t) {
         return interp(t, t.graph().constant(Array::copy({10.0, 10.001, 10.002})),
                       t.graph().constant(Array::copy({0.0, 1000.0, 0.0})));
       },
       1},
      {[](const Value& t) {
         const Value lines = t.graph().constant(Array::copy({5.0, 77.0, 900.0}));
         return sum(normal(expand_dims(t, 1), lines, 1e-4), 1);
       },
       3}};
  for (const auto& [term, area] : cases) {
    const Density density = custom(1 + derived({x}, term));
    const double at_origin = 1 + derived({Parameter("origin", 0)}, [&](const Value& origin) {
                                   return at(term(expand_dims(origin, 0)), 0);
                                 }).value();
    EXPECT_NEAR(at_origin / density.pdf(0), 3000 + area, 1e-6) << area;
  }
}

TEST(ShapeFeatures, AHiddenPeakIsFoundFromTheEvents) {
  const UserOp line({.name = "line", .compute = [](const std::vector<Array>& inputs) {
                       Array result = inputs[0].owned();
                       for (double& v : result.mutable_values<double>()) {
                         v = 1 + normal_density(v, 0.31234, 1e-7);
                       }
                       return std::vector{result};
                     }});
  const Observable x("x", 0, 1);
  const Density density = custom({x}, [&](const Value& t) { return line({t})[0]; });
  EXPECT_NEAR(integral_of(density, Dataset(x, {0.9, 0.3123401})), 2, 1e-8);
}

TEST(ShapeFeatures, ATermWithoutAmplitudeStillHasItsDerivatives) {
  const Observable x("x", 0, 10);
  const Density density = custom({x, Parameter("f", 0)}, [](const Value& t, const Value& f) {
    return 1 + f * normal(t, 3.3, 1e-3);
  });
  expect_derivatives(unbinned_nll(density, Dataset(x, {1})), std::log(10), 0.1, -0.01);
}

TEST(ShapeFeatures, MoveWithEachEventsConditions) {
  const Observable x("x", 0, 10), y("y", 0, 5);
  const Quantity shape =
      derived({x, y, Parameter("c", 1.5)}, [](const Value& t, const Value& u, const Value& c) {
        return select(t < c * u, 1.0, 2.0) + normal(t, u + 0.1, 1e-4);
      });
  const Loss loss = unbinned_nll(custom(shape, {y}), Dataset({{x, {0.1, 0.1}}, {y, {1, 4}}}));
  // Each event's integral is 21 - c y.
  EXPECT_NEAR(loss.value(), std::log(19.5 * 15), 1e-9);
  EXPECT_NEAR(loss.gradient()[0], -1 / 19.5 - 4 / 15.0, 1e-9);
  EXPECT_NEAR(loss.hessian()[0], -1 / (19.5 * 19.5) - 16 / 225.0, 1e-8);
}

TEST(ShapeFeatures, AreFoundWithinBins) {
  const Observable x("x", 0, 10);
  const Density density = custom({x, Parameter("c", 6.25)}, [](const Value& t, const Value& c) {
    return select(t < c, 1.0, 2.0) + normal(t, 3.31, 1e-5);
  });
  std::vector<double> counts(10);
  counts[3] = counts[6] = 1;
  // The two bins hold 2 and 8 - c of the total of 21 - c.
  const Loss loss = binned_nll(density, Histogram({Axis(x, 10)}, counts));
  EXPECT_NEAR(loss.value(), std::log(14.75 * 14.75 / (2 * 1.75)), 1e-9);
  EXPECT_NEAR(loss.gradient()[0], 1 / 1.75 - 2 / 14.75, 1e-9);
  EXPECT_NEAR(loss.hessian()[0], 1 / (1.75 * 1.75) - 2 / (14.75 * 14.75), 1e-8);
}

TEST(ShapeFeatures, DerivativesFollowACurveInThePlane) {
  const Observable x("x", -1, 1), y("y", -1, 1);
  const Parameter r("r", 0.7);
  const Dataset corner({{x, {1.0}}, {y, {1.0}}});
  const double disc = 4 + pi * 0.49;
  const Loss loss = unbinned_nll(custom(formula("x^2 + y^2 < r^2 ? 2 : 1", {x, y, r})), corner);
  EXPECT_NEAR(loss.value(), std::log(disc), 1e-9);
  EXPECT_NEAR(loss.gradient()[0], 1.4 * pi / disc, 1e-8);
  EXPECT_NEAR(loss.hessian()[0], 2 * pi / disc - std::pow(1.4 * pi / disc, 2), 1e-6);

  // The line leaves through the sides, and cuts off a triangle with legs of 2 - r.
  const double rest = 8 - 1.3 * 1.3 / 2;
  expect_derivatives(unbinned_nll(custom(formula("x + y < r ? 2 : 1", {x, y, r})), corner),
                     std::log(rest), 1.3 / rest, -1 / rest - std::pow(1.3 / rest, 2));
}

TEST(ShapeFeatures, ADistanceMayBeWrittenWithHypot) {
  const Observable x("x", -10, 10), y("y", -10, 10);
  const Density spot =
      custom({x, y, Parameter("r", 1)}, [](const Value& a, const Value& b, const Value& r) {
        return select(hypot(a - 1.234, b - 2.1) < r, 10.0, 1.0);
      });
  const double total = 400 + 9 * pi;
  expect_derivatives(unbinned_nll(spot, Dataset({{x, {9.0}}, {y, {9.0}}})), std::log(total),
                     18 * pi / total, 18 * pi / total - std::pow(18 * pi / total, 2));
}

TEST(ShapeFeatures, DerivativesThatWouldLoseAnEdgeAreRefusedAndFitsDoWithout) {
  const Observable x("x", -2, 2), y("y", -2, 2);
  const Parameter c("c", 1, 0.2, 3);
  // The top of this closed curve has no closed form, and its area is 3.7081 sqrt(c).
  const Density model = custom(formula("x^4 + y^4 + 0 * x * y < c ? 5 : 1", {x, y, c}));
  const double area = 4 * std::pow(std::tgamma(1.25), 2) / std::tgamma(1.5);
  const Loss one = unbinned_nll(model, Dataset({{x, {2.0}}, {y, {2.0}}}));
  EXPECT_NEAR(one.value(), std::log(16 + 4 * area), 1e-6);
  EXPECT_THAT([&] { return one.gradient(); }, Refuses<ModelError>("cannot follow an edge"));

  const Loss many = unbinned_nll(model, model.sample(300, 1));
  c.set_value(1.2);
  const FitResult result = minimize(many);
  ASSERT_TRUE(result.converged());
  EXPECT_NEAR(result[c].value, 1, 0.1);
}

TEST(ShapeFeatures, AnOverflowFarFromTheEventsLeavesDerivativesFinite) {
  const Observable x("x", 0, 100);
  const Density fermi = custom(formula("1 / (1 + exp((x - c) / 0.1))", {x, Parameter("c", 5)}));
  // The integral is c, and the shape at the event is 1 to 17 digits.
  expect_derivatives(unbinned_nll(fermi, Dataset(x, {0.1})), std::log(5), 0.2, -0.04);
}

TEST(ShapeFeatures, ACorrelatedGaussianOfManyObservablesIsNormalised) {
  const Observable x("x", -6, 6), y("y", -6, 6), z("z", -1, 1), t("t", -1, 1);
  const Density density =
      custom(formula("exp(-(x^2 - x * y + y^2) / 1.5) * (1 + z^2 * t^2)", {x, y, z, t}));
  const Dataset origin({{x, {0.0}}, {y, {0.0}}, {z, {0.0}}, {t, {0.0}}});
  EXPECT_NEAR(integral_of(density, origin) / (pi * std::sqrt(3) * 40 / 9), 1, 1e-5);
}

TEST(ShapeFeatures, AThinBandInThreeObservablesHasItsVolume) {
  const Observable x("x", 0, 1), y("y", 0, 1), z("z", 0, 1);
  const Density band = custom({x, y, z}, [](const Value& a, const Value& b, const Value& c) {
    return 1 + 0 * c + normal(a - b, 0.137, 1e-3);
  });
  EXPECT_NEAR(integral_of(band, Dataset({{x, {0.0}}, {y, {1.0}}, {z, {0.0}}})), 1.863, 1e-8);
}

TEST(ShapeFeatures, AFunctionMayTakeObservablesAsVectors) {
  const Observable x("x", 0, 1), y("y", 0, 1);
  const Density density = custom({x, y}, [](const Value& a, const Value& b) {
    return 1 + matmul(stack({a, b}, 1), a.graph().constant(Array::copy({1.0, 2.0})));
  });
  EXPECT_NEAR(integral_of(density, Dataset({{x, {0.0}}, {y, {0.0}}})), 2.5, 1e-12);
  EXPECT_THAT([&] { return custom({x}, [](const Value& a) { return 2 + a - mean(a); }).pdf(0.5); },
              Refuses<ModelError>("mixes events"));
}

TEST(ShapeFeatures, SamplesHoldANarrowPeak) {
  const Observable x("x", 0, 1), y("y", 0, 1);
  const auto near_peak = [](const Dataset& events) {
    return static_cast<double>(std::ranges::count_if(
        events.column("x"), [](double v) { return std::abs(v - 0.3) < 1e-4; }));
  };
  const Density line = custom({x}, [](const Value& a) { return 1 + normal(a, 0.3, 1e-6); });
  EXPECT_NEAR(near_peak(line.sample(4000, 1)), 2000, 150);
  const Density spot = custom({x, y}, [](const Value& a, const Value& b) {
    return 1 + normal(a, 0.3, 1e-5) * normal(b, 0.6, 1e-5);
  });
  EXPECT_NEAR(near_peak(spot.sample(4000, 1)), 2000, 150);
}

TEST(ShapeFeatures, ANarrowPeakThatMovesWithAConditionIsSampled) {
  const Observable x("x", 0, 10), y("y", 0, 2);
  const Dataset events = product({gaussian(x, 5 * y, 1e-4), uniform(y)}).sample(4000, 1);
  std::vector<double> pulls(events.size());
  std::ranges::transform(events.column("x"), events.column("y"), pulls.begin(),
                         [](double a, double b) { return (a - 5 * b) / 1e-4; });
  expect_counts(Histogram({{"x", {-9, -1, 0, 1, 9}}}, Dataset(x, pulls)).counts(),
                {634.6, 1365.4, 1365.4, 634.6});
}

TEST(ShapeFeatures, ANarrowNegativeDipIsSeen) {
  // No event lies in the line, so its amplitude would fall without end.
  const Observable x("x", 0, 10);
  const Parameter a("a", 0.1, -5, 5);
  const Density model = custom(
      {x, a}, [](const Value& t, const Value& size) { return 1 + size * normal(t, 3.3, 1e-5); });
  const FitResult result = minimize(unbinned_nll(model, uniform(x).sample(100, 1)));
  EXPECT_TRUE(!result.converged() || result[a].value > -0.1) << result[a].value;
}

TEST(ShapeFeatures, AnIntegralWithoutABoundGivesNoAnswer) {
  const auto pdf_of = [](const char* shape, double lower, double upper) {
    const Observable x("x", lower, upper);
    return [=] { return custom(formula(shape, {x})).named("own").pdf(1); };
  };
  EXPECT_THAT(pdf_of("1 / x", 1, kInfinity), Refuses<ModelError>("'own' does not converge"));
  EXPECT_THAT(pdf_of("1 / x", 0, 1), Refuses<ModelError>("'own' is accurate only"));
  EXPECT_THAT(pdf_of("exp(x)", 1, kInfinity), Refuses<ModelError>("'own'"));

  const Observable x("x", 0, 1);
  const Density ripple =
      custom(formula("1.5 + a * x + sin(1e7 * x^2)", {x, Parameter("a", 1, 0, 9)}));
  const FitResult result = minimize(unbinned_nll(ripple, uniform(x).sample(10000, 1)));
  EXPECT_FALSE(result.converged());
  EXPECT_THAT(result.warnings[0], HasSubstr("accurate only"));
}

}  // namespace
}  // namespace stitch::fit::checks
