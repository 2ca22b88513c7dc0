#pragma once

#include <stitch/fit/minimize.h>

#include <map>
#include <optional>
#include <string>

namespace stitch::fit {

/// What toys depend on beside their seed and generating values, by subject.
using Fingerprint = std::map<std::string, std::string>;

/// It is the same in any process, on any machine, and on any number of threads and ranks. It leaves
/// out the data that toys replace, and knows a user's op by its name alone. Collective.
Fingerprint fingerprint_of(const Loss& loss, const FitOptions& options);

/// As in "they differ in the limits of 'mu': [0, 5] and [0, 10]". Empty if they are equal.
std::optional<std::string> difference_between(const Fingerprint& a, const Fingerprint& b);

}  // namespace stitch::fit
