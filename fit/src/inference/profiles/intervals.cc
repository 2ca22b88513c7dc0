#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/profile.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/src/inference/profiles/calibration.h"
#include "fit/src/inference/profiles/profile.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/quantity_node.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace {

Interval find_interval(const ProfileCentre& centre, std::size_t position, double level) {
  Profile profile(centre, {centre.fitter.free()[position]});
  const auto end = [&](double side) {
    const std::vector<double> direction = {side * centre.width(position)};
    const Crossing crossing = profile.cross(direction, level, std::sqrt(2 * level));
    return std::pair(profile.along(direction, crossing.distance)[0], crossing.at_limit);
  };
  Interval interval;
  std::tie(interval.lower, interval.lower_at_limit) = end(-1);
  std::tie(interval.upper, interval.upper_at_limit) = end(1);
  return interval;
}

// Away from a minimum, the derivatives also reflect how badly the model fits. So the scale of a
// fixed parameter is taken where the fit would have put it, which is searched from `point`.
double scale_of_fixed(const ProfileCentre& centre, Profile& profile, std::size_t index,
                      ProfilePoint point, ErrorMethod errors) {
  constexpr int kMostFits = 30;
  Fitter& fitter = centre.fitter;
  const Range limits = node_of(fitter.evaluator().parameters()[index]).hard_limits;
  fitter.evaluator().vary(index);
  Calibration calibration(centre, errors, point.values);
  double step = calibration.step_to_minimum(index);
  for (int fit = 0; fit < kMostFits; ++fit) {
    const double place = std::clamp(point.values[index] + step, limits.lower, limits.upper);
    if (place == point.values[index]) break;
    ProfilePoint next = profile.at({&place, 1}, point);
    if (next.converged && next.rise < point.rise) {
      point = std::move(next);
      calibration = Calibration(centre, errors, point.values);
      step = calibration.step_to_minimum(index);
    } else {
      step = (place - point.values[index]) / 2;
    }
  }
  return calibration.scale(index);
}

}  // namespace

void add_intervals(Fitter& fitter, FitResult& result) {
  const ProfileCentre centre(fitter);
  const Calibration calibration(centre, result.error_method);
  for (std::size_t k = 0; k < result.parameters.size(); ++k) {
    FittedParameter& parameter = result.parameters[k];
    std::string cause = "a fit with it held has failed";
    try {
      parameter.interval = find_interval(centre, k, calibration.scale(fitter.free()[k]) / 2);
    } catch (const ModelError& error) {
      parameter.interval = Interval{NAN, NAN};
      cause = error.what();
    }
    if (std::isnan(parameter.interval->lower) || std::isnan(parameter.interval->upper)) {
      result.warnings.push_back(
          fmt::format("The profile interval of '{}' is incomplete: {}.", parameter.name, cause));
    }
  }
}

Interval profile_interval(const Loss& loss, const FitResult& best, const Parameter& parameter,
                          const IntervalOptions& options) {
  const support::StandardFloatMode float_mode;
  const double sigmas = options.sigmas;
  require(sigmas > 0 && std::isfinite(sigmas),
          "profile_interval: sigmas is {}, but must be positive and finite", sigmas);
  Refit refit("profile_interval", loss, best, options.fit);
  const std::size_t position = refit.position_of(parameter);
  const ProfileCentre& centre = refit.centre();
  const Calibration calibration(centre, best.error_method);
  return find_interval(centre, position,
                       calibration.scale(refit.index_of(parameter)) * sigmas * sigmas / 2);
}

std::vector<ScanPoint> scan(const Loss& loss, const FitResult& best, const Parameter& parameter,
                            const std::vector<double>& values, const FitOptions& options) {
  const support::StandardFloatMode float_mode;
  const Range limits = node_of(parameter).hard_limits;
  for (const double value : values) {
    require(std::isfinite(value) && value >= limits.lower && value <= limits.upper,
            "scan: {} is not a finite value within the limits [{}, {}] of '{}'", value,
            limits.lower, limits.upper, parameter.name());
  }
  Refit refit("scan", loss, best, options);
  const std::size_t index = refit.index_of(parameter);
  const ProfileCentre& centre = refit.centre();
  Profile profile(centre, {index});

  // Walks outwards from the best fit, on each side.
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  const double middle = centre.values[index];
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return std::abs(values[i] - middle); });
  ProfilePoint below = profile.origin();
  ProfilePoint above = profile.origin();
  ProfilePoint lowest = profile.origin();
  std::vector<ScanPoint> points(values.size());
  for (const std::size_t i : order) {
    ProfilePoint& neighbour = values[i] < middle ? below : above;
    ProfilePoint point = profile.at({&values[i], 1}, neighbour);
    points[i] = {values[i], point.rise, point.converged};
    if (!point.converged) continue;
    if (point.rise < lowest.rise) lowest = point;
    neighbour = std::move(point);
  }

  const Fitter& fitter = centre.fitter;
  const ErrorMethod errors = best.error_method;
  const double scale =
      !fitter.position_of(index) && Calibration::uses_sandwich(fitter.evaluator(), errors)
          ? scale_of_fixed(centre, profile, index, std::move(lowest), errors)
          : Calibration(centre, errors).scale(index);
  for (ScanPoint& point : points) point.delta_nll /= scale;
  return points;
}

}  // namespace stitch::fit
