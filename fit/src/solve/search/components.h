#pragma once

#include <optional>
#include <vector>

#include "fit/src/solve/descent.h"

namespace stitch::fit::numeric {

/// A part of the model that may have missed what it was meant to describe.
struct Component {
  /// Its amplitude, with the value that switches it off. Empty if it has none.
  std::optional<Alternative> off;
  /// The free parameters that act through it alone, rising. There is at least one.
  std::vector<std::size_t> shapes;

  [[nodiscard]] bool is_peak(std::span<const Trait> traits) const {
    return off && std::ranges::any_of(shapes, [&](std::size_t i) { return traits[i].moves_peak; });
  }
};

/// Whether an amplitude is within five standard errors of `off`, or has passed it on its way from
/// `start`, so that a peak has become a dip.
bool is_insignificant(const Problem& problem, const Iterate& point, const Curvature& curvature,
                      Alternative off, std::span<const double> start);

/// The components that may be in a local minimum at `point`: peaks whose amplitude is
/// insignificant, and those with a shape that is on a limit or in a flat direction. All are suspect
/// if an amplitude is undetermined, or without `curvature`, as after a failure. If none is, it
/// costs no evaluation.
std::vector<Component> suspect_components(const Problem& problem, const Box& box,
                                          const Iterate& point, const Curvature* curvature,
                                          std::span<const double> start);

}  // namespace stitch::fit::numeric
