// Scans of RK4 steps beside the same loops written by hand. Prints one line of JSON.

#include <fmt/format.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>

namespace {

using stitch::Value;

constexpr int kSteps = 20'000;
constexpr double kStep = 1e-4;

template <std::size_t kSize>
struct Point : std::array<double, kSize> {
  friend Point operator+(Point a, const Point& b) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kSize; ++i) a[i] += b[i];
    return a;
  }
  friend Point operator*(double factor, Point a) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kSize; ++i) a[i] *= factor;
    return a;
  }
};

template <class State, class Slope>
State rk4(const State& x, const Slope& slope) {
  const State a = slope(x);
  const State b = slope(x + kStep / 2 * a);
  const State c = slope(x + kStep / 2 * b);
  return x + kStep / 6 * (a + 2 * b + 2 * c + slope(x + kStep * c));
}

// Each system gives its slopes from x(i) and a parameter, for doubles and for Values.
struct PredatorAndPrey {
  static constexpr std::size_t kSize = 2;
  template <class X, class T>
  static std::array<T, kSize> slopes(const X& x, const T& p) {
    return {p * x(0) - x(0) * x(1), x(0) * x(1) - 2 * p * x(1)};
  }
};

struct Orbit {
  static constexpr std::size_t kSize = 6;
  template <class X, class T>
  static std::array<T, kSize> slopes(const X& x, const T& p) {
    using std::sqrt;
    const T square = x(0) * x(0) + x(1) * x(1) + x(2) * x(2);
    const T pull = -p / (square * sqrt(square));
    return {x(3), x(4), x(5), pull * x(0), pull * x(1), pull * x(2)};
  }
};

struct Pendulum {
  static constexpr std::size_t kSize = 2;
  template <class X, class T>
  static std::array<T, kSize> slopes(const X& x, const T& p) {
    using std::sin;
    return {x(1), -p * sin(x(0)) - 0.1 * x(1)};
  }
};

template <class System>
[[gnu::flatten]] double by_hand(Point<System::kSize> x, double p) {
  const auto slope = [&](const Point<System::kSize>& y) {
    return Point<System::kSize>{System::slopes([&](int i) { return y[i]; }, p)};
  };
  for (int step = 0; step < kSteps; ++step) x = rk4(x, slope);
  return x[0];
}

// In nanoseconds per step. `work` takes the parameter.
template <class Work>
double least_time(const Work& work, double& result) {
  double least = INFINITY;
  for (int round = 0; round < 50; ++round) {
    const auto start = std::chrono::steady_clock::now();
    result = work(1.5 + 1e-3 * round);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    least = std::min(least, time.count() / kSteps);
  }
  return least;
}

template <class System>
std::string compare(std::string_view name) {
  Point<System::kSize> start{};
  for (std::size_t i = 0; i < start.size(); ++i) start[i] = std::cos(static_cast<double>(i * i));
  stitch::Graph graph;
  const Value p = graph.placeholder("p", {});
  const auto slope = [&](const Value& y) {
    const auto parts = System::slopes([&](int i) { return at(y, i); }, p);
    return stitch::stack(std::vector(parts.begin(), parts.end()));
  };
  const auto step = [&](const std::vector<Value>& state, const std::vector<Value>& /*entries*/) {
    return stitch::Scanned{{rk4(state[0], slope)}};
  };
  const Value last =
      stitch::scan({graph.constant(stitch::Array::copy(start))}, {}, step, {.length = kSteps})
          .state[0];
  stitch::Callable call = stitch::Session(graph, {.threads = 1}).compile({at(last, 0)}, {p});

  std::array<double, 2> results{};
  const double ours = least_time([&](double value) { return call({value})[0].item(); }, results[0]);
  const double theirs =
      least_time([&](double value) { return by_hand<System>(start, value); }, results[1]);
  return fmt::format(
      R"("{}": {{"stitch_ns": {:.3g}, "by_hand_ns": {:.3g}, "ratio": {:.2f}, "differ_by": {:.0e}}})",
      name, ours, theirs, ours / theirs, std::abs(results[0] - results[1]));
}

}  // namespace

int main() {
  setenv("STITCH_CODE_CACHE", "off", 1);
  fmt::print("{{{}, {}, {}}}\n", compare<PredatorAndPrey>("predator_and_prey"),
             compare<Orbit>("orbit"), compare<Pendulum>("pendulum"));
}
