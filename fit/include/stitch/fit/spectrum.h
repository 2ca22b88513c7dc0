#pragma once

#include <stitch/fit/fit_range.h>
#include <stitch/fit/histfactory.h>
#include <stitch/fit/model_file.h>
#include <stitch/fit/toys.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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

  std::string title;  ///< The options' title, the channel's name, the state and the cut.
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

  /// If the axis is a Category, a label for each bin.
  std::vector<std::string> states;
  /// Stretches of the axis beyond the fit range or the cut. Their bins have no counts and expect
  /// none, but the curves go on through them.
  std::vector<Range> excluded;
  /// Ends for the vertical axis that hold the data and the model, but not its far tails or poles.
  Range linear_limits, logarithmic_limits;
};

/// Data and a model in the bins of two observables.
struct SpectrumMap {
  struct Side {
    std::string title;
    std::vector<double> edges;
    std::vector<std::string> states;  ///< As in a Spectrum.
  };

  std::string title;
  Side x, y;
  /// A number per bin, with y running fastest, as in a Spectrum. All three are NaN beyond the fit
  /// range and the cut, and where the model is zero and there is no event.
  std::vector<double> counts, expected, pulls;
  /// Ends for a scale of colours that counts and expected counts share, and for that of the pulls.
  Range linear_limits, logarithmic_limits, pull_limits;
};

/// A function of a model's observables and conditions that a plot treats as one more, such as the
/// third mass of a Dalitz plot. `observable` gives its name, label and range.
///
/// The model is a histogram in it: of its simulated events if it has no other continuous
/// observables and no conditions, and else of a toy of 2^20 events.
struct DerivedObservable {
  Observable observable;
  Quantity value;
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

  /// These are as in PlotOptions.
  std::string title;
  std::vector<Observable> observables;
  std::vector<DerivedObservable> derived;
  FitRange cut;
  std::optional<Observable> by;
  bool sums_states = false;
  std::optional<std::array<double, 2>> states;
};

/// The slice in which `category` has that state, for a `cut`. Throws ModelError if it has none
/// such.
[[nodiscard]] STITCH_API FitRange in_state(const Observable& category, double value);
[[nodiscard]] STITCH_API FitRange in_state(const Observable& category, std::string_view label);

/// One for each state and observable that the options choose, at the parameters' current values.
///
/// Data beyond the channel's fit range play no part. This and the next two throw ModelError if an
/// option names something that the density does not depend on, or if the cut leaves nothing.
[[nodiscard]] STITCH_API std::vector<Spectrum> projected_spectra(
    const ModelChannel& channel, const SpectrumOptions& options = {});
/// The same panels for (N+ - N-) / (N+ + N-), which takes the place of each count and is NaN in an
/// empty bin. Its interval is Wilson's, and its pull the signed root of the binomial deviance.
/// Weighted bins have propagated errors.
[[nodiscard]] STITCH_API std::vector<Spectrum> asymmetry_spectra(
    const ModelChannel& channel, const Observable& category, const SpectrumOptions& options = {});
/// One for each state. The options name two observables, unless the density has just two that are
/// no categories. Each axis has at most 300 bins of events.
[[nodiscard]] STITCH_API std::vector<SpectrumMap> spectrum_maps(
    const ModelChannel& channel, const SpectrumOptions& options = {});
/// The channels side by side. Samples of one name share a layer. Throws ModelError if there is
/// none.
[[nodiscard]] STITCH_API Spectrum stacked_spectrum(const std::vector<ChannelYields>& channels,
                                                   const SpectrumOptions& options = {});
/// For each of several channels, the options without what its density does not depend on, or
/// nothing if it has none of their `observables`. Throws ModelError for a name that no channel has.
[[nodiscard]] STITCH_API std::vector<std::optional<SpectrumOptions>> options_of_channels(
    const std::vector<ModelChannel>& channels, const SpectrumOptions& options);
/// The pulls from -5 to 5, and a unit Gaussian of their number.
[[nodiscard]] STITCH_API Spectrum pull_spectrum(const Pulls& pulls);

}  // namespace stitch::fit
