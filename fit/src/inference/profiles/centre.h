#pragma once

#include <string_view>

#include "fit/src/inference/fitter.h"

namespace stitch::fit {

/// A copy of a converged fit, which stays valid while its fitter goes on to the points of a
/// profile.
struct ProfileCentre : numeric::Solution {
  /// Takes the fitter's last minimum, in which nothing was held.
  explicit ProfileCentre(Fitter& at_minimum);

  /// About one standard error of the free parameter at `position`, even at a limit or if flat.
  [[nodiscard]] double width(std::size_t position) const;
  /// Of two free parameters; 0 where it is not known.
  [[nodiscard]] double correlation(std::size_t first, std::size_t second) const;

  Fitter& fitter;
  std::vector<double> values;  ///< Of all parameters.
  numeric::Box limits;
};

/// Returns to the minimum of an earlier fit. It throws ModelError in the name of `caller` if `best`
/// is no converged fit of the loss, or a parameter is not as asked.
class Refit {
 public:
  Refit(std::string_view caller, const Loss& loss, const FitResult& best, const FitOptions& options)
      : caller_(caller),
        evaluator_(loss, options.session),
        fitter_(evaluator_, options),
        centre_(return_to(best)) {}

  [[nodiscard]] const ProfileCentre& centre() const { return centre_; }
  /// The index of a parameter among all, and its position among the free ones.
  [[nodiscard]] std::size_t index_of(const Parameter& parameter) const;
  [[nodiscard]] std::size_t position_of(const Parameter& parameter) const;

 private:
  Fitter& return_to(const FitResult& best);

  std::string_view caller_;
  Evaluator evaluator_;
  Fitter fitter_;
  ProfileCentre centre_;
};

/// The error of a parameter with breaks. It comes from the profile, since second derivatives miss
/// kinks and jumps.
struct BreakError {
  /// In `Fitter::free`.
  std::size_t position = 0;
  /// How all free parameters move over its standard error, while those with breaks that come before
  /// it are held. The covariance is that with all such parameters held, plus the outer product of
  /// each of these. Empty if the profile gives no error.
  std::vector<double> move;
  /// Twice the rise of the loss over that error.
  double scale = 1;
};

/// At the fitter's last minimum, for the parameters that are not on a limit. The fitter is left as
/// it was.
std::vector<BreakError> break_errors(Fitter& fitter, ErrorMethod errors);

}  // namespace stitch::fit
