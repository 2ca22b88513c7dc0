#pragma once

#include <stitch/fit/loss.h>

#include <vector>

// Outside measurements of a parameter, or of a function of parameters, to add to a loss. Toys draw
// each measured value anew. These throw ModelError for a width that is not positive.
//
// The quantity may be an array, whose elements are then measured independently. The measured value
// and the error are each a number for all elements, or an array of its shape.

namespace stitch::fit {

/// ((quantity - measured) / error)^2 / 2. An error that depends on parameters adds log(error).
[[nodiscard]] STITCH_API Loss gaussian_constraint(const Quantity& quantity, const Array& measured,
                                                  const Quantity& error);
/// Correlated measurements. `covariance` is symmetric and positive definite, and comes row by row.
/// An array among the quantities stands for its elements.
[[nodiscard]] STITCH_API Loss gaussian_constraint(std::vector<Quantity> quantities,
                                                  std::vector<double> measured,
                                                  std::vector<double> covariance);
/// mean - count log(mean). The count need not be whole.
[[nodiscard]] STITCH_API Loss poisson_constraint(const Quantity& mean, const Array& count);
/// (log(quantity / measured) / log_error)^2 / 2: known to within a factor of exp(log_error). One
/// that depends on parameters adds log(log_error).
[[nodiscard]] STITCH_API Loss log_normal_constraint(const Quantity& quantity, const Array& measured,
                                                    const Quantity& log_error);
/// -log density(measured), for any density of one observable.
[[nodiscard]] STITCH_API Loss constraint(const Density& density, double measured);

}  // namespace stitch::fit
