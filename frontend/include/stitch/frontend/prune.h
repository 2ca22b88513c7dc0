#pragma once

#include <stitch/graph/graph.h>

#include <vector>

namespace stitch {

struct PrunedGraph {
  Graph graph;
  /// Placeholders, one for each of the chosen inputs.
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

/// A new graph that holds `outputs` as a function of `inputs`, and nothing else.
///
/// Any node can be an input, and means what it would as a feed. Names, scopes and the variables
/// that are still needed, with their initial values, are kept.
///
/// Throws GraphError if there is no output, an input is given twice, or the outputs need a
/// placeholder that is not among the inputs.
[[nodiscard]] STITCH_API PrunedGraph prune(const ValueList& inputs, const ValueList& outputs);

}  // namespace stitch
