#pragma once

#include "fit/src/model/integration/rule_nodes.h"

// Where an integrand is a sum of functions of parameters times functions of the nodes, each of the
// latter is summed apart. A session then finds those sums unchanged from run to run, and skips
// them.

namespace stitch::fit {

/// A weighted sum along the last axis.
struct NodeSum {
  Height integrand;
  /// Empty if all are 1.
  Value weights;
  /// The arrays that run along that axis, from which all others that do are made.
  std::vector<Value> nodes;
  /// Arrays that may go into the coefficients, as free parameters do.
  std::vector<Value> conditions;

  [[nodiscard]] Value all_weights() const;
};

/// These sum the whole integrand instead, where that is less work. The first also says whether a
/// sum over the nodes is left to be done in each run.
std::pair<Height, bool> sum_by_terms(Stitcher& stitcher, const Integral& integral,
                                     const NodeSum& sum);
Height sum_by_terms(Stitcher& stitcher, const Integral& integral, const RuleNodes& nodes);

}  // namespace stitch::fit
