// The examples of amplitude analyses.

#include <stitch/fit.h>

#include <iostream>

#include "tests/docs/docs.h"

namespace {

using stitch::test::block;
using stitch::test::Docs;

TEST_F(Docs, TheDalitzFitFindsItsFractions) {
  if (std::string_view(STITCH_PYTHON).empty()) GTEST_SKIP() << "this build has no Python";
  write("dalitz.py", block("amplitudes/a-dalitz-fit.python") + "truth = isobars.fit_fractions()\n" +
                         block("amplitudes/a-dalitz-fit-2.python") +
                         "assert result.converged\n"
                         "assert (abs(fractions.values - truth.values) < 4 * fractions.errors + "
                         "1e-8).all()\n");
  EXPECT_EQ(shell("PYTHONPATH=$PWD/build/python PYTHONDONTWRITEBYTECODE=1 '" STITCH_PYTHON
                  "' -W error dalitz.py"),
            block("amplitudes/a-dalitz-fit.text") + '\n');
}

TEST_F(Docs, TheDalitzFitInCppFindsItsCoupling) {
  using namespace stitch::fit;
#include "amplitudes/a-dalitz-fit.inc"
  EXPECT_TRUE(result.converged());
  EXPECT_NEAR(k_star.value().real(), -1, 4 * result["k_star_re"].error);
  EXPECT_NEAR(k_star.value().imag(), 1.1, 4 * result["k_star_im"].error);
  EXPECT_THAT(printed(), testing::HasSubstr("K*"));
}

}  // namespace
