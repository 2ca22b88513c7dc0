#include <cmath>

#include "fit/src/model/decays/tag_sums.h"
#include "fit/src/model/density_node.h"
#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

Spline rising_acceptance(const Observable& t, const Quantity& third = 0.7) {
  return {t, {0.3, 0.8, 1.5, 3, 7, 15}, {0.25, 0.45, third, 0.9, 1, 1, 0.95, 0.9}};
}

struct DecayCase {
  const char* name;
  double lifetime, delta_m, delta_gamma, width, bias;
  bool is_two_sided, has_acceptance;
  Range range;
  /// The density at `time`, and its integral below that.
  double time, density, below;
};

// From mpmath at 25 digits: the complex erfc, de Boor's algorithm and numeric quadrature.
constexpr std::array<DecayCase, 11> kDecayCases = {{
    {"usual",
     1.5,
     0.5,
     0.1,
     0.05,
     0.01,
     false,
     true,
     {0.3, 15},
     1.1,
     0.470804366145945,
     0.393037870566568},
    {"tiny_width",
     1.5,
     0.5,
     0.1,
     1e-09,
     0,
     false,
     true,
     {-1, 15},
     1e-09,
     0.319256631045867,
     4.11074828993772e-10},
    {"large_width",
     1.5,
     0.5,
     0.1,
     60,
     0,
     true,
     true,
     {-1, 15},
     4,
     0.0703808557727989,
     0.245328754519319},
    {"no_resolution",
     1.5,
     2,
     0.1,
     0,
     0.8,
     true,
     true,
     {-3, 20},
     0.2,
     0.154506095486206,
     0.12571970617763},
    {"no_mixing",
     1.5,
     0,
     0,
     0.2,
     0.3,
     false,
     true,
     {0.3, 15},
     2,
     0.265274030338655,
     0.575806620883845},
    {"fast_mixing",
     1.5,
     17.8,
     0.09,
     0.045,
     0,
     false,
     true,
     {0.2, 5},
     1,
     0.587226935822746,
     0.284650230035316},
    {"whole_line",
     1.5,
     0.5,
     0.4,
     0.7,
     2,
     true,
     true,
     {-kInfinity, kInfinity},
     -3,
     0.00410401438054482,
     0.00621299351835254},
    {"half_line",
     1.5,
     0.5,
     0.4,
     0.7,
     0,
     false,
     false,
     {1, kInfinity},
     3,
     0.150763182002548,
     0.694071573723108},
    {"late_tail",
     0.01,
     0.5,
     0.1,
     0.002,
     0,
     false,
     true,
     {10, 10.1},
     10.02,
     13.5444402094196,
     0.864500596698081},
    {"early_tail",
     1.5,
     0.5,
     0.1,
     0.1,
     6,
     false,
     true,
     {0.9, 1.0},
     0.999,
     303.576720584913,
     0.605968494428333},
    {"long_life",
     50,
     0.5,
     0.001,
     0.1,
     0,
     false,
     true,
     {0.3, 15},
     5,
     0.0299573834833128,
     0.218528379937253},
}};

TEST(Decays, KeepTheirDigitsAtTheExtremes) {
  for (const DecayCase& one : kDecayCases) {
    const Observable t("t", one.range.lower, one.range.upper);
    DecayOptions options{.delta_m = one.delta_m,
                         .delta_gamma = one.delta_gamma,
                         .resolution = {.widths = {one.width}, .biases = {one.bias}},
                         .two_sided = one.is_two_sided};
    if (one.has_acceptance) options.acceptance = rising_acceptance(t);
    const Density density = oscillating_decay(t, one.lifetime, {1, 0.3, 0.4, -0.5}, options);
    Stitcher stitcher;
    const Bounds bin{std::isinf(t.lower()) ? Value() : stitcher.constant(t.lower()),
                     stitcher.constant(one.time)};
    const Value below = value_of(node_of(density).probability(stitcher, {{"t", bin}}, {}));
    EXPECT_NEAR(density.pdf(one.time) / one.density, 1, 1e-10) << one.name;
    // A bin is a difference of terms that are at least as large as the whole.
    EXPECT_NEAR(run_once(stitcher, {below})[0].item(), one.below, 1e-9 * one.below + 1e-16)
        << one.name;
  }
}

TEST(Decays, AreUndefinedWhereNoDigitsWouldBeLeft) {
  const Observable t("t", 0.3, 15);
  const Density density = oscillating_decay(t, 1e5, {}, {.acceptance = rising_acceptance(t)});
  EXPECT_THAT([&] { return density.pdf(1); }, Refuses<ModelError>("undefined"));
}

TEST(Decays, LeaveNoNegativeBinWhereTheAcceptanceIsZero) {
  const Observable t("t", 0, 5);
  const Parameter lifetime("lifetime", 1);
  const Density density = oscillating_decay(
      t, lifetime, {},
      {.resolution = {.widths = {0.2}}, .acceptance = Spline(t, {1, 2, 5}, {0, 0.3, 0.8, 1, 1})});
  const Loss loss = binned_nll(density, Histogram({Axis(t, 5)}, {0, 3, 2, 1, 0}));
  for (int i = 0; i < 20; ++i) {
    lifetime.set_value(1 + 0.1 * i);
    EXPECT_TRUE(std::isfinite(loss.value())) << lifetime.value();
  }
}

// The mean, a knot and an end coincide here, and delta_m and delta_gamma vanish.
TEST(Decays, HaveDerivativesWhereTheirFormulasChange) {
  const Observable t("t", 0.3, 15);
  const Density density = oscillating_decay(
      t, Parameter("lifetime", 1.5), {1, 0.3, 0.4, -0.5},
      {.delta_m = Parameter("dm", 0),
       .delta_gamma = Parameter("dg", 0),
       .resolution = {.widths = {Parameter("width", 0.2)}, .biases = {Parameter("bias", 0.3)}},
       .acceptance = rising_acceptance(t),
       .two_sided = true});
  expect_consistent_derivatives(unbinned_nll(density, Dataset(t, {0.3, 0.5, 2, 9})));
}

TEST(Decays, AreNormalisedForEachEventsError) {
  const Observable t("t", 0.3, 15);
  const Observable error("error");
  const Category q("q", {-1, 1});
  const Density density = cp_decay(t, Parameter("lifetime", 1.5), {Parameter("s", 0.7), 0.1},
                                   {{{q, 0.2}}, Parameter("a", 0.1)},
                                   {.delta_m = 2,
                                    .resolution = {.widths = {Parameter("scale", 1.1) * error}},
                                    .acceptance = rising_acceptance(t, Parameter("third", 0.7))});
  const Dataset given(error, {0.01, 0.05, 0.3, 2});
  // This integrates the density numerically.
  EXPECT_NEAR(density.probability(t, {}, given), 1, 1e-9);
  expect_consistent_derivatives(unbinned_nll(density, density.sample(given, 1)));
}

TEST(Decays, LeaveOutTermsThatCancelInTheSumOverTags) {
  const Category q("q", {-1, 0, 1});
  const Observable eta("eta");
  const Parameter s("s", 0.7);
  Stitcher stitcher;
  const auto summed = [&](const Quantity& term) {
    return sum_over_tags(stitcher, term, {{"eta", stitcher.constant(0.1)}}, combinations_of({q}));
  };
  EXPECT_TRUE(summed(q * (1 - 2 * eta) * s / (1 + s)).empty());
  EXPECT_TRUE(summed((1 + q) * (s * 0.0)).empty());
  const Value left = summed((1 + q * eta) * (q + s) / (2 + q) + exp(q));
  EXPECT_NEAR(run_once(stitcher, {left})[0].item(), -0.27 + 0.35 + 1.87 / 3 + 1 + 2 * std::cosh(1),
              1e-14);
}

TEST(Decays, GiveToysOfACpFitUnitPulls) {
  const Observable t("t", 0.3, 15);
  const Observable error("error", 0.005, 0.2);
  const Observable eta("eta", 0, 0.5);
  const Category q("q", {-1, 0, 1});
  const Parameter lifetime("lifetime", 1.52, 1, 2);
  const Parameter s("S", 0.7, -2, 2);
  const Parameter c("C", 0.05, -2, 2);
  const Density model = cp_decay(t, lifetime, {s, c}, {{{q, 0.02 + 0.95 * eta, 0.02, 0.8}}, 0.03},
                                 {.delta_m = 0.5065,
                                  .resolution = {.widths = {1.1 * error}},
                                  .acceptance = rising_acceptance(t)});
  const Dataset given = product({gaussian(error, 0.06, 0.02), uniform(eta)}).sample(2000, 1);
  const ToyStudy study =
      run_toys(unbinned_nll(model, model.sample(given, 2)), {.count = 300, .seed = 3});
  for (const Parameter& parameter : {lifetime, s, c}) {
    const Pulls pulls = study.pulls(parameter.name());
    EXPECT_EQ(pulls.values.size(), 300);
    EXPECT_NEAR(pulls.mean, 0, 3.5 / std::sqrt(300)) << parameter.name();
    EXPECT_NEAR(pulls.width, 1, 3.5 / std::sqrt(600)) << parameter.name();
  }
}

}  // namespace
}  // namespace stitch::fit::checks
