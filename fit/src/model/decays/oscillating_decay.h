#pragma once

#include <stitch/fit/decays.h>

#include <string>

namespace stitch::fit {

/// `oscillating_decay`, under the name `kind` in messages.
Density make_decay(std::string kind, const Observable& t, const Quantity& lifetime,
                   const DecayTerms& terms, const DecayOptions& options);

}  // namespace stitch::fit
