#pragma once

#include <deque>
#include <vector>

#include "fit/src/plot/spectra/binning.h"
#include "fit/src/plot/spectra/marginal.h"
#include "fit/src/plot/spectra/places.h"

namespace stitch::fit {

/// The numbers of events that a model expects to pass a cut, along one or two axes.
///
/// With conditions c, that is a sum of p(x, cut | c) / P(fit range | c) over the events whose
/// conditions pass. A summary of the events stands in for them, and is made finer until that moves
/// no bin by a fifth of the data's error. The cut on the axes themselves is left to the caller.
class Projector {
 public:
  /// Collective.
  Projector(const Selection& selection, std::vector<Binning> axes);

  [[nodiscard]] Summand whole() const;
  /// They add up to the whole.
  [[nodiscard]] std::vector<Summand> components() const;

  std::vector<double> in_bins(const Summand& summand);
  /// Whether the one axis has a density to draw. Else the model is only known in bins.
  [[nodiscard]] bool has_curve() const;
  /// The events in equal parts of each bin, from the density at their middles.
  std::vector<double> in_parts(const Summand& summand, std::size_t parts);

 private:
  /// A summand at each of `slow` beside each of `fast`.
  struct Task {
    Places slow;
    Places fast = Places::neutral();
    std::size_t bin_count = 0;
    std::optional<Marginal> marginal;
  };

  void take_rows(const Selection& selection);
  std::vector<double> drawn_in_bins(const Summand& summand);
  std::optional<std::vector<double>> strips_in_bins(const Summand& summand);
  double on_all_axes(const Summand& summand, std::size_t level);
  const Summary& summary(std::size_t level);
  void prepare(Task& task, const Summand& summand) const;
  Places places_along(std::size_t axis) const;
  Places simulated_events(const Simulation& simulation) const;
  static void add_sums(Task& task, const Places& slow, const Places& rows,
                       std::vector<double>& sums);
  std::vector<double> sums_at(Task& task, std::size_t level);
  /// Finds the level as well. `parts` of the sums make a bin.
  std::vector<double> converged_sums(Task& task, std::size_t parts, std::size_t& level);
  void level_unresolved_bins(const Summand& summand, std::size_t level,
                             std::vector<double>& events);
  /// Whether the difference would visibly move the pull of a bin that expects `size` events.
  [[nodiscard]] bool differ(double a, double b, double size) const;

  Density model_;
  std::vector<Binning> axes_;
  std::vector<Observable> conditions_;
  FitRange fit_range_;
  FitRange cut_;
  std::vector<DerivedObservable> derived_;
  /// Those of them that are axes or cut, and that depend on more than conditions.
  std::vector<Observable> drawn_;
  Places rows_;
  /// The variance of a count over its mean.
  double typical_weight_ = 1;
  std::deque<Summary> summaries_;
  std::optional<Marginal> share_in_fit_range_;
};

}  // namespace stitch::fit
