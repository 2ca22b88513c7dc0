// The examples of decay times.

#include <stitch/fit.h>

#include <cmath>

#include "tests/docs/docs.h"

namespace {

using stitch::test::Docs;

TEST_F(Docs, TheCpFitFindsWhatItSimulated) {
  if (std::string_view(STITCH_PYTHON).empty()) GTEST_SKIP() << "this build has no Python";
  write("cp.py", stitch::test::block("time-dependent/a-cp-fit.python") + R"(
assert result.converged and result[s].error < 0.05
for parameter, truth in [(lifetime, 1.52), (s, 0.7), (c, 0.05), (efficiency, 0.8)]:
    assert abs(result[parameter].value - truth) < 4 * result[parameter].error
)");
  shell("PYTHONPATH=$PWD/build/python PYTHONDONTWRITEBYTECODE=1 '" STITCH_PYTHON
        "' -W error cp.py");
}

TEST_F(Docs, TheCpModelHasTheAsymmetryOfItsFormula) {
  using namespace stitch::fit;
#include "time-dependent/a-cp-fit.inc"
  const std::vector<double> rates =
      model.pdf(Dataset({{t, {2.0, 2.0}}, {error, {0.005, 0.005}}, {q, {1.0, -1.0}}}));
  EXPECT_NEAR((rates[0] - rates[1]) / (rates[0] + rates[1]),
              0.4 * (0.7 * std::sin(1.013) - 0.05 * std::cos(1.013)), 1e-5);
}

}  // namespace
