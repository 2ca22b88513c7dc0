#pragma once

#include <optional>
#include <string>

#include "fit/src/inference/limits/profiler.h"

// If a signal only adds s expected events, any data are at least exp(-s) times as likely with it as
// without it. CLs is a ratio of such probabilities, so it is at least exp(-s) too. The asymptotic
// formulas know nothing of this, and break the bound when events are few.

namespace stitch::fit::limits {

/// The toys for each hypothesis that replace formulas which break the bound. They give a limit to
/// about 2 %.
inline constexpr std::uint64_t kToysForFewEvents = 2000;

/// The lowest CLs that any data can give to this value of the signal, if that is above `cls`. There
/// is none if the signal does more than add or move events. The profiler's Asimov data must be
/// those without a signal.
std::optional<double> bound_above(Profiler& profiler, double value, double cls);

/// Whether `cls` is below `bound` by more than the fits' tolerance can explain.
bool breaks(double bound, double cls);

/// Raises each CLs of `result` that is below the bound. Returns the bound if any was.
std::optional<double> enforce_bound(Profiler& profiler, ClsResult& result);

/// Says that toys have replaced the formulas, and why.
std::string few_events_warning(double bound, double cls);

}  // namespace stitch::fit::limits
