#pragma once

#include <stitch/fit/limits.h>
#include <stitch/fit/model_file.h>
#include <stitch/fit/profile.h>
#include <stitch/fit/spectrum.h>
#include <stitch/fit/toys.h>

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stitch::fit {

/// A figure, as an SVG document that needs no other file.
struct STITCH_API Plot {
  std::string svg;
  /// Throws FileError.
  void save(const std::filesystem::path& path) const;
};

struct PlotOptions {
  /// For events, up to 1000; 0 chooses by their number. A histogram keeps its own bins.
  std::size_t bins = 0;
  /// Whether the axis of counts is logarithmic. By default it is for HistFactory models whose
  /// yields span more than two decades.
  std::optional<bool> logarithmic;
  /// Plain text, with which each panel's title starts.
  std::string title;
  /// The axes, found in the model by name. By default they are all its observables.
  std::vector<Observable> observables;
  /// More axes, for events. The `observables` and the `cut` may name them.
  std::vector<DerivedObservable> derived;
  /// Windows and slices, such as `FitRange(m, {{5.2, 5.3}}) & in_state(tag, "B0")`, on observables
  /// or conditions. Data and model are both cut. A window on a panel's own axis zooms it.
  FitRange cut;
  /// A Category, for each of whose states there are panels. A simultaneous density is split by its
  /// own category too, unless `sums_states` is set.
  std::optional<Observable> by;
  bool sums_states = false;
  /// The values of the states that an asymmetry counts as + and -. By default they are the greater
  /// and the lesser of two, or else 1 and -1.
  std::optional<std::array<double, 2>> states;
  bool shows_pulls = true;
};

/// Data, model and components at the parameters' current values, with a panel for each observable
/// of each channel, and below it the pull of each bin.
///
/// Counts have 68 % Poisson intervals, and their pull is the signed root of the deviance. Weighted
/// bins have the root of their sum of squared weights as their error, and as the unit of their
/// pull.
[[nodiscard]] STITCH_API Plot plot_fit(const Density& model, const Dataset& data,
                                       const PlotOptions& options = {});
[[nodiscard]] STITCH_API Plot plot_fit(const Density& model, const Histogram& data,
                                       const PlotOptions& options = {});
/// Data beyond the channel's fit range are not drawn, and the model is scaled to those within.
[[nodiscard]] STITCH_API Plot plot_fit(const ModelChannel& channel,
                                       const PlotOptions& options = {});
/// HistFactory channels stand side by side, with their samples stacked. For a model built in C++,
/// pass `Model{loss}`. Throws ModelError if there is no channel.
[[nodiscard]] STITCH_API Plot plot_fit(const Model& model, const PlotOptions& options = {});

/// (N+ - N-) / (N+ + N-) between two states of `category`, in data and model, against each
/// observable that is no category.
[[nodiscard]] STITCH_API Plot plot_asymmetry(const Density& model, const Dataset& data,
                                             const Observable& category,
                                             const PlotOptions& options = {});
[[nodiscard]] STITCH_API Plot plot_asymmetry(const ModelChannel& channel,
                                             const Observable& category,
                                             const PlotOptions& options = {});

/// Data, model and pulls as colour maps in two observables, as in a Dalitz plot. The options name
/// them, unless the model has just two that are no categories.
[[nodiscard]] STITCH_API Plot plot_map(const Density& model, const Dataset& data,
                                       const PlotOptions& options = {});
[[nodiscard]] STITCH_API Plot plot_map(const ModelChannel& channel,
                                       const PlotOptions& options = {});

/// A profile, and an interval on it. Points whose fit failed are hollow.
[[nodiscard]] STITCH_API Plot plot_scan(const std::string& parameter,
                                        const std::vector<ScanPoint>& points,
                                        const std::optional<Interval>& interval = {});

/// Observed and expected CLs with their bands. Throws ModelError unless `limit` holds a scan.
[[nodiscard]] STITCH_API Plot plot_limit(const UpperLimit& limit);

/// A histogram of pulls beside a unit Gaussian for each parameter. For more than 16 parameters it
/// shows each one's mean and width instead.
[[nodiscard]] STITCH_API Plot plot_pulls(const ToyStudy& study);

}  // namespace stitch::fit
