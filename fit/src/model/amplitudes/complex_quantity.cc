#include <stitch/fit/complex_quantity.h>
#include <stitch/ops/math.h>

#include <cmath>

#include "fit/src/likelihood/require.h"
#include "fit/src/model/amplitudes/algebra.h"
#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/probe.h"
#include "support/host/float_mode.h"

namespace stitch::fit {

using namespace algebra;

namespace {

Parameter part_named(const std::string& name, const char* suffix, double value) {
  require(!name.empty(), "a complex parameter needs a name");
  return {name + suffix, value};
}

}  // namespace

ComplexQuantity ComplexQuantity::polar(const Quantity& magnitude, const Quantity& phase) {
  if (is_number(phase)) {
    return {times(magnitude, std::cos(phase.value())), times(magnitude, std::sin(phase.value()))};
  }
  return {times(magnitude, derived({phase}, [](const Value& x) { return cos(x); })),
          times(magnitude, derived({phase}, [](const Value& x) { return sin(x); }))};
}

std::vector<Parameter> ComplexQuantity::parameters() const { return parameters_of({real_, imag_}); }

std::vector<Observable> ComplexQuantity::observables() const {
  return observables_of({real_, imag_});
}

ComplexQuantity ComplexQuantity::negated() const { return {minus(0, real_), minus(0, imag_)}; }

Quantity ComplexQuantity::squared_magnitude() const { return plus(squared(real_), squared(imag_)); }

Quantity ComplexQuantity::magnitude() const {
  return derived({real_, imag_}, [](const Value& x, const Value& y) { return hypot(x, y); });
}

Quantity ComplexQuantity::phase() const {
  return derived({real_, imag_}, [](const Value& x, const Value& y) { return atan2(y, x); });
}

ComplexQuantity operator+(const ComplexQuantity& a, const ComplexQuantity& b) {
  return {plus(a.real(), b.real()), plus(a.imag(), b.imag())};
}

ComplexQuantity operator-(const ComplexQuantity& a, const ComplexQuantity& b) {
  return {minus(a.real(), b.real()), minus(a.imag(), b.imag())};
}

ComplexQuantity operator*(const ComplexQuantity& a, const ComplexQuantity& b) {
  return {minus(times(a.real(), b.real()), times(a.imag(), b.imag())),
          plus(times(a.real(), b.imag()), times(a.imag(), b.real()))};
}

ComplexQuantity operator/(const ComplexQuantity& a, const ComplexQuantity& b) {
  if (is_number(b.imag(), 0)) return {over(a.real(), b.real()), over(a.imag(), b.real())};
  if (is_number(a.imag(), 0)) return conj(b) * over(a.real(), norm(b));
  return a * (conj(b) * over(1, norm(b)));
}

ComplexParameter::ComplexParameter(Parameter first, Parameter second, bool is_polar)
    : ComplexQuantity(is_polar ? ComplexQuantity::polar(first, second)
                               : ComplexQuantity(first, second)),
      first_(std::move(first)),
      second_(std::move(second)),
      is_polar_(is_polar) {}

ComplexParameter::ComplexParameter(const std::string& name, std::complex<double> value)
    : ComplexParameter(part_named(name, "_re", value.real()), part_named(name, "_im", value.imag()),
                       false) {}

ComplexParameter ComplexParameter::polar(const std::string& name, double magnitude, double phase) {
  return {part_named(name, "_mag", magnitude), part_named(name, "_phase", phase), true};
}

void ComplexParameter::set_value(std::complex<double> value) const {
  const double first = is_polar_ ? std::abs(value) : value.real();
  const double second = is_polar_ ? std::arg(value) : value.imag();
  // Neither changes unless both can.
  check_parameter(second_.name(), second, node_of(second_).hard_limits);
  first_.set_value(first);
  second_.set_value(second);
}

void ComplexParameter::fix() const {
  first_.fix();
  second_.fix();
}

void ComplexParameter::fix(std::complex<double> value) const {
  set_value(value);
  fix();
}

void ComplexParameter::release() const {
  first_.release();
  second_.release();
}

std::vector<double> values_at(const Quantity& quantity, const Dataset& events) {
  const support::StandardFloatMode float_mode;
  require_scalar(quantity, "values_at: the quantity", "ask for each element");
  const std::vector<Observable> observables = quantity.observables();
  if (observables.empty()) {
    std::vector<double> repeated(events.size(), quantity.value());
    return repeated;
  }
  const auto columns =
      transformed(observables, [&](const Observable& x) { return events.column(x.name()); });
  // Ranges must not hide an event from the check of its indices.
  check_indices({quantity}, events,
                transformed(observables, [](const Observable& x) { return Observable(x.name()); }));
  Probe probe(observables,
              [&](Stitcher& stitcher, const Point& point) { return stitcher(quantity, point); },
              {});
  return probe(columns);
}

std::vector<std::complex<double>> complex_values_at(const ComplexQuantity& quantity,
                                                    const Dataset& events) {
  const std::vector<double> real = values_at(quantity.real(), events);
  const std::vector<double> imag = values_at(quantity.imag(), events);
  std::vector<std::complex<double>> values(real.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = {real[i], imag[i]};
  return values;
}

}  // namespace stitch::fit
