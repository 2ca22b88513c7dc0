#include <fmt/format.h>
#include <fmt/ranges.h>
#include <stitch/executor/session.h>
#include <stitch/fit/coherent_sum.h>
#include <stitch/fit/custom.h>
#include <stitch/stitch.h>

#include <algorithm>
#include <cmath>
#include <ostream>

#include "fit/src/inference/result_values.h"
#include "fit/src/likelihood/require.h"
#include "fit/src/model/amplitudes/algebra.h"
#include "fit/src/model/arrays/arrays.h"
#include "fit/src/model/integration/meshes.h"
#include "fit/src/model/stitcher.h"
#include "support/host/float_mode.h"

// One integral gives all fractions: that of |sum of t_i A_i|^2, where each switch t_i is 0 or 1.
// It is compiled once, gets one rule, and runs for each term and each pair of terms. So no
// integrand changes its sign, and the fractions add up to 1 whatever the error of the rule is.

namespace stitch::fit {
namespace {

/// A value, and then its derivative in each fitted parameter.
using Expansion = std::vector<double>;

/// a + weight b.
Expansion added(Expansion a, const Expansion& b, double weight = 1) {
  for (std::size_t k = 0; k < a.size(); ++k) a[k] += weight * b[k];
  return a;
}

Expansion ratio_of(const Expansion& part, const Expansion& whole) {
  const double ratio = part[0] / whole[0];
  Expansion result = added(part, whole, -ratio);
  for (double& derivative : result) derivative /= whole[0];
  result[0] = ratio;
  return result;
}

/// An integral at the values of a fit, as a function of the switches.
class SwitchedIntegral {
 public:
  SwitchedIntegral(const Quantity& integral, const std::vector<Parameter>& switches,
                   const FitResult& result)
      : stitcher_(values_in(result, integral)), session_(stitcher_.graph()) {
    std::vector<Value> parts = {flatten(stitcher_(integral))};
    std::vector<Value> variables;
    for (const auto& [variable, held] : stitcher_.blocks()) {
      const auto is_fitted = &std::optional<std::size_t>::has_value;
      if (std::ranges::none_of(match_values(result, held).fitted, is_fitted)) continue;
      variables.push_back(variable);
      fitted_.insert(fitted_.end(), held.begin(), held.end());
    }
    if (!variables.empty()) parts.push_back(gradient(stitcher_(integral), variables));
    expansion_ = concatenate(parts);
    switches_ = transformed(switches, [&](const Parameter& t) { return stitcher_.variable_of(t); });
    meshes_.start(session_, stitcher_.quadratures());
    meshes_.require_accuracy();
    if (!variables.empty()) meshes_.require_derivatives();
  }

  /// The parameters of the derivatives.
  [[nodiscard]] const std::vector<Parameter>& fitted() const { return fitted_; }

  /// With the terms `a` and `b` alone, which may be the same one.
  Expansion of_terms(std::size_t a, std::size_t b) {
    for (std::size_t k = 0; k < switches_.size(); ++k) {
      session_.set(switches_[k], k == a || k == b ? 1.0 : 0.0);
    }
    return to_vector(session_.evaluate(expansion_));
  }

 private:
  static ParameterValues values_in(const FitResult& result, const Quantity& integral) {
    const std::vector<Parameter> parameters = integral.parameters();
    const std::vector<double> values = match_values(result, parameters).values;
    ParameterValues at_fit;
    for (std::size_t i = 0; i < values.size(); ++i) at_fit[&node_of(parameters[i])] = values[i];
    return at_fit;
  }

  Stitcher stitcher_;
  Session session_;
  Meshes meshes_;
  std::vector<Parameter> fitted_;
  std::vector<Variable> switches_;
  Value expansion_;
};

/// A vector with these values and derivatives at the fit, for `propagate`.
Quantity tangent_of(const std::vector<Expansion>& rows, const std::vector<Parameter>& parameters,
                    const FitResult& result) {
  Quantity values = Array::copy(transformed(rows, [](const Expansion& row) { return row[0]; }));
  if (parameters.empty()) return values;
  std::vector<double> jacobian;
  for (const Expansion& row : rows) jacobian.insert(jacobian.end(), row.begin() + 1, row.end());
  const Quantity steps = concatenated({parameters.begin(), parameters.end()}) -
                         Array::copy(match_values(result, parameters).values);
  return values + matmul(Quantity(Array::view(jacobian, {rows.size(), parameters.size()})), steps);
}

std::size_t place_of_term(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "there is no term '{}'; the terms are {}", name,
          fmt::join(names, ", "));
  return found - names.begin();
}

}  // namespace

FitFractions CoherentSum::fit_fractions(const FitResult& result,
                                        const std::optional<Dataset>& phase_space) const {
  const support::StandardFloatMode float_mode;
  const std::size_t count = terms_.size();
  std::vector<Parameter> switches;
  ComplexQuantity sum = 0.0;
  for (const Term& term : terms_) {
    sum = sum + (switches.emplace_back(term.name + "#switch", 1) * term.coupling) * term.shape;
  }
  const Quantity intensity = algebra::times(norm(sum), on_phase_space(1.0, phase_space));
  SwitchedIntegral integral(integral_of(intensity, {.integrate_over = phase_space}), switches,
                            result);

  std::vector<Expansion> parts(count * count);
  const auto part = [&](std::size_t i, std::size_t j) -> Expansion& {
    return parts[i * count + j];
  };
  Expansion diagonal(integral.fitted().size() + 1);
  Expansion crossed = diagonal;
  for (std::size_t i = 0; i < count; ++i) {
    part(i, i) = integral.of_terms(i, i);
    diagonal = added(diagonal, part(i, i));
    for (std::size_t j = 0; j < i; ++j) {
      part(i, j) = part(j, i) = added(integral.of_terms(i, j), added(part(i, i), part(j, j)), -1);
      crossed = added(crossed, part(i, j));
    }
  }
  const Expansion whole = added(diagonal, crossed);
  require(whole[0] > 1e-12 * diagonal[0] &&
              std::ranges::all_of(whole, [](double x) { return std::isfinite(x); }),
          "fit_fractions: the amplitude is zero everywhere, or it or a derivative is undefined "
          "somewhere in phase space");
  parts.push_back(diagonal);
  for (Expansion& one : parts) one = ratio_of(one, whole);

  FitFractions fractions{transformed(terms_, &Term::name),
                         propagate_elements(result, tangent_of(parts, integral.fitted(), result))};
  fractions.total = fractions.matrix.back();
  fractions.matrix.pop_back();
  std::vector<Expansion> own;
  own.reserve(count);
  for (std::size_t i = 0; i < count; ++i) own.push_back(part(i, i));
  fractions.covariance = propagate_covariance(result, {tangent_of(own, integral.fitted(), result)});
  return fractions;
}

FitFractions CoherentSum::fit_fractions(const std::optional<Dataset>& phase_space) const {
  return fit_fractions(FitResult(), phase_space);
}

Estimate FitFractions::operator[](std::string_view name) const {
  return matrix[place_of_term(names, name) * (names.size() + 1)];
}

Estimate FitFractions::interference(std::string_view a, std::string_view b) const {
  require(a != b, "interference: give two different terms, not '{}' twice", a);
  return matrix[place_of_term(names, a) * names.size() + place_of_term(names, b)];
}

std::string FitFractions::table() const {
  std::size_t width = 4;
  for (const std::string& name : names) width = std::max(width, name.size());
  std::string text = fmt::format("{:{}}  fit fraction (%)\n", "term", width);
  const auto add_line = [&](std::string_view name, const Estimate& fraction) {
    text += fmt::format("{:{}}  {:7.3f} +- {:.3f}\n", name, width, 100 * fraction.value,
                        100 * fraction.error);
  };
  for (const std::string& name : names) add_line(name, (*this)[name]);
  add_line("sum", total);
  return text;
}

std::ostream& operator<<(std::ostream& stream, const FitFractions& fractions) {
  return stream << fractions.table();
}

}  // namespace stitch::fit
