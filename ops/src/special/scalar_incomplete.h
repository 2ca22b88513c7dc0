#pragma once

// The regularised incomplete gamma and beta functions of plain numbers, as in scalar.h.

namespace stitch::detail::scalar {

/// The most derivatives in the shape parameters together.
inline constexpr int kMaxShapeDerivatives = 3;

/// The derivative of P(a, x) of order `in_a`.
double gammainc(double a, double x, int in_a);
double gammaincc(double a, double x);
/// The derivative of P in x, for a finite and positive x.
double gamma_density(double a, double x);

double betainc(double a, double b, double x, int in_a, int in_b);
/// Its derivative in x, for x strictly between 0 and 1.
double beta_density(double a, double b, double x);

}  // namespace stitch::detail::scalar
