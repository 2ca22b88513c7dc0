// The examples of fit ranges, blinded parameters and Feldman-Cousins intervals.

#include <stitch/fit.h>

#include <cmath>
#include <iostream>

#include "tests/docs/docs.h"

namespace {

using namespace stitch::fit;
using stitch::test::block;
using stitch::test::Docs;
using testing::HasSubstr;

TEST_F(Docs, SideBandsPredictTheWindow) {
  const Dataset data = exponential(Observable("m", 100, 160), -0.03).sample(2000, 1);
#include "fitting/fit-side-bands.inc"
  EXPECT_NEAR(result[n_bkg].value, 2000, 4 * result[n_bkg].error);
  const double share = (std::exp(-0.6) - std::exp(-0.9)) / (1 - std::exp(-1.8));
  EXPECT_NEAR(in_window.value, 2000 * share, 4 * in_window.error);
  EXPECT_NEAR(result[n_bkg].value - in_window.value, result.events, 0.01);
}

TEST_F(Docs, ABlindedLifetimeIsUnblinded) {
  const Observable t("t", 0, kInfinity);
  const Dataset data(t, {0.5, 1.0, 3.0});
#include "inference/blinded-parameters.inc"
  EXPECT_THAT(printed(), HasSubstr("tau_blinded"));
  EXPECT_NEAR(opened["tau"].value, 1.5, 1e-4);
  EXPECT_NE(result[tau.blinded()].value, opened["tau"].value);
  EXPECT_LT(ends.lower, result[tau.blinded()].value);

  if (std::string_view(STITCH_PYTHON).empty()) return;
  write("blind.py", block("inference/blinded-parameters.python"));
  std::istringstream numbers(shell("PYTHONPATH=build/python '" STITCH_PYTHON "' blind.py"));
  double blinded = 0;
  numbers >> blinded;
  EXPECT_NEAR(blinded, result[tau.blinded()].value, 1e-4);
}

TEST_F(Docs, ACountGetsTheIntervalOfFeldmanAndCousins) {
#include "hypothesis-tests/feldman-cousins-intervals.inc"
  EXPECT_NEAR(found.lower, 2.63, 0.01);
  EXPECT_NEAR(found.upper, 13.5, 0.01);
}

TEST_F(Docs, TheCommandFitsBlindAndFindsAnInterval) {
  write_inputs();
  shell(block("command/blind-fits.sh"));
  EXPECT_LT(FitResult::load("sides.json").events, 100);
  shell("stitch fit model.json --save open.json");
  const FitResult opened =
      unblind(FitResult::load("blind.json"), "mean", {"a phrase of ours", 0.5});
  EXPECT_NEAR(opened["mean"].value, FitResult::load("open.json")["mean"].value, 1e-4);
  // The count measures mu as 0 with an error of 1.
  EXPECT_THAT(shell(block("command/interval.sh")), testing::ContainsRegex("upper +1\\.[567]"));
}

}  // namespace
