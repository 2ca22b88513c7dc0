#pragma once

#include <optional>

#include "fit/src/minimize/objective.h"

namespace stitch::fit::numeric {

/// A downhill move of one parameter, for places where the quadratic model misleads.
struct LoneStep {
  std::size_t parameter = 0;
  /// 1 or -1.
  double direction = 1;
  /// The length to try first, the least that is worth trying, and the way to the limit ahead.
  double length = 0;
  double shortest = 0;
  double room = 0;
};

/// A length that is small for parameter `i`, judged by its value and limits alone.
double modest_step(std::size_t i, double value, const Box& box);

/// Beside a yield of zero a likelihood is like -log(yield + tiny), where Newton's steps only double
/// the yield. Gives a long step for a parameter that looks so, and promises more than `least_fall`.
std::optional<LoneStep> step_from_pole(const Point& point, const Box& box, double least_fall);

/// The step that promises most, if that is more than `least_fall`. It uses a parameter's own slope
/// and curvature alone, so no scale, remembered or borrowed, can hide it.
std::optional<LoneStep> best_lone_step(const Point& point, const Box& box, double least_fall);

}  // namespace stitch::fit::numeric
