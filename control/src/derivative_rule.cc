#include "control/src/derivative_rule.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/logic.h>

#include <algorithm>

#include "control/src/body_derivatives.h"
#include "control/src/linearity.h"
#include "control/src/rule_checks.h"
#include "gradients/src/forward.h"
#include "gradients/src/nonlinear_cotangent.h"
#include "gradients/src/reverse.h"
#include "gradients/src/vectorize.h"
#include "ops/src/primitives.h"

// A derivative concerns small changes, so the linear map that a curved rule stands for is its own
// derivative at small seeds. These are not zero, where a rule may have a guard or divide by a norm.

namespace stitch::detail {
namespace {

// Small, but its square does not underflow.
double tiny(const Value& like) { return like.dtype() == DType::kFloat64 ? 0x1p-200 : 0x1p-40; }

template <class Function>
Values for_each_given(Values values, Function function) {
  for (Value& value : values) {
    if (!value.empty()) value = function(value);
  }
  return values;
}

Values own_nodes(const Values& values) { return for_each_given(values, own_node); }

Values tiny_seeds(const Values& likes) {
  return for_each_given(
      likes, [](const Value& like) { return own_node(conform(literal(like, tiny(like)), like)); });
}

// Forward mode between lists with holes.
std::vector<Masked> pushed(const Values& results, const Values& seeds,
                           std::span<const Masked> tangents) {
  auto found = push_forward_masked(without_holes(results), seeds, tangents,
                                   /*is_in_rule=*/true);
  std::vector<Masked> all(results.size());
  auto next = found.begin();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!results[i].empty()) all[i] = *next++;
  }
  return all;
}

// The derivative of the rule at tiny seeds, applied to `seeds`.
Values linearised(const DerivativeRule& rule, const Values& seeds) {
  const Values point = tiny_seeds(seeds);
  const Values results = rule.build(point);
  Values tangents = values_of(pushed(results, point, without_masks(seeds)));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].empty()) tangents[i] = or_zero(tangents[i], results[i]);
  }
  return tangents;
}

// `values`, if that derivative predicts the rule at other tiny seeds, of the other sign.
Values if_linear_near_zero(const Values& values, const DerivativeRule& rule, const Values& likes) {
  std::size_t count = 0;
  const Values probe = for_each_given(
      likes, [&](const Value& like) { return tiny(like) * irregular_like(like, count++); });
  const Values exact = rule.build(probe);
  const Values predicted = linearised(rule, probe);
  Values conditions;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (exact[i].empty()) continue;
    const double tolerance = exact[i].dtype() == DType::kFloat64 ? 1e-9 : 1e-4;
    conditions.push_back(agree(exact[i], predicted[i], tolerance * largest(exact[i])));
  }
  return provided_that(values, conditions,
                       "the rule of " + rule.name +
                           " is not linear even in small seeds, so no such derivative follows from "
                           "it; only the gradient through a reverse rule may be anything");
}

// A curved reverse rule counts as it is written. Its derivative is taken beside a cotangent of
// zero, as is usual at a minimum, so that a guard for that case does not cut it off.
Values with_derivative_beside_zero(Values results, const DerivativeRule& rule,
                                   const Values& seeds) {
  const Values beside = rule.build(for_each_given(seeds, [](const Value& seed) {
    return seed + select(seed == 0, literal(seed, tiny(seed)), 0);
  }));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) continue;
    results[i] = apply_op(kNonlinearCotangent, {stop_gradient(results[i]), beside[i]});
  }
  return results;
}

}  // namespace

Values DerivativeRule::tangents(const Values& seeds) const {
  const Values own = own_nodes(seeds);
  Values results = build(own);
  switch (linearity(results, own)) {
    case Linearity::kCurved:
      return if_linear_near_zero(linearised(*this, seeds), *this, seeds);
    case Linearity::kOpaque:
      return call_on_tangents(
          name, [&](const Values& given) { return call_as_linear(name, build, given); }, seeds);
    default:
      return results;
  }
}

std::vector<Masked> DerivativeRule::cotangents(std::span<const Masked> seeds) const {
  const Values given = values_of(seeds);
  const Values own = own_nodes(given);
  const Values results = build(own);
  const Linearity kind = linearity(results, own);
  if (kind == Linearity::kOpaque) return without_masks(call_as_linear(name, build, given));
  std::vector<Masked> found = without_masks(
      kind == Linearity::kCurved ? with_derivative_beside_zero(results, *this, given) : results);
  const auto has_mask = [](const Masked& seed) { return !seed.is_live.empty(); };
  if (kind == Linearity::kNested || std::ranges::none_of(seeds, has_mask)) return found;

  // A dead cotangent is to the rule what a tangent that does not move is to any function, so
  // forward mode carries it through. For a linear rule that gives the results themselves.
  std::vector<Masked> carried = pushed(results, own, seeds);
  if (kind == Linearity::kLinear) return carried;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Value& is_live = carried[i].is_live;
    if (!is_live.empty()) found[i] = {select(is_live, found[i].value, 0), is_live};
  }
  return found;
}

std::vector<Masked> DerivativeRule::transposed(const Values& likes,
                                               std::span<const Masked> seeds) const {
  const Values point = tiny_seeds(likes);
  // A sweep drops the mask in the last step before an input, so one more step keeps it.
  const Values own = own_nodes(point);
  Values results = build(own);
  const Linearity kind = linearity(results, own);
  if (kind == Linearity::kOpaque) results = call_as_linear(name, build, own);

  Values outputs;
  std::vector<Masked> used_seeds;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) continue;
    outputs.push_back(results[i]);
    used_seeds.push_back(seeds[i]);
  }
  const std::vector<Masked> pulled =
      pull_back_masked(outputs, without_holes(point), conformed(used_seeds, outputs));
  Values values = values_of(pulled);
  if (kind == Linearity::kCurved) {
    values = if_linear_near_zero(or_zeros(values, without_holes(likes)), *this, likes);
  }

  std::vector<Masked> found(likes.size());
  for (std::size_t i = 0, next = 0; i < likes.size(); ++i) {
    if (likes[i].empty()) continue;
    found[i] = {values[next], pulled[next].is_live};
    ++next;
  }
  return found;
}

}  // namespace stitch::detail
