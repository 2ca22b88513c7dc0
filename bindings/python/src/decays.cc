#include <nanobind/stl/tuple.h>
#include <stitch/fit.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

using fit::Quantity;

void bind_splines(nb::module_& module) {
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

fit::DecayOptions decay_options(const Quantity& delta_m, const Quantity& delta_gamma,
                                std::vector<Quantity> widths, std::vector<Quantity> fractions,
                                std::vector<Quantity> biases, std::optional<fit::Spline> acceptance,
                                bool two_sided, std::vector<fit::Observable> conditions) {
  return {delta_m,
          delta_gamma,
          {std::move(widths), std::move(fractions), std::move(biases)},
          std::move(acceptance),
          two_sided,
          std::move(conditions)};
}

using TaggerFields = std::tuple<Quantity, Quantity, Quantity, std::optional<Quantity>>;

fit::Tagging tagging_from(const std::vector<TaggerFields>& taggers, const Quantity& asymmetry) {
  fit::Tagging tagging{.production_asymmetry = asymmetry};
  for (const auto& [tag, mistag, difference, efficiency] : taggers) {
    tagging.taggers.push_back({tag, mistag, difference, efficiency});
  }
  return tagging;
}

}  // namespace

void bind_decays(nb::module_& module) {
  bind_splines(module);
  const nb::class_<fit::DecayOptions> options_class(module, "DecayOptions");
  const nb::class_<fit::Tagging> tagging_class(module, "Tagging");
  module.def("decay_options", decay_options, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg());
  module.def("tagging", tagging_from);
  module.def("oscillating_decay",
             [](const fit::Observable& t, const Quantity& lifetime, const Quantity& cosh,
                const Quantity& sinh, const Quantity& cos, const Quantity& sin,
                const fit::DecayOptions& options) {
               return fit::oscillating_decay(t, lifetime, {cosh, sinh, cos, sin}, options);
             });
  module.def("cp_decay", [](const fit::Observable& t, const Quantity& lifetime, const Quantity& s,
                            const Quantity& c, const Quantity& a_delta_gamma,
                            const fit::Tagging& tagging, const fit::DecayOptions& options) {
    return fit::cp_decay(t, lifetime, {s, c, a_delta_gamma}, tagging, options);
  });
  module.def("mixing_decay", fit::mixing_decay);
}

}  // namespace stitch::python
