#include "control/src/user_rules/derivative_rule.h"

#include <stitch/ops/arithmetic.h>

#include "control/src/body_derivatives.h"
#include "control/src/user_rules/curved_rule.h"
#include "control/src/user_rules/linearity.h"
#include "gradients/src/forward.h"
#include "graph/src/apply.h"
#include "ops/src/nonlinear_cotangent.h"

namespace stitch::detail {
namespace {

bool is_called(Linearity kind) {
  return kind == Linearity::kIterative || kind == Linearity::kOpaque;
}

}  // namespace

Values DerivativeRule::tangents(const Values& seeds) const {
  const Values own = own_nodes(seeds);
  Values results = build(own);
  const Linearity kind = linearity(results, own);
  if (is_called(kind)) {
    return call_on_tangents(
        name, [&](const Values& given) { return call_as_linear(name, build, given); }, seeds);
  }
  if (kind != Linearity::kCurved) return results;
  const CurvedRule curved(name, build, seeds);
  return CallersTangents::is_active() ? curved.as_written(results, seeds)
                                      : curved.linearised(seeds);
}

std::vector<Masked> DerivativeRule::cotangents(std::span<const Masked> seeds) const {
  const Values given = values_of(seeds);
  const Values own = own_nodes(given);
  Values results = build(own);
  const Linearity kind = linearity(results, own);
  if (is_called(kind)) {
    results = call_as_linear(name, build, given);
    // It may clip as well, which only a derivative in its seeds finds out.
    for (Value& result : results) {
      if (!result.empty()) result = apply_op(kNonlinearCotangent, {stop_gradient(result), result});
    }
  }
  if (kind == Linearity::kCurved) {
    results = CurvedRule(name, build, given).as_written(results, given);
  }
  if (kind == Linearity::kNested || kind == Linearity::kOpaque || !has_masks(seeds)) {
    return without_masks(results);
  }

  // A dead cotangent is to the rule what a tangent that does not move is to any function, so
  // forward mode carries it through. For a linear rule that gives the results themselves.
  if (kind == Linearity::kLinear) return pushed(results, own, seeds);
  const Values point = generic_seeds(given);
  return with_masks(results, pushed(build(point), point, seeds));
}

std::vector<Masked> DerivativeRule::transposed(const Values& likes,
                                               std::span<const Masked> seeds) const {
  const Values point = generic_seeds(likes);
  // A sweep drops the mask in the last step before an input, so one more step keeps it.
  const Values own = own_nodes(point);
  const Values results = build(own);
  const Linearity kind = linearity(results, own);

  std::vector<Masked> terms =
      kind == Linearity::kCurved
          ? CurvedRule(name, build, point).transposed(seeds)
          : pulled(is_called(kind) ? call_as_linear(name, build, own) : results, point, seeds);
  if (kind == Linearity::kIterative && has_masks(seeds)) {
    terms = with_masks(values_of(terms), pulled(results, point, seeds));
  }

  return with_holes(likes, terms);
}

}  // namespace stitch::detail
