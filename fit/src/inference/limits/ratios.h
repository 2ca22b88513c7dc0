#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fit/src/inference/fitter.h"

namespace stitch::fit::limits {

/// Counting experiments have ties in the test statistic, which rounding must not break.
inline constexpr double kTie = 1e-6;

/// A minimum, and what `minimize` would say about it.
struct Fit {
  Minimum minimum;
  std::vector<Warning> warnings;
  /// Whether it has only followed the fits beside it; see `Ratios::set_following`.
  bool is_rough = false;
};

/// Profile likelihood ratios in the signal, on the data that a fitter's evaluator has at the time.
class Ratios {
 public:
  struct Settings {
    std::size_t signal = 0;
    double lower = 0;
    /// The free fit looks between `lower` and here first, and goes higher if a ratio depends on it.
    double upper = kInfinity;
    /// Whether a free fit that ends at 0 goes on below it.
    bool allows_negative = false;
    /// Warnings cost a factorisation of the Hessian for each fit.
    bool wants_warnings = false;
    /// Whether a held fit may find the model undefined, and that is no failure.
    bool may_be_undefined = false;
  };

  /// Makes the free fit, from `start`. `inside` has values of all parameters at which both signal
  /// and background are present, and must outlive this.
  Ratios(Fitter& fitter, std::span<const double> inside, const Settings& settings,
         std::span<const double> start);
  Ratios(const Ratios&) = delete;
  Ratios& operator=(const Ratios&) = delete;

  [[nodiscard]] const Fit& best() const { return best_; }
  [[nodiscard]] double best_signal() const { return best_.minimum.values[settings_.signal]; }
  /// The best fit with the signal held at `value`. If it is below `best`, that is fitted again.
  const Minimum& held_at(double value);
  /// The statistic q(value): twice the rise of the loss there, or 0 if the fitted signal is above
  /// it.
  double exclusion(double value);
  /// The statistic q0: twice the rise of the loss at 0, or 0 if the fitted signal is below that.
  double discovery();
  /// The statistic t(value): twice the rise of the loss there, on either side of the fitted signal.
  double two_sided(double value);
  /// Makes the free fit from another start too, and keeps the lower minimum.
  void try_start(std::span<const double> start);

  /// The held fits of a search get no warnings, as no result rests on them.
  void set_searching(bool is_searching) { is_searching_ = is_searching; }
  /// While this is set, the held fits of a large model only follow those beside them, without
  /// Hessians or restarts. At other times such fits serve only as starts.
  void set_following(bool is_following) { is_following_ = is_following; }
  /// Whether the model is large enough for that to make a difference.
  [[nodiscard]] bool can_follow() const { return !hessian_.empty(); }
  /// Drops those fits, as they have followed a minimum that is not the lowest.
  void forget_rough_fits() { std::erase_if(held_, std::mem_fn(&Fit::is_rough)); }
  /// The fit with the signal held at `value`, or null if none was made.
  [[nodiscard]] const Fit* find_held(double value) const;
  /// A clause for each fit that failed.
  [[nodiscard]] const std::vector<std::string>& failures() const { return failures_; }

 private:
  /// These keep the signal in `range`, which holds it if its ends are equal.
  Fit fit_once(std::span<const double> start, Range range, bool stays_inside);
  Fit fit(std::span<const double> start, Range range, bool stays_inside = false);
  Fit fit_held(double value);
  [[nodiscard]] std::vector<double> predicted_at(double value) const;

  void continue_best_in(Range range);
  void lift_upper_limit();
  void note_failure(const Minimum& minimum, const std::string& signal_state);
  void refit_if_below_best(const Minimum& held);
  double twice_the_rise(double value);

  Fitter& fitter_;
  std::span<const double> inside_;
  Settings settings_;
  std::vector<double> start_;
  Fit best_;
  std::deque<Fit> held_;
  std::vector<std::string> failures_;
  bool has_given_ratio_ = false;
  bool is_searching_ = false;
  bool is_following_ = false;
  /// For a large model: the Hessian of the last fit that has one.
  numeric::SymmetricMatrix hessian_;
  numeric::QuasiNewton guide_;
};

}  // namespace stitch::fit::limits
