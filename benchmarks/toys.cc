// The `toys` workload: generate and fit 1000 samples of 1000 events from `peak`, with errors and
// with compilation. Prints one JSON line; times are in milliseconds.

#include <fmt/format.h>
#include <stitch/fit.h>

#include <chrono>
#include <cstdlib>

namespace {

namespace fit = stitch::fit;

constexpr double kEvents = 1000;
constexpr std::uint64_t kToys = 1000;

fit::ToyStudy build_and_run(std::uint64_t seed) {
  const fit::Observable x("x", 0, 10);
  const fit::Density peak =
      fit::gaussian(x, fit::Parameter("mu", 5, 3, 7), fit::Parameter("sigma", 0.5, 0.1, 2));
  const fit::Density background = fit::exponential(x, fit::Parameter("slope", -0.3, -2, -0.01));
  const fit::Density model = fit::extended_mixture(
      {peak, background}, {fit::Parameter("nsig", 0.3 * kEvents, 0, 2 * kEvents),
                           fit::Parameter("nbkg", 0.7 * kEvents, 0, 2 * kEvents)});
  return fit::run_toys(fit::unbinned_nll(model, fit::Dataset(x, {})),
                       {.count = kToys, .seed = seed});
}

}  // namespace

int main() {
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  // Code that an earlier run left on disk would hide the compilation.
  setenv("STITCH_CODE_CACHE", "off", 1);

  const Clock::time_point start = Clock::now();
  const fit::ToyStudy study = build_and_run(1);
  const Clock::time_point middle = Clock::now();
  const fit::ToyStudy again = build_and_run(2);
  const Clock::time_point end = Clock::now();
  fmt::print(R"({{"toys": {}, "converged": {}, "all_ms": {:.1f}, "compiled_ms": {:.1f}}})"
             "\n",
             study.toys.size(), study.converged_count(), Milliseconds(middle - start).count(),
             Milliseconds(end - middle).count());
  return study.converged_count() == kToys && again.converged_count() == kToys ? 0 : 1;
}
