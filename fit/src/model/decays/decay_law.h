#pragma once

#include <array>
#include <optional>
#include <vector>

#include "fit/src/model/integration/span.h"
#include "fit/src/model/splines/bspline.h"

// The four functions of a decay with mixing, exp(-|t| / lifetime) times cosh, sinh, cos and sin,
// after a Gaussian resolution. docs/time-dependent.md has the formulas.

namespace stitch::fit {

struct Smearing {
  Value fraction;
  Value bias;
  /// Empty if times are exact.
  Value width;
};

/// Each function is exp(log) times its term. The logarithm has no derivative.
struct DecayFunctions {
  Value log;
  std::array<Value, 4> terms;
};

struct DecayLaw {
  /// 1 / lifetime.
  Value rate;
  /// These are empty if they are the number 0.
  Value half_delta_gamma;
  Value delta_m;
  bool is_two_sided = false;
  /// There is at least one.
  std::vector<Smearing> smearings;
  std::optional<BSpline> acceptance;

  /// Without the acceptance.
  [[nodiscard]] DecayFunctions at(const Value& t) const;
  /// With the acceptance.
  [[nodiscard]] DecayFunctions integrals(const Bounds& t) const;
};

}  // namespace stitch::fit
