// The examples of categories, simulated events and closed integrals.

#include <stitch/fit.h>

#include <iostream>

#include "tests/docs/docs.h"

namespace {

using namespace stitch::fit;
using stitch::test::Docs;

TEST_F(Docs, AShapeIsNormalisedOnSimulatedEventsOrByItsIntegral) {
  const Observable x("x", 0, 1), y("y", 0, 1);
  const Parameter a("a", 2);
  const Dataset simulated({{x, {0, 1}}, {y, {1, 0}}});
#include "models/your-own-2.inc"
  EXPECT_NEAR(measured.pdf(simulated)[0], 5.0 / 7, 1e-14);
  EXPECT_NEAR(line.pdf(1.0), 1.5, 1e-14);
}

TEST_F(Docs, EachYearHasItsOwnWidthAndYield) {
  const Observable m("m", -100, 100);
  const Parameter mass("mass", 0.5), width("width", 2, 0.1, 10), n_sig("n_sig", 3, 0, 100);
  const Dataset data(
      {{"m", {-1, 1, -3, 3, -3, 3}}, {"year", {2017, 2017, 2018, 2018, 2018, 2018}}});
#include "models/categories.inc"
  EXPECT_NEAR(result["width_2017"].value, 1, 1e-6);
  EXPECT_NEAR(result["n_sig_2018"].value, 4, 1e-6);
  EXPECT_NEAR(std::stod(printed()), 3, 1e-5);
}

}  // namespace
