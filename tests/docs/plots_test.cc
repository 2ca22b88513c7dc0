// The examples of plots, which also make the page's images.

#include <stitch/fit.h>

#include <regex>

#include "tests/docs/docs.h"

namespace {

using namespace stitch::fit;
using stitch::test::block;
using stitch::test::Docs;
using stitch::test::read_file;
using testing::AllOf;
using testing::HasSubstr;

// Titles and ticks, which rounding on another machine does not change.
std::vector<std::string> texts_of(const std::string& svg) {
  const std::regex text(">([^<>\n]+)</text>");
  return {std::sregex_token_iterator(svg.begin(), svg.end(), text, 1), {}};
}

void expect_image_of_the_page(const std::string& name) {
  EXPECT_EQ(texts_of(read_file(name)),
            texts_of(read_file(stitch::test::source_folder() / "docs/images" / name)));
}

TEST_F(Docs, AFitIsPlottedInAWindow) {
#include "plots/a-fit-in-a-window.inc"
  EXPECT_THAT(read_file("b0.svg"), HasSubstr(">Simulation, tag = B0<"));
  EXPECT_THAT(read_file("tags.svg"), AllOf(HasSubstr(">B0bar, 5.24 ≤ m(J/ψ KS) ≤ 5.32 GeV<"),
                                           HasSubstr(">decay time [ps]<")));
  expect_image_of_the_page("asymmetry.svg");
}

TEST_F(Docs, ADalitzPlotHasThreeMaps) {
#include "plots/dalitz-plots.inc"
  expect_image_of_the_page("dalitz.svg");
}

TEST_F(Docs, ThePlotsOfPythonAreSaved) {
  if (std::string_view(STITCH_PYTHON).empty()) GTEST_SKIP() << "this build has no Python";
  write("plots.py", block("plots/a-fit-in-a-window.python") + block("plots/dalitz-plots.python") +
                        block("plots/your-own-figure.python"));
  shell(
      "PYTHONPATH=$PWD/build/python MPLBACKEND=Agg MPLCONFIGDIR=$PWD/build/matplotlib "
      "PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$(realpath build)/python-cache '" STITCH_PYTHON
      "' -W error plots.py; test -s projections.png; test -s talk.pdf");
}

}  // namespace
