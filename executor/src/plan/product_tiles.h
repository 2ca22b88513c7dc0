#pragma once

#include "executor/src/plan/plan.h"

namespace stitch::detail {

/// Takes dense sums of products, such as the g g' term of a Hessian, out of a kernel that has far
/// more sums than there are registers. The kernel then writes the factors to a panel, for
/// `loop.tiles`.
///
/// The kernel grows with the factors rather than with their pairs, and tiles keep their sums in
/// registers.
void extract_product_tiles(LoopPlan& loop);

/// Sums the products of ProductTile::kSide rows, its first arguments, with as many columns. Each
/// sum then has two arguments, row by row.
const Kernel& tile_kernel();

}  // namespace stitch::detail
