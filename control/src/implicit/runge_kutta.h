#pragma once

#include <functional>

#include "graph/src/lists.h"

// Dormand and Prince's 5(4) pair and its step-size controller, as in Hairer, Norsett and Wanner,
// "Solving Ordinary Differential Equations I", II.4 and II.5. A state is a list of arrays.

namespace stitch::detail {

using OdeSlopes = std::function<Values(const Values& y, const Value& t)>;

/// The state after one step of length `h`. `stages` starts with the slopes at `y`, and gains five.
Values runge_kutta_step(const OdeSlopes& slopes, const Values& y, const Value& t, const Value& h,
                        std::vector<Values>& stages);

/// How far an adaptive integration has come.
struct OdeProgress {
  /// From the start of the state of a loop, for a system of `parts` arrays.
  static OdeProgress of(const Values& state, std::size_t parts);
  [[nodiscard]] Values state() const;

  Values y;
  Values slopes;
  Value fraction;  ///< Of the present interval between two times, in float64.
  Value length;    ///< Of the next step, in float64. It is 0 once no step can succeed.
  Value count;     ///< Of the steps that were tried and did not end an interval.
};

struct OdeController {
  /// At the first of `times`.
  [[nodiscard]] OdeProgress start(const Values& y, const Value& times) const;
  /// Tries one step in the interval from `from` to `to`. If it fails, the fraction stays.
  [[nodiscard]] OdeProgress attempt(const OdeProgress& now, const Value& from,
                                    const Value& to) const;
  [[nodiscard]] Value is_alive(const OdeProgress& now) const;
  /// Effects that fail the run, in the name of `call`, unless it is alive.
  [[nodiscard]] Values checks(const OdeProgress& last, std::string_view call) const;

  /// The first array is the solution. Any others are its sensitivities.
  OdeSlopes slopes;
  double rtol;
  double atol;
  std::int64_t max_steps;
  /// Whether the function may have jumps or kinks, at which the usual error estimate is too small.
  bool has_pieces = false;
};

}  // namespace stitch::detail
