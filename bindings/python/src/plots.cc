#include <stitch/fit/spectrum.h>

#include "bindings/python/src/module.h"

namespace stitch::python {
namespace {

using namespace fit;

// ModelChannel itself reaches Python as a tuple.
struct PlotChannel {
  ModelChannel channel;
};

void make_plot_channel(PlotChannel* place, const std::string& name, const Density& density,
                       const std::optional<Dataset>& events,
                       const std::optional<Histogram>& histogram, const FitRange& range) {
  new (place) PlotChannel{{name, density, events, histogram, range}};
}

void make_spectrum_options(SpectrumOptions* place, std::size_t bins, const std::string& title,
                           const std::vector<std::string>& observables,
                           const std::vector<std::pair<Observable, Quantity>>& derived,
                           const FitRange& cut, const std::optional<std::string>& by,
                           bool sums_states,
                           const std::optional<std::pair<double, double>>& states) {
  SpectrumOptions options{.bins = bins, .title = title, .cut = cut, .sums_states = sums_states};
  for (const std::string& name : observables) options.observables.emplace_back(name);
  for (const auto& [x, value] : derived) options.derived.push_back({x, value});
  if (by) options.by = Observable(*by);
  if (states) options.states = {states->first, states->second};
  new (place) SpectrumOptions(std::move(options));
}

/// The panels of all channels, each made with the options that suit it.
template <class Make>
auto panels_of(const std::vector<PlotChannel>& given, const SpectrumOptions& options, Make make) {
  std::vector<ModelChannel> channels;
  channels.reserve(given.size());
  for (const PlotChannel& one : given) channels.push_back(one.channel);
  const auto own = options_of_channels(channels, options);
  std::invoke_result_t<Make, ModelChannel, SpectrumOptions> panels;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    if (own[i]) std::ranges::move(make(channels[i], *own[i]), std::back_inserter(panels));
  }
  return panels;
}

std::vector<Spectrum> project_channels(const std::vector<PlotChannel>& channels,
                                       const SpectrumOptions& options) {
  return panels_of(channels, options, projected_spectra);
}

std::vector<SpectrumMap> map_channels(const std::vector<PlotChannel>& channels,
                                      const SpectrumOptions& options) {
  return panels_of(channels, options, spectrum_maps);
}

std::vector<Spectrum> compare_states(const std::vector<PlotChannel>& channels,
                                     const SpectrumOptions& options, const std::string& category) {
  return panels_of(channels, options, [&](const ModelChannel& channel, const SpectrumOptions& own) {
    return asymmetry_spectra(channel, Observable(category), own);
  });
}

std::vector<Spectrum> stack_each_channel(const Loss& loss, const std::string& title) {
  // Matplotlib would take hours over thousands of panels.
  constexpr std::size_t kMostPanels = 100;
  constexpr std::size_t kColours = 10;
  const std::vector<ChannelYields> channels = channel_yields(loss);
  if (channels.size() > kMostPanels)
    return {stacked_spectrum(channels, {.max_series = kColours, .title = title})};
  std::vector<Spectrum> spectra;
  spectra.reserve(channels.size());
  for (const ChannelYields& one : channels)
    spectra.push_back(stacked_spectrum({one}, {.title = title}));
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
      .def_ro("layers", &Spectrum::layers)
      .def_ro("states", &Spectrum::states)
      .def_ro("excluded", &Spectrum::excluded)
      .def_ro("linear_limits", &Spectrum::linear_limits)
      .def_ro("logarithmic_limits", &Spectrum::logarithmic_limits);
  nb::class_<SpectrumMap::Side>(module, "MapSide")
      .def_ro("title", &SpectrumMap::Side::title)
      .def_ro("edges", &SpectrumMap::Side::edges)
      .def_ro("states", &SpectrumMap::Side::states);
  nb::class_<SpectrumMap>(module, "SpectrumMap")
      .def_ro("title", &SpectrumMap::title)
      .def_ro("x", &SpectrumMap::x)
      .def_ro("y", &SpectrumMap::y)
      .def_ro("counts", &SpectrumMap::counts)
      .def_ro("expected", &SpectrumMap::expected)
      .def_ro("pulls", &SpectrumMap::pulls)
      .def_ro("linear_limits", &SpectrumMap::linear_limits)
      .def_ro("logarithmic_limits", &SpectrumMap::logarithmic_limits)
      .def_ro("pull_limits", &SpectrumMap::pull_limits);
  nb::class_<PlotChannel>(module, "PlotChannel").def("__init__", make_plot_channel);
  nb::class_<SpectrumOptions>(module, "SpectrumOptions").def("__init__", make_spectrum_options);
  module.def("projected_spectra", project_channels, kUnlocked);
  module.def("asymmetry_spectra", compare_states, kUnlocked);
  module.def("spectrum_maps", map_channels, kUnlocked);
  module.def("stacked_spectra", stack_each_channel, kUnlocked);
  module.def(
      "pull_spectrum", [](const std::vector<double>& pulls) { return pull_spectrum({pulls}); },
      kUnlocked);
}

}  // namespace stitch::python
