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

}  // namespace

void bind_intervals(nb::module_& module) { bind_fit_ranges(module); }

}  // namespace stitch::python
