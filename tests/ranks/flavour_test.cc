#include "tests/fit/models/flavour_model.h"
#include "tests/support/engines.h"
#include "tests/support/thread_ranks.h"

// The oracle is the same fit on one rank, which other tests compare with mathematics.

namespace stitch::test {
namespace {

std::vector<double> flavour_fit(const Communicator& ranks) {
  const fit::test::FlavourModel m;
  const fit::Density amplitude =
      fit::custom(fit::formula("(1 + coupling * s)^2", {m.s, m.coupling}),
                  {.integrate_over = m.simulated.split(ranks)});
  const fit::Dataset share = m.data.split(ranks);
  const fit::FitResult result =
      minimize(unbinned_nll(m.model, share) +
               unbinned_nll(simultaneous(amplitude, m.tag, {m.coupling}), share));
  EXPECT_TRUE(result.converged());
  return {result.nll, result[m.coupling].value, result[m.mass].error, result["coupling_1"].value};
}

TEST(SplitFlavour, TagsSimulatedEventsAndInterpolatedNormsAreAsOnOneRank) {
  const std::vector<double> expected = flavour_fit({});
  on_ranks(3, [&](const Communicator& ranks) {
    const std::vector<double> got = flavour_fit(ranks);
    expect_close(Array::view(got), expected, 1e-6, 1e-6);
    expect_same_on_all_ranks(ranks, got);
  });
}

}  // namespace
}  // namespace stitch::test
