#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "fit/src/solve/matrix.h"

// What the solver takes and gives. docs/solver.md describes its method.

namespace stitch::fit::numeric {

/// A position in parameter space, with the value and the derivatives of an objective there.
struct Iterate {
  std::vector<double> x;
  double value = 0;
  std::vector<double> gradient;
  SymmetricMatrix hessian;

  [[nodiscard]] std::size_t size() const { return x.size(); }
  [[nodiscard]] bool has_hessian() const { return hessian.size() == size(); }
};

/// Limits, which may be infinite. A parameter is held by making both equal.
struct Box {
  std::vector<double> lower;
  std::vector<double> upper;

  [[nodiscard]] bool holds(std::size_t i) const { return lower[i] == upper[i]; }
  void hold(std::size_t i, double value) { lower[i] = upper[i] = value; }
  [[nodiscard]] double clamp(std::size_t i, double value) const {
    return std::clamp(value, lower[i], upper[i]);
  }
  /// Whether a limit is active: it keeps parameter `i` from going downhill.
  [[nodiscard]] bool blocks(std::size_t i, const Iterate& point) const {
    return holds(i) || (point.x[i] <= lower[i] && point.gradient[i] > 0) ||
           (point.x[i] >= upper[i] && point.gradient[i] < 0);
  }
  /// A move that is large for parameter `i`, and one that is small, judged by its value and limits
  /// alone. They are first guesses, for when the curvature says nothing.
  [[nodiscard]] double magnitude(std::size_t i, double value) const {
    return std::min(upper[i] - lower[i], std::max(std::abs(value), 1.0));
  }
  [[nodiscard]] double modest_step(std::size_t i, double value) const {
    return magnitude(i, value) / 100;
  }
};

enum class Role : std::uint8_t {
  kAmplitude,  ///< The model is linear in it, as in a yield, a fraction or a coefficient.
  kShape,      ///< It places or shapes a part of the model, as a mass or a width does.
  kNuisance,   ///< A constraint keeps it near its start, or it scales a template.
};

/// What the form of a model says of one parameter.
struct Trait {
  Role role = Role::kShape;
  /// Whether it may move a kink or a step across events, each of which then leaves one in the loss.
  bool moves_edge = false;
  /// Whether it is certain to be such an edge, as the end point of an ARGUS shape is.
  bool is_edge = false;
  /// Whether it may be the place or width of a peak that moves, and so can settle on any
  /// fluctuation of the data.
  bool moves_peak = false;
};

/// Another value for one parameter, near which there may be another minimum.
struct Alternative {
  std::size_t parameter = 0;
  double value = 0;
};

/// The matrix of a quadratic model.
enum class HessianKind : std::uint8_t {
  kExact,
  kGaussNewton,  ///< J'J, for a sum of squares.
};

/// A function to minimise, such as a negative log-likelihood. Outside its domain it is NaN or
/// infinite. It counts its evaluations, which is what makes every loop of the solver end.
class Objective {
 public:
  virtual ~Objective() = default;

  double value(std::span<const double> x) {
    ++evaluations_;
    return compute_value(x);
  }
  /// These fill in `point` from its `x`. The first leaves its Hessian alone.
  void evaluate_gradient(Iterate& point) {
    ++evaluations_;
    point.gradient.resize(point.size());
    compute_gradient(point);
  }
  void evaluate(Iterate& point, HessianKind kind = HessianKind::kExact) {
    ++evaluations_;
    point.gradient.resize(point.size());
    compute_hessian(point, kind);
  }

  /// Resets the count and sets its limit. Evaluations past the limit still work, so each loop must
  /// check `is_exhausted` itself.
  void allow(std::int64_t evaluations) {
    evaluations_ = 0;
    allowed_ = evaluations;
  }
  [[nodiscard]] std::int64_t evaluations() const { return evaluations_; }
  [[nodiscard]] std::int64_t evaluations_left() const { return allowed_ - evaluations_; }
  [[nodiscard]] bool is_exhausted() const { return evaluations_left() <= 0; }

  /// Makes numeric integrals accurate at `x`. Returns whether that has changed the objective.
  virtual bool refine(std::span<const double> /*x*/) { return false; }
  /// False where the objective is finite but means nothing, as where a density is negative.
  virtual bool is_valid(std::span<const double> /*x*/) { return true; }
  /// From now on it adds a logarithmic barrier of that weight, in units, which keeps positive what
  /// is positive at `x`. A weight of 0 removes it. Returns whether there is a barrier.
  virtual bool set_barrier(std::span<const double> /*x*/, double /*weight*/) { return false; }
  /// Where the model expects other minima, given the minimum `x`. `variances` may be empty, or 0
  /// where they are not known. With them it takes longer, but can rule out more.
  virtual std::vector<Alternative> alternatives(std::span<const double> /*x*/,
                                                std::span<const double> /*variances*/) {
    return {};
  }

 protected:
  /// For a result that was known already.
  void count_no_evaluation() { --evaluations_; }

 private:
  virtual double compute_value(std::span<const double> x) = 0;
  virtual void compute_gradient(Iterate& point) = 0;
  virtual void compute_hessian(Iterate& point, HessianKind kind) = 0;

  std::int64_t evaluations_ = 0;
  std::int64_t allowed_ = std::numeric_limits<std::int64_t>::max();
};

/// Why a minimiser stopped.
enum class Stop : std::uint8_t {
  kConverged,
  kNotFinite,  ///< The objective or a derivative is not finite at the start.
  kStalled,    ///< No step lowers the objective, though its derivatives say that one should.
  kOutOfEvaluations,
  kUnsettled,  ///< Each refinement of the integrals moves the minimum again.
  kInvalid,    ///< At a minimum that `Objective::is_valid` rejects.
};

struct Outcome {
  Stop stop = Stop::kConverged;
  /// The estimated decrease of the objective from here to the minimum.
  double distance = 0;
};

struct StopRule {
  /// On the estimated decrease that remains, in units.
  double tolerance = 1e-9;
  /// For one run of one method. The objective limits their sum.
  std::int64_t max_evaluations = 1000;
  /// Twice the rise of a likelihood over one standard error: 1, or the typical weight of an event.
  double unit = 1;
  /// About the number of terms that the objective sums. It bounds the rounding error from below,
  /// since terms that cancel still leave theirs.
  double terms = 1;
  /// Whether the objective is half a sum of squares. Its unit then shrinks with the residuals.
  bool is_least_squares = false;
  /// Whether the result only starts another search, so that saddles and breaks need no checks.
  bool is_approximate = false;
  /// Whether passes are costly and the objective smooth, so that the last may be spared.
  bool foresees = false;

  /// Whether a step of that many standard errors may end a search without being evaluated. Each
  /// such step leaves `defect` times its square, and changes the Hessian by twice `defect` times
  /// itself.
  [[nodiscard]] bool can_foresee(double length, double defect) const {
    // Errors get half of it, which is less than a twentieth of their own scatter with 1e5 events.
    constexpr double kLargestChange = 2e-4;
    const double left = defect * length * length;
    return foresees && length < 0.01 && 2 * defect * length < kLargestChange &&
           left * left < 0.01 * tolerance;
  }

  /// The unit, and how far rounding may move the objective, where it has about this value.
  [[nodiscard]] double unit_at(double value) const {
    return is_least_squares ? std::clamp(2 * value / terms, 1e-200, 1.0) : unit;
  }
  [[nodiscard]] double rounding_at(double value) const {
    return 16 * std::numeric_limits<double>::epsilon() *
           (std::abs(value) + (is_least_squares ? 0 : terms));
  }
  /// A decrease that no result depends on: that of a move by 1.4 % of a standard error, or the
  /// tolerance.
  [[nodiscard]] double negligible_at(double value) const {
    return std::max(std::max(tolerance, 1e-4) * unit_at(value), rounding_at(value));
  }
  /// The rule for an approximate search, which ends within `loose_tolerance`.
  [[nodiscard]] StopRule loosened(double loose_tolerance) const {
    StopRule loose = *this;
    loose.tolerance = std::max(tolerance, loose_tolerance);
    loose.is_approximate = true;
    return loose;
  }
};

}  // namespace stitch::fit::numeric
