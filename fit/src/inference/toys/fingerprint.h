#pragma once

#include <stitch/fit/toys.h>

#include <map>
#include <optional>
#include <string>

namespace stitch::fit {

/// What toys depend on beside their seed and generating values, by subject.
using Fingerprint = std::map<std::string, std::string>;

/// It is the same in any process, on any machine, and however the work is divided. It leaves
/// out the data that toys replace, and knows a user's op by its name alone. Collective.
Fingerprint fingerprint_of(const Loss& loss, const FitOptions& options);

/// Why the toys of `a` and `b` are not of one study, as in "they differ in the limits of 'mu':
/// [0, 5] and [0, 10]". Empty if nothing tells them apart.
std::optional<std::string> difference_between(const Fingerprint& a, const Fingerprint& b);
std::optional<std::string> difference_between(const ToyStudy& a, const ToyStudy& b);

}  // namespace stitch::fit
