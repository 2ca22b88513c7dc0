#include "control/src/user_rules/rule_checks.h"

#include <stitch/ops/arithmetic.h>
#include <stitch/ops/effects.h>
#include <stitch/ops/logic.h>
#include <stitch/ops/random.h>
#include <stitch/ops/reductions.h>

#include <algorithm>

#include "control/src/body_derivatives.h"
#include "gradients/src/forward.h"
#include "gradients/src/reverse.h"
#include "gradients/src/vectorize.h"
#include "graph/src/apply.h"
#include "ops/src/primitives.h"
#include "ops/src/refusal.h"

namespace stitch::detail {
namespace {

// An element below this share of the largest may be what is left of a cancellation.
constexpr double kSmallShare = 1e-3;

Values irregular_seeds(Values likes, std::size_t first, double offset, double slope) {
  for (Value& like : likes) {
    if (!like.empty()) like = conform(offset + slope * irregular_like(like, first++), like);
  }
  return likes;
}

}  // namespace

Value irregular_like(const Value& like, std::size_t seed) {
  const Value key = index_literal(like, static_cast<std::int64_t>(seed));
  return -0.2 - 0.4 * random_uniform(key, extents(like), like.dtype());
}

Values generic_seeds(const Values& likes, const Value& size) {
  return own_nodes(times(irregular_seeds(likes, 0, 0, 1), size));
}

Values generic_seeds(const Values& likes, double size) {
  return generic_seeds(likes, literal(without_holes(likes)[0], size, DType::kFloat64));
}

Value largest(const Value& x) {
  return stop_gradient(maximum(max(select(isfinite(x), abs(x), 0)), 0));
}

Value largest(const Values& values) {
  Value size;
  for (const Value& value : without_holes(values)) {
    const Value own = cast(largest(value), DType::kFloat64);
    size = size.empty() ? own : maximum(size, own);
  }
  return size;
}

Values added(Values a, const Values& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!a[i].empty()) a[i] += b[i];
  }
  return a;
}

Values times(Values values, const Value& factor) {
  for (Value& value : values) {
    if (!value.empty()) value *= cast(factor, value.dtype());
  }
  return values;
}

std::vector<Masked> pushed(const Values& results, const Values& seeds,
                           std::span<const Masked> tangents) {
  return with_holes(
      results, push_forward_masked(without_holes(results), seeds, tangents, /*is_in_rule=*/true));
}

std::vector<Masked> pulled(const Values& results, const Values& seeds,
                           std::span<const Masked> cotangents) {
  std::vector<Masked> used;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].empty()) used.push_back(cotangents[i]);
  }
  const Values outputs = without_holes(results);
  return pull_back_masked(outputs, without_holes(seeds), conformed(used, outputs));
}

bool has_masks(std::span<const Masked> seeds) {
  return std::ranges::any_of(seeds, [](const Masked& seed) { return !seed.is_live.empty(); });
}

std::vector<Masked> with_masks(const Values& values, std::span<const Masked> carried) {
  std::vector<Masked> found = without_masks(values);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (values[i].empty() || carried[i].is_live.empty()) continue;
    const Value is_live = carried[i].is_live || (isfinite(values[i]) && values[i] != 0);
    found[i] = {select(is_live, values[i], 0), is_live};
  }
  return found;
}

Value agree(const Value& a, const Value& b, const Value& allowed) {
  return all(abs(a - b) <= allowed || (!isfinite(a) && !isfinite(b)));
}

Values provided_that(Values values, const Values& conditions, std::string_view message) {
  if (conditions.empty()) return values;
  Values checks;
  for (const Value& condition : conditions) checks.push_back(refuse_unless(condition, message));
  // Derivatives drop what a value merely comes after, but they keep its factors.
  return times(values, after(literal(checks[0], 1, DType::kFloat64), checks));
}

Probe::Probe(const LinearFunction& rule, const Values& likes, const Value& size, Values ignored)
    : point_(generic_seeds(likes, size)),
      // From 0.7 to 1, so that no element of the sum is near zero either.
      other_point_(times(irregular_seeds(likes, likes.size(), 0.55, -0.75), size)),
      // A sweep drops the mask in the last step before an input, so one more step keeps it.
      answers_(rule(own_nodes(point_))),
      other_answers_(rule(other_point_)),
      ignored_(std::move(ignored)),
      magnitudes_(answers_.size()),
      is_single_(std::ranges::any_of(
          without_holes(joined(likes, answers_)),
          [](const Value& value) { return value.dtype() != DType::kFloat64; })) {
  const Values sums = rule(added(point_, other_point_));
  ignored_.resize(sums.size());
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (sums[i].empty()) continue;
    if (ignored_[i].empty()) ignored_[i] = !isfinite(answers_[i]);
    const Value own = select(ignored_[i], 0, abs(answers_[i]) + abs(other_answers_[i]));
    magnitudes_[i] = own + kSmallShare * largest(own);
  }
  nonlinearity_ = distance(added(answers_, other_answers_), sums);
}

Value Probe::distance(const Values& a, const Values& b) const {
  Value worst = literal(without_holes(point_)[0], 0, DType::kFloat64);
  for (std::size_t i = 0; i < b.size(); ++i) {
    if (b[i].empty()) continue;
    const Value difference = abs(or_zero(a[i], b[i]) - b[i]);
    const Value error = select(ignored_[i] || difference == 0, 0, difference / magnitudes_[i]);
    worst = maximum(worst, cast(max(select(error < 1, error, 1)), DType::kFloat64));
  }
  return stop_gradient(worst);
}

Value Probe::has_right_derivative(double slack) const {
  const Values predicted = values_of(pushed(answers_, point_, without_masks(other_point_)));
  return distance(predicted, other_answers_) <= 30 * nonlinearity_ + slack;
}

}  // namespace stitch::detail
