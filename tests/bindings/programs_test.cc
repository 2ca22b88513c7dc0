#include "tests/bindings/c_support.h"
#include "tests/support/paths.h"
#include "tests/support/program.h"

namespace stitch::test {
namespace {

using testing::HasSubstr;

// The lifetime is the mean 2 of the four times, with the variance 2^2 / 4.
void expect_lifetime_and_fit(const ProgramResult& result) {
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.out, testing::StartsWith("lifetime 2.000000, variance 1.000000\nConverged"));
  EXPECT_THAT(result.out, testing::ContainsRegex("mean +2.000 +0.685"));
}

TEST(CSample, FindsALifetimeAndFitsAFile) {
  const TemporaryFolder folder;
  expect_lifetime_and_fit(run_program("from_c", {folder.write("model.json", kGaussianModel),
                                                 folder.write("t.csv", "t\n0.5\n1\n2.5\n4\n")}));
}

class Fortran : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!exists(program_path("fortran_checks"))) GTEST_SKIP() << "no Fortran compiler was found";
  }
  TemporaryFolder folder;
  std::string file = folder.write("model.json", kGaussianModel);
};

TEST_F(Fortran, SampleFindsALifetimeAndFitsAFile) {
  expect_lifetime_and_fit(run_program("from_fortran", {file}));
}

TEST_F(Fortran, AnErrorWithoutStatEndsTheProgramWithItsMessage) {
  const ProgramResult result = run_program("fortran_checks", {"stop", file});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, HasSubstr("is not a placeholder"));
}

TEST_P(Fortran, Passes) {
  const ProgramResult result = run_program("fortran_checks", {GetParam(), file});
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out, "done\n");
}

INSTANTIATE_TEST_SUITE_P(Check, Fortran,
                         testing::Values("operators", "matrices", "spectra", "feeds", "caches",
                                         "errors", "sparse", "model", "bodies"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stitch::test
