#pragma once

#include "fit/src/likelihood/histfactory/yields.h"

namespace stitch::fit::hist {

/// The exact Hessian in the inputs, [n, n], of `bin_cost`, which is a sum of one function per bin
/// of `yields.bins`. `diagonal`, of shape [n], is added to it.
///
/// It costs a few operations per pair of a cell's factor and an entry, and two matrix products,
/// instead of a gradient per input.
Value structured_hessian(const Layout& layout, const Yields& yields, const Value& bin_cost,
                         const Value& diagonal);

}  // namespace stitch::fit::hist
