#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace stitch::fit::numeric {

/// A function to minimise, in units of a negative log-likelihood: one standard error raises it by
/// 0.5. Outside its domain it returns NaN or an infinity.
class Objective {
 public:
  virtual ~Objective() = default;

  virtual double value(std::span<const double> x) = 0;
  /// These return the value too. `hessian` is a full symmetric matrix.
  virtual double gradient(std::span<const double> x, std::span<double> gradient) = 0;
  virtual double hessian(std::span<const double> x, std::span<double> gradient,
                         std::span<double> hessian) = 0;
};

/// A place, and what is known of an objective there.
struct Point {
  std::vector<double> x;
  double value = 0;
  std::vector<double> gradient;
  std::vector<double> hessian;

  [[nodiscard]] std::size_t size() const { return x.size(); }
  [[nodiscard]] double curvature(std::size_t i, std::size_t j) const {
    return hessian[i * size() + j];
  }
  void evaluate(Objective& objective) {
    gradient.resize(size());
    hessian.resize(size() * size());
    value = objective.hessian(x, gradient, hessian);
  }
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
  /// Whether a limit stops parameter `i` from going downhill.
  [[nodiscard]] bool blocks(std::size_t i, const Point& point) const {
    return holds(i) || (point.x[i] <= lower[i] && point.gradient[i] > 0) ||
           (point.x[i] >= upper[i] && point.gradient[i] < 0);
  }
};

/// Why a minimiser stopped.
enum class Stop {
  kConverged,
  kNotFinite,  ///< The objective or a derivative is not finite at the start.
  kStalled,    ///< No step lowers the objective, though its derivatives say that one should.
  kOutOfEvaluations,
};

struct Outcome {
  Stop stop = Stop::kConverged;
  double initial_value = 0;
  /// The estimated fall of the objective from here to the minimum.
  double distance = 0;
  int evaluations = 0;
  /// The parameters whose slope jumps at the minimum.
  std::vector<std::size_t> kinks;
};

struct StopRule {
  double tolerance = 1e-9;
  int max_evaluations = 1000;
  /// How many terms the objective sums. Their rounding errors do not cancel when the terms do.
  double terms = 1;
  /// Whether the objective is half a sum of squares. Its unit then shrinks with the residuals.
  bool is_least_squares = false;
  /// Whether the end only starts another search, so that its Hessian need not be conclusive.
  bool is_rough = false;
};

}  // namespace stitch::fit::numeric
