#include <stitch/fit/profile.h>
#include <stitch/fit/propagate.h>
#include <stitch/fit/sweights.h>

#include "bindings/python/src/inference.h"

namespace stitch::python {
namespace {

using namespace fit;
using Doubles = std::vector<double>;

nb::list scan_points(const Loss& loss, const FitResult& best, const Parameter& parameter,
                     const Doubles& values, const FitOptions& options) {
  const auto points = without_gil([&] { return scan(loss, best, parameter, values, options); });
  nb::list rows;
  for (const ScanPoint& p : points) rows.append(nb::make_tuple(p.value, p.delta_nll, p.converged));
  return rows;
}

nb::list contour_points(const Loss& loss, const FitResult& best, const Parameter& x,
                        const Parameter& y, double coverage, std::size_t count,
                        const FitOptions& options) {
  const auto points =
      without_gil([&] { return contour(loss, best, x, y, {coverage, count, options}); });
  nb::list rows;
  for (const auto& p : points) rows.append(nb::make_tuple(p.x, p.y, p.at_limit, p.converged));
  return rows;
}

}  // namespace

void bind_profiles(nb::module_& module) {
  module.def("scan", scan_points);
  module.def("contour", contour_points);
  module.def("profile_interval", [](const Loss& loss, const FitResult& best, const Parameter& which,
                                    double sigmas, const FitOptions& fit) {
    const Interval interval =
        without_gil([&] { return profile_interval(loss, best, which, {sigmas, fit}); });
    return to_tuple(interval);
  });
  module.def("propagate", [](const FitResult& result, const Quantity& quantity) {
    const auto [value, error] = without_gil([&] { return propagate(result, quantity); });
    return std::pair(value, error);
  });
  module.def("propagate_covariance", propagate_covariance, kUnlocked);
  module.def("sweights", sweights, kUnlocked);
}

}  // namespace stitch::python
