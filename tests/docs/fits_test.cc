// The examples of fits. Each test supplies the names and files that its blocks assume.

#include <stitch/fit.h>

#include <cmath>
#include <iostream>
#include <numbers>

#include "tests/docs/docs.h"

namespace {

using stitch::test::block;
using stitch::test::Docs;
using stitch::test::read_file;
using testing::HasSubstr;

// The first pages name their own namespaces.

void run_the_readme() {
#include "readme/top.inc"
}

std::string simulated_masses() {
  using namespace stitch::fit;
  const Observable m("M", 70, 110);
  const Dataset events =
      mixture({crystal_ball(m, 91, 2.5, 1.2, 3), exponential(m, -0.03)}, {0.8}).sample(10000, 1);
  std::string text = "M\n";
  for (const double mass : events.column("M")) text += std::to_string(mass) + '\n';
  return text;
}

TEST_F(Docs, TheReadmesExampleIsTheFitOfTheSample) {
  write("muons.csv", simulated_masses());
  run_the_readme();
  EXPECT_EQ(printed(), shell("z_peak muons.csv --plot sample.svg"));
  EXPECT_EQ(read_file("z_peak.svg"), read_file("sample.svg"));
  EXPECT_THAT(read_file("z_peak.svg"), HasSubstr("<svg"));
}

TEST_F(Docs, TheReadmesExampleGivesTheGuidesTableOnRealData) {
  STITCH_SKIP_WITHOUT_SHARED_FOLDER();
  copy(stitch::test::shared_folder() / "data/cms/Zmumu_Run2011A_masses.csv", "muons.csv");
  run_the_readme();
  EXPECT_EQ(printed(), block("fitting/real-data.text"));
}

TEST_F(Docs, TheGuideMakesThePlotsOfItsSample) {
  // clang-format off
#include "fitting/describe-the-model.inc"
#include "fitting/fit.inc"
#include "fitting/look-beyond-the-parabola.inc"
#include "fitting/check-the-fit-with-toys.inc"
#include "fitting/set-a-limit.inc"
  // clang-format on
  EXPECT_NEAR(result[mass].value, 125, 4 * result[mass].error);
  EXPECT_TRUE(limit.converged);
  shell("mkdir sample; analysis sample; for plot in sample/*; do cmp $plot ${plot#*/}; done");
}

using namespace stitch;
using namespace stitch::fit;

TEST_F(Docs, TheFirstModelFindsItsPeak) {
  write("masses.csv", simulated_masses());
#include "models/top.inc"
  EXPECT_THAT(printed(), testing::StartsWith("Converged"));
  EXPECT_NEAR(mass.value(), 91, 0.5);
}

TEST_F(Docs, BothCustomShapesAreNormalised) {
  const Observable phi("phi", 0, 2 * std::numbers::pi);
  const Parameter a("a", 0.5);
#include "models/your-own.inc"
  const double expected = (1 + 0.5 * std::cos(1)) / (2 * std::numbers::pi);
  EXPECT_NEAR(angular.pdf(1), expected, 1e-9);
  EXPECT_NEAR(the_same.pdf(1), expected, 1e-9);
}

TEST_F(Docs, AConditionalDensityTimesThatOfItsCondition) {
  const Observable t("t"), error("error", 0, kInfinity);
  const Parameter lifetime("lifetime", 1), scale("scale", 2);
#include "models/composites.inc"
  // Far above its resolution of 0.1, the decay is exp(0.1^2 / 2 - t).
  const double expected = std::exp(0.005 - 3) * std::pow(5, 3) * std::exp(-5) / (6 * 0.01);
  EXPECT_NEAR(full.pdf(Dataset({{t, {3}}, {error, {0.05}}}))[0], expected, 1e-8);
}

// With one row per group, an effect is its row's distance from the mean, shrunk by 0.25 / 1.25.
TEST_F(Docs, RandomEffectsShrinkTowardsTheMean) {
  const std::size_t group_count = 4;
  const Dataset data({{"y", {1, 2, 3, 10}}, {"group", {0, 1, 2, 3}}});
#include "models/arrays.inc"
  EXPECT_NEAR(mean.value(), 4, 1e-7);
  EXPECT_THAT(printed(), testing::StartsWith("1.2 +- "));
}

TEST_F(Docs, ASpectrumHasAPeakForEachPosition) {
  const Observable x("x", 0, 100);
  const Parameter width("width", 1), n_bkg("n_bkg", 200);
  const std::vector<double> positions = {20, 50, 80};
#include "models/many-peaks.inc"
  EXPECT_NEAR(spectrum.pdf(50), (100 / std::sqrt(2 * std::numbers::pi) + 2) / 500, 1e-12);
}

TEST_F(Docs, AConvolutionAgreesWithAPlainSum) {
  const Observable m("M", 70, 110);
  const Parameter mass("mass", 91), width("width", 2.5), sigma("sigma", 1);
#include "models/composites-2.inc"
  const auto blurred = [](double seen) {
    double total = 0;
    for (int step = -100; step <= 100; ++step) {
      const double shift = 0.1 * step, true_mass = seen - shift;
      total += std::exp(-shift * shift / 2) /
               (std::pow(true_mass * true_mass - 91 * 91, 2) + std::pow(91 * 2.5, 2));
    }
    return total;
  };
  EXPECT_NEAR(peak.pdf(88) / peak.pdf(91), blurred(88) / blurred(91), 1e-6);
}

TEST_F(Docs, InferenceOnAPeak) {
  const Observable x("x", 0, 10);
  const Parameter mean("mean", 5, 3, 7), width("width", 0.5, 0.1, 2);
  const Parameter signal("signal", 200, 0, 1000), background("background", 200, 0, 1000);
  const Density model =
      extended_mixture({gaussian(x, mean, width), uniform(x)}, {signal, background});
  const Dataset data = model.sample_extended(1);
  const Loss loss = unbinned_nll(model, data);

  const auto program = [&] {
#include "inference/top.inc"
    EXPECT_NEAR(result[mean].value, 5, 4 * error);
    EXPECT_NEAR(minos.upper - minos.lower, 2 * result[signal].error, 1);
    EXPECT_NEAR(purity.value, 0.5, 4 * purity.error);
    return 0;
  };
  ASSERT_EQ(program(), 0);
  const FitResult result = FitResult::load("fit.json");

#include "inference/errors-without-the-covariance.inc"
  EXPECT_TRUE(small.covariance.empty());
  EXPECT_NEAR(small[mean].error, std::sqrt(whole.covariance.at(whole.index_of("mean") * 5)), 1e-6);
#include "inference/profiles.inc"
  EXPECT_NEAR((two_sigma.upper - two_sigma.lower) / result[mean].error, 4, 0.1);
  EXPECT_EQ(curve.size(), 5);
  EXPECT_THAT(region, testing::Contains(testing::Field(&ContourPoint::converged, true)));
#include "inference/toy-studies.inc"
  EXPECT_NEAR(pulls.width, 1, 5 * pulls.width_error);
#include "inference/saving-and-resuming.inc"
  EXPECT_EQ(ToyStudy::load("toys.json").to_json(), saved.to_json());
#include "inference/goodness-of-fit.inc"
  EXPECT_EQ(quality.degrees_of_freedom, 36);
  EXPECT_GT(quality.p_value, 1e-3);
}

TEST_F(Docs, SWeightsGiveTheSignalsLifetime) {
  const Observable x("x", 0, 10), t("t", 0, kInfinity);
  const Density peak = gaussian(x, 5, 0.5);
  const Dataset data =
      mixture({product({peak, exponential(t, -1)}), product({uniform(x), exponential(t, -3)})},
              {0.5})
          .sample(2000, 1);
  const Density model = extended_mixture(
      {peak, uniform(x)}, {Parameter("signal", 1000), Parameter("background", 1000)});
  const Parameter tau("tau", 0.5, 0.1, 5);
  const Density decay_model = exponential(t, -1 / tau);
#include "inference/sweights.inc"
  EXPECT_EQ(lifetime.error_method, ErrorMethod::kSandwich);
  EXPECT_NEAR(lifetime[tau].value, 1, 4 * lifetime[tau].error);
  EXPECT_LT(lifetime[tau].error, 0.06);
}

// The count is nearly Gaussian, and measures mu as 0 with an error of 1.
TEST_F(Docs, HypothesisTestsOnACount) {
  write_inputs();
#include "hypothesis-tests/top.inc"
  const double two_tails = std::erfc(1 / std::numbers::sqrt2);
  EXPECT_NEAR(test.observed, two_tails, 0.01);
  EXPECT_NEAR(limit.observed, 1.96, 0.02);
  EXPECT_NEAR(z.observed, 0, 1e-3);
#include "hypothesis-tests/expected-significance.inc"
  EXPECT_NEAR(for_three.expected, 3, 0.02);
#include "hypothesis-tests/few-events.inc"
  EXPECT_EQ(as_in_pyhf.observed, limit.observed);
#include "hypothesis-tests/toys.inc"
  EXPECT_NEAR(from_toys.expected[2], test.expected[2], 0.05);
#include "hypothesis-tests/asimov-data.inc"
  EXPECT_NEAR(expected[mu].value, 1, 1e-6);
  EXPECT_NEAR(expected[mu].error, std::sqrt(10100) / 100, 1e-4);
}

TEST_F(Docs, TheHistFactoryModelFitsItsCounts) {
#include "histfactory/top.inc"
  EXPECT_TRUE(result.converged());
  ASSERT_EQ(fitted.size(), 1);
  EXPECT_NEAR(fitted[0].samples.at(0).expected.at(0), 12 * result["mu"].value, 1e-9);
}

TEST_F(Docs, AModelFileIsFittedAndWritten) {
  write_inputs();
#include "model-files/top.inc"
  EXPECT_NEAR(result["mean"].value, 91, 1e-6);
  EXPECT_NEAR(read_model("fitted.json").loss.value(), result.nll, 1e-9);
}

TEST_F(Docs, ADataFileIsWeightedAndSelected) {
  write_inputs();
#include "data-files/top.inc"
  EXPECT_EQ(data.sum_of_weights(), 4);
  EXPECT_THAT(printed(), HasSubstr("4 rows read, 3 kept"));
}

template <class Call>
std::string complaint_of(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what() + std::string("\n");
  }
  return "nothing was thrown";
}

TEST_F(Docs, ReadersComplainAsShown) {
  std::string rows = "Run,Event,M\n";
  for (int line = 2; line < 1207; ++line) rows += "165617,74969122,91\n";
  write("muons.csv", rows + "165617,74969122,NaN\n");
  EXPECT_EQ(complaint_of([] { read_dataset("muons.csv", {Observable("M")}); }),
            block("data-files/text.text"));

  EXPECT_EQ(complaint_of([] { return Formula("Q1+Q2 = 0"); }), block("data-files/formulas.text"));

  write("model.json", R"({
    "channels": [{"name": "signal", "samples": [
      {"name": "higgs", "data": [1, 2, 3], "modifiers": [{"name": "mu", "type": "normfactor", "data": null}]},
      {"name": "top", "data": [1, 2], "modifiers": []}]}],
    "observations": [{"name": "signal", "data": [1, 2, 3]}],
    "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0"})");
  EXPECT_EQ(complaint_of([] { return read_model("model.json"); }), block("model-files/top.text"));
}

}  // namespace
