#pragma once

#include <functional>
#include <string_view>

#include "graph/src/lists.h"
#include "graph/src/primitive.h"

// Whether a rule that is not linear by its ops has a derivative shows only in a run. These build
// the nodes that compare it with that derivative. All lists may have holes.

namespace stitch::detail {

using LinearFunction = std::function<Values(const Values& seeds)>;

/// A rule that clips or normalises misses linearity by far more than this, and a solver by less.
inline constexpr double kLinearityTolerance = 1e-2;

/// Numbers from -0.6 to -0.2 with no pattern, in the type of `like`. The same in every run.
Value irregular_like(const Value& like, std::size_t seed);
/// Such numbers times `size`, in nodes of their own. No guard or early end of a solver is meant for
/// them, so the derivative of a rule's ops there is that of the map which it stands for.
Values generic_seeds(const Values& likes, const Value& size);
Values generic_seeds(const Values& likes, double size = 1);

/// The largest magnitude among the finite elements, or 0. It has no derivative.
Value largest(const Value& x);
/// As above over a list, in float64.
Value largest(const Values& values);
Values added(Values a, const Values& b);
Values times(Values values, const Value& factor);

/// Forward mode from a rule's seeds to its results.
std::vector<Masked> pushed(const Values& results, const Values& seeds,
                           std::span<const Masked> tangents);
/// Reverse mode back again, with one entry per seed that is no hole.
std::vector<Masked> pulled(const Values& results, const Values& seeds,
                           std::span<const Masked> cotangents);

bool has_masks(std::span<const Masked> seeds);
/// `values` with the masks of `carried`, which come from the rule's ops at generic seeds. Other
/// seeds may take another branch, so an element that holds a number stays live.
std::vector<Masked> with_masks(const Values& values, std::span<const Masked> carried);

/// A bool scalar: whether both differ by at most `allowed`, or are not finite in the same places.
Value agree(const Value& a, const Value& b, const Value& allowed);

/// `values`, in a run that fails with `message` unless all `conditions` hold. So does a run of any
/// of their derivatives.
Values provided_that(Values values, const Values& conditions, std::string_view message);

/// A rule's answers to generic seeds of one size, to others of the other sign, and to their sum.
/// Its errors are relative to each element, and are float64 scalars.
class Probe {
 public:
  /// `ignored` has one mask per result. Without it, answers that are not finite are ignored.
  Probe(const LinearFunction& rule, const Values& likes, const Value& size, Values ignored = {});

  /// The first seeds, and the answers to them.
  [[nodiscard]] const Values& point() const { return point_; }
  [[nodiscard]] const Values& answers() const { return answers_; }

  /// How far the answers are from adding up.
  [[nodiscard]] const Value& nonlinearity() const { return nonlinearity_; }
  /// The error of `a` as an estimate of `b`, which are like the answers.
  [[nodiscard]] Value distance(const Values& a, const Values& b) const;
  /// Whether the derivative at `point` gives the other answers as well as the rule is linear, give
  /// or take `slack`.
  [[nodiscard]] Value has_right_derivative(double slack) const;
  /// The error that rounding alone may cause.
  [[nodiscard]] double rounding() const { return is_single_ ? 1e-6 : 1e-13; }
  [[nodiscard]] bool is_single_precision() const { return is_single_; }

 private:
  Values point_;
  Values other_point_;
  Values answers_;
  Values other_answers_;
  Values ignored_;
  Values magnitudes_;
  Value nonlinearity_;
  bool is_single_;
};

}  // namespace stitch::detail
