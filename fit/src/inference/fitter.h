#pragma once

#include <stitch/fit/minimize.h>

#include <span>
#include <vector>

#include "fit/src/inference/loss_objective.h"
#include "fit/src/likelihood/evaluator.h"
#include "fit/src/solve/search/search.h"

namespace stitch::fit {

struct Minimum {
  FitStatus status = FitStatus::kNotFinite;
  /// Of all parameters, in the evaluator's order.
  std::vector<double> values;
  double nll = 0;
  double initial_nll = 0;
  double distance = 0;
  int evaluations = 0;

  [[nodiscard]] bool converged() const { return status == FitStatus::kConverged; }
};

/// Minimises on an evaluator, again and again, with the data that it has at the time. It changes no
/// Parameter, and keeps nothing from fit to fit; the evaluator keeps its refined integrals.
///
/// Parameters are given by their index in `Evaluator::parameters`. Which are free, and their
/// limits, are read when the fitter is made. A default limit that nobody wrote does not count.
class Fitter {
 public:
  /// Throws ModelError for options that are out of range or do not suit the loss.
  explicit Fitter(Evaluator& evaluator, const FitOptions& options = {});

  [[nodiscard]] Evaluator& evaluator() const { return objective_.evaluator(); }
  /// The free parameters, rising.
  [[nodiscard]] const std::vector<std::size_t>& free() const { return objective_.free(); }
  /// Replaces the limits of a free parameter, for this fitter alone.
  void set_limits(std::size_t parameter, Range limits);

  void set_tolerance(double tolerance) { options_.tolerance = tolerance; }

  /// `start` has a value for every parameter. Fixed ones and those in `held` keep it, even beyond
  /// their limits; the others are first moved within theirs. It computes no errors. The result is
  /// valid until the next call.
  ///
  /// With `stays_inside`, no density or yield that is positive at `start` turns negative, even
  /// where there are no events and the loss would allow it.
  const Minimum& minimize(std::span<const double> start, std::span<const std::size_t> held = {},
                          bool stays_inside = false);
  /// `minimize` without further starts: the minimum that lies below `start`.
  const Minimum& descend(std::span<const double> start, std::span<const std::size_t> held = {});

  /// `minimize` with nothing held, then errors and warnings. It adds no profile intervals.
  FitResult fit(std::span<const double> start);
  /// `fit` for a start that may be far off: with many events, it takes its first steps on a few.
  FitResult fit_from_afar(std::span<const double> start);

  /// The end of the last minimisation, over the free parameters, held ones too. The Hessian is
  /// empty after L-BFGS.
  [[nodiscard]] const numeric::Point& point() const { return solution_.point; }
  [[nodiscard]] const numeric::Solution& solution() const { return solution_; }
  /// What the Hessian says there, with parameters that have breaks held. The minimisation has
  /// converged, with a Hessian.
  const numeric::Curvature& curvature();
  /// The limits of the last minimisation.
  [[nodiscard]] const numeric::Box& box() const { return box_; }
  [[nodiscard]] numeric::StopRule stop_rule() const;
  [[nodiscard]] LossObjective& objective() { return objective_; }

 private:
  [[nodiscard]] numeric::Problem problem();
  void begin(std::span<const double> start, std::span<const std::size_t> held);
  void restart(const numeric::Problem& problem);
  const Minimum& finish();
  FitResult report();

  FitOptions options_;
  bool skips_errors_ = false;
  LossObjective objective_;
  std::vector<numeric::Trait> traits_;
  numeric::Box limits_;
  numeric::Box box_;
  numeric::Search search_;
  std::vector<double> start_;
  numeric::Solution solution_;
  Minimum minimum_;
};

}  // namespace stitch::fit
