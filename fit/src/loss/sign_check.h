#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fit/src/integration/domain.h"
#include "fit/src/loss/term.h"

namespace stitch::fit {

/// Looks for a negative part of a density between its events. Such a part takes area from the
/// normalisation, and so raises the likelihood of every event, often without end.
class SignCheck {
 public:
  /// `heights` is the density or intensity at `columns`, which has one per coordinate of `model`.
  SignCheck(Stitcher& stitcher, const Density& model, std::vector<Value> columns, Value heights);

  /// At the session's parameter values. Conditions take their values from `events`.
  [[nodiscard]] std::optional<NegativePart> operator()(
      Session& session, const std::vector<std::span<const double>>& events) const;

 private:
  [[nodiscard]] bool has_positive_form(Session& session) const;

  Density model_;
  std::vector<Value> columns_;
  Value heights_;
  /// Empty if an observable is discrete.
  std::vector<Domain> domains_;
  /// Whether it is a sum or product of positive shapes, and so positive if `coefficients_` are.
  bool has_positive_shapes_ = true;
  std::vector<Value> coefficients_;
};

}  // namespace stitch::fit
