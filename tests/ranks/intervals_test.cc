#include <stitch/fit.h>

#include "tests/support/engines.h"
#include "tests/support/thread_ranks.h"

// The oracle is the same analysis on one rank, which other tests compare with mathematics.

namespace stitch::test {
namespace {

using namespace fit;

std::vector<double> side_band_analysis(const Communicator& ranks) {
  const Observable x("x", 0, 10);
  const Parameter signal("signal", 10, 0, 500), background("background", 60, 0, 500);
  const Density model =
      extended_mixture({gaussian(x, 5, 1), exponential(x, -0.2)}, {signal, background});
  const Dataset share = model.sample(80, 1).split(ranks);
  const FitRange sides = FitRange::excluding(x, {4.5, 5.5});
  const Loss loss = unbinned_nll(model, share, sides);
  const FitResult result = minimize(loss);
  const FeldmanCousinsInterval interval = feldman_cousins(loss, signal, {.toys = 100});
  EXPECT_TRUE(result.converged() && interval.converged);
  return {result.nll,           result.events,  result[signal].value,
          result[signal].error, interval.lower, interval.upper};
}

TEST(SplitIntervals, SideBandsAndFeldmanCousinsAreAsOnOneRank) {
  const std::vector<double> expected = side_band_analysis({});
  on_ranks(3, [&](const Communicator& ranks) {
    const std::vector<double> got = side_band_analysis(ranks);
    expect_close(Array::view(got), expected, 1e-6, 1e-3);
    expect_same_on_all_ranks(ranks, got);
  });
}

}  // namespace
}  // namespace stitch::test
