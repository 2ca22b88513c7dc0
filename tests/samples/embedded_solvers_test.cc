#include <gtest/gtest.h>

#include "tests/support/program.h"

namespace stitch::test {
namespace {

// The figures are those of SciPy's DOP853, with a Hessian by differences.
TEST(Sample, FitsAnEpidemicWithExactErrors) {
  const ProgramResult result = run_program("ode_fit");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out,
            "infection rate 1.6371 +- 0.0393\n"
            "recovery rate 0.4808 +- 0.0098\n"
            "first count 1.8650 +- 0.3279\n");
}

// The figures are those of a dense solve in NumPy.
TEST(Sample, TakesTheAdjointOfAPdeFromFortran) {
  if (!exists(program_path("pde_adjoint"))) GTEST_SKIP() << "no Fortran compiler was found";
  const ProgramResult result = run_program("pde_adjoint");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out,
            "slope by the adjoint  1.30116E-05, by differences  1.30116E-05\n"
            "the misfit has fallen from 6.8491E-03 to under a thousandth of that\n");
}

}  // namespace
}  // namespace stitch::test
