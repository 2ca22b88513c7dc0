#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "fit/src/likelihood/term.h"
#include "fit/src/model/hints.h"
#include "fit/src/model/sampling/discrete.h"

namespace stitch::fit {

/// Looks for a negative part of a density between its events. Such a part takes area from the
/// normalisation, and so raises the likelihood of every event, often without end.
class SignCheck {
 public:
  /// `heights` is the density or intensity at `columns`, which has one per coordinate of `model`.
  SignCheck(Stitcher& stitcher, const Density& model, std::vector<Value> columns, Value heights);

  /// These look at a grid over the observables' ranges, at the session's parameter values.
  /// Conditions take their values from `events`.
  using Events = std::vector<std::span<const double>>;
  [[nodiscard]] std::optional<NegativePart> negative_part(Session& session,
                                                          const Events& events) const;
  /// The points of the grid where the density is positive, with a column per coordinate. None if it
  /// cannot become negative.
  [[nodiscard]] std::vector<std::vector<double>> positive_points(Session& session,
                                                                 const Events& events) const;

 private:
  /// A rule with a column of nodes per coordinate, and the density at each node.
  struct Grid : Rule {
    std::vector<double> heights;
  };
  [[nodiscard]] Grid grid(Session& session, const Events& events) const;
  [[nodiscard]] Rule rule_on(const std::vector<Ranges>& axes) const;

  /// The fits of a toy study mostly have the same panels, and share this check between threads.
  struct LastRule {
    std::mutex mutex;
    std::vector<Ranges> axes;
    std::optional<Rule> rule;
  };
  std::shared_ptr<LastRule> last_ = std::make_shared<LastRule>();

  Density model_;
  std::vector<Value> columns_;
  Value heights_;
  /// For the continuous observables, and some rows of the others. There are none if one is a count.
  std::vector<HintGrid> axes_;
  WeightedEvents rows_;
  /// Whether it is a sum or product of positive shapes, and so positive if `coefficients_` are.
  bool has_positive_shapes_ = true;
  std::vector<Value> coefficients_;
};

}  // namespace stitch::fit
