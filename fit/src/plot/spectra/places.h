#pragma once

#include <vector>

#include "fit/src/model/probe.h"

namespace stitch::fit {

/// Rows at which a model is evaluated. Each value is multiplied by its row's weight, and added to
/// its row's bin. Where two sets are crossed, weights multiply and bins add.
struct Places {
  Columns columns;
  std::vector<double> weights;
  std::vector<std::size_t> bins;

  /// One row without columns, which changes nothing that it is crossed with.
  static Places neutral(double weight = 1) { return {{}, {weight}, {0}}; }
  [[nodiscard]] std::size_t size() const { return weights.size(); }
  [[nodiscard]] Places chosen(const std::vector<std::size_t>& rows) const;
};

/// The rows from `first` up to `end` of each of `a` beside each of `b`, which run fastest.
Places crossed_part(const Places& a, const Places& b, std::size_t first, std::size_t end);

struct Summary {
  Places rows;
  /// Whether only equal rows were merged.
  bool is_exact = false;
};

/// About `count` of the rows, each with the weight of a cell of its neighbours.
///
/// The cell with the largest weighted variance is halved again and again, so rare rows far out get
/// cells of their own. Sums over smooth functions are then far closer than with a random subset.
/// Rows that differ in their bin, the sign of their weight, or one of `categories` never merge.
Summary summary_of(const Places& rows, std::size_t count,
                   const std::vector<Observable>& categories);

}  // namespace stitch::fit
