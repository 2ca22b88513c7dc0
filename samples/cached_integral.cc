// Pins a normalisation integral under a key of the user's choice.
//
// The integral is costly and depends on few things. `cached` computes it, and its derivatives, once
// for each state of those things, however often the density is evaluated.

#include <stitch/stitch.h>

#include <iomanip>
#include <iostream>

using namespace stitch;

// The user's own mutable state, which stitch knows nothing about.
struct Settings {
  double mean = 0;
  double low = -1;
  double high = 1;
};

int main() {
  Graph graph;
  const Value x = graph.placeholder("x", {});
  const Value mean = graph.placeholder("mean", {});
  const Value low = graph.placeholder("low", {});
  const Value high = graph.placeholder("high", {});
  const auto height = [&](const Value& at) { return exp(-0.5 * square(at - mean)); };

  // The midpoint rule stands for any costly integral.
  constexpr int kPoints = 100'000;
  const Value step = (high - low) / kPoints;
  const Value grid = low + step * (cast(arange(graph, kPoints), DType::kFloat64) + 0.5);
  const Value integral = step * sum(height(grid));

  // The key holds the content of all that the integral depends on. It leaves out x.
  Settings settings;
  const auto key = [&] { return Key{settings.mean, settings.low, settings.high}; };
  const Value density = height(x) / cached(integral, key, {.name = "normalisation"});

  Session session(graph);
  Callable call = session.compile({density, gradient(log(density), mean)}, {x, mean, low, high});
  std::cout << std::fixed << std::setprecision(6);
  const auto report = [&](const char* step_name, double at) {
    const std::span<const Array> out = call({at, settings.mean, settings.low, settings.high});
    std::cout << step_name << ": density " << out[0].item() << ", slope of its log "
              << out[1].item() << ", integrals " << session.statistics().pinned_misses << '\n';
  };

  report("first call", 0.5);
  report("another x", -0.5);  // The key is the same, so the integral does not run.
  settings.high = 3;
  report("wider range", 0.5);
  settings.mean = 0.25;
  report("moved mean", 0.5);
  session.invalidate("normalisation");  // For a change that the key does not see.
  report("invalidated", 0.5);
}
