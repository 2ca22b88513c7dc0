#pragma once

// Special functions of plain numbers. They never throw, and any thread may call them. Orders are
// doubles, as kernels get them; one that is out of range gives NaN.

namespace stitch::detail::scalar {

inline constexpr int kMaxOrder = 120;

inline bool is_order(double order) {
  return order >= 0 && order <= kMaxOrder && static_cast<int>(order) == order;
}

double erfinv(double x);
double ndtri(double probability);
double polygamma(double x, double order);
/// For a whole order.
double bessel_i(double x, double order);

struct ComplexNumber {
  double real;
  double imag;
};

/// The derivative of that order.
ComplexNumber faddeeva(double x, double y, double order);
double erfcx(double x, double order = 0);

/// A derivative of exp(-x) I(x), for x >= 0 and order 0 or 1.
double scaled_bessel_i(double x, double order, double derivatives);

/// `derivatives` counts 1 for each derivative in x, and this for each in the order.
inline constexpr int kOrderDerivative = 128;
/// A derivative of exp(x) K(x).
double scaled_bessel_k(double x, double order, double derivatives);

}  // namespace stitch::detail::scalar
