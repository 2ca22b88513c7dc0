#include "fit/src/model/sampling/inversion.h"

#include <stitch/ops/arithmetic.h>

#include <cmath>
#include <numeric>

#include "fit/src/model/integration/integral.h"

namespace stitch::fit {
namespace {

// An infinite range reaches 1e8 widths, which takes 27 of them.
constexpr int kBisections = 44;
constexpr int kBisectionsToInfinity = 72;

}  // namespace

std::vector<double> draw_by_inversion(const detail::DensityNode& density,
                                      const ParameterValues& values, Range reach, Columns given,
                                      Random& random) {
  const Observable x = density.observables()[0];
  const auto below = [&](Stitcher& stitcher, const Point& point) {
    std::vector<Height> parts;
    for (const Range& range : x.ranges()) {
      const Bounds bounds{bounds_of(stitcher, range).lower,
                          clip(point.at(x.name()), range.lower, range.upper)};
      parts.push_back(density.probability(stitcher, {{x.name(), bounds}}, point));
    }
    return value_of(sum_of(parts));
  };
  Probe distribution(density.coordinates(), below, values);

  std::vector<double> shares(given.begin()->second.size());
  for (double& share : shares) share = random.uniform();
  std::vector<double>& middles = given[x.name()];
  middles.assign(shares.size(), std::midpoint(reach.lower, reach.upper));
  double step = (reach.upper - reach.lower) / 4;
  const int count = std::isinf(x.upper() - x.lower()) ? kBisectionsToInfinity : kBisections;
  for (int i = 0; i < count; ++i, step /= 2) {
    const std::vector<double> reached = distribution(given);
    for (std::size_t row = 0; row < shares.size(); ++row) {
      middles[row] += reached[row] < shares[row] ? step : -step;
    }
  }
  return std::move(middles);
}

}  // namespace stitch::fit
