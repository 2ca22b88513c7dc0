#include <nanobind/stl/function.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

using namespace fit;
using EndsByName = std::map<std::string, std::vector<std::pair<double, double>>>;

void make_fit_range(FitRange* place, const EndsByName& given) {
  FitRange::Intervals intervals;
  for (const auto& [name, pairs] : given) {
    std::vector<Range>& own = intervals[name];
    for (const auto& [lower, upper] : pairs) own.push_back({lower, upper});
  }
  new (place) FitRange(std::move(intervals));
}

void bind_fit_ranges(nb::module_& module) {
  nb::class_<FitRange>(module, "FitRange")
      .def("__init__", make_fit_range)
      .def_static("excluding", [](const Observable& x, double lower,
                                  double upper) { return FitRange::excluding(x, {lower, upper}); })
      .def("both", [](const FitRange& a, const FitRange& b) { return a & b; })
      .def("intervals", &FitRange::intervals)
      .def("ranges_of", &FitRange::ranges_of)
      .def("select", nb::overload_cast<const Dataset&>(&FitRange::select, nb::const_), kUnlocked)
      .def("select", nb::overload_cast<const Histogram&>(&FitRange::select, nb::const_));
  module.def("fraction_in", fraction_in);
}

void bind_blinding(nb::module_& module) {
  nb::class_<Blinding>(module, "Blinding").def(nb::init<std::string, double, bool>());
  nb::class_<BlindParameter, Quantity>(module, "BlindParameter")
      .def(nb::init<const std::string&, double, const Blinding&>())
      .def("blinded", &BlindParameter::blinded);
  struct Shown {
    std::optional<ShowBlinded> scope{std::in_place};
  };
  nb::class_<Shown>(module, "ShowBlinded").def(nb::init<>()).def("end", [](Shown& shown) {
    shown.scope.reset();
  });
  module.def("unblind", nb::overload_cast<double, std::string_view, const Blinding&>(unblind));
  module.def("unblind", nb::overload_cast<FitResult, std::string_view, const Blinding&>(unblind));
}

// `test` brings the toys, the seed, the progress and the options of the fits.
nb::tuple interval_by_toys(const Loss& loss, const Parameter& parameter, double confidence,
                           std::uint64_t min_toys, const HypothesisOptions& test) {
  const FeldmanCousinsInterval found = without_gil([&] {
    return feldman_cousins(loss, parameter,
                           {confidence, test.toys, min_toys, test.seed, test.fit, test.progress});
  });
  std::vector<double> rows;
  for (const auto& [value, p_value, error, statistic, toys, failed] : found.curve) {
    rows.insert(rows.end(), {value, p_value, error, statistic, static_cast<double>(toys),
                             static_cast<double>(failed)});
  }
  return nb::make_tuple(std::move(rows), found.best, found.lower, found.upper, found.lower_error,
                        found.upper_error, found.lower_at_limit, found.upper_at_limit, found.pieces,
                        found.converged, found.warnings, found.toys);
}

}  // namespace

void bind_intervals(nb::module_& module) {
  bind_fit_ranges(module);
  bind_blinding(module);
  module.def("feldman_cousins", interval_by_toys);
}

}  // namespace stitch::python
