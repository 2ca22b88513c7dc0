#pragma once

#include <stitch/fit/blinding.h>

#include <vector>

namespace stitch::fit {

/// The parameters of `loss` that hold blinded values.
std::vector<Parameter> blinded_parameters(const Loss& loss);

/// Throws ModelError if `parameter` is one of those. `why` says what needs its true value.
void refuse_blinded(const Loss& loss, const Parameter& parameter, std::string_view why);

/// Turns a free parameter of a loss that has not been used yet into what a BlindParameter is, and
/// returns the blinded one. That starts far enough inside the limits for the true value to start
/// within them. Throws ModelError if they leave no room for that.
Parameter blind_in_place(const Parameter& parameter, const Blinding& blinding);

}  // namespace stitch::fit
