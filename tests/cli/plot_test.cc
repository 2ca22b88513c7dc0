#include "tests/cli/command.h"

namespace stitch::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

using PlotCommand = Command;

TEST_F(PlotCommand, LabelsAWindowWithoutChangingTheFit) {
  const Json fit =
      json_from({"fit", gaussian_, "--data", events_, "--plot", path("fit.svg"), "--title", "Run 3",
                 "--label", "x=m(K pi) [GeV]", "--plot-axis", "x", "--plot-cut", "x=1.5:4.5"});
  EXPECT_EQ(fit.at("events"), 4);
  // The whole numbers 2, 3 and 4 get a bin each.
  EXPECT_THAT(read_file(path("fit.svg")),
              AllOf(HasSubstr(">Run 3<"), HasSubstr(">m(K pi) [GeV]<"),
                    HasSubstr(">events / (1 GeV)<"), HasSubstr(">4.5<")));
}

TEST_F(PlotCommand, DrawsNothingOfTheEventsBeyondTheFitRange) {
  const auto plot_of = [&](const char* table) {
    json_from({"fit", gaussian_, "--data", write("table.csv", table), "--range", "x=:1,5:", "--fix",
               "sigma", "--plot", path("fit.svg")});
    return read_file(path("fit.svg"));
  };
  EXPECT_EQ(plot_of("x\n0\n6\n"), plot_of("x\n0\n2.5\n3\n6\n"));
}

TEST_F(PlotCommand, RefusesUnknownNamesBeforeItFits) {
  for (const Words& option :
       {Words{"--label", "y=time"}, Words{"--plot-axis", "y"}, Words{"--plot-cut", "y=0:1"}}) {
    EXPECT_THAT(complaint_of({"fit", gaussian_, "--data", events_, option[0], option[1]}),
                HasSubstr("'y'"));
  }
}

}  // namespace
}  // namespace stitch::test
