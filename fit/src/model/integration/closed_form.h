#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "fit/src/model/density_node.h"
#include "fit/src/model/integration/integral.h"

namespace stitch::fit {

/// A user's formula for the integral of a density's shape. One with a slip in it, or for another
/// range, would bias a fit without a sign. So it is compared with the numeric integral, once for
/// each set of ranges.
class ClosedForm {
 public:
  /// At the conditions of `point`. It integrates `formula` over the observables that it depends on.
  Height integral(Stitcher& stitcher, const detail::DensityNode& density, const Quantity& formula,
                  const Point& point) const;

 private:
  struct Verdict {
    std::mutex mutex;
    /// Describes the density as it was when the formula last passed.
    std::string passed;
  };
  std::shared_ptr<Verdict> verdict_ = std::make_shared<Verdict>();
};

}  // namespace stitch::fit
