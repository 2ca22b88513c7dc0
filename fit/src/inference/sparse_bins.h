#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fit/src/inference/result_values.h"
#include "fit/src/likelihood/evaluator.h"

// The deviance of a bin is like a squared Gaussian only if the bin expects many events. Its mean is
// 15 % too high at one event, and falls to zero below that. Over many bins this adds up, and the
// chi-squared distribution then rejects a true model, or accepts any.

namespace stitch::fit {

/// Whether bins expect so few events at `values` that a deviance with that many `degrees` of
/// freedom does not follow chi-squared.
bool has_sparse_bins(Evaluator& evaluator, std::span<const double> values, std::int64_t degrees);

/// The deviances of fits to toys that are drawn at `best`, each less the change of its expected
/// value from there to its own fit. They are the same on every call.
std::vector<double> toy_deviances(const Loss& loss, const MatchedValues& best);

}  // namespace stitch::fit
