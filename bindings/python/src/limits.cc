#include <nanobind/stl/array.h>
#include <stitch/fit/limits.h>

#include "bindings/python/src/inference.h"

namespace stitch::python {
namespace {

using namespace fit;

HypothesisOptions test_options(const Progress& progress, const nb::dict& given) {
  HypothesisOptions test{.progress = progress.value_or(nullptr)};
  Options options(given);
  options.read("statistic", test.statistic,
               {{"qtilde", TestStatistic::kQTilde}, {"q", TestStatistic::kQ}});
  options.read("toys", test.toys);
  options.read("seed", test.seed);
  test.fit = read_fit_options(options);
  return test;
}

nb::tuple to_tuple(const ClsResult& r) {
  return nb::make_tuple(r.value, r.observed, nb::tuple(nb::cast(r.expected)), r.cl_sb, r.cl_b,
                        r.test_statistic, r.converged, r.warnings);
}

}  // namespace

void bind_limits(nb::module_& module) {
  const nb::class_<HypothesisOptions> options(module, "HypothesisOptions");
  module.def("test_options", test_options);
  module.def("cls", [](const Loss& loss, const Parameter& signal, double value,
                       const HypothesisOptions& test) {
    const ClsResult result = without_gil([&] { return cls(loss, signal, value, test); });
    return to_tuple(result);
  });
  module.def("upper_limit", [](const Loss& loss, const Parameter& signal, double confidence,
                               std::size_t points, const HypothesisOptions& test) {
    const UpperLimit limit =
        without_gil([&] { return upper_limit(loss, signal, {confidence, points, test}); });
    nb::list tested;
    for (const ClsResult& point : limit.scan) tested.append(to_tuple(point));
    return nb::make_tuple(limit.observed, nb::tuple(nb::cast(limit.expected)), tested,
                          limit.converged, limit.warnings);
  });
  module.def("significance",
             [](const Loss& loss, const Parameter& signal, const HypothesisOptions& test) {
               const Significance z = without_gil([&] { return significance(loss, signal, test); });
               return nb::make_tuple(z.observed, z.p_value, z.expected, z.converged, z.warnings);
             });
}

}  // namespace stitch::python
