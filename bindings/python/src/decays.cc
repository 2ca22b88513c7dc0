#include <stitch/fit.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

void bind_splines(nb::module_& module) {
  using fit::Quantity;
  nb::class_<fit::Spline, Quantity>(module, "Spline")
      .def(nb::init<const Quantity&, std::vector<double>, const std::vector<Quantity>&>());
  module.def("spline_density", fit::spline_density);
  module.def("interpolated_template", fit::interpolated_template);
  module.def(
      "morphed_template",
      [](const Quantity& x, const Quantity& parameter, std::vector<double> values,
         const std::vector<fit::Histogram>& histograms, const nb::dict& given, int order) {
        fit::Morphing morphing{};
        Options(given).read(
            "morphing", morphing,
            {{"horizontal", fit::Morphing::kHorizontal}, {"vertical", fit::Morphing::kVertical}});
        return fit::morphed_template(x, parameter, std::move(values), histograms, morphing, order);
      });
}

}  // namespace

void bind_decays(nb::module_& module) { bind_splines(module); }

}  // namespace stitch::python
