#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fit/src/solve/newton.h"
#include "fit/src/solve/search/breaks.h"

namespace stitch::fit::numeric {

/// What takes the first steps. Newton's method on the exact Hessian takes the last.
enum class Approach : std::uint8_t {
  kNewton,
  kGaussNewton,
  kLbfgs,
  kLbfgsAlone,  ///< It takes the last steps too, and the end has no Hessian.
};

/// What stays the same for all descents of one search.
struct Problem {
  Objective& objective;
  std::span<const Trait> traits;
  StopRule rule;
  Approach approach = Approach::kNewton;
  /// Whether to keep behind the objective's barrier even where it would be valid without.
  bool stays_inside = false;
};

/// Where one descent has ended.
struct LocalMinimum : Outcome {
  Point point;
  double initial_value = 0;
  /// By rising parameter.
  std::vector<Break> breaks;
  /// Whether it lies on the boundary of where the objective is valid. The Hessian is then that with
  /// a barrier of one unit, as with a weaker one errors across the boundary would vanish.
  bool is_on_boundary = false;

  [[nodiscard]] bool converged() const { return stop == Stop::kConverged; }
  /// `box`, with the parameters that have breaks held here.
  [[nodiscard]] Box smooth_part(Box box) const {
    for (const Break& one : breaks) box.hold(one.parameter, point.x[one.parameter]);
    return box;
  }
};

/// The way from a start to the minimum below it: first in the amplitudes, then in all parameters,
/// and without derivatives in those that have breaks. It keeps only its memory from run to run.
class Descent {
 public:
  /// Starts from `end.point.x`, which is within `box`, and fills in `end`.
  void run(const Problem& problem, const Box& box, LocalMinimum& end);

 private:
  // Enough for Newton's method on nearly any smooth objective.
  static constexpr std::int64_t kBriefRun = 50;

  void descend(const Problem& problem, const Box& box, LocalMinimum& end);
  std::optional<LocalMinimum> follow_barrier(const Problem& problem, const Box& box);
  bool approach(const Problem& problem, const Box& whole, LocalMinimum& end);
  void settle_amplitudes(const Problem& problem, const Box& box, Point& point);
  Outcome converge(const Problem& problem, const Box& box, Point& point);
  void pass_breaks(const Problem& problem, const Box& box, LocalMinimum& end);

  Newton newton_;
  Box narrowed_;
  std::vector<double> start_;
};

}  // namespace stitch::fit::numeric
