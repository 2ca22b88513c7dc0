#pragma once

#include <stitch/executor/session.h>
#include <stitch/gradients/breakpoints.h>

#include <optional>

#include "fit/src/model/integration/panels.h"
#include "fit/src/model/integration/span.h"
#include "fit/src/model/stitcher.h"

namespace stitch::fit {

/// The sizes that one session has given to the arrays of some Cuts, and what it has found.
struct CutState {
  std::size_t slots = 2;
  std::size_t grid_cells = 0;
  std::size_t roots = 2;
  /// Whether the grid has been compared with the finest one.
  bool is_searched = false;

  Pieces pieces;
  /// Whether any row has a cut between its ends.
  bool has_inner_cuts = false;
  /// The cuts, if all rows share them.
  std::vector<double> shared;

  /// Where `x` lies among the shared cuts, unless it is on one or beyond them.
  [[nodiscard]] std::optional<Witness> locate(double x) const;
};

/// The ends of the pieces of one axis, as nodes: its bounds, and the edges and peaks between them.
/// Derivatives follow them all. At fixed nodes, those of a narrow peak would be huge and cancel.
class Cuts {
 public:
  Cuts(Stitcher& stitcher, const Span& span, const stitch::detail::Breakpoints& features);

  /// They rise along the last axis. A tail has one more, at its fraction 1.
  [[nodiscard]] const Value& values() const { return values_; }
  [[nodiscard]] CutState first_state() const;
  void bind(Session& session, const CutState& state) const;
  [[nodiscard]] bool are_fixed() const { return are_fixed_; }
  [[nodiscard]] bool has_edges() const { return has_edges_; }
  /// Makes room for all cuts that there are now, and for `spare` that may appear. Returns whether
  /// that has changed the number of pieces.
  bool update(Session& session, const std::vector<Feed>& feeds, std::size_t spare,
              CutState& state) const;

 private:
  bool update_search(Session& session, std::vector<Feed> feeds, double count, std::size_t rows,
                     CutState& state) const;
  void read(const Array& cuts, CutState& state) const;

  bool has_lower_tail_;
  bool has_upper_tail_;
  std::size_t first_grid_cells_;
  bool are_fixed_ = false;
  bool has_edges_ = false;
  Value values_;
  // These are empty if there are no candidates but the bounds.
  Value slots_;
  Value demand_;
  Value inner_candidates_;
  // And these if no equation is solved numerically.
  Value grid_;
  Value ranks_;
  Value root_count_;
};

}  // namespace stitch::fit
