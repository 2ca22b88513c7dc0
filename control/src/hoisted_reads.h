#pragma once

#include "control/src/closure.h"

// A body that captures an array for the sake of a few elements has a derivative of the size of that
// array, and a loop around it must record the array on each trip. So such elements are read before
// the body, and captured in its place.

namespace stitch::detail {

/// Whether it is a gather or a slice of a small part of its operand.
bool reads_few_elements(const Node& node);

/// `condition` chooses the first of two bodies. The one that does not run may have indices that are
/// out of range. Without it, the bodies must be certain to run.
Closure with_hoisted_reads(Closure closure, const Value& condition = {});

}  // namespace stitch::detail
