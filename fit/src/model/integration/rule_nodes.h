#pragma once

#include <stitch/gradients/breakpoints.h>

#include "fit/src/model/integration/integral.h"
#include "fit/src/model/integration/quadrature.h"

namespace stitch::fit {

/// An integrand at the nodes of a rule, which run along a new last axis.
struct RuleNodes {
  /// It has been added to the stitcher.
  std::shared_ptr<Quadrature> quadrature;
  /// The places on the first span.
  Value x;
  Height integrand;
  /// The product of the lengths of each node's pieces.
  Value lengths;

  [[nodiscard]] Height sum() const;
};

/// Takes the features along each span.
RuleNodes stitch_rule(Stitcher& stitcher, const Integral& integral,
                      const std::vector<stitch::detail::Breakpoints>& features);

/// Whether its value is an array.
bool has_rows(const Integral& integral);

}  // namespace stitch::fit
