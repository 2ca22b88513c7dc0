#pragma once

#include <stitch/fit/minimize.h>

#include <span>
#include <vector>

#include "fit/src/likelihood/evaluator.h"
#include "fit/src/solve/descent.h"
#include "fit/src/solve/quasi_newton.h"

namespace stitch::fit {

struct Minimum {
  FitStatus status = FitStatus::kNotFinite;
  /// Of all parameters, in the evaluator's order.
  std::vector<double> values;
  double nll = 0;

  [[nodiscard]] bool converged() const { return status == FitStatus::kConverged; }
};

/// A loss as the solver's objective: a function of its free parameters, on the data that the
/// evaluator has at the time. It changes no Parameter, and no fit depends on those before it but
/// through the evaluator's refined integrals.
///
/// A parameter has an *index* in `Evaluator::parameters` and, if it is free, a *position* in `free`
/// and in the solver's vectors `x`. Which are free, and their limits, are read when the fitter is
/// made. A default limit that nobody wrote does not count.
class Fitter : public numeric::Objective {
 public:
  /// Throws ModelError for options that are out of range or do not suit the loss.
  explicit Fitter(Evaluator& evaluator, const FitOptions& options = {});

  [[nodiscard]] Evaluator& evaluator() const { return evaluator_; }
  /// The indices of the free parameters, rising.
  [[nodiscard]] const std::vector<std::size_t>& free() const { return free_; }
  [[nodiscard]] std::optional<std::size_t> position_of(std::size_t index) const;
  /// The values of all parameters, with `x` for the free ones. Valid until the next evaluation.
  const std::vector<double>& expand(std::span<const double> x);
  /// Replaces the limits of a free parameter, for this fitter alone.
  void set_limits(std::size_t index, Range limits);
  void set_tolerance(double tolerance) { options_.tolerance = tolerance; }

  /// `start` has a value for every parameter. Fixed ones and the indices `held` keep it, even
  /// beyond their limits; the others are first moved within theirs. It computes no errors. The
  /// result is valid until the next call.
  ///
  /// With `stays_inside`, no density or yield that is positive at `start` turns negative, even
  /// where there are no events and the loss would allow it.
  const Minimum& minimize(std::span<const double> start, std::span<const std::size_t> held = {},
                          bool stays_inside = false);
  /// `minimize` without restarts: the local minimum that lies below `start`.
  const Minimum& descend(std::span<const double> start, std::span<const std::size_t> held = {});
  /// `descend` by gradients alone, with the Hessian of a minimum nearby. It checks neither for
  /// saddles and breaks nor the integrals and the sign, and leaves no Hessian.
  const Minimum& follow(numeric::QuasiNewton& guide, std::span<const double> start,
                        std::span<const std::size_t> held);
  /// `minimize` with nothing held, then errors and warnings. It adds no profile intervals.
  FitResult fit(std::span<const double> start);
  /// `fit` for a start that may be far off: with many events, it takes its first steps on a few.
  FitResult fit_from_afar(std::span<const double> start);

  /// These describe the last minimisation. The solution covers the free parameters, held ones too,
  /// and has no Hessian after L-BFGS.
  [[nodiscard]] const Minimum& minimum() const { return minimum_; }
  [[nodiscard]] const numeric::Solution& solution() const { return solution_; }
  [[nodiscard]] const numeric::Iterate& point() const { return solution_.point; }
  [[nodiscard]] const numeric::Box& box() const { return box_; }
  [[nodiscard]] bool has_tried_all_starts() const { return has_tried_all_starts_; }
  /// Why inaccurate integrals make it worthless. Empty if their errors are too small to matter.
  [[nodiscard]] std::string integration_failure() const;
  /// It must have converged, with a Hessian. Parameters with breaks count as held.
  const numeric::Curvature& curvature() { return curvature_of(problem(), box_, solution_); }
  [[nodiscard]] numeric::StopRule stop_rule() const;

  /// It is remembered until the next minimisation, as both the search and its report ask.
  const std::optional<NegativePart>& negative_part(std::span<const double> x);
  /// For least squares: chi-squared per degree of freedom, or NaN if there are none.
  double scatter(std::span<const double> x);
  /// The middle factor of the sandwich covariance.
  numeric::SymmetricMatrix sandwich(std::span<const double> x);

  bool refine(std::span<const double> x) override { return evaluator_.refine(expand(x)); }

 private:
  double compute_value(std::span<const double> x) override {
    return evaluator_.evaluate(expand(x));
  }
  void compute_gradient(numeric::Iterate& point) override;
  void compute_hessian(numeric::Iterate& point, numeric::HessianKind kind) override;
  bool is_valid(std::span<const double> x) override;
  bool set_barrier(std::span<const double> x, double weight) override;
  std::vector<numeric::Alternative> alternatives(std::span<const double> x,
                                                 std::span<const double> variances) override;

  [[nodiscard]] numeric::Problem problem(bool stays_inside = false);
  void begin(std::span<const double> start, std::span<const std::size_t> held);
  /// Moves the start of a loss with many events closer to its minimum. Gives the value at the old
  /// start, if it has come across that.
  std::optional<double> approach_on_subsamples(std::span<const double> start);
  void descend_first(bool stays_inside = false);
  void restart(bool stays_inside = false);
  const Minimum& finish();
  FitResult report();

  Evaluator& evaluator_;
  FitOptions options_;
  bool may_do_without_hessian_;
  std::optional<std::string> why_without_hessian_;
  std::vector<std::size_t> free_;
  std::vector<numeric::Trait> traits_;
  numeric::Box limits_;
  numeric::Newton newton_;
  numeric::Iterate all_;  // Over all parameters, as the evaluator takes and gives them.

  // Of the last minimisation.
  numeric::Box box_;
  std::vector<double> start_;
  numeric::Solution solution_;
  std::optional<numeric::Iterate> known_;  // Where the approach has ended, for the next evaluation.
  Minimum minimum_;
  bool has_tried_all_starts_ = true;
  bool has_many_events_ = false;  // Only during `fit_from_afar`.
  std::optional<std::vector<double>> sign_checked_at_;
  std::optional<NegativePart> negative_part_;
};

struct Warning {
  enum Kind : std::uint8_t { kAtLowerLimit, kAtUpperLimit, kOnBoundary, kFlat, kOther };
  Kind kind = kOther;
  /// What it is about, such as a parameter's name. Warnings of one kind and subject, from several
  /// fits, differ only in their numbers.
  std::string subject;
  std::string text;
};

struct Report {
  /// Without its `warnings`.
  FitResult result;
  std::vector<Warning> warnings;
};

/// The fitter's last minimum, with its errors and all that is wrong with it.
Report make_report(Fitter& fitter, ErrorMethod errors, bool keeps_covariance);

}  // namespace stitch::fit
