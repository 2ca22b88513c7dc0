#pragma once

#include <vector>

#include "fit/src/solve/factor/pattern.h"

namespace stitch::fit::numeric {

/// The graph of a symmetric matrix: for each row, the other rows that it has an entry with.
using Neighbours = std::vector<std::vector<Index>>;

/// The rows in an order that leaves few entries in the Cholesky factor.
///
/// Rows with very many neighbours, such as the shared parameters of a binned model, come last.
/// Without them the graph falls into blocks, and those that touch the same dense rows follow each
/// other. Within a block the order is that of Liu's multiple minimum degree.
std::vector<Index> fill_reducing_order(const Neighbours& graph);

}  // namespace stitch::fit::numeric
