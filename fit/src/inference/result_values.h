#pragma once

#include <stitch/fit/result.h>

#include <optional>
#include <vector>

namespace stitch::fit {

/// Parameters, matched by name with those of a result.
struct MatchedValues {
  /// The result's value, free or fixed, or else the parameter's own.
  std::vector<double> values;
  /// The index in `FitResult::parameters`, for those that were free.
  std::vector<std::optional<std::size_t>> fitted;
};

MatchedValues match_values(const FitResult& result, const std::vector<Parameter>& parameters);

/// Throws ModelError for a `call` that needs the covariance of two parameters, from a fit that has
/// kept only their errors.
[[noreturn]] void throw_without_covariance(std::string_view call, const FittedParameter& a,
                                           const FittedParameter& b);

}  // namespace stitch::fit
