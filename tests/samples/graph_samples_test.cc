#include <gtest/gtest.h>

#include "tests/support/program.h"

namespace stitch::test {
namespace {

std::string output_of(std::string_view sample) {
  const ProgramResult result = run_program(sample);
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
  return result.out;
}

TEST(Sample, RetracesOnlyForANewKey) {
  EXPECT_EQ(output_of("retracing"),
            "  tracing degree 2\n"
            "f(2) = 5, slope 4\n"
            "f(3) = 10, slope 6\n"
            "  tracing degree 3\n"
            "f(2) = 15, slope 13\n"
            "f(4) = 17, slope 8\n"
            "  tracing degree 2\n"
            "f(4) = 17, slope 8\n");
}

// start * (1 - rate)^steps
TEST(Sample, TakesAHessianThroughALoop) {
  EXPECT_EQ(output_of("loop_hessian"),
            "after 1: 50 left, Hessian [[0, -1], [-1, 0]]\n"
            "after 3: 12.5 left, Hessian [[0, -0.75], [-0.75, 300]]\n");
}

TEST(Sample, TellsAFeedFromAReusedValue) {
  EXPECT_EQ(output_of("feed_overrides"),
            "computed: z = 66, slope 193, curvature 480\n"
            "overridden: z = 127, slope 1, curvature 0\n"
            "reused: z = 66, slope 193, curvature 480\n"
            "computed: z = 66, slope 193, curvature 480\n");
}

}  // namespace
}  // namespace stitch::test
