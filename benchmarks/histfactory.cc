// Times a HistFactory model: a workspace file, or without arguments a made-up model of 1000 bins
// and 2000 parameters.

#include <fmt/format.h>
#include <stitch/fit.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <random>

namespace {

using namespace stitch::fit;

// 50 channels of 20 bins and 5 samples. Each sample has 40 normsys and 40 histosys out of 999.
Model large_model() {
  std::mt19937 engine(1);
  const auto uniform = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(engine);
  };
  const auto varied = [&](std::vector<double> yields, double low, double high) {
    for (double& yield : yields) yield *= uniform(low, high);
    return yields;
  };
  const HistFactory model;
  const std::vector<double> flat(20, 100);
  for (int c = 0, systematic = 0; c < 50; ++c) {
    const HistFactory::Channel channel =
        model.channel(fmt::format("c{}", c), varied(flat, 4.7, 5.3));
    for (int s = 0; s < 5; ++s) {
      const std::vector<double> yields = varied(flat, 0.9, 1.1);
      const HistFactory::Sample sample = channel.sample(fmt::format("s{}", s), yields);
      if (s == 0) sample.normfactor("mu");
      sample.staterror(fmt::format("stat{}", c), varied(yields, 0.02, 0.05));
      for (int k = 0; k < 40; ++k, ++systematic) {
        const std::string name = fmt::format("alpha{}", systematic % 999);
        sample.normsys(name, uniform(0.98, 0.99), uniform(1.01, 1.02));
        sample.histosys(name, varied(yields, 0.98, 0.99), varied(yields, 1.01, 1.02));
      }
    }
  }
  return {.loss = model.loss(), .parameter_of_interest = model.parameter("mu")};
}

template <class Work>
void report(std::string_view name, int repeats, Work work) {
  std::vector<double> times;
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    std::ignore = work();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::ranges::sort(times);
  fmt::print("{:<12} {:10.3f} ms\n", name, times[times.size() / 2]);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  std::optional<Model> model;
  report("build", 1, [&] { return model = argc > 1 ? read_model(argv[1]) : large_model(); });
  const Loss& loss = model->loss;
  const Parameter& signal = *model->parameter_of_interest;
  const std::vector<Parameter> parameters = loss.parameters();
  std::vector<double> start;
  std::ranges::transform(parameters, std::back_inserter(start), &Parameter::value);
  const int repeats = parameters.size() > 1000 ? 1 : 11;

  report("first CLs", 1, [&] { return cls(loss, signal, 1); });
  report("CLs", repeats, [&] { return cls(loss, signal, 1); });
  if (repeats > 1) report("limit", 3, [&] { return upper_limit(loss, signal); });
  report("fit", repeats, [&] {
    for (std::size_t i = 0; i < start.size(); ++i) parameters[i].set_value(start[i]);
    return minimize(loss);
  });
  // A change of one parameter keeps a cache from answering.
  const auto nudge = [&] { signal.set_value(signal.value() + 1e-9); };
  report("gradient", 51 * repeats, [&] { return nudge(), loss.gradient(); });
  report("Hessian", 3 * repeats, [&] { return nudge(), loss.hessian(); });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{} parameters, at most {} MB resident\n", parameters.size(), usage.ru_maxrss / 1024);
}
