#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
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
  options.read("asymptotic", test.asymptotic);
  test.fit = read_fit_options(options);
  return test;
}

nb::tuple to_tuple(const Band& band) { return nb::tuple(nb::cast(band)); }

nb::tuple to_tuple(const ClsResult& r) {
  return nb::make_tuple(r.value, r.observed, to_tuple(r.expected), r.cl_sb, r.cl_b,
                        r.test_statistic, r.converged, r.warnings, r.toys, r.observed_error,
                        to_tuple(r.expected_errors), r.cl_sb_error, r.cl_b_error);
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
    return nb::make_tuple(limit.observed, to_tuple(limit.expected), tested, limit.converged,
                          limit.warnings, limit.toys, limit.observed_error,
                          to_tuple(limit.expected_errors));
  });
  module.def(
      "significance",
      [](const Loss& loss, const Parameter& signal, std::optional<double> expected_signal,
         HypothesisOptions test) {
        test.expected_signal = expected_signal;
        const Significance z = without_gil([&] { return significance(loss, signal, test); });
        return nb::make_tuple(z.observed, z.p_value, z.expected, z.converged, z.warnings, z.toys,
                              z.observed_error, z.p_value_error, z.expected_signal);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace stitch::python
