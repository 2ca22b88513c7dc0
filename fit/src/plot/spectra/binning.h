#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fit/src/plot/spectra/selection.h"

namespace stitch::fit {

/// The bins of one axis of a plot. Each lies within the cut or beyond it, and never across its end.
struct Binning {
  Observable x;
  std::vector<double> edges;
  /// The width to which counts are scaled.
  double unit = 1;
  std::vector<bool> is_excluded;
  /// If `x` takes single values, the bin of each.
  std::map<double, std::size_t> single_values;
  /// If it is a Category, a label for each bin.
  std::vector<std::string> states;

  [[nodiscard]] std::size_t size() const { return edges.size() - 1; }
  [[nodiscard]] std::optional<std::size_t> bin_of(double value) const;
  /// The factor that brings a bin's count to the unit.
  [[nodiscard]] double scale(std::size_t bin) const;
  /// Such as "m [GeV]", and "events / (0.01 GeV)".
  [[nodiscard]] std::string title() const;
  [[nodiscard]] std::string count_title() const;
};

/// About how many bins suit so many events.
using BinCountRule = double (*)(double events);

/// Collective. A histogram keeps its bins. For events, 0 `bins` leaves their number to the rule.
Binning binning_of(const Selection& selection, const Observable& x, std::size_t bins,
                   BinCountRule rule);

/// The bin of a row among those of several axes, of which the last runs fastest.
class BinFinder {
 public:
  /// It takes the axes of `used`, and the first bin on the others.
  BinFinder(const std::vector<Binning>& axes, const Dataset& events,
            const std::vector<Observable>& used);
  std::optional<std::size_t> operator()(std::size_t row) const;

 private:
  const std::vector<Binning>& axes_;
  std::vector<std::span<const double>> columns_;
};

struct BinContents {
  std::vector<double> counts;
  /// Empty for Poisson counts.
  std::vector<double> variances;
};

/// Collective. The events that pass the cut.
BinContents contents_of(const Selection& selection, const std::vector<Binning>& axes);

std::size_t bin_count_of(const std::vector<Binning>& axes);
std::vector<Observable> observables_along(const std::vector<Binning>& axes);

}  // namespace stitch::fit
