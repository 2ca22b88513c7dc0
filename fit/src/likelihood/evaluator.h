#pragma once

#include <stitch/executor/session_options.h>
#include <stitch/fit/loss.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fit/src/likelihood/term.h"
#include "fit/src/solve/objective.h"

namespace stitch::fit {

/// The data of a loss, with the measured values of its constraints: one entry per term.
using LossData = std::vector<TermData>;

class Workspace;

/// Computes a loss on one thread. Each has a session of its own on the loss's shared graph.
///
/// `values` always holds all parameters, fixed ones too, in the order of `parameters()`. Results
/// have that order, and matrices come row by row. The Parameter objects are never changed, and
/// limits are not checked.
///
/// Any thread may make one. The loss keeps the sessions of those that are gone, with their plans,
/// so making another is cheap. A new evaluator has the observed data and the loss's present
/// structure.
///
/// While its data are split between ranks, making one and all that computes are collective, and
/// results cover all ranks, but for the rows of `residuals` and `jacobian`.
class Evaluator {
 public:
  explicit Evaluator(const Loss& loss, const SessionOptions& options = {});
  Evaluator(Evaluator&&) noexcept;
  Evaluator& operator=(Evaluator&&) = delete;
  ~Evaluator();

  [[nodiscard]] const std::vector<Parameter>& parameters() const;
  [[nodiscard]] const std::vector<numeric::Trait>& traits() const;
  /// The values that the Parameter objects have now.
  [[nodiscard]] std::vector<double> current_values() const;

  /// Derivatives cover the parameters that were free when the evaluator was made; other entries
  /// mean nothing. This adds one that was fixed.
  void vary(std::size_t parameter);

  /// Each returns the value, and allocates nothing after its first call.
  double value(std::span<const double> values);
  double gradient(std::span<const double> values, std::span<double> gradient);
  double hessian(std::span<const double> values, std::span<double> gradient,
                 std::span<double> hessian);

  /// Whether the covariance is H^-1 C H^-1 rather than H^-1.
  [[nodiscard]] bool is_weighted() const;
  /// Twice the rise of the loss over one standard error: 1, or the typical weight of an event. Of
  /// terms that differ, it is the least.
  [[nodiscard]] double unit() const;
  /// The sum of the squared weights over that of the weights, in the terms that have any; else 1.
  [[nodiscard]] double variance_scale() const;
  /// Whether a term is a `custom_loss`, whose events, if it has any, are not known.
  [[nodiscard]] bool has_custom_term() const;
  /// C: the sum of w^2 g g^T over weighted events, plus the Hessians of all other terms.
  [[nodiscard]] std::vector<double> sandwich(std::span<const double> values);

  /// Whether the loss is half a sum of squared residuals.
  [[nodiscard]] bool is_least_squares() const;
  /// These resize their outputs. The Jacobian has a row per residual and a column per parameter.
  void residuals(std::span<const double> values, std::vector<double>& residuals);
  void jacobian(std::span<const double> values, std::vector<double>& residuals,
                std::vector<double>& jacobian);

  /// The sum of the weights or counts in the present data.
  [[nodiscard]] double event_count() const;
  /// Names the event, bin or constraint that makes the loss infinite or NaN; empty if it is finite.
  [[nodiscard]] std::string explain_non_finite(std::span<const double> values);

  /// The largest part of a density that is negative between its events, if there is one.
  [[nodiscard]] std::optional<NegativePart> negative_part(std::span<const double> values);
  /// From now on a logarithmic barrier keeps densities and yields positive where they are at
  /// `values`. It has the weight of `events` events; 0 takes it away. Returns whether any term has
  /// one.
  bool set_barrier(std::span<const double> values, double events);
  /// At a minimum: other values, each for one parameter, near which there may be a lower one.
  [[nodiscard]] std::vector<numeric::Alternative> second_minima(std::span<const double> values);

  /// One per term, for the observed data.
  [[nodiscard]] std::vector<std::optional<Deviance>> deviances(std::span<const double> values);

  /// Those between which the present data are split.
  [[nodiscard]] const Communicator& ranks() const;
  /// A loss that is not split, and simulates the toys and Asimov data of this one. It holds the
  /// events of all ranks only if those depend on more than their number.
  [[nodiscard]] Loss simulator() const;

  [[nodiscard]] const LossData& observed() const;
  [[nodiscard]] const LossData& data() const;
  /// Takes data from any evaluator of this loss. Plans and compiles nothing. It also undoes
  /// `refine` and `subsample`, so that a toy's fit does not depend on those before it.
  void set_data(LossData data);
  /// Toy number `index` of a seed, with new measured values in the constraints. Calls with the same
  /// `values` share their preparation. For a split loss, use an evaluator of `simulator`.
  [[nodiscard]] LossData toy(std::span<const double> values, std::uint64_t seed,
                             std::uint64_t index);
  /// Data whose best fit is `values`. Unbinned terms get weighted quadrature points.
  [[nodiscard]] LossData asimov(std::span<const double> values);

  /// Minus the log of the probability that `toy` draws the present data at `values`, up to a
  /// constant.
  [[nodiscard]] double toy_nll(std::span<const double> values);
  /// One per term. The present data must be Asimov data.
  [[nodiscard]] std::vector<EventRates> event_rates(std::span<const double> values);

  /// From now on unbinned terms use about every `stride`-th event, scaled up; 1 restores all. Terms
  /// keep at least a few thousand events. Returns whether any term is thinned.
  bool subsample(std::size_t stride);

  /// Checks the numeric integrals at `values`, and refines those that are short of accuracy.
  /// Returns whether it did, in which case the loss has changed a little: minimise again.
  bool refine(std::span<const double> values);
  /// After `refine`: a sentence for each integral that is still short at its finest rule.
  [[nodiscard]] std::vector<std::string> accuracy_warnings() const;
  /// Likewise, says why a fit cannot be trusted. Empty if the errors are too small to matter.
  [[nodiscard]] std::string integration_failure() const;
  /// Throws ModelError if an integral is beyond its bound.
  void require_accuracy() const;
  /// Likewise if a derivative of a free parameter is not finite because of one.
  void require_derivatives(std::span<const double> gradient) const;

  [[nodiscard]] SessionStatistics statistics() const;

 private:
  std::shared_ptr<detail::LossState> loss_;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace stitch::fit
