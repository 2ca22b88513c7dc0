#pragma once

#include <stitch/fit/toys.h>

#include <optional>
#include <string>

namespace stitch::fit {

/// Why the toys of `a` and `b` are not of one study, as in "their seeds are 1 and 2". Empty if
/// nothing tells them apart.
std::optional<std::string> difference_between(const ToyStudy& a, const ToyStudy& b);

}  // namespace stitch::fit
