#pragma once

#include <stitch/executor/session.h>

#include <vector>

#include "fit/src/model/integration/rules.h"
#include "fit/src/model/stitcher.h"

namespace stitch::fit {

/// A place where a density says that it changes quickly: a peak, or with a width of 0 an edge or a
/// kink. Grids of points are finer there, and the solver learns which parameters place a peak. The
/// integrator's cuts are read from the graph instead; they have no width to size a grid by.
struct ShapeHint {
  Quantity centre;
  Quantity width = 0.0;

  /// Whether both are plain numbers.
  [[nodiscard]] bool is_fixed() const;
};

/// One axis of a grid that is finer around hints, and costs no evaluation of the density.
class HintGrid {
 public:
  /// ShapeHints that differ from event to event are ignored.
  HintGrid(Stitcher& stitcher, const Observable& observable, const std::vector<ShapeHint>& hints);

  /// Places of peaks whose width is not known, in an array of any shape.
  void add_peaks(const Value& places) { peaks_.push_back(places); }

  [[nodiscard]] Range span() const { return {ranges_.front().lower, ranges_.back().upper}; }

  /// Panels at the session's parameter values. They reach 1e18 widths towards an infinite end.
  [[nodiscard]] Ranges fine_panels(Session& session) const;
  /// Fewer, for rules that refine all panels alike. They reach 1e8 widths.
  [[nodiscard]] Ranges coarse_panels(Session& session) const;

 private:
  struct Spot {
    double centre;
    double width;
  };
  [[nodiscard]] std::vector<Spot> spots(Session& session) const;
  [[nodiscard]] Ranges panels(Session& session, int equal_parts,
                              const std::vector<double>& distances) const;

  std::vector<Range> ranges_;
  std::vector<Spot> fixed_spots_;
  std::vector<Value> peaks_;
  std::vector<Value> moving_spots_;  // Centres and widths in turn: scalars, or one per component.
};

}  // namespace stitch::fit
