#include <gmock/gmock.h>
#include <stitch/fit.h>

#include "tests/support/at_once.h"

namespace stitch::test {
namespace {

using namespace fit;

constexpr int kThreads = 8;

Density peak_on_slope(const Observable& x) {
  const Density peak = gaussian(x, Parameter("mean", 0.1, -1, 1), Parameter("width", 1, 0.5, 2));
  return mixture({peak, exponential(x, Parameter("slope", -0.2, -1, 1))},
                 {Parameter("share", 0.5, 0, 1)});
}

TEST(FitsOnThreads, ShareDataAndObservablesAndKeepTheirBits) {
  const Observable x("x", -5, 5);
  const Dataset events = peak_on_slope(x).sample(2000, 1);
  const Histogram counts({Axis(x, 40)}, events);
  const auto fit_of = [&](int number) {
    const Density model = peak_on_slope(x);
    return minimize(number % 2 == 0 ? unbinned_nll(model, events) : binned_nll(model, counts));
  };
  std::array<std::string, kThreads> results;
  at_once(kThreads, [&](int number) { results[number] = fit_of(number).to_json(); });
  for (const int number : {0, 1}) {
    const FitResult expected = fit_of(number);
    EXPECT_TRUE(expected.converged());
    for (int same = number; same < kThreads; same += 2)
      EXPECT_EQ(results[same], expected.to_json());
  }
}

TEST(FitsOnThreads, EvaluateOneLossAndSumsThatHoldIt) {
  const Observable x("x", -5, 5);
  const Dataset events = peak_on_slope(x).sample(2000, 1);
  const auto derivatives_of = [](const Loss& loss, int number) {
    const Loss used = number % 4 < 2 ? loss : loss + loss;
    return number % 2 == 0 ? used.hessian() : used.gradient();
  };
  const Loss shared = unbinned_nll(peak_on_slope(x), events);
  std::array<std::vector<double>, kThreads> results;
  at_once(kThreads, [&](int number) {
    for (int repeat = 0; repeat < 3; ++repeat) results[number] = derivatives_of(shared, number);
  });
  const Loss own = unbinned_nll(peak_on_slope(x), events);
  for (int number = 0; number < kThreads; ++number)
    EXPECT_EQ(results[number], derivatives_of(own, number));
}

}  // namespace
}  // namespace stitch::test
