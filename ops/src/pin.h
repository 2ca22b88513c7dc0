#pragma once

#include "graph/src/apply.h"

// A pin has the value that its operand had at one point of the graph's variables and placeholders.
// A session keeps that point, and chooses a new one when the cache's key changes.

namespace stitch::detail {

/// The root of a cache, made by `cached`. `text` is its name, and `extension` its key and tags.
extern const Primitive kPin;
/// Operand 0, at the point of the kPin that is operand 1. Derivatives of the root are made of
/// these. ints: any, if it is a factor of a derivative whose linear part is not pinned.
extern const Primitive kPinWith;

inline bool is_pin(const Node& node) { return node.is(kPin) || node.is(kPinWith); }
inline const Node& root_of(const Node& pin) { return pin.is(kPin) ? pin : pin.input(1); }

}  // namespace stitch::detail
