#pragma once

#include "fit/src/likelihood/evaluator.h"

// Where a loss has a meaning: it must be finite, and its densities must not be negative.

namespace stitch::fit {

/// Names the event, bin or constraint that makes the loss infinite or NaN; empty if it is finite.
std::string explain_non_finite(Evaluator& evaluator, std::span<const double> values);

/// The largest part of a density that is negative between its events, if there is one.
std::optional<NegativePart> negative_part(Evaluator& evaluator, std::span<const double> values);

/// From now on a logarithmic barrier keeps densities and yields positive where they are at
/// `values`. It has the weight of `events` events; 0 removes it. Returns whether any term has one.
bool set_barrier(Evaluator& evaluator, std::span<const double> values, double events);

}  // namespace stitch::fit
