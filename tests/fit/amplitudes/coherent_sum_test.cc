#include <cmath>

#include "tests/fit/models/checks.h"

namespace stitch::fit::checks {
namespace {

// On [-1, 1], the terms 1 and c (1 + x) have the integrals 2 and 8 |c|^2 / 3, and their
// interference 4 Re(c).
TEST(CoherentSums, HaveTheFractionsAndErrorsOfTheirClosedForms) {
  const Observable x("x", -1, 1);
  const ComplexParameter c("c", {0.5, 0.8});
  const CoherentSum sum({}, {{"flat", 1}, {"slope", c, 1 + x}});
  const FitResult result =
      minimize(gaussian_constraint({c.real(), c.imag()}, {0.4, 0.9}, {0.01, 0.005, 0.005, 0.04}));
  c.set_value(7);  // The result's values count.

  const Quantity whole = 2 + 8 * norm(c) / 3 + 4 * c.real();
  const std::vector<Quantity> own = {2 / whole, 8 * norm(c) / 3 / whole};
  const FitFractions fractions = sum.fit_fractions(result);
  const auto expect_estimate = [&](const Estimate& found, const Quantity& closed) {
    EXPECT_NEAR(found.value, propagate(result, closed).value, 1e-12);
    EXPECT_NEAR(found.error, propagate(result, closed).error, 1e-12);
  };
  expect_estimate(fractions["flat"], own[0]);
  expect_estimate(fractions["slope"], own[1]);
  expect_estimate(fractions.interference("slope", "flat"), 4 * c.real() / whole);
  expect_estimate(fractions.total, own[0] + own[1]);
  EXPECT_THAT(fractions.covariance,
              testing::Pointwise(testing::DoubleNear(1e-12), propagate_covariance(result, own)));

  const Estimate now = sum.fit_fractions()["flat"];
  EXPECT_NEAR(now.value, own[0].value(), 1e-12);
  EXPECT_EQ(now.error, 0);
  EXPECT_THAT([&] { static_cast<void>(fractions["rho"]); }, Refuses<ModelError>("flat, slope"));
}

TEST(CoherentSums, RefuseWhatHasNoMeaning) {
  const Dalitz dalitz(2, {0.5, 0.1, 0.1});
  EXPECT_THAT([&] { CoherentSum(dalitz, {}); }, Refuses<ModelError>("no terms"));
  EXPECT_THAT([&] { CoherentSum(dalitz, {{"a", 1}, {"a", 2}}); }, Refuses<ModelError>("named 'a'"));
  const CoherentSum nothing(dalitz, {{"a", 1}, {"b", -1}});
  EXPECT_THAT([&] { static_cast<void>(nothing.fit_fractions(dalitz.phase_space(10, 1))); },
              Refuses<ModelError>("zero everywhere"));
  EXPECT_THAT([&] { static_cast<void>(nothing.density(Dataset(dalitz.s12(), {1.0}))); },
              Refuses<DataError>("no column 's13'"));
  EXPECT_THAT([] { Dalitz(1, {0.5, 0.3, 0.2}); }, Refuses<ModelError>("above the sum"));
  EXPECT_THAT([&] { static_cast<void>(dalitz.pair(0, 1)); }, Refuses<ModelError>("1, 2 and 3"));
}

// For massless daughters the region is the triangle s12 + s13 < M^2.
TEST(DalitzPlots, TakeMasslessDaughters) {
  const Dalitz dalitz(2, {0, 0, 0});
  EXPECT_NEAR(integral_of(dalitz.inside()).value(), 8, 1e-9);
  const CoherentSum sum(dalitz, {{"s", 1}, {"p", 1, dalitz.pair(2, 3).zemach(1)}});
  // The P wave is (s12 - s13) / 2, whose square has the mean 2 / 3.
  const FitFractions fractions = sum.fit_fractions();
  EXPECT_NEAR(fractions["p"].value, 0.4, 1e-9);
  EXPECT_NEAR(fractions.interference("s", "p").value, 0, 1e-9);
}

TEST(DalitzPlots, GiveUnitPullsInToys) {
  const Dalitz dalitz(1.86484, {0.497611, 0.13957, 0.13957});
  const ComplexParameter k_star = ComplexParameter::polar("k_star", 0.8, 2);
  const ComplexParameter flat("flat", {1.5, -1});
  const Parameter mass("mass", 0.892);
  const CoherentSum sum(dalitz,
                        {{"rho", 1, dalitz.pair(2, 3, 1.5).gounaris_sakurai(0.775, 0.149)},
                         {"k_star", k_star, dalitz.pair(1, 2, 1.5).breit_wigner(1, mass, 0.05)},
                         {"flat", flat}});
  const Density model = sum.density(dalitz.phase_space(20000, 1), 1 - 0.2 * dalitz.s12());
  const ToyStudy study =
      run_toys(unbinned_nll(model, model.sample(2000, 2)), {.count = 200, .seed = 3});
  EXPECT_EQ(study.converged_count(), 200);
  ASSERT_EQ(study.names.size(), 5);
  for (const std::string& name : study.names) {
    // 3.5 standard errors.
    EXPECT_NEAR(study.pulls(name).mean, 0, 0.25) << name;
    EXPECT_NEAR(study.pulls(name).width, 1, 0.175) << name;
  }
}

}  // namespace
}  // namespace stitch::fit::checks
