#include <gmock/gmock.h>
#include <stitch/fit.h>
#include <stitch/fit/spectrum.h>

#include <cmath>

#include "support/svg/frame.h"

namespace stitch::fit {
namespace {

using namespace support;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

std::vector<std::string> labels_of(const Scale& scale) {
  std::vector<std::string> labels;
  for (const Tick& tick : scale.ticks(5)) {
    if (!tick.label.empty()) labels.push_back(tick.label);
  }
  return labels;
}

auto is_well_formed() {
  return AllOf(testing::StartsWith("<svg"), testing::EndsWith("</svg>\n"), Not(HasSubstr("nan")),
               Not(HasSubstr("inf")));
}

TEST(Scale, LabelsRoundValuesWithTheDigitsThatDiffer) {
  EXPECT_THAT(labels_of({70, 110}), ElementsAre("70", "80", "90", "100", "110"));
  EXPECT_THAT(labels_of({-0.25, 0.45}), ElementsAre("\u22120.2", "0", "0.2", "0.4"));
  EXPECT_THAT(labels_of({91.1869, 91.1881}), ElementsAre("91.1870", "91.1875", "91.1880"));
  EXPECT_THAT(labels_of({0.5, 2000, true}), ElementsAre("1", "10", "10²", "10³"));
  for (const double end : {0.0, 1e300, std::nan("")}) EXPECT_GE(labels_of({end, end}).size(), 2);
}

TEST(Frame, CutsACurveAtItsEdge) {
  Panel panel(kLeftMargin + 100 + kRightMargin);
  Frame(panel, 100, {0, 1}, {0, 1}).curve(std::vector<Point>{{0, 0}, {1, 2}}, {});
  EXPECT_THAT(panel.elements(), HasSubstr("\"M76.0 112.0 126.0 12.0\""));
}

TEST(Panel, GrowsWithItsLegendFramesAndNames) {
  Panel panel(200);
  Legend legend(panel);
  legend.add_text("the first line");
  const double one_line = panel.height();
  legend.add_text("the second line");
  EXPECT_GT(panel.height(), one_line);
  Frame frame(panel, 100, {0, 1}, {0, 1});
  const double with_frame = panel.height();
  EXPECT_GT(with_frame, one_line + 100);
  frame.draw_category(0.5, "a name that reads upwards");
  EXPECT_GT(panel.height(), with_frame + 150);
}

TEST(Projection, ExpectsTheIntegralOfTheModelInUnevenBins) {
  const Observable x("x", 0, 3);
  const Density model =
      extended_mixture({polynomial(x, {0.0, 1.0}).named("ramp"), uniform(x)}, {90.0, 30.0});
  const Histogram data({Axis("x", {0, 1, 3})}, {20, 0});
  const Spectrum spectrum = projected_spectra({.density = model, .histogram = data}).at(0);
  EXPECT_THAT(spectrum.expected, Pointwise(DoubleNear(1e-9), {10.0 + 10, 80.0 + 20}));
  EXPECT_NEAR(spectrum.pulls[0], 0, 1e-6);
  EXPECT_NEAR(spectrum.pulls[1], -std::sqrt(200), 1e-9);
  ASSERT_EQ(spectrum.curves.size(), 3);
  EXPECT_EQ(spectrum.curves[1].name, "ramp");
  for (const Point point : points_of(spectrum.positions, spectrum.curves[1].values)) {
    EXPECT_NEAR(point.y, 20 * point.x, 1e-9);
  }
  EXPECT_THAT(spectrum.scales, ElementsAre(1, 0.5));
}

TEST(Projection, ExpectsAPeakThatIsFarNarrowerThanABin) {
  const Observable x("x", 0, 2);
  const Histogram data({Axis(x, 2)}, {1100, 100});
  // Between two points of the curve, and on one.
  for (const double mean : {0.5, 0.5025}) {
    const Density model = extended_mixture({gaussian(x, mean, 1e-4), uniform(x)}, {1000.0, 200.0});
    EXPECT_THAT(projected_spectra({.density = model, .histogram = data}).at(0).expected,
                Pointwise(DoubleNear(1e-6), {1100.0, 100.0}));
  }
}

TEST(Projection, ShowsEachObservableOfTheEventsInRange) {
  const Observable x("x", 0, 2);
  const Observable y("y", 0, 1);
  const Dataset events =
      Dataset({{x, {0.5, 1.5, 1.6, 0.1}}, {y, {0.1, 0.2, 0.7, 9}}}).with_weights({2, 3, 4, 5});
  const auto spectra = projected_spectra(
      {.density = product({uniform(x), uniform(y)}), .events = events}, {.bins = 2});
  ASSERT_EQ(spectra.size(), 2);
  EXPECT_THAT(spectra[0].counts, ElementsAre(2, 7));
  EXPECT_THAT(spectra[1].counts, ElementsAre(5, 4));
  EXPECT_NEAR(spectra[0].pulls[1], (7 - 4.5) / 5, 1e-9);
}

TEST(Projection, GivesEachWholeNumberABin) {
  const Observable n("n", 0, 40);
  const Spectrum spectrum =
      projected_spectra({.density = poisson(n, 2.0), .events = Dataset(n, {0, 1, 1, 3})}).at(0);
  EXPECT_EQ(spectrum.counts.at(1), 2);
  EXPECT_NEAR(spectrum.expected.at(1), 4 * 2 * std::exp(-2), 1e-9);
}

TEST(Projection, SumsTheBinsInRangeOverTheOtherAxes) {
  const Observable x("x", 0, 2);
  const Observable y("y", 0, 2);
  const Histogram data({Axis(x, 2), Axis("y", {0, 1, 2, 3})}, {1, 2, 50, 3, 4, 60},
                       {4, 5, 70, 9, 7, 80});
  const auto spectra =
      projected_spectra({.density = product({uniform(x), uniform(y)}), .histogram = data});
  EXPECT_THAT(spectra.at(0).counts, ElementsAre(3, 7));
  EXPECT_THAT(spectra.at(0).upper, ElementsAre(3 + 3, 7 + 4));
  EXPECT_THAT(spectra.at(1).counts, ElementsAre(4, 6, 0));
}

TEST(Projection, ShowsAComponentThatHasItsOwnHandleToTheObservable) {
  const Observable x("x", 0, 1);
  const Density model = extended_mixture({uniform(x), uniform(Observable("x", 0, 1))}, {1.0, 2.0});
  const ModelChannel channel{.density = model, .events = Dataset(x, {0.5})};
  EXPECT_EQ(projected_spectra(channel).at(0).curves.size(), 3);
  EXPECT_EQ(projected_spectra(channel, {.max_series = 2}).at(0).curves.size(), 1);
}

TEST(PlotPulls, ShowsTheWorstOfVeryManyParameters) {
  ToyStudy study{.truth = std::vector<double>(700)};
  for (int k = 0; k < 700; ++k) study.names.push_back("p" + std::to_string(k) + "_");
  for (const double pull : {-1.0, 0.0, 1.0}) {
    study.toys.push_back({.status = FitStatus::kConverged,
                          .values = std::vector(700, pull),
                          .errors = std::vector(700, 1.0)});
  }
  study.truth[654] = 2;
  EXPECT_THAT(plot_pulls(study).svg, AllOf(is_well_formed(), HasSubstr("60 of 700"),
                                           HasSubstr("p654_"), Not(HasSubstr("p653_"))));
}

TEST(PullSpectrum, LeavesOutWhatLiesOffItsAxis) {
  const Spectrum spectrum = pull_spectrum({.values = {0.1, 0.2, 7, kInfinity}});
  EXPECT_EQ(spectrum.counts.at(10), 2);
  EXPECT_NEAR(spectrum.expected.at(10), std::erf(0.5 / std::sqrt(2)), 1e-5);
}

TEST(Stack, JoinsSamplesByNameAndLosesNoYield) {
  const HistFactory model;
  const HistFactory::Channel first = model.channel("first", {5, 6});
  for (int i = 1; i <= 14; ++i) first.sample("s" + std::to_string(i), {1.0 * i, 1});
  model.channel("second", {7}).sample("s14", {3}).normfactor("mu");
  const Spectrum spectrum = stacked_spectrum(channel_yields(model.loss()), {.max_series = 10});
  const Spectrum as_given = stacked_spectrum(channel_yields(model.loss()));
  EXPECT_EQ(as_given.layers.size(), 14);
  EXPECT_THAT(as_given.layers.at(1).values, ElementsAre(1 + 2, 1 + 1, 0));
  EXPECT_THAT(spectrum.counts, ElementsAre(5, 6, 7));
  EXPECT_THAT(spectrum.expected, ElementsAre(105, 14, 3));
  EXPECT_EQ(spectrum.layers.front().name, "others");
  EXPECT_EQ(spectrum.layers.back().name, "s14");
  EXPECT_THAT(plot_fit(Model{model.loss()}, {.logarithmic = true}).svg, is_well_formed());
}

TEST(Plot, KeepsNamesAsText) {
  const std::string svg = plot_scan("<b>&\x01\xFF", {{0, 1, true}, {1, kInfinity, false}}).svg;
  EXPECT_THAT(svg, AllOf(is_well_formed(), HasSubstr(">&#60;b&#62;&#38; \\xff<")));
}

TEST(Plot, HoldsNoCharacterThatXmlForbids) {
  // An overlong slash, a surrogate, and U+FFFF.
  EXPECT_THAT(plot_scan("\xC0\xAF\xED\xB0\xB0\xEF\xBF\xBF.", {{0, 1, true}}).svg,
              HasSubstr(">\\xc0\\xaf\\xed\\xb0\\xb0 .<"));
}

TEST(Plot, DrawsAStudyWithoutToysAndAModelWithoutEventsOrRange) {
  EXPECT_THAT(plot_pulls({.names = {"a"}, .truth = {1}}).svg, is_well_formed());
  const Observable x("x");
  EXPECT_THAT(plot_fit(gaussian(x, 0.0, 1.0), Dataset(x, {})).svg, is_well_formed());
}

TEST(Plot, RefusesWhatItCannotDraw) {
  const Observable x("x", 0, 1);
  EXPECT_THROW((void)plot_fit(uniform(x), Dataset(x, {0.5}), {.bins = 1001}), ModelError);
  EXPECT_THROW((void)plot_limit({}), ModelError);
  EXPECT_THROW(plot_scan("a", {{}}).save("/absent/folder/a.svg"), FileError);
}

}  // namespace
}  // namespace stitch::fit
