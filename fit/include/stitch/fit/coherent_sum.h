#pragma once

#include <stitch/fit/dalitz.h>
#include <stitch/fit/density.h>
#include <stitch/fit/propagate.h>

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stitch::fit {

/// How the intensity of a coherent sum divides among its terms A_i. With I the integral of
/// |sum of A_i|^2 over phase space, without any efficiency:
///
///     fit fraction of i          = integral of |A_i|^2 / I
///     interference of i and j    = integral of 2 Re(A_i conj(A_j)) / I
///
/// All fit fractions and the interferences of all pairs add up to 1.
struct STITCH_API FitFractions {
  std::vector<std::string> names;
  /// A symmetric matrix, row by row, with the fit fractions on its diagonal.
  std::vector<Estimate> matrix;
  /// The sum of the fit fractions.
  Estimate total;
  /// That of the fit fractions, row by row.
  std::vector<double> covariance;

  /// These throw ModelError for an unknown name, or the same one twice.
  [[nodiscard]] Estimate operator[](std::string_view name) const;
  [[nodiscard]] Estimate interference(std::string_view a, std::string_view b) const;
  /// A line for each fit fraction and for their sum, in per cent.
  [[nodiscard]] std::string table() const;
};

STITCH_API std::ostream& operator<<(std::ostream& stream, const FitFractions& fractions);

/// An amplitude that is a sum of named terms, each a coupling times a shape.
///
/// A likelihood cannot see the sum's overall scale and phase, so fix one coupling.
class STITCH_API CoherentSum {
 public:
  struct Term {
    std::string name;
    ComplexQuantity coupling;
    ComplexQuantity shape = 1.0;
  };

  /// Phase space is the allowed region of `dalitz`. Without one it is flat over the ranges of the
  /// observables, or as the simulated events below are distributed.
  /// Throws ModelError if there is no term, a name is empty or repeats, or a term is an array.
  CoherentSum(std::optional<Dalitz> dalitz, std::vector<Term> terms);

  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  [[nodiscard]] ComplexQuantity amplitude() const;

  /// The density of |amplitude|^2 efficiency, normalised numerically.
  [[nodiscard]] Density density(const Quantity& efficiency = 1.0) const;
  /// The same, normalised on simulated events, as by `custom`. They are generated in phase space,
  /// or weighted to be so. If they have passed the selection, they hold its efficiency, and
  /// `efficiency` is only a correction to that.
  [[nodiscard]] Density density(const Dataset& integrate_over,
                                const Quantity& efficiency = 1.0) const;

  /// The fractions at the values of `result`, with errors as from `propagate`.
  ///
  /// The integrals are numeric, or else means over `phase_space`: events without any efficiency,
  /// whose own statistical error is not counted. Both stay within the ranges of the observables.
  /// Throws ModelError if the amplitude is zero or undefined.
  [[nodiscard]] FitFractions fit_fractions(const FitResult& result,
                                           const std::optional<Dataset>& phase_space = {}) const;
  /// The same at the parameters' current values, with errors of 0.
  [[nodiscard]] FitFractions fit_fractions(const std::optional<Dataset>& phase_space = {}) const;

 private:
  /// `factor`, as a function of all observables of the Dalitz plot. It is 0 beyond phase space,
  /// unless `events` keep to that.
  [[nodiscard]] Quantity on_phase_space(const Quantity& factor,
                                        const std::optional<Dataset>& events) const;

  std::optional<Dalitz> dalitz_;
  std::vector<Term> terms_;
};

}  // namespace stitch::fit
