#include <stitch/fit/spectrum.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

using namespace fit;

std::vector<Spectrum> project_channel(const std::string& name, const Density& density,
                                      const std::optional<Dataset>& events,
                                      const std::optional<Histogram>& histogram, std::size_t bins) {
  return projected_spectra({name, density, events, histogram}, {.bins = bins});
}

std::vector<Spectrum> stack_each_channel(const Loss& loss) {
  // Matplotlib would take hours over thousands of panels.
  constexpr std::size_t kMostPanels = 100;
  constexpr std::size_t kColours = 10;
  const std::vector<ChannelYields> channels = channel_yields(loss);
  if (channels.size() > kMostPanels) return {stacked_spectrum(channels, {.max_series = kColours})};
  std::vector<Spectrum> spectra;
  spectra.reserve(channels.size());
  for (const ChannelYields& one : channels) spectra.push_back(stacked_spectrum({one}));
  return spectra;
}

}  // namespace

void bind_plots(nb::module_& module) {
  nb::class_<Spectrum::Series>(module, "Series")
      .def_ro("name", &Spectrum::Series::name)
      .def_ro("values", &Spectrum::Series::values);
  nb::class_<Spectrum>(module, "Spectrum")
      .def_ro("title", &Spectrum::title)
      .def_ro("x_title", &Spectrum::x_title)
      .def_ro("y_title", &Spectrum::y_title)
      .def_ro("edges", &Spectrum::edges)
      .def_ro("counts", &Spectrum::counts)
      .def_ro("lower", &Spectrum::lower)
      .def_ro("upper", &Spectrum::upper)
      .def_ro("expected", &Spectrum::expected)
      .def_ro("pulls", &Spectrum::pulls)
      .def_ro("scales", &Spectrum::scales)
      .def_ro("curves", &Spectrum::curves)
      .def_ro("positions", &Spectrum::positions)
      .def_ro("layers", &Spectrum::layers);
  module.def("projected_spectra", project_channel, kUnlocked);
  module.def("stacked_spectra", stack_each_channel, kUnlocked);
  module.def(
      "pull_spectrum", [](const std::vector<double>& pulls) { return pull_spectrum({pulls}); },
      kUnlocked);
}

}  // namespace stitch::python
