#pragma once

#include <stitch/fit/histfactory.h>
#include <stitch/fit/model_file.h>
#include <stitch/fit/toys.h>

#include <cstdint>
#include <string>
#include <vector>

namespace stitch::fit {

/// Data and a model along one axis: the numbers of one panel of a plot, to draw with other tools.
struct Spectrum {
  struct Series {
    std::string name;
    std::vector<double> values;
  };
  struct Category {
    std::string name;
    double lower = 0;
    double upper = 0;
  };

  std::string title;  ///< The channel's name.
  std::string x_title;
  std::string y_title;
  std::vector<double> edges;
  /// If the axis only numbers the bins, the stretch of each channel on it.
  std::vector<Category> categories;

  /// These have a number per bin. `lower` and `upper` are the ends of a count's 68 % Poisson
  /// interval, and its pull is the signed root of the deviance. A weighted bin has the root of its
  /// sum of squared weights as its error and as the unit of its pull, which is NaN if that is 0.
  std::vector<double> counts, lower, upper, expected, pulls;
  /// Factors that bring each bin's counts to the unit of the curves, events per narrowest bin.
  std::vector<double> scales;

  /// A density and then its components, with a value at each of `positions`.
  std::vector<Series> curves;
  std::vector<double> positions;
  /// Or samples from the bottom up, with a value per bin that includes those of the layers below.
  std::vector<Series> layers;
};

struct SpectrumOptions {
  /// For events; 0 chooses by their number. A histogram keeps its own bins, and whole numbers that
  /// span at most 200 get one each.
  std::size_t bins = 0;
  /// With more curves than this, components are left out. With more layers, the smallest are
  /// merged.
  std::size_t max_series = SIZE_MAX;
  /// Whether layers go from the smallest up, as merged ones always do, and not in the order given.
  bool sorts_layers = false;
};

/// One for each observable of the channel's density, at the parameters' current values.
[[nodiscard]] STITCH_API std::vector<Spectrum> projected_spectra(
    const ModelChannel& channel, const SpectrumOptions& options = {});
/// The channels side by side. Samples of one name share a layer. Throws ModelError if there is
/// none.
[[nodiscard]] STITCH_API Spectrum stacked_spectrum(const std::vector<ChannelYields>& channels,
                                                   const SpectrumOptions& options = {});
/// The pulls from -5 to 5, and a unit Gaussian of their number.
[[nodiscard]] STITCH_API Spectrum pull_spectrum(const Pulls& pulls);

}  // namespace stitch::fit
