#pragma once

#include <functional>

#include "fit/src/model/integration/panels.h"
#include "fit/src/model/integration/samples.h"

namespace stitch::fit {

using SampleFunction = std::function<Samples(const std::vector<Place>&)>;

struct AdaptOptions {
  Tiling tiling;
  Rows rows = Rows::kEach;
  /// Whether the samples are the logarithms of a table.
  bool is_table = false;
  /// For the estimate of each panel. The Kronrod rule itself is far better than that.
  double tolerance = 0;
  std::size_t max_panels = 0;
  /// For the error of a panel at a lower order.
  double order_tolerance = 0;
  /// With fewer rows times panels, all have the full order.
  std::size_t lower_orders_from = 0;
};

struct Accuracy {
  /// The estimated relative error.
  double error = 0;
  /// Whether that is because a tail does not die away.
  bool diverges = false;
};

/// Splits the panels that are short of accuracy, until none is or no more are allowed. Then it
/// chooses the order of each, and drops the ends of tails.
Accuracy adapt(std::vector<Panel>& panels, const Pieces& pieces, const SampleFunction& sample,
               const AdaptOptions& options, std::span<const Witness> witnesses = {});

}  // namespace stitch::fit
