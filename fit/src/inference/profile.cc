#include <fmt/format.h>
#include <stitch/fit/error.h>
#include <stitch/fit/profile.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "fit/src/inference/profiler.h"
#include "fit/src/minimize/linear_algebra.h"
#include "host/float_mode.h"

namespace stitch::fit {
namespace {

constexpr double kSameMinimum = 1e-3;
constexpr std::size_t kMostContourPoints = 100000;

/// A fitter that stands at the minimum of an earlier fit.
class Refit {
 public:
  Refit(std::string_view caller, const Loss& loss, const FitResult& best, const FitOptions& options)
      : caller_(caller), evaluator_(loss, options.session), fitter_(evaluator_, options) {
    if (!best.converged()) refuse(fmt::format("the fit's status is '{}'", to_string(best.status)));
    const auto name_of = [&](std::size_t i) -> const std::string& {
      return evaluator_.parameters()[i].name();
    };
    if (!std::ranges::equal(fitter_.free(), best.parameters, {}, name_of, &FittedParameter::name)) {
      refuse("the fit had other free parameters than the loss has now");
    }
    std::vector<double> start = evaluator_.current_values();
    for (std::size_t k = 0; k < best.parameters.size(); ++k) {
      start[fitter_.free()[k]] = best.parameters[k].value;
    }
    const Minimum& minimum = fitter_.descend(start);
    if (!minimum.converged() || std::abs(minimum.nll - best.nll) >
                                    kSameMinimum + 2 * best.distance + 1e-10 * std::abs(best.nll)) {
      refuse(fmt::format("the fit ended at a loss of {:.10g}, but the loss there is now {:.10g}",
                         best.nll, minimum.nll));
    }
  }

  Fitter& fitter() { return fitter_; }

  [[nodiscard]] std::size_t index_of(const Parameter& parameter) const {
    const std::vector<Parameter>& all = evaluator_.parameters();
    const auto found = std::ranges::find(all, parameter.name(), &Parameter::name);
    if (found == all.end()) {
      throw ModelError(
          fmt::format("{}: the loss does not depend on '{}'", caller_, parameter.name()));
    }
    return found - all.begin();
  }

  std::size_t position_of(const Parameter& parameter) {
    if (const auto position = fitter_.objective().position_of(index_of(parameter)))
      return *position;
    throw ModelError(
        fmt::format("{}: '{}' is fixed; release it and fit again", caller_, parameter.name()));
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    throw ModelError(fmt::format(
        "{}: it needs a converged fit of this loss, but {}; minimize again", caller_, reason));
  }

  std::string_view caller_;
  Evaluator evaluator_;
  Fitter fitter_;
};

// Per free parameter, its true variance over that which the loss's curvature implies.
std::vector<double> variance_ratios(Fitter& fitter, const ProfileCentre& centre,
                                    ErrorMethod errors) {
  const std::size_t size = centre.point.size();
  std::vector<double> ratios(size, 1);
  if (errors == ErrorMethod::kScatter)
    ratios.assign(size, fitter.objective().scatter(centre.point.x));
  if (errors != ErrorMethod::kSandwich || centre.inverse_hessian.empty()) return ratios;

  std::vector<double> middle = fitter.objective().sandwich(centre.point.x);
  std::ranges::replace_if(middle, [](double element) { return !std::isfinite(element); }, 0.0);
  const std::vector<double> covariance = numeric::sandwich(centre.inverse_hessian, middle, size);
  for (std::size_t k = 0; k < size; ++k) {
    const std::size_t diagonal = k * size + k;
    const double ratio = centre.inverse_hessian[diagonal] > 0
                             ? covariance[diagonal] / centre.inverse_hessian[diagonal]
                             : middle[diagonal] / centre.point.hessian.diagonal(k);
    if (ratio > 0 && std::isfinite(ratio)) ratios[k] = ratio;
  }
  return ratios;
}

Interval find_interval(Fitter& fitter, const ProfileCentre& centre, std::size_t position,
                       double level) {
  if (!(level > 0)) return {NAN, NAN};
  Profiler profiler(fitter, centre, {fitter.free()[position]});
  const auto end = [&](double side) {
    const std::vector<double> direction = {side * centre.width(position)};
    const Crossing crossing =
        profiler.cross(direction, level, std::sqrt(2 * level), profiler.origin());
    return std::pair(profiler.along(direction, crossing.distance)[0], crossing.at_limit);
  };
  Interval interval;
  std::tie(interval.lower, interval.lower_at_limit) = end(-1);
  std::tie(interval.upper, interval.upper_at_limit) = end(1);
  return interval;
}

}  // namespace

void add_intervals(Fitter& fitter, FitResult& result) {
  const ProfileCentre centre(fitter);
  const std::vector<double> ratios = variance_ratios(fitter, centre, result.error_method);
  for (std::size_t k = 0; k < result.parameters.size(); ++k) {
    FittedParameter& parameter = result.parameters[k];
    std::string cause = "a fit with it held has failed";
    try {
      parameter.interval = find_interval(fitter, centre, k, ratios[k] / 2);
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
  const host::StandardFloatMode float_mode;
  const double sigmas = options.sigmas;
  if (!(sigmas > 0) || !std::isfinite(sigmas)) {
    throw ModelError(
        fmt::format("profile_interval: sigmas is {}, but must be positive and finite", sigmas));
  }
  Refit refit("profile_interval", loss, best, options.fit);
  const std::size_t position = refit.position_of(parameter);
  const ProfileCentre centre(refit.fitter());
  const double ratio = variance_ratios(refit.fitter(), centre, best.error_method)[position];
  return find_interval(refit.fitter(), centre, position, ratio * sigmas * sigmas / 2);
}

std::vector<ScanPoint> scan(const Loss& loss, const FitResult& best, const Parameter& parameter,
                            const std::vector<double>& values, const FitOptions& options) {
  const host::StandardFloatMode float_mode;
  for (const double value : values) {
    if (!std::isfinite(value) || value < parameter.lower() || value > parameter.upper()) {
      throw ModelError(
          fmt::format("scan: {} is not a finite value within the limits [{}, {}] of '{}'", value,
                      parameter.lower(), parameter.upper(), parameter.name()));
    }
  }
  Refit refit("scan", loss, best, options);
  const std::size_t index = refit.index_of(parameter);
  const ProfileCentre centre(refit.fitter());
  Profiler profiler(refit.fitter(), centre, {index});

  // Walks outwards from the best fit, on each side.
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  const double middle = centre.values[index];
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return std::abs(values[i] - middle); });
  ProfilePoint below = profiler.origin();
  ProfilePoint above = profiler.origin();
  std::vector<ScanPoint> points(values.size());
  for (const std::size_t i : order) {
    ProfilePoint& neighbour = values[i] < middle ? below : above;
    ProfilePoint point = profiler.at({&values[i], 1}, neighbour);
    points[i] = {values[i], point.rise, point.converged};
    if (point.converged) neighbour = std::move(point);
  }
  return points;
}

std::vector<ContourPoint> contour(const Loss& loss, const FitResult& best, const Parameter& x,
                                  const Parameter& y, const ContourOptions& options) {
  const host::StandardFloatMode float_mode;
  const double coverage = options.coverage;
  const std::size_t count = options.count;
  if (std::isnan(coverage) || coverage <= 0 || coverage >= 1) {
    throw ModelError(fmt::format(
        "contour: the coverage is {}, but must lie between 0 and 1, such as 0.95", coverage));
  }
  if (count < 3 || count > kMostContourPoints) {
    throw ModelError(
        fmt::format("contour: it takes 3 to {} points, not {}", kMostContourPoints, count));
  }
  if (x.name() == y.name()) {
    throw ModelError(fmt::format("contour: it needs two parameters, but both are '{}'", x.name()));
  }
  Refit refit("contour", loss, best, options.fit);
  const std::size_t first = refit.position_of(x);
  const std::size_t second = refit.position_of(y);
  const ProfileCentre centre(refit.fitter());
  Profiler profiler(refit.fitter(), centre, {refit.index_of(x), refit.index_of(y)});

  const double level = -std::log1p(-coverage);
  const double tilt = std::asin(std::clamp(centre.correlation(first, second), -1.0, 1.0));
  const Crossing fresh{.distance = std::sqrt(2 * level), .point = profiler.origin()};
  Crossing last = fresh;
  std::vector<ContourPoint> points;
  points.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    // Evenly around the error ellipse, which has the rays close together where it is sharp.
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(count);
    std::vector<double> direction = {std::cos(angle), std::sin(angle + tilt)};
    std::ranges::replace_if(
        direction, [](double element) { return std::abs(element) < 1e-14; }, 0.0);
    direction = {direction[0] * centre.width(first), direction[1] * centre.width(second)};
    last = profiler.cross(direction, level, last.distance, last.point);
    const std::vector<double> place = profiler.along(direction, last.distance);
    points.push_back({place[0], place[1], last.at_limit, !std::isnan(last.distance)});
    if (last.at_limit || !(last.distance > 0)) last = fresh;
  }
  return points;
}

}  // namespace stitch::fit
