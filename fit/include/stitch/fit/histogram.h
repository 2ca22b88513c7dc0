#pragma once

#include <stitch/fit/dataset.h>

#include <string>
#include <vector>

namespace stitch::fit {

/// The bins of one observable. A bin holds its lower edge, and the last bin its upper edge too.
class STITCH_API Axis {
 public:
  /// Throws DataError unless there are at least two edges, finite and rising.
  Axis(std::string name, std::vector<double> edges);
  /// Equal bins between the observable's outermost ends. A Category takes the number of its states,
  /// and has each at the centre of a bin.
  Axis(const Observable& observable, std::size_t bin_count);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<double>& edges() const { return edges_; }
  [[nodiscard]] std::size_t bin_count() const { return edges_.size() - 1; }

 private:
  std::string name_;
  std::vector<double> edges_;
};

/// Counts in the bins of one or more axes, the last of which runs fastest.
class STITCH_API Histogram {
 public:
  /// `variances` are the bins' sums of squared weights; without them the counts are Poisson counts.
  /// Throws DataError unless there is one finite number per bin.
  Histogram(std::vector<Axis> axes, std::vector<double> counts, std::vector<double> variances = {});
  /// Counts the events that lie on the axes. Weighted events give variances.
  Histogram(std::vector<Axis> axes, const Dataset& events);

  [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }
  [[nodiscard]] const std::vector<double>& counts() const { return counts_; }
  [[nodiscard]] const std::vector<double>& variances() const { return variances_; }

 private:
  std::vector<Axis> axes_;
  std::vector<double> counts_;
  std::vector<double> variances_;
};

}  // namespace stitch::fit
