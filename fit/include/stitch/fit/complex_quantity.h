#pragma once

#include <stitch/fit/dataset.h>
#include <stitch/fit/quantity.h>

#include <complex>
#include <string>
#include <utility>
#include <vector>

namespace stitch::fit {

/// A complex number in a model, as two real quantities. Real quantities and `std::complex` numbers
/// mix in. All its operations are made of real ones, and skip parts that are the number 0.
class STITCH_API ComplexQuantity {
 public:
  ComplexQuantity(Quantity real, Quantity imag = 0.0)
      : real_(std::move(real)), imag_(std::move(imag)) {}
  ComplexQuantity(double number) : ComplexQuantity(Quantity(number)) {}
  ComplexQuantity(std::complex<double> number) : ComplexQuantity(number.real(), number.imag()) {}
  /// magnitude exp(i phase), with the phase in radians.
  static ComplexQuantity polar(const Quantity& magnitude, const Quantity& phase);

  [[nodiscard]] const Quantity& real() const { return real_; }
  [[nodiscard]] const Quantity& imag() const { return imag_; }
  /// As those of Quantity.
  [[nodiscard]] std::complex<double> value() const { return {real_.value(), imag_.value()}; }
  [[nodiscard]] std::vector<Parameter> parameters() const;
  [[nodiscard]] std::vector<Observable> observables() const;

  /// These mean what they do in <complex>. Unlike `abs` and `arg`, `norm` has derivatives at 0.
  friend ComplexQuantity operator-(const ComplexQuantity& z) { return z.negated(); }
  friend ComplexQuantity conj(const ComplexQuantity& z) { return {z.real_, z.negated().imag_}; }
  friend ComplexQuantity exp(const ComplexQuantity& z) { return polar(exp(z.real_), z.imag_); }
  friend Quantity norm(const ComplexQuantity& z) { return z.squared_magnitude(); }
  friend Quantity abs(const ComplexQuantity& z) { return z.magnitude(); }
  friend Quantity arg(const ComplexQuantity& z) { return z.phase(); }

 private:
  [[nodiscard]] ComplexQuantity negated() const;
  [[nodiscard]] Quantity squared_magnitude() const;
  [[nodiscard]] Quantity magnitude() const;
  [[nodiscard]] Quantity phase() const;

  Quantity real_;
  Quantity imag_;
};

STITCH_API ComplexQuantity operator+(const ComplexQuantity& a, const ComplexQuantity& b);
STITCH_API ComplexQuantity operator-(const ComplexQuantity& a, const ComplexQuantity& b);
STITCH_API ComplexQuantity operator*(const ComplexQuantity& a, const ComplexQuantity& b);
/// The squared magnitude of `b` must be within the range of a double.
STITCH_API ComplexQuantity operator/(const ComplexQuantity& a, const ComplexQuantity& b);

/// A complex number that a fit varies, as two Parameters without limits. `parameters()` gives them,
/// in the order of the names below.
class STITCH_API ComplexParameter : public ComplexQuantity {
 public:
  /// Of the parameters NAME_re and NAME_im. Throws ModelError unless the value is finite.
  ComplexParameter(const std::string& name, std::complex<double> value);
  /// Of the parameters NAME_mag and NAME_phase. The phase is undetermined at a magnitude of 0, so
  /// the Cartesian form suits small couplings better.
  static ComplexParameter polar(const std::string& name, double magnitude, double phase);

  void set_value(std::complex<double> value) const;
  void fix() const;
  void fix(std::complex<double> value) const;
  void release() const;

 private:
  ComplexParameter(Parameter first, Parameter second, bool is_polar);

  Parameter first_;
  Parameter second_;
  bool is_polar_;
};

/// A quantity at each event, with the parameters' current values. The ranges of the observables
/// play no part. Throws DataError if a column is missing, and ModelError for an array.
[[nodiscard]] STITCH_API std::vector<double> values_at(const Quantity& quantity,
                                                       const Dataset& events);
[[nodiscard]] STITCH_API std::vector<std::complex<double>> complex_values_at(
    const ComplexQuantity& quantity, const Dataset& events);

}  // namespace stitch::fit
