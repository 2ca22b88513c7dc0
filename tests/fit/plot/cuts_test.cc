// The numbers of cuts, asymmetries and maps are checked against NumPy and SciPy in
// tests/python/plots_test.py. These tests are of what only C++ has.

#include <gmock/gmock.h>
#include <stitch/fit.h>

#include <cmath>

namespace stitch::fit {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

// (1 + q x) / 2, with one event of q = -1 and three of q = 1.
struct Tagged {
  Observable x{"x", 0, 1};
  Category q{"q", {1, -1}, {"<up>", "down"}};
  Density model = custom(1 + q * x);
  Dataset events{{{x, {0.1, 0.2, 0.6, 0.9}}, {q, {-1, 1, 1, 1}}}};
  ModelChannel channel{.density = model, .events = events};
};

auto has_only_numbers() { return AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf"))); }

TEST(PlotCuts, ScaleASliceByTheModelsShareOfIt) {
  const Tagged tagged;
  for (const FitRange& cut : {in_state(tagged.q, "down"), in_state(tagged.q, -1)}) {
    const std::vector<Spectrum> spectra =
        projected_spectra(tagged.channel, {.bins = 2, .cut = cut});
    ASSERT_EQ(spectra.size(), 1);
    EXPECT_EQ(spectra[0].title, "q = down");
    EXPECT_THAT(spectra[0].counts, ElementsAre(1, 0));
    EXPECT_THAT(spectra[0].expected, Pointwise(DoubleNear(1e-9), {0.75, 0.25}));
  }
  EXPECT_THROW((void)in_state(tagged.q, "sideways"), ModelError);
  EXPECT_THROW((void)in_state(tagged.q, 0), ModelError);
}

TEST(PlotCuts, TakeTheBinsOfAHistogramWhoseCentresTheyHold) {
  const Tagged tagged;
  const Histogram data({Axis(tagged.x, 4), Axis("q", {-2, 0, 2})}, tagged.events);
  const std::vector<Spectrum> spectra = projected_spectra(
      {.density = tagged.model, .histogram = data},
      {.observables = {tagged.x, tagged.q}, .cut = FitRange(tagged.x, {{0.45, 1}})});
  EXPECT_THAT(spectra.at(0).edges, ElementsAre(0.5, 0.75, 1));
  EXPECT_EQ(spectra.at(1).title, "x ≥ 0.5");
  EXPECT_THAT(spectra.at(1).states, ElementsAre("down", "<up>"));
  EXPECT_THAT(spectra.at(1).counts, ElementsAre(0, 2));
  EXPECT_THAT(spectra.at(1).expected, Pointwise(DoubleNear(1e-9), {0.25, 1.75}));
}

TEST(PlotCuts, LeaveNoTraceOfTheEventsInABlindWindow) {
  const Tagged tagged;
  const auto plots_with = [&](std::vector<double> xs, std::vector<double> qs) {
    const ModelChannel channel{
        .density = tagged.model,
        .events = Dataset({{tagged.x, std::move(xs)}, {tagged.q, std::move(qs)}}),
        .range = FitRange::excluding(tagged.x, {0.33, 0.71})};
    return plot_fit(channel).svg + plot_asymmetry(channel, tagged.q).svg + plot_map(channel).svg;
  };
  const std::string svg = plots_with({0.1, 0.9}, {1, -1});
  EXPECT_EQ(plots_with({0.1, 0.34, 0.5, 0.7, 0.9}, {1, 1, 1, -1, -1}), svg);
  EXPECT_NE(plots_with({0.1, 0.33, 0.9}, {1, 1, -1}), svg);
  EXPECT_THAT(svg, has_only_numbers());
}

TEST(PlotAsymmetry, IsUnknownInAnEmptyBinAndHasAnErrorInAPureOne) {
  const Tagged tagged;
  const Spectrum spectrum = asymmetry_spectra(tagged.channel, tagged.q, {.bins = 4}).at(0);
  EXPECT_THAT(spectrum.counts, ElementsAre(0, testing::IsNan(), 1, 1));
  // Wilson's interval for one of one starts at a share of 1/2.
  EXPECT_NEAR(spectrum.lower[2], 0, 1e-12);
  EXPECT_THAT(spectrum.expected, Pointwise(DoubleNear(1e-9), {0.125, 0.375, 0.625, 0.875}));
  EXPECT_THAT(spectrum.curves.at(0).values, Pointwise(DoubleNear(1e-9), spectrum.positions));
}

TEST(PlotLabels, StayTextInEachKindOfPlot) {
  const Tagged tagged;
  tagged.x.set_label("a & b", "GeV");
  const PlotOptions options{.bins = 4, .title = "<i>"};
  const std::string fit = plot_fit(tagged.model, tagged.events, options).svg;
  EXPECT_THAT(fit, HasSubstr(">events / (0.25 GeV)<"));
  for (const std::string& svg :
       {fit, plot_asymmetry(tagged.model, tagged.events, tagged.q, options).svg,
        plot_map(tagged.model, tagged.events, options).svg}) {
    EXPECT_THAT(svg,
                AllOf(has_only_numbers(), HasSubstr(">a &#38; b [GeV]<"), HasSubstr(">&#60;i&#62;"),
                      HasSubstr("&#60;up&#62;"), HasSubstr(">pull<")));
  }
  EXPECT_THAT(plot_fit(tagged.channel, {.shows_pulls = false}).svg,
              AllOf(HasSubstr(">a &#38; b [GeV]<"), Not(HasSubstr(">pull<"))));
}

TEST(PlotLimits, EndAtATenthOfAnEventHoweverSmallTheCountsAre) {
  const Observable x("x", 0, 3);
  const auto lower_end = [&](const Histogram& data) {
    return projected_spectra({.density = exponential(x, -200.0), .histogram = data})
        .at(0)
        .logarithmic_limits.lower;
  };
  EXPECT_DOUBLE_EQ(lower_end({{Axis(x, 3)}, {1000, 1e-100, 1e-218}}), 0.1);
  // These are 1000 events of the weight 0.001.
  EXPECT_DOUBLE_EQ(lower_end({{Axis(x, 3)}, {1, 0, 0}, {1e-3, 0, 0}}), 1e-4);
}

}  // namespace
}  // namespace stitch::fit
