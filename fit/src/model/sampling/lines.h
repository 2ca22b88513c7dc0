#pragma once

#include <memory>

#include "fit/src/model/integration/rule_nodes.h"
#include "fit/src/model/random.h"
#include "fit/src/model/sampling/discrete.h"

namespace stitch::fit {

/// A function along one observable of a density, for given values of other coordinates. It is known
/// at the nodes of the integrator's rule, which resolve each edge and peak that the graph shows.
class Lines {
 public:
  using Builder = std::function<Height(Stitcher&, const Point&)>;

  Lines(const detail::DensityNode& density, Observable x, std::vector<Observable> given,
        const Builder& build, const ParameterValues& values);

  /// Whether the graph shows a peak along the lines.
  [[nodiscard]] bool has_peaks() const { return has_peaks_; }

  /// The nodes of each row's line, with the weights of a rule.
  [[nodiscard]] WeightedEvents nodes(const Columns& rows);
  /// Adds a column of `count` values, each drawn from the function on its row's line. That takes
  /// a thousand or so evaluations for each, however narrow a peak is.
  void draw(std::size_t count, Columns& events, Random& random);

 private:
  /// Gives the places, the weights and the scaled heights, with a row for each line.
  std::vector<Array> run(const Columns& rows, std::size_t first, std::size_t count);

  const detail::DensityNode& density_;
  Observable x_;
  std::vector<Observable> given_;
  Stitcher stitcher_;
  std::vector<Value> inputs_;
  std::vector<Value> fetches_;
  bool has_peaks_ = true;
  Session session_;
  Meshes meshes_;
};

}  // namespace stitch::fit
