#include <cmath>

#include "fit/src/likelihood/evaluator.h"
#include "tests/fit/models/catalogue.h"

namespace stitch::fit::checks {
namespace {

class EveryDensity : public testing::TestWithParam<std::size_t> {
 protected:
  /// Runs `check` on a range, on a union of ranges, on a half line and on the widest range.
  void on_each_range(const std::function<void()>& check) {
    std::vector<std::vector<Range>> choices = {{{0, 10}}, {{0, 2.5}, {5, 10}}};
    if (std::isinf(specimen_.widest.upper - specimen_.widest.lower))
      choices.push_back({specimen_.widest});
    if (specimen_.widest == Range{}) choices.push_back({{2.5, kInfinity}});
    for (const std::vector<Range>& ranges : choices) {
      SCOPED_TRACE(testing::Message() << ranges.size() << " from " << ranges[0].lower << " to "
                                      << ranges.back().upper);
      x_.set_ranges(ranges);
      total_ = 0;
      for (const Range& range : ranges) total_ += integral(specimen_.shape, range, specimen_.cuts);
      check();
    }
  }

  /// `count` times the probability of each bin of `axis_`.
  [[nodiscard]] std::vector<double> expected_counts(double count) const {
    std::vector<double> counts;
    for (std::size_t bin = 0; bin < axis_.bin_count(); ++bin) {
      const Range range{axis_.edges()[bin], axis_.edges()[bin + 1]};
      const bool is_in = x_.contains(0.5 * (range.lower + range.upper));
      counts.push_back(is_in ? count * integral(specimen_.shape, range, specimen_.cuts) / total_
                             : 0);
    }
    return counts;
  }

  Specimen specimen_ = catalogue()[GetParam()];
  Observable x_{"x", 0, 10};
  Density density_ = specimen_.make(x_);
  Axis axis_{x_, 12};
  double total_ = 0;
};

TEST_P(EveryDensity, IsItsShapeOverItsIntegral) {
  const std::vector<double> points = {0.2, 1.3, 2.4, 3.3, 4.4, 5.2, 6.9, 8.5, 9.9};
  on_each_range([&] {
    const std::vector<double> values = density_.pdf(Dataset(x_, points));
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double expected = x_.contains(points[i]) ? specimen_.shape(points[i]) / total_ : 0;
      EXPECT_NEAR(values[i], expected, specimen_.tolerance * (0.1 + expected))
          << "x = " << points[i];
    }
    EXPECT_NEAR(density_.probability(x_, {}), 1, 1e-8);
  });
}

TEST_P(EveryDensity, MatchesItsSamples) {
  on_each_range([&] {
    const Dataset events = density_.sample(40000, 7);
    EXPECT_EQ(events.within({x_}).size(), 40000);
    expect_counts(Histogram({axis_}, events).counts(), expected_counts(40000));
  });
}

TEST_P(EveryDensity, HasTheDerivativesOfItsValues) {
  on_each_range(
      [&] { expect_consistent_derivatives(unbinned_nll(density_, density_.sample(12, 3))); });
}

TEST_P(EveryDensity, IsIntegratedOverBins) {
  on_each_range([&] {
    const Histogram data({axis_}, density_.sample(30, 5));
    const std::vector<double> means = expected_counts(25);
    double expected = 0;
    for (std::size_t bin = 0; bin < means.size(); ++bin) {
      expected +=
          means[bin] - (data.counts()[bin] > 0 ? data.counts()[bin] * std::log(means[bin]) : 0);
    }
    const Loss loss = binned_nll(extended(density_, 25), data);
    EXPECT_NEAR(loss.value(), expected, 30 * specimen_.tolerance);
    if (x_.ranges().size() == 2) expect_consistent_derivatives(loss);
  });
}

TEST_P(EveryDensity, HasAsimovDataWithAVanishingGradient) {
  const Loss loss = unbinned_nll(density_, density_.sample(10, 1));
  Evaluator evaluator(loss);
  const std::vector<double> values = evaluator.current_values();
  evaluator.set_data(evaluator.asimov(values));
  EXPECT_DOUBLE_EQ(event_count_of(evaluator.data()), 10);
  std::vector<double> gradient(values.size());
  EXPECT_TRUE(std::isfinite(evaluator.evaluate(values, gradient)));
  // The slope in the position of an edge is singular there, which limits its accuracy.
  for (const double slope : gradient)
    EXPECT_NEAR(slope, 0, specimen_.name == "argus" ? 1e-2 : 1e-5);
}

INSTANTIATE_TEST_SUITE_P(, EveryDensity, testing::Range<std::size_t>(0, catalogue().size()),
                         [](const auto& test) { return catalogue()[test.param].name; });

}  // namespace
}  // namespace stitch::fit::checks
