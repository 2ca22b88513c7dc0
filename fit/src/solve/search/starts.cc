#include "fit/src/solve/search/starts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "fit/src/model/random.h"

namespace stitch::fit::numeric {
namespace {

// A plausible start is wrong by at most this factor.
constexpr double kStartFactor = 4;

// Three starts of four come from the whole range.
bool is_wide(std::uint64_t number) { return number % 4 != 0; }

// Each of these maps `u` in (0, 1) to a value of parameter `i`.

// Multiplies the start by a factor that is near 1 about as often as far from it: a mass is usually
// wrong by a few percent, and a width by much more.
double around_start(const Box& box, std::size_t i, double start, double u) {
  const double z = 2 * u - 1;
  if (start == 0) return box.clamp(i, z * kStartFactor / 2);
  return box.clamp(i, start * std::pow(kStartFactor, z * z * z));
}

// Limits that span a decade are taken to be those of a scale.
double within(double lower, double upper, double u) {
  const bool is_scale = upper / lower >= 10 || (upper < 0 && lower / upper >= 10);
  return is_scale && lower != 0 ? lower * std::pow(upper / lower, u) : std::lerp(lower, upper, u);
}

bool is_bounded(const Box& box, std::size_t i) {
  return std::isfinite(box.upper[i] - box.lower[i]);
}

// The steps of Roberts's additive sequence, whose points spread evenly in any number of dimensions.
std::vector<double> even_steps(std::size_t dimensions) {
  double root = 2;  // Of x^(dimensions + 1) = x + 1.
  for (int i = 0; i < 30; ++i) root = std::pow(1 + root, 1 / static_cast<double>(dimensions + 1));
  std::vector<double> steps(dimensions);
  double step = 1;
  for (double& element : steps) element = step /= root;
  return steps;
}

}  // namespace

std::vector<std::vector<double>> even_starts(const Box& box, std::span<const double> start,
                                             std::span<const double> base,
                                             std::span<const std::size_t> shapes,
                                             std::size_t count) {
  const std::vector<double> steps = even_steps(shapes.size());
  std::vector<std::vector<double>> starts(count, {base.begin(), base.end()});
  for (std::size_t k = 0; k < shapes.size(); ++k) {
    const std::size_t i = shapes[k];
    // Each kind of draw has its own place in the sequence, and the first is the start itself.
    std::array places = {0.0, 1.0};
    for (std::size_t n = 0; n < count; ++n) {
      const bool is_within = is_wide(n) && is_bounded(box, i);
      const double u = std::fmod(0.5 + places[is_within ? 1 : 0]++ * steps[k], 1);
      starts[n][i] =
          is_within ? within(box.lower[i], box.upper[i], u) : around_start(box, i, start[i], u);
    }
  }
  return starts;
}

std::vector<double> random_start(const Problem& problem, const Box& box,
                                 std::span<const double> start, std::uint64_t seed,
                                 std::uint64_t number) {
  Random random(seed, number);
  std::vector<double> x(start.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double u = random.uniform();
    const double reach = kStartFactor * box.magnitude(i, start[i]);
    if (!is_wide(number) || problem.traits[i].role == Role::kNuisance) {
      x[i] = around_start(box, i, start[i], u);
    } else if (is_bounded(box, i)) {
      x[i] = box.clamp(i, within(box.lower[i], box.upper[i], u));
    } else {
      x[i] = std::lerp(box.clamp(i, start[i] - reach), box.clamp(i, start[i] + reach), u);
    }
  }
  while (!std::ranges::equal(x, start) && !problem.objective.is_exhausted() &&
         !std::isfinite(problem.objective.value(x))) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::midpoint(start[i], x[i]);
  }
  return x;
}

}  // namespace stitch::fit::numeric
