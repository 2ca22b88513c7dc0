#include "fit/src/minimize/starts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/minimize/local_model.h"
#include "fit/src/model/random.h"

namespace stitch::fit::numeric {
namespace {

// Enough to meet a peak whose width is a fiftieth of its range.
constexpr std::size_t kSurveyPoints = 128;
// A plausible start is wrong by at most this factor.
constexpr double kStartFactor = 4;

// Each of these maps `u` in (0, 1) to a value of parameter `i`.

// By a factor that is as likely to be a few percent as a few tens: a mass needs the one, a width
// the other.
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

bool is_bounded(const Box& box, std::size_t i) { return std::isfinite(box.upper[i] - box.lower[i]); }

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

std::vector<Candidate> survey(const Problem& problem, const Box& box, std::span<const double> start,
                              std::span<const double> base, const Component& component) {
  const std::vector<std::size_t>& shapes = component.shapes;
  const std::vector<double> steps = even_steps(shapes.size());
  const bool has_peak = component.off && std::ranges::any_of(shapes, [&](std::size_t i) {
    return problem.traits[i].moves_peak;
  });
  const std::size_t count = has_peak ? kSurveyPoints : kSurveyPoints / 8;
  std::vector<Candidate> candidates;
  Point point{.x = {base.begin(), base.end()}};
  Box amplitudes = box;
  LocalModel model;
  for (std::size_t n = 0; n < count && !problem.objective.is_exhausted(); ++n) {
    // Three points of four come from the whole range, and each kind has a sequence of its own.
    const bool is_wide = n % 4 != 0;
    const std::size_t place = is_wide ? n - n / 4 : n / 4;
    for (std::size_t k = 0; k < shapes.size(); ++k) {
      const std::size_t i = shapes[k];
      const bool has_range = is_wide && is_bounded(box, i);
      const std::size_t index = is_wide && !has_range ? place + count : place;
      const double u = std::fmod(0.5 + static_cast<double>(index) * steps[k], 1);
      point.x[i] =
          has_range ? within(box.lower[i], box.upper[i], u) : around_start(box, i, start[i], u);
    }
    for (std::size_t i = 0; i < point.size(); ++i) {
      if (problem.traits[i].role != Role::kAmplitude) amplitudes.hold(i, point.x[i]);
    }
    problem.objective.evaluate(point);
    if (!is_usable(point, amplitudes)) continue;
    model.reset();
    model.build(point, amplitudes);
    candidates.push_back({point.x, point.value - model.distance()});
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::estimate);
  return candidates;
}

std::vector<double> random_start(const Problem& problem, const Box& box,
                                 std::span<const double> start, std::uint64_t seed,
                                 std::uint64_t number) {
  Random random(seed, number);
  const bool is_wide = number % 4 != 0;
  std::vector<double> x(start.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double u = random.uniform();
    const double reach = kStartFactor * box.magnitude(i, start[i]);
    if (!is_wide || problem.traits[i].role == Role::kNuisance) {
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
